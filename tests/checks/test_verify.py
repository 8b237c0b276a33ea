import json
import os
import shutil
import struct

import numpy as np
import pytest

from corpus_assets.shards import tokenize
from corpus_assets.shards.batching import encode_batch
from corpus_assets.tokenization.encoder import Encoded

from support.workspace import EOD, GOLDEN, flip_bit, needs_golden_files, write_pair


@pytest.fixture
def built(space):
    space.write("in/a.jsonl", ["abc", "def", "ghi"])
    space.configure({"train": {"files": "in/*", "max_tokens": 10}})
    space.build()
    return space


def failed(space, *words):
    lines = space.cli("verify", *words, status=1).out.splitlines()[1:]
    return {line.split()[0] for line in lines if line.split()[1] == "FAILED"}


def put(position, id):
    def edit(folder):
        np.memmap(folder / "train.bin", np.uint16)[position] = id

    return edit


def edit_manifest(**changes):
    def edit(folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["splits"]["train"] |= changes
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return edit


def test_a_cut_document_a_trainers_cache_and_a_changed_source_are_no_faults(built):
    built.write("data/c/latest/train/cache/GPTDataset_indices/x.npy", b"")
    for target in ([], ["c"], ["data/c/latest"], ["data/c/latest/train"], ["data/c/latest/train.bin"]):
        assert "3 sampled documents gave the same ids" in built.cli("verify", *target).out
    built.write("in/a.jsonl", ["ABC", "def", "ghi"])
    assert "are gone or have changed" in built.cli("verify").out


@pytest.mark.parametrize(
    ("harm", "checks"),
    [
        (lambda folder: os.truncate(folder / "train.bin", 18), {"index", "hashes"}),
        (lambda folder: flip_bit(folder / "train.idx", 34), {"index", "hashes"}),
        (lambda folder: os.remove(folder / "train.idx"), {"index", "hashes"}),
        (put(0, 258), {"vocabulary", "hashes", "sources"}),
        (put(3, 97), {"markers", "hashes", "sources"}),
        (put(1, EOD), {"markers", "hashes", "sources"}),
        (put(5, 97), {"hashes", "sources"}),
        (edit_manifest(documents=4), {"counts"}),
        (edit_manifest(dropped={"empty": 1}), {"counts"}),
        (lambda folder: (folder / "DONE").write_text("train=11\n"), {"counts"}),
        (lambda folder: os.truncate(folder / "train.documents.parquet", 50), {"counts", "hashes", "sources"}),
        (lambda folder: os.remove(folder / "tokenizer/description.json"), {"hashes", "sources"}),
    ],
)
def test_each_check_can_fail(built, harm, checks):
    harm(built.latest)
    assert failed(built) == checks


@pytest.mark.parametrize(("wrong", "check"), [(lambda ids: ids + 1, "sources"), (lambda ids: ids + 300, "vocabulary")])
def test_a_build_that_fails_a_check_is_not_published(built, monkeypatch, wrong, check):
    def faulty(encoder, batch, file):
        encoded = encoder.encode(batch.texts)
        return Encoded(wrong(encoded.ids.astype(np.uint32)), encoded.offsets)

    first = built.latest.resolve()
    built.write("in/a.jsonl", ["new"])
    monkeypatch.setattr(tokenize, "encode_batch", faulty)
    assert f"was not published:\n  {check}: " in built.failure()
    assert [built.latest.resolve(), *first.parent.iterdir()] == [first, first]
    monkeypatch.setattr(tokenize, "encode_batch", encode_batch)
    shutil.rmtree(built.failure().rpartition("delete ")[2].rstrip("."))
    built.build()
    assert built.texts() == ["new"]


def test_any_pair_is_checked_as_far_as_is_known(space):
    write_pair("p", [[1, 2], [3, 9], [4, 9]], "<i4", boundaries=[0, 2, 2, 3])
    assert "3 documents, 6 tokens, int32" in space.cli("verify", "p").out
    space.cli("verify", "p", "--vocab-size", 10, "--eod-id", 9)
    assert failed(space, "p", "--vocab-size", 9) == {"vocabulary"}
    assert failed(space, "p", "--eod-id", 9, "--eod", "before") == {"markers"}
    write_pair("negative", [[-1]], "<i4")
    assert failed(space, "negative") == {"vocabulary"}
    write_pair("unordered", [[1], [2]], boundaries=[0, 2, 1, 2])
    assert failed(space, "unordered") == {"index"}
    space.write("p.idx", struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, 2**60, 1))
    assert failed(space, "p") == {"index"}
    assert "is not a build's folder" in space.cli("verify", "nothing", status=1).err


@needs_golden_files
def test_megatrons_golden_pair_passes(space):
    assert (
        "1,000 documents, 1,361,845 tokens" in space.cli("verify", GOLDEN, "--vocab-size", 5000, "--eod-id", 4999).out
    )
