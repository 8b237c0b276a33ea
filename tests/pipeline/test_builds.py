import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash

from corpus_assets.readers import jsonl

from support import references
from support.workspace import (
    EOD,
    GOLDEN,
    SHARED,
    TINY,
    flip_bit,
    needs_golden_files,
    pair_bytes,
    read_pair,
    sentences,
    write_pair,
)


@needs_golden_files
@pytest.mark.parametrize("cuts", [[0, 1000], [0, 7, 680, 1000]], ids=["one-file", "three-shards"])
def test_openwebtext_gives_megatrons_golden_pair(space, cuts):
    lines = (SHARED / "openwebtext-1000.jsonl").read_bytes().splitlines(keepends=True)
    for number in range(len(cuts) - 1):
        space.write(f"in/{number}.jsonl", b"".join(lines[cuts[number] : cuts[number + 1]]))
    space.configure(tokenizer=TINY)
    space.build()
    assert pair_bytes(space.latest / "train") == pair_bytes(GOLDEN)


def test_the_pair_has_megatrons_layout(space):
    space.write("in/1.parquet", ["ab", "c"])
    space.write("in/2.jsonl", ["d"])
    space.configure()
    space.build()
    assert pair_bytes(space.latest / "train") == pair_bytes(
        write_pair("expected", [[97, 98, EOD], [99, EOD], [100, EOD]])
    )
    assert (space.latest / "DONE").read_text() == "train=7\n"


def test_flat_files_equal_the_usual_fineweb_script(space):
    shards = [[*sentences(20, n), "", "a <|endoftext|> b"] for n in range(3)]
    for number, texts in enumerate(shards):
        space.write(f"in/{number:03}.parquet", texts)
    splits = {"train": "in/00[01].parquet", "val": {"files": "in/002.parquet", "max_tokens": 333}}
    space.configure(splits, tokenizer="gpt2", eod="before", keep_empty=True)
    space.build()
    flat = [[id for text in texts for id in (50256, *references.gpt2().encode_ordinary(text))] for texts in shards]
    assert np.fromfile(space.latest / "train.bin", np.uint16).tolist() == flat[0] + flat[1]
    assert np.fromfile(space.latest / "val.bin", np.uint16).tolist() == flat[2][:333]


def test_no_byte_depends_on_workers_or_batch_size(space, monkeypatch):
    for number in range(3):
        space.write(f"in/{number}.jsonl", sentences(300, number % 2))
    splits = {
        "train": {"files": "in/*", "dedup": True, "shuffle": 1},
        "val": {"holdout": {"from": "train", "fraction": 0.1}},
    }
    builds = []
    for workers, batch_bytes in ((1, 1 << 20), (5, 700)):
        shutil.rmtree("data", ignore_errors=True)
        monkeypatch.setattr(jsonl, "BLOCK_BYTES", batch_bytes)
        space.configure(splits, top={"workers": workers}, export=["olmo"])
        space.build()
        builds.append(space.published())
    assert builds[0] == builds[1]


def test_a_pair_written_in_sections_is_the_same_and_passes_over_no_damage(space, monkeypatch):
    monkeypatch.setattr("corpus_assets.splits.documents.SECTION_TOKENS", 30_000)
    shards = [sentences(0 if number in (0, 3) else 300, number) for number in range(12)]
    for number, texts in enumerate(shards):
        space.write(f"in/{number}.jsonl", texts)
    space.configure()
    first = space.build().plan.shards[1]
    assert space.texts() == [text for texts in shards for text in texts]
    flip_bit(first.result.folder / "tokens.bin")
    shards[2] = sentences(300, 99)
    space.write("in/2.jsonl", shards[2])
    space.build()
    assert space.texts() == [text for texts in shards for text in texts]
    assert [*(space.store / "tmp").iterdir()] == []
    space.cli("verify")


def test_a_new_file_that_cannot_be_read_does_not_hold_up_those_after_it(space, monkeypatch):
    for number in range(2):
        space.write(f"in/{number}.jsonl", [str(number)])
    space.configure()
    space.build()
    for number in range(2, 4):
        space.write(f"in/{number}.jsonl", [str(number)])
    opened = Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened(path / "x" if path.name == "2.jsonl" else path, *a, **k)
    )
    assert "Going on with the other files" in space.cli("build", status=1).err
    assert len([*space.store.glob("tokens/*")]) == 3


def test_every_row_is_written_or_dropped_for_a_reason(space):
    lines = [
        '{"text": "a", "id": 1, "source": "x"}',
        '{"text": ""}',
        "",
        '{"text": null}',
        "{}",
        "oops",
        '{"text": "b\\udc00"}',
    ]
    space.write("in/a.jsonl", "\n".join(lines))
    space.write("in/b.parquet", [{"text": None, "source": "y"}, {"text": "cc", "source": "y"}])
    space.configure([{"glob": "in/b.parquet", "source": "fixed"}, "in/a.jsonl"], on_bad_record="skip")
    assert "1 bad record skipped" in space.cli("build").err
    split, source = space.manifest()["splits"]["train"], space.manifest()["sources"][1]
    assert (split["rows_read"], split["documents"], split["text_bytes"]) == (8, 3, 7)
    assert split["dropped"] == {"absent": 1, "bad_record": 1, "empty": 1, "null": 2}
    assert split["tokens_by_source"] == {"(none)": 5, "fixed": 3, "x": 2}
    assert (source["surrogates_replaced"], [bad["row"] for bad in source["bad_records"]]) == (1, [5])
    origins = [(row["file"], row["row"], row["id"], row["source"]) for row in space.origins()]
    assert origins == [("in/b.parquet", 1, None, "fixed"), ("in/a.jsonl", 0, "1", "x"), ("in/a.jsonl", 6, None, None)]
    space.configure(["in/b.parquet", "in/a.jsonl"])
    assert "in/a.jsonl, line 6: this is not valid JSON" in space.failure()


def test_the_manifest_has_the_hashes_of_sources_and_outputs(space):
    source = space.write("in/a.jsonl", ["a"])
    space.configure()
    space.build()
    manifest = space.manifest()
    assert manifest["sources"][0]["hash"] == f"xxh128:{xxhash.xxh3_128_hexdigest(source.read_bytes())}"
    for name, output in manifest["outputs"].items():
        assert output["hash"] == f"xxh128:{xxhash.xxh3_128_hexdigest((space.latest / name).read_bytes())}"
    assert str(space.folder) not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("cap", "expected", "truncated", "files"),
    [
        ({"max_tokens": 1}, [[97]], True, 1),
        ({"max_tokens": 3}, [[97, 97, EOD]], False, 1),
        ({"max_tokens": 5}, [[97, 97, EOD], [98, 98]], True, 1),
        ({"max_tokens": 6}, [[97, 97, EOD], [98, 98, EOD]], False, 1),
        ({"max_tokens": 7}, [[97, 97, EOD], [98, 98, EOD], [99]], True, 2),
        ({"max_documents": 2}, [[97, 97, EOD], [98, 98, EOD]], False, 1),
        ({"max_documents": 3, "max_tokens": 99}, [[97, 97, EOD], [98, 98, EOD], [99, 99, EOD]], False, 2),
        ({"max_documents": 3, "max_tokens": 4}, [[97, 97, EOD], [98]], True, 1),
    ],
)
def test_a_cap_cuts_exactly_and_leaves_later_shards_untouched(space, cap, expected, truncated, files):
    space.write("in/1.jsonl", ["aa", "bb"])
    space.write("in/2.jsonl", ["cc", "dd"] if files == 2 else "damaged")
    space.write("in/3.jsonl", "damaged")
    space.configure({"train": {"files": "in/*"} | cap})
    assert len(space.tokenized()) == files
    assert read_pair(space.latest / "train") == expected
    lengths = [sum(id != EOD for id in document) for document in expected]
    flags = [False] * (len(expected) - 1) + [truncated]
    assert [(row["length"], row["truncated"]) for row in space.origins()] == [*zip(lengths, flags, strict=True)]
    assert space.status()["stages"]["tokenized_shard"] == {"done": files, "not_needed": 3 - files}
    space.cli("verify")


@pytest.fixture
def built(space):
    for name in "abc":
        space.write(f"in/{name}.jsonl", [name])
    space.write("val.jsonl", ["v"])
    space.configure({"train": "in/*", "val": "val.jsonl"})
    space.build()
    return space


SPY = """
import sys
sys.addaudithook(lambda event, details: event == "open" and print("OPENED", details[0], details[2]))
from corpus_assets.cli.main import run
run(["build"])
print("MODULES", sorted({"numpy", "pyarrow", "matplotlib", "dagster"} & sys.modules.keys()))
"""


def test_an_unchanged_rerun_reads_no_shard_and_touches_no_tokens(built):
    output = built.command("python", "-c", SPY)
    opened = [line.split()[1] for line in output.splitlines() if line.startswith("OPENED")]
    assert any(path.endswith("result.json") for path in opened)
    assert [path for path in opened if path.endswith((".jsonl", ".bin", ".idx", ".arrow"))] == []
    assert "MODULES []" in output
    assert "0 tokenized, 4 reused" in output


def test_only_what_changed_is_redone(built):
    first, val = built.latest.resolve(), os.stat(built.latest / "val.bin").st_ino
    built.write("in/d.jsonl", ["d"])
    assert built.tokenized() == ["in/d.jsonl"]
    before = os.stat("in/b.jsonl")
    built.write("in/b.jsonl", ["B"])
    os.utime("in/b.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built.tokenized() == ["in/b.jsonl"]
    os.utime("in/a.jsonl")
    assert built.build().reused
    os.rename("in/a.jsonl", "in/z.jsonl")
    assert built.tokenized() == []
    os.remove("in/c.jsonl")
    assert built.tokenized() == []
    assert built.texts() == ["B", "d", "a"]
    assert [row["file"] for row in built.origins()] == ["in/b.jsonl", "in/d.jsonl", "in/z.jsonl"]
    assert os.stat(built.latest / "val.bin").st_ino == val
    assert read_pair(first / "train") == [[97, EOD], [98, EOD], [99, EOD]]


def test_going_back_to_earlier_files_goes_back_to_their_build(built):
    first = built.latest.resolve()
    built.write("in/a.jsonl", ["A"])
    built.build()
    built.write("in/a.jsonl", ["a"])
    assert built.build().reused
    assert built.latest.resolve() == first


def test_a_failed_shard_keeps_the_others_work_and_latest(built):
    first = built.latest.resolve()
    built.write("in/0.jsonl", '{"text": "a"}\n{"text": }\n')
    for number in range(12):
        built.write(f"in/new{number}.jsonl", [f"new {number}"])
    failed = built.cli("build", status=1)
    assert "error: in/0.jsonl, line 2: this is not valid JSON (Expecting value at column 10)" in failed.err
    assert built.latest.resolve() == first
    built.write("in/0.jsonl", ["mended"])
    assert built.tokenized() == ["in/0.jsonl"]


def test_a_holdout_is_not_shown_as_loss_and_an_empty_one_names_its_fraction(space):
    space.write("in/a.jsonl", [*sentences(50), ""])
    space.configure({"train": "in/*", "val": {"holdout": {"from": "train", "fraction": 1e-9}}})
    assert space.failure().endswith("Raise its fraction, or add documents.")
    space.configure({"train": "in/*", "val": {"holdout": {"from": "train", "fraction": 0.5}}})
    rows = [line.split() for line in space.cli("build").out.splitlines() if line.startswith(("  train ", "  val "))]
    assert [row[-1] for row in rows] == ["1", "1"]


@pytest.mark.parametrize(("content", "why"), [([""], "dropped: 1 empty"), ("", "the files have no rows")])
def test_a_split_without_documents_fails(space, content, why):
    space.write("in/a.jsonl", content)
    space.configure()
    assert f"corpora.c.splits.train: there are no documents with tokens ({why})" in space.failure()


def test_a_file_that_gives_few_documents_is_pointed_out(built):
    built.write("in/odd.jsonl", [{"text": "a"}, {"content": "b"}, {"content": "c"}])
    assert "warning: in/odd.jsonl gave only 1 document from 3 rows, 2 absent." in built.cli("build").err


def test_labels_past_a_limit_are_counted_as_one(space):
    space.write("in/a.jsonl", [{"text": "a", "source": f"page/{n % 20_005}"} for n in range(20_006)] + ["b"])
    space.configure()
    by_source = space.build().manifest["splits"]["train"]["tokens_by_source"]
    assert (len(by_source), by_source["page/0"], by_source["(others)"], by_source["(none)"]) == (20_002, 4, 10, 2)


def test_status_follows_the_store(built):
    assert built.status()["dataset"] == "done"
    built.write("in/b.jsonl", ["B"])
    built.write("in/d.jsonl", ["d"])
    os.utime("in/a.jsonl")
    status = built.status()
    assert [shard["tokenized_shard"] for shard in status["shards"]] == ["done", "stale", "done", "missing", "done"]
    assert status["splits"] == {
        "train": {"length_histogram": "stale", "merged_index": "stale"},
        "val": {"length_histogram": "done", "merged_index": "done"},
    }
    assert (status["dataset"], status["to_build"]) == ("stale", [status["shards"][n]["key"] for n in (1, 3)])
    assert all(shard["key"] in built.cli("status").out for shard in status["shards"])


def test_the_demo_builds_without_a_config_and_init_never_overwrites(space):
    assert "0 reused" in space.cli("build").out
    train = space.manifest("demo")["splits"]["train"]
    assert train["tokens_by_source"].keys() == {"asyncio", "email", "logging", "multiprocessing", "xml"}
    assert "asyncio/tasks.py" in pq.read_table("data/demo/latest/train.documents.parquet")["id"].to_pylist()
    space.cli("init")
    assert "3 reused" in space.cli("build", "my_corpus").out
    assert "exists already" in space.cli("init", "dclm", status=1).err


def test_pairs_of_limited_size_join_to_the_whole_and_appending_rewrites_only_the_last(space):
    texts = [*sentences(40), "x" * 2000, *sentences(40, 1)]
    space.write("in/1.jsonl", texts[:50])
    space.write("in/2.jsonl", texts[50:])
    space.configure({"train": {"files": "in/*", "max_file_tokens": 1000}})
    space.build()
    before = {prefix: (space.latest / f"{prefix}.bin").stat().st_ino for prefix in space.prefixes()}
    sizes = [[len(document) for document in read_pair(space.latest / prefix)] for prefix in before]
    assert all(sum(pair) <= 1000 or pair == [2001] for pair in sizes)
    assert all(sum(pair) + following[0] > 1000 for pair, following in itertools.pairwise(sizes))
    assert space.texts() == texts
    space.write("in/3.jsonl", ["a"] * 600)
    space.build()
    assert [p for p, inode in before.items() if (space.latest / f"{p}.bin").stat().st_ino == inode] == [*before][:-1]
    assert space.texts() == texts + ["a"] * 600
    space.cli("verify")
