import csv
import gzip
import json

import numpy as np
import pytest

from corpus_assets.formats.exports import Exported, ExportWriter
from corpus_assets.formats.megatron import read_index

from support import references
from support.workspace import EOD, write_pair


def build(space, largest=None, **options):
    space.write("train.jsonl", [{"text": "ab", "id": 'x,"y"\nz'}, {"text": ""}, {"text": "c", "id": "w"}])
    space.write("val.jsonl", ["v"])
    if largest:
        space.write("r.tiktoken", references.rank_file({bytes([byte]): byte for byte in range(256)}))
        options["tokenizer"] = {"ranks": "r.tiktoken", "pattern": "gpt2", "special_tokens": {"<|endoftext|>": largest}}
    space.configure({"train": {"files": "train.jsonl"} | options.pop("train", {}), "val": "val.jsonl"}, **options)
    space.build()


def test_each_layout(space):
    build(space, export=["llmc", "datatrove", "olmo"])
    tokens = [97, 98, EOD, 99, EOD]
    assert sorted(path.name for path in (space.latest / "llmc").iterdir()) == ["c_train_000001.bin", "c_val_000000.bin"]
    shard = space.latest / "llmc/c_train_000001.bin"
    assert np.fromfile(shard, "<i4", 256).tolist() == [20240520, 1, 5] + [0] * 253
    assert np.fromfile(shard, "<u2", offset=1024).tolist() == tokens
    assert np.fromfile(space.latest / "datatrove/train/000_train.ds", "<u2").tolist() == tokens
    assert np.fromfile(space.latest / "datatrove/train/000_train.ds.index", "<u8").tolist() == [3, 5]
    assert (space.latest / "datatrove/train/000_train.ds.metadata").read_text() == "bytes|2\n5\n5 T"
    assert np.fromfile(space.latest / "olmo/train/part-000-00000.npy", "<u2").tolist() == tokens
    with gzip.open(space.latest / "olmo/train/part-000-00000.csv.gz", "rt") as file:
        assert [*csv.reader(file)] == [["0", "3", 'x,"y" z', "train.jsonl", "1"], ["3", "5", "w", "train.jsonl", "3"]]
    space.cli("verify")


def test_a_split_of_several_pairs_gives_several_parts(space):
    build(space, export=["olmo", "llmc"], train={"max_file_tokens": 3})
    assert (
        gzip.decompress((space.latest / "olmo/train/part-001-00000.csv.gz").read_bytes())
        == b'0,2,"w","train.jsonl",3\n'
    )
    assert np.fromfile(space.latest / "llmc/c_train_000001.bin", "<u2", offset=1024).tolist() == [97, 98, EOD, 99, EOD]


@pytest.mark.parametrize(("largest", "dtype"), [(65_535, "<u2"), (65_536, "<u4")])
def test_the_width_is_the_trainers_not_megatrons(space, largest, dtype):
    build(space, largest, export=["datatrove", "olmo", "llmc_llama3"])
    for name in ("datatrove/val/000_val.ds", "olmo/val/part-000-00000.npy"):
        assert np.fromfile(space.latest / name, dtype).tolist() == [118, largest]
    assert np.fromfile(space.latest / "llmc_llama3/c_val_000000.bin", "<u4").tolist() == [
        20240801,
        7,
        2,
        *[0] * 253,
        118,
        largest,
    ]


def test_an_export_that_cannot_hold_the_ids_is_refused_before_any_work(space):
    with pytest.raises(Exception, match="llmc holds ids below 65,536, and this tokenizer has 65,537"):
        build(space, 65_536, export="llmc")
    assert [*space.store.glob("tokens/*")] == []


def test_llmc_files_that_start_within_a_stored_pair_leave_it_sound(space, monkeypatch):
    monkeypatch.setattr(ExportWriter.llmc, "__defaults__", (7,))
    space.write("in/a.jsonl", ["abcd", "efgh", "ijkl", "mnop"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 5}}, export="llmc")
    space.build()
    shards = [np.fromfile(path, "<u2", offset=1024).tolist() for path in sorted(space.latest.glob("llmc/*"))]
    assert shards == [[*b"abcd", EOD, *b"ef"], [*b"gh", EOD, *b"ijkl"], [EOD, *b"mnop", EOD]]
    space.cli("verify")


@pytest.mark.parametrize("shard_tokens", [3, 100])
def test_a_pair_that_stands_twice_in_a_split_is_exported_twice(space, monkeypatch, shard_tokens):
    monkeypatch.setattr(ExportWriter.llmc, "__defaults__", (shard_tokens,))
    for name in "abc":
        space.write(f"in/{name}.jsonl", ["abcd"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 5}}, export="llmc")
    space.build()
    shards = [np.fromfile(path, "<u2", offset=1024) for path in sorted(space.latest.glob("llmc/*"))]
    assert np.concatenate(shards).tolist() == [*b"abcd", EOD] * 3


def test_each_export_is_named_with_its_width_and_llmc_shards_can_be_looked_into(space):
    space.write("in/a.jsonl", ["abcd"])
    space.configure(export=["llmc", "llmc_llama3", "olmo"])
    printed, folder = space.cli("build").out, space.latest.resolve()
    for layout, dtype in (("llmc", "uint16"), ("llmc_llama3", "uint32"), ("olmo", "uint16")):
        assert f"Export {layout}, {dtype}: {folder / layout}\n" in printed
    nemo = space.write("nemo.bin", np.array([278895051, 1, 4, 4, *[0] * 252, *b"abcd"], "<i4").tobytes())
    for shard in (folder / "llmc/c_train_000001.bin", folder / "llmc_llama3/c_train_000001.bin", nemo):
        flags = "--token-offset", 1, "--seq-length", 2, "--tokenizer", "bytes", "--json"
        assert json.loads(space.cli("sample", "--data-path", shard, *flags).out)["text"] == "bcd"


def test_llmc_shards_cut_across_documents_and_pairs(tmp_path):
    pairs = [
        read_index(write_pair(tmp_path / name, documents))
        for name, documents in (("a", [[1, 2, 3], [4, 5]]), ("b", [[6, 7, 8, 9]]))
    ]
    writer = ExportWriter(Exported("c", "train", pairs, [], tmp_path, "t", 10), tmp_path)
    writer.llmc("llmc", shard_tokens=4)
    for copy in writer.copies:
        copy.run()
    shards = sorted(tmp_path.glob("c_train_*.bin"))
    assert [np.fromfile(path, "<u2", offset=1024).tolist() for path in shards] == [[1, 2, 3, 4], [5, 6, 7, 8], [9]]
    assert [np.fromfile(path, "<i4", 3)[2] for path in shards] == [4, 4, 1]
