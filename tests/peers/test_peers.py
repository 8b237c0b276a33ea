"""Our output under other projects' loaders. They need their own environment, which PEERS_PYTHON names."""

import itertools
import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from corpus_assets.reports.trainers import trainer_lines

from support.workspace import read_pair, sentences

pytestmark = pytest.mark.peers


def read_with(loader, **arguments):
    words = (
        os.environ["PEERS_PYTHON"],
        Path(__file__).with_name("read_with.py"),
        loader,
        json.dumps(arguments, default=str),
    )
    return json.loads(subprocess.run(words, check=True, timeout=300, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def build(space, tokenizer="gpt2", **options):
    """Returns the pairs of `train`, and the lines that `build` prints."""
    space.write("in/a.jsonl", [{"text": text, "id": "a,\nb"} for text in sentences(700)])
    space.write("val.jsonl", sentences(50, 1))
    splits = {"train": {"files": "in/*", "max_file_tokens": 9000}, "val": "val.jsonl"}
    space.configure(splits, tokenizer=tokenizer, **options)
    dataset = space.build()
    prefixes = [dataset.plan.folder / prefix for prefix in space.prefixes()]
    return prefixes, trainer_lines(dataset.manifest, dataset.plan.folder)


@pytest.mark.parametrize(
    ("count", "weights", "split", "samples"),
    [
        (1, None, "9,1", 700),
        (1, None, None, 100),
        (3, [0.1, 0.2, 0.3], "90,7,3", 1500),
        (3, [7, 7, 1], None, 900),
        (3, None, "9,1", 600),
    ],
)
def test_megatron_core_draws_the_same_samples(space, count, weights, split, samples):
    paths, sizes = build(space)[0][:count], [samples, 20, 0]
    theirs = read_with(
        "megatron", paths=paths, weights=weights, split=split, seed=7, seq_length=32, sizes=sizes, cache="cache"
    )
    data = [*itertools.chain(*zip(weights, paths, strict=True))] if weights else paths
    flags = (
        ["--data-path", *data, "--split", split] if split else ["--train-data-path", *data, "--valid-data-path", *data]
    )
    flags += (
        "--seed",
        7,
        "--seq-length",
        32,
        "--train-samples",
        samples,
        "--valid-samples",
        20,
        "--data-cache-path",
        "cache",
    )
    for part, expected in zip(("train", "valid"), theirs, strict=True):
        printed = space.cli("sample", *flags, "--part", part, "--sample-id-range", 0, len(expected), "--json")
        assert [json.loads(line)["tokens"] for line in printed.out.splitlines()] == expected
        assert f"of {len(expected):,}." in printed.err
        assert printed.err.count("cached index agrees") == count + (count > 1)


def windows(prefixes, length):
    flats = [np.fromfile(f"{prefix}.bin", np.uint16) for prefix in prefixes]
    return [window for flat in flats for window in flat[: len(flat) // length * length].reshape(-1, length).tolist()]


@pytest.mark.parametrize("caption", ["Megatron", "Megatron, train only"])
def test_megatron_core_reads_the_printed_line(space, caption):
    prefixes, lines = build(space)
    theirs = read_with("megatron_line", words=shlex.split(lines[caption]), seq_length=32)
    documents = {(*document,) for prefix in prefixes for document in read_pair(prefix)}
    whole = [(*ids, 50256) for sample in theirs["train"] for ids in between_eods(sample)]
    assert whole
    assert documents.issuperset(whole)
    assert theirs["evaluates"] == theirs["has_valid"] == (caption == "Megatron")


def between_eods(tokens):
    ends = [place for place, id in enumerate(tokens) if id == 50256]
    return [tokens[start + 1 : stop] for start, stop in itertools.pairwise(ends)]


@pytest.mark.parametrize("eod", ["after", "before", "none"])
def test_datatrove_finds_the_documents_wherever_the_eod_goes(space, eod):
    prefixes, lines = build(space, export="datatrove", eod=eod)
    found = read_with("datatrove", line=lines["datatrove (train)"], seq_length=63)
    assert [ids for ids, _ in found] == windows(prefixes, 64)
    starts = []
    for prefix in prefixes:
        flat = [place == 0 for document in read_pair(prefix) for place in range(len(document))]
        starts += [flat[start + 1 : start + 64] for start in range(0, len(flat) - 63, 64)]
    assert [[position == 0 for position in positions[1:]] for _, positions in found] == starts


@pytest.mark.parametrize("tokenizer", ["gpt2", "openai-community/gpt2"])
def test_transformers_loads_the_tokenizer_that_nanotron_is_given(space, tokenizer):
    prefixes, lines = build(space, tokenizer, export="datatrove")
    given = json.loads(lines["nanotron (train)"].removeprefix("dataset: "))
    metadata = next(Path(given["dataset_folder"]).glob("*.metadata")).read_text()
    assert metadata.splitlines()[0] == "{tokenizer_name}|{token_size_in_bytes}".format(**given)
    theirs = read_with("auto_tokenizer", name=given["tokenizer_name"], text=sentences(1)[0])
    assert theirs == [read_pair(prefixes[0])[0], given["vocab_size"]]


@pytest.mark.parametrize(
    ("tokenizer", "bos", "preset"), [("gpt2", True, "gpt2"), ("gpt2", True, None), ("bytes", False, None)]
)
def test_olmo_core_packs_every_document(space, tokenizer, bos, preset):
    prefixes, lines = build(space, tokenizer, export="olmo", bos=bos)
    found = read_with("olmo", line=lines["OLMo-core (train)"], seq_length=256, preset=preset)
    assert found["windows"] == windows(prefixes, 256)
    documents = [read_pair(prefix) for prefix in prefixes]
    assert sorted(itertools.chain(*found["packed"])) == sorted(itertools.chain(*itertools.chain(*documents)))
    assert [[stop - start for start, stop in part] for part in found["listed"]] == [[*map(len, d)] for d in documents]


SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build_for_fine_tuning(space, is_chat, train=None, **options):
    """Returns the ids and mask of each document of `train`, and the printed lines. One is over TRL's default length."""
    texts = [*sentences(23, words=12), "a b " * 600]
    turns = [[{"role": role, "content": text} for role in ("user", "assistant") * 2] for text in texts[:-1]]
    turns.append([{"role": "user", "content": texts[-1]}, {"role": "assistant", "content": "Yes."}])
    rows = [{"messages": messages} for messages in turns] if is_chat else texts
    space.write("train.jsonl", rows)
    space.write("val.jsonl", rows[:2])
    options |= {"chat": "messages"} if is_chat else {}
    space.configure({"train": {"files": "train.jsonl"} | (train or {}), "val": "val.jsonl"}, tokenizer=SMOL, **options)
    dataset, documents = space.build(), []
    for prefix in space.prefixes():
        mask = iter((space.latest / f"{prefix}.mask").read_bytes()) if is_chat else itertools.repeat(1)
        documents += [[ids, [*itertools.islice(mask, len(ids))]] for ids in read_pair(space.latest / prefix)]
    assert all(0 < sum(mask) < len(mask) for _, mask in documents) == is_chat
    return documents, trainer_lines(dataset.manifest, dataset.plan.folder)


def with_labels(documents):
    """Sorted. No token predicts a document's first."""
    labels = ([id if trained else -100 for id, trained in zip(*document, strict=True)] for document in documents)
    return sorted([ids, [-100, *found[1:]]] for (ids, _), found in zip(documents, labels, strict=True))


@pytest.mark.parametrize("is_chat", [False, True], ids=["text", "chat"])
def test_trl_trains_on_the_same_tokens_with_the_same_loss_packed_or_not(space, is_chat):
    builds = []
    for options in ({}, {"pack": 1400}):
        documents, lines = build_for_fine_tuning(space, is_chat, export="parquet", **options)
        builds.append([lines["TRL (train)"], lines["TRL (val)"]])
    assert space.manifest()["splits"]["train"]["packing"]["packs"] < 6
    unpacked, packed = read_with("trl", builds=builds, tokenizer=SMOL)
    for found in (unpacked, packed):
        assert sorted(found["sequences"]) == with_labels(documents)
        assert all(0 < loss < 100 for loss in found["losses"])
    assert packed["loss"] == pytest.approx(unpacked["loss"], rel=1e-5)


def test_olmo_core_keeps_conversations_whole_and_applies_their_masks(space):
    documents, lines = build_for_fine_tuning(space, True, {"max_file_tokens": 1400}, export="olmo")
    found = read_with("olmo_masks", line=lines["OLMo-core's NumpyPackedFSLDatasetConfig (train)"], seq_length=2048)
    assert sorted(each for each in found["documents"] if set(each[1]) != {-100}) == with_labels(documents)
    masks = [np.fromfile(space.latest / f"{prefix}.mask", bool) for prefix in space.prefixes()]
    assert found["windows"] == [w for m in masks for w in m[: len(m) // 64 * 64].reshape(-1, 64).tolist()]


def test_datatrove_shuffles_each_mask_with_its_conversation(space):
    documents, lines = build_for_fine_tuning(space, True, {"max_file_tokens": 1400}, export="datatrove")
    [line] = (line for caption, line in lines.items() if caption.startswith("datatrove") and "(train)" in caption)
    assert sorted(read_with("datatrove_masks", line=line)) == sorted(documents)
    assert "nanotron (train)" not in lines
