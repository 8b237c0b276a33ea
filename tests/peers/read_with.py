"""Run by the peers' own Python: reads our files with one of their loaders, and prints JSON. LOADER ARGUMENTS_JSON"""

import argparse
import json
import os
import sys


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


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
