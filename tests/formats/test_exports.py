import csv
import glob
import gzip
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.formats import llmc
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.exports.tokenization import Tokenization
from corpus_assets.formats.markers import Markers

from support import references
from support.workspace import EOD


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
    assert np.fromfile(shard, "<u2", offset=1024).tolist() == [EOD, 97, 98, EOD, 99]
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
    assert np.fromfile(space.latest / "llmc/c_train_000001.bin", "<u2", offset=1024).tolist() == [EOD, 97, 98, EOD, 99]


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
        largest,
        118,
    ]


def test_an_export_that_cannot_hold_the_ids_is_refused_before_any_work(space):
    with pytest.raises(Exception, match="llmc holds ids below 65,536, and this tokenizer has 65,537"):
        build(space, 65_536, export="llmc")
    assert [*space.store.glob("tokens/*")] == []


def test_llmc_files_that_start_within_a_stored_pair_leave_it_sound(space, monkeypatch):
    monkeypatch.setattr(llmc, "SHARD_TOKENS", 7)
    space.write("in/a.jsonl", ["abcd", "efgh", "ijkl", "mnop"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 5}}, export="llmc")
    space.build()
    shards = [np.fromfile(path, "<u2", offset=1024).tolist() for path in sorted(space.latest.glob("llmc/*"))]
    assert shards == [[EOD, *b"abcd", EOD, *b"e"], [*b"fgh", EOD, *b"ijk"], [*b"l", EOD, *b"mnop"]]
    space.cli("verify")


@pytest.mark.parametrize("shard_tokens", [3, 100])
def test_a_pair_that_stands_twice_in_a_split_is_exported_twice(space, monkeypatch, shard_tokens):
    monkeypatch.setattr(llmc, "SHARD_TOKENS", shard_tokens)
    for name in "abc":
        space.write(f"in/{name}.jsonl", ["abcd"])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 5}}, export="llmc")
    space.build()
    shards = [np.fromfile(path, "<u2", offset=1024) for path in sorted(space.latest.glob("llmc/*"))]
    assert np.concatenate(shards).tolist() == [EOD, *b"abcd"] * 3


def test_llmc_shards_can_be_looked_into(space):
    space.write("in/a.jsonl", ["bcde"])
    space.configure(export=["llmc", "llmc_llama3"])
    folder = space.build().plan.folder
    nemo = space.write("nemo.bin", np.array([278895051, 1, 4, 4, *[0] * 252, *b"abcd"], "<i4").tobytes())
    for shard in (folder / "llmc/c_train_000001.bin", folder / "llmc_llama3/c_train_000001.bin", nemo):
        flags = "--token-offset", 1, "--seq-length", 2, "--tokenizer", "bytes", "--json"
        assert json.loads(space.cli("sample", "--data-path", shard, *flags).out)["text"] == "bcd"


@pytest.mark.parametrize("shard_tokens", [1, 4, 100])
@pytest.mark.parametrize("cap", [1, 4, 5, 6, 11])
def test_llmc_is_the_same_wherever_the_eod_goes(space, monkeypatch, shard_tokens, cap):
    monkeypatch.setattr(llmc, "SHARD_TOKENS", shard_tokens)
    space.write("in/a.jsonl", ["abc", "de", "fgh"])
    tokens = [EOD, *b"abc", EOD, *b"de", EOD, *b"fgh"][:cap]
    expected = [tokens[start : start + shard_tokens] for start in range(0, cap, shard_tokens)]
    for eod in ("before", "after"):
        space.configure({"train": {"files": "in/*", "max_file_tokens": 4, "max_tokens": cap}}, eod=eod, export="llmc")
        space.build()
        shards = sorted(space.latest.glob("llmc/*"))
        assert [np.fromfile(path, "<u2", offset=1024).tolist() for path in shards] == expected
        assert [np.fromfile(path, "<i4", 3)[2] for path in shards] == [*map(len, expected)]


def test_llama_3s_shards_can_start_each_document_with_its_bos(space):
    build(space, export="llmc_llama3", eod="none", bos=True)
    assert np.fromfile(space.latest / "llmc_llama3/c_val_000000.bin", "<u4", offset=1024).tolist() == [257, 118]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"export": "llmc", "eod": "none"}, "Set eod: before"),
        ({"export": "llmc_llama3", "bos": True}, "eod: none and bos: true"),
        ({"export": "olmo", "eod": "before"}, "Set eod: after."),
        ({"export": "olmo", "eod": "none"}, "Set eod: after."),
        ({"export": "olmo", "tokenizer": "gpt2"}, "Set eod: after and bos: true."),
    ],
)
def test_markers_that_a_trainer_would_misread_are_refused_before_any_work(space, options, advice):
    space.write("in/a.jsonl", ["a"])
    space.configure(**options)
    assert advice in space.failure()
    # Dagster tokenizes each shard before it asks for the dataset.
    with space.builder() as builder, pytest.raises(CorpusError, match=advice):
        builder.tokenized("c", builder.project.corpus("c").files["train"])
    assert [*space.store.glob("tokens/*")] == []


def test_a_mixtures_export_is_refused_for_the_markers_of_its_sources(space):
    space.write("a.jsonl", ["a"])
    mix = {"export": "olmo", "splits": {"train": {"mix": [{"from": "a/train", "weight": 1}], "max_tokens": 2}}}
    source = {"tokenizer": "bytes", "eod": "before", "splits": {"train": {"files": "a.jsonl"}}}
    space.configure_all({"a": source, "c": mix})
    assert "Set eod: after. A mixture takes" in space.failure()
    assert [*space.store.glob("tokens/*")] == []


@pytest.mark.parametrize(
    ("ids", "markers", "is_refused"),
    [
        ((128_256, 128_001, 128_000), Markers((), (128_001,)), True),
        ((128_256, 128_001, 128_000), Markers((128_000,), (128_001,)), False),
        ((100_278, 100_257, 100_257), Markers((), (100_257,)), False),
        ((32_100, 1, None), Markers((), (1,)), False),
        ((32_100, 1, None), Markers((), (1, 1)), True),
    ],
    ids=["llama-3", "llama-3-with-bos", "dolma2", "t5", "t5-with-two-eods"],
)
def test_olmo_needs_a_bos_where_its_own_tokenizer_config_has_one(ids, markers, is_refused):
    assert bool(EXPORTS["olmo"].refusal(Tokenization("a/b", "commit", "tokenizers", *ids, markers))) == is_refused


def test_the_lines_name_each_splits_own_files(space):
    splits = {name: space.write(f"{name}.jsonl", [name]).name for name in ("train", "train_2")}
    space.configure(splits, export=["llmc", "datatrove", "olmo"])
    lines = dict(line.strip().partition(": ")[::2] for line in space.cli("build").out.splitlines())
    folder = space.latest.resolve()
    assert glob.glob(*shlex.split(lines["llm.c, uint16 (train)"])) == [f"{folder}/llmc/c_train_000001.bin"]
    assert lines["datatrove (train_2)"] == f"data_folder='{folder}/datatrove/train_2', token_size=2"
    assert lines["OLMo-core (train)"] == (
        f"paths=['{folder}/olmo/train/*.npy'], expand_glob=True, dtype='uint16', "
        "tokenizer=TokenizerConfig(vocab_size=258, eos_token_id=256, pad_token_id=256)"
    )


@pytest.mark.parametrize(
    ("name", "library", "after", "caption", "text"),
    [
        ("gpt2", "tiktoken", (9,), "nanotron", '"tokenizer_name": "gpt2", "token_size_in_bytes": 2, "vocab_size": 10'),
        ("r50k_base", "tiktoken", (9,), "nanotron", '"tokenizer_name": "gpt2"'),
        ("/models/mine", "tokenizers", (9,), "nanotron", '"dataset_folder": "out/train"'),
        ("mine", "tokenizers", (9,), "nanotron, run from the config's folder", '"tokenizer_name": "mine"'),
        ("gpt2", "tiktoken", (), "Not for nanotron", "Set eod: after."),
        ("cl100k_base", "tiktoken", (9,), "Not for nanotron", "Set tokenizer to a Hub repo"),
        ("mine/tokenizer.json", "tokenizers", (9,), "Not for nanotron", "Set tokenizer to a Hub repo"),
    ],
)
def test_nanotron_gets_a_line_only_if_it_can_read_the_export(name, library, after, caption, text):
    tokenization = Tokenization(name, None, library, 10, 9, None, Markers((), after))
    assert text in EXPORTS["datatrove"].lines(tokenization, Path("out"), "c", "train")[caption]


def test_a_new_version_of_an_export_makes_a_new_build_and_redoes_nothing_else(space, monkeypatch):
    space.write("in/a.jsonl", ["a"])
    space.configure(export=["olmo", "datatrove"])
    first = space.build().plan.id
    monkeypatch.setattr(type(EXPORTS["olmo"]), "version", lambda *_: 2)
    assert (space.made(), len([*space.store.glob("exports/*")])) == (["exports"], 3)
    assert space.manifest()["id"] != first


def test_only_the_exports_whose_bytes_have_changed_are_past_their_first_version():
    def later(name, markers):
        tokenization = Tokenization(name, None, "tiktoken", 10, 9, None, markers)
        return [layout for layout, export in EXPORTS.items() if export.version(tokenization) > 1]

    assert later("gpt2", Markers((9,), ())) == []
    assert later("gpt2", Markers((), (9,))) == ["llmc", "llmc_llama3"]
    assert later("r50k_base", Markers((9,), ())) == ["datatrove"]
