"""Run by the peers' own Python: reads our files with one of their loaders, and prints JSON. LOADER ARGUMENTS_JSON"""

import argparse
import functools
import itertools
import json
import os
import sys
from pathlib import Path


def build_megatron(where, seed, seq_length, sizes, cache):
    import torch
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    class Tokenizer:
        eod, vocab_size, unique_identifiers = 50256, 50257, "gpt2"

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    flags = dict.fromkeys(
        ("reset_position_ids", "reset_attention_mask", "eod_mask_loss", "create_attention_mask"), False
    )
    config = GPTDatasetConfig(
        random_seed=seed, sequence_length=seq_length, tokenizer=Tokenizer(), path_to_cache=cache, **where, **flags
    )
    return BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()[:2]


def samples_of(part):
    samples = (part[id] for id in range(len(part)))
    return [[*sample["tokens"].tolist(), int(sample["labels"][-1])] for sample in samples]


def megatron(paths, weights, split, **run):
    blend = (paths, weights)
    where = {"blend": blend, "split": split} if split else {"blend_per_split": [blend, blend, None]}
    return [*map(samples_of, build_megatron(where, **run))]


def megatron_line(words, seq_length):
    """megatron-core has no command line, so this stands in for Megatron-LM's, with its defaults."""
    from megatron.core.datasets.utils import get_blend_from_list

    parser = argparse.ArgumentParser()
    for flag in ("--data-path", "--train-data-path", "--valid-data-path"):
        parser.add_argument(flag, nargs="*")
    parser.add_argument("--split")
    parser.add_argument("--eval-iters", type=int, default=100)
    given = parser.parse_args(words)
    if given.data_path:
        where = {"blend": get_blend_from_list(given.data_path), "split": given.split}
    else:
        where = {"blend_per_split": [*map(get_blend_from_list, (given.train_data_path, given.valid_data_path, None))]}
    train, valid = build_megatron(where, 1234, seq_length, [100, given.eval_iters, 0], "cache")
    return {"train": samples_of(train), "has_valid": valid is not None, "evaluates": given.eval_iters > 0}


def datatrove(line, seq_length):
    from datatrove.utils.dataset import DatatroveFolderDataset

    arguments = eval(f"dict({line})")
    plain = DatatroveFolderDataset(**arguments, seq_len=seq_length)
    placed = DatatroveFolderDataset(**arguments, seq_len=seq_length, return_positions=True)
    return [[plain[n]["input_ids"].tolist(), placed[n]["positions"].tolist()] for n in range(len(plain))]


def auto_tokenizer(name, text):
    """What nanotron, which needs a GPU, does with the name in `.ds.metadata`."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    return [*tokenizer.encode(text), tokenizer.eos_token_id], len(tokenizer)


def olmo(line, seq_length, preset):
    from olmo_core.data import NumpyFSLDatasetConfig, NumpyPackedFSLDatasetConfig, TokenizerConfig
    from olmo_core.data.utils import iter_document_indices

    arguments = eval(f"dict({line})", {"TokenizerConfig": TokenizerConfig})
    if preset:
        arguments["tokenizer"] = getattr(TokenizerConfig, preset)()
    found = {}
    for name, config in (("windows", NumpyFSLDatasetConfig), ("packed", NumpyPackedFSLDatasetConfig)):
        dataset = config(**arguments, sequence_length=seq_length, work_dir="olmo-cache").build()
        dataset.prepare()
        samples = (dataset[n] for n in range(len(dataset)))
        found[name] = [sample["input_ids"][sample.get("label_mask", ...)].tolist() for sample in samples]
    return found | {"listed": [[*iter_document_indices(path)] for path in dataset.paths]}


def olmo_masks(line, seq_length):
    """Each conversation's ids and labels, and the masks of plain windows of 64 tokens."""
    from olmo_core.data import NumpyFSLDatasetConfig, NumpyPackedFSLDatasetConfig, TokenizerConfig
    from olmo_core.data.utils import get_labels

    arguments = eval(f"dict({line})", {"TokenizerConfig": TokenizerConfig})
    arguments |= {"sequence_length": seq_length, "work_dir": "olmo-cache"}
    packed = NumpyPackedFSLDatasetConfig(**arguments, generate_doc_lengths=True).build()
    packed.prepare()
    documents = []
    for sample in (packed[n] for n in range(len(packed))):
        labels = [-100, *get_labels({name: sample[name][None] for name in ("input_ids", "label_mask")})[0].tolist()]
        ends = sample["doc_lens"].cumsum(0).tolist()
        documents += [(sample["input_ids"][a:b].tolist(), labels[a:b]) for a, b in itertools.pairwise([0, *ends])]
    del arguments["use_array_if_local"]
    windows = NumpyFSLDatasetConfig(**arguments | {"sequence_length": 64}).build()
    windows.prepare()
    return {"documents": documents, "windows": [windows[n]["label_mask"].tolist() for n in range(len(windows))]}


def datatrove_masks(line):
    """Each document's ids and mask, once datatrove's merger has shuffled them."""
    import numpy as np
    from datatrove.pipeline.tokens.merger import DocumentTokenizerMerger, get_data_reader, load_doc_ends

    folder = eval(f"dict({line})")["data_folder"]
    DocumentTokenizerMerger(folder, "merged", "all", save_loss_metadata=True, seed=1).run()
    merged = Path("merged/000_all.ds")
    ends = load_doc_ends(Path(f"{merged}.index").open("rb"))  # noqa: SIM115
    tokens = get_data_reader(merged.open("rb"), ends, nb_bytes=2)
    masks = get_data_reader(Path(f"{merged}.loss").open("rb"), ends, nb_bytes=1)  # noqa: SIM115
    return [(np.frombuffer(ids, "<u2").tolist(), [*mask]) for ids, mask in zip(tokens, masks, strict=True)]


def trl(builds, tokenizer):
    """For each build's lines: the sequences that the model is given, its loss on them all, and that of two steps."""
    import torch
    from datasets import load_dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer, found = AutoTokenizer.from_pretrained(tokenizer), []
    # None of these bears on how the data is read.
    brief = {"use_cpu": True, "bf16": False, "max_steps": 2, "per_device_train_batch_size": 2, "save_strategy": "no"}
    names = {
        "load_dataset": functools.partial(load_dataset, cache_dir="datasets-cache"),
        "SFTConfig": functools.partial(SFTConfig, **brief),
    }
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    for lines in builds:
        torch.manual_seed(0)
        # Large weights, so that attention across documents would show in the loss.
        model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), initializer_range=1.0, **sizes))
        trainer = SFTTrainer(model, processing_class=tokenizer, **eval(f"dict({', '.join(lines)})", names))
        sequences, loss = [], 0
        for batch in trainer.get_train_dataloader():
            trained = (batch["labels"] != -100).sum()
            with torch.no_grad():
                loss += float(trainer.compute_loss(model, dict(batch)) * trained)
            ids, labels = batch["input_ids"].flatten().tolist(), batch["labels"].flatten().tolist()
            bounds = itertools.pairwise(batch["cu_seq_lens_q"].tolist())
            sequences += [(ids[a:b], labels[a:b]) for a, b in bounds if set(labels[a:b]) - {-100}]
        losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
        found.append({"sequences": sequences, "loss": loss, "losses": losses})
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
