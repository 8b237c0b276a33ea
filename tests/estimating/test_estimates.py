"""Estimates against the builds that follow them. With the `bytes` tokenizer, a text's tokens are its bytes and one."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import pyarrow as pa
import pytest

from corpus_assets.formats.exports import EXPORTS
from corpus_assets.pipeline.status import estimate
from corpus_assets.sources.compressions import zstd

from support.estimates import as_jsonl, as_parquet, mixed_texts, tokens_of, used_bytes
from support.references import SMOL
from support.workspace import sentences


def as_csv(texts):
    csv.writer(content := io.StringIO()).writerows([["text"], *([text] for text in texts)])
    return content.getvalue().encode()


def as_tar(members):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, data in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def as_arrow(texts, new_writer):
    table = pa.table({"text": texts})
    with new_writer(content := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    return content.getvalue()


FORMATS = {
    "a.jsonl": as_jsonl,
    "a.json": lambda texts: json.dumps([{"text": text} for text in texts], indent=1).encode(),
    "a.csv": as_csv,
    "a.txt": lambda texts: "\n<|endoftext|>\n".join(texts).encode(),
    "a.parquet": as_parquet,
    "one_group.parquet": lambda texts: as_parquet(texts, len(texts)),
    "a.arrow": lambda texts: as_arrow(texts, pa.ipc.new_stream),
    "a.feather": lambda texts: as_arrow(texts, pa.ipc.new_file),
    "texts.tar": lambda texts: as_tar((f"{n}.txt", text.encode()) for n, text in enumerate(texts)),
    "a.tgz": lambda texts: gzip.compress(as_tar([("a.jsonl", as_jsonl(texts))]), 1),
    "a.jsonl.gz": lambda texts: gzip.compress(as_jsonl(texts), 1),
    "a.jsonl.zst": lambda texts: zstd.compress(as_jsonl(texts)),
    "a.jsonl.xz": lambda texts: lzma.compress(as_jsonl(texts), preset=0),
    "a.csv.bz2": lambda texts: bz2.compress(as_csv(texts)),
}


def test_small_files_of_every_format_are_counted_exactly(space):
    texts = [text.strip() for text in sentences(20)]
    for name, write in FORMATS.items():
        space.write(f"in/{name}", write(texts))
    space.configure({name.replace(".", "_"): f"in/{name}" for name in FORMATS}, separator="<|endoftext|>")
    found = estimate("c")
    assert [*found["splits"].values()] == [{"documents": 20, "tokens": tokens_of(texts)}] * len(FORMATS)
    assert not found["notes"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith((".xz", ".bz2", ".tar"))])
def test_large_files_of_every_format_are_sampled(space, name):
    texts = mixed_texts(30_000_000)
    content = FORMATS[name](texts)
    for number in range(8):
        space.write(f"in/{number}/{name}", content)
    space.configure(f"in/*/{name}", separator="<|endoftext|>" if name == "a.txt" else None)
    found = estimate("c")
    assert found["tokens"] == pytest.approx(8 * tokens_of(texts), rel=0.06)
    assert found["documents"] == pytest.approx(8 * len(texts), rel=0.06)
    assert ("only at the start" in "".join(found["notes"])) == (name not in ("a.jsonl", "a.parquet"))


@pytest.mark.parametrize("write", [as_jsonl, as_parquet])
def test_text_that_is_sorted_by_kind_is_sampled_all_through(space, write):
    # Escapes and compression make a byte of the file worth several times more in one kind than in another.
    texts = ["数据" * 200 + str(n) for n in range(1000)] + mixed_texts(2_000_000) + ["long " * 200_000]
    space.write(f"in/a.{write.__name__[3:]}", write(texts))
    space.configure()
    assert estimate("c")["tokens"] == pytest.approx(tokens_of(texts), rel=0.03)


def test_the_short_documents_among_long_ones_are_counted(space):
    texts = [text * (200 if n % 50 == 0 else 1) for n, text in enumerate(mixed_texts(1_000_000))]
    space.write("in/a.parquet", as_parquet(texts, 1000))
    space.configure({"train": {"files": "in/*", "max_length": 2100, "max_documents": 500}})
    assert estimate("c")["tokens"] == pytest.approx(tokens_of([t for t in texts if len(t) <= 2100][:500]), rel=0.15)


def test_rows_are_chosen_and_made_as_in_a_build(space):
    texts = mixed_texts(1_000_000)
    space.write("in/a.jsonl", [{"body": text, "score": n % 4} for n, text in enumerate(texts)])
    space.write("clean.py", "def twice(row):\n    return row['text'] * 2")
    space.configure(where="score = 0", text="'<' || body", transform="clean.py:twice")
    assert estimate("c")["tokens"] == pytest.approx(tokens_of(2 * f"<{text}" for text in texts[::4]), rel=0.03)


MORE = {
    "plain": ({"train": "in/*"}, {}),
    "one file": ({"train": "in/0.jsonl"}, {}),
    "holdout": ({"train": "in/*", "val": {"holdout": {"from": "train", "fraction": 0.2}}}, {}),
    "lengths": ({"train": {"files": "in/*", "min_length": 500, "max_length": 1500}}, {}),
    "cap": ({"train": {"files": "in/*", "max_tokens": 700_000}}, {}),
    "shuffled cap": ({"train": {"files": "in/*", "max_documents": 700, "shuffle": 1}}, {}),
    "exports": ({"train": "in/*"}, {"export": [*EXPORTS]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", MORE)
def test_tokens_and_disk_are_those_of_the_build(space, case):
    for number in range(4):
        space.write(f"in/{number}.jsonl", mixed_texts(500_000 if case != "one file" else 2_000_000, number))
    space.configure(MORE[case][0], **MORE[case][1])
    found, splits = estimate("c"), space.build().manifest["splits"]
    for name, split in splits.items():
        assert found["splits"][name]["tokens"] == pytest.approx(split["tokens"], rel=0.08)
    assert found["kept_bytes"] == pytest.approx(used_bytes(space.folder / "data"), rel=0.08)
    assert found["least_disk_bytes"] <= min(found["disk_bytes"], 1.5 * used_bytes(space.folder / "data"))
    assert (found["disk_bytes"] > found["kept_bytes"]) == ("shuffled" in case)
    again = estimate("c")
    assert (again["tokens"], again["disk_bytes"]) == (sum(split["tokens"] for split in splits.values()), 0)


@pytest.mark.slow
def test_conversations_count_with_their_template_and_masks(space):
    texts = mixed_texts(3_000_000)
    turns = [[{"role": "user", "content": text[:50]}, {"role": "assistant", "content": text}] for text in texts]
    # A third has nothing to train on.
    space.write("in/a.jsonl", [{"messages": both[: 2 if n % 3 else 1]} for n, both in enumerate(turns[:1500])])
    space.write("in/b.parquet", [{"messages": both} for both in turns[1500:]])
    space.configure(tokenizer=SMOL, chat="messages", export="parquet", pack=4096)
    found, built = estimate("c"), space.build().manifest["splits"]["train"]
    assert found["tokens"] == pytest.approx(built["tokens"], rel=0.05)
    assert found["documents"] == pytest.approx(built["documents"], rel=0.05)
    assert found["kept_bytes"] == pytest.approx(used_bytes(space.folder / "data"), rel=0.08)


def test_stored_shards_count_exactly_and_take_no_more_room(space):
    old, new = mixed_texts(1_000_000), mixed_texts(100_000, 1)
    space.write("in/a.jsonl", old)
    space.configure()
    with space.builder() as builder:
        builder.selection("c", "train")
    space.write("in/b.jsonl", new)
    before = {path: path.stat().st_mtime_ns for path in space.folder.rglob("*")}
    found = estimate("c")
    assert {path: path.stat().st_mtime_ns for path in space.folder.rglob("*")} == before
    assert found["tokens"] == tokens_of(old + new)
    assert found["disk_bytes"] == pytest.approx(2 * tokens_of(old + new + new), rel=0.03)
    space.configure({"train": {"files": "in/*", "min_length": 1000}})
    assert estimate("c")["tokens"] == pytest.approx(tokens_of(t for t in old + new if len(t) >= 1000), rel=0.01)


def test_a_mixture_says_which_shares_can_be_met_and_nothing_is_stored(space):
    for name in "ab":
        space.write(f"{name}.jsonl", [f"{name}{n:08}" for n in range(100)])
    mix = [{"from": "a/train", "weight": 1}, {"from": "b/train", "weight": 3, "max_epochs": 2}]
    corpora = {name: {"tokenizer": "bytes", "splits": {"train": {"files": f"{name}.jsonl"}}} for name in "ab"}
    corpora["a"]["splits"]["train"]["dedup"] = True
    space.configure_all(corpora | {"c": {"splits": {"train": {"mix": mix, "max_tokens": 3200}}}})
    before = [*space.folder.rglob("*")]
    found = json.loads(space.cli("status", "c", "--estimate", "--json").out)["corpora"]["c"]["estimate"]
    assert found["splits"]["train"]["mixture"] == [
        {"from": "a/train", "tokens": 800, "available_tokens": 1000, "epochs": 0.8, "can_be_met": True},
        {"from": "b/train", "tokens": 2400, "available_tokens": 1000, "epochs": 2.4, "can_be_met": False},
    ]
    shown = " ".join(space.cli("status", "c", "--estimate").out.split())
    assert "b/train 2,400 1,000 2.40 NO" in shown and "a/train: no sample shows what dedup will drop" in shown
    assert [*space.folder.rglob("*")] == before


def test_a_fault_in_a_sample_is_placed_in_its_file(space):
    lines = as_jsonl(mixed_texts(600_000)).splitlines(keepends=True)
    content = b"".join([*lines[:400], b"{broken\n", *lines[400:]])
    space.write("in/a.jsonl", content)
    space.configure()
    place = space.cli("status", "--estimate", status=1).err.partition("in/a.jsonl from byte ")[2].partition(":")[0]
    start, line = (int(number.replace(",", "")) for number in place.split(", line "))
    assert content[start:].splitlines()[line - 1] == b"{broken"
    space.configure(text_field="body", on_bad_record="skip")
    assert 'no field "body"' in space.cli("status", "--estimate", status=1).err


def test_empty_files_and_a_filter_that_keeps_nothing_give_no_tokens(space):
    space.write("in/a.jsonl", b"")
    space.write("in/b.jsonl", ["x", "y"])
    space.configure({"train": {"files": "in/*", "max_tokens": 10}}, where="text = 'z'")
    found = estimate("c")
    assert found["tokens"] == 0 and "the sample left it no tokens" in found["notes"][0]
