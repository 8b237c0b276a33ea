"""Holdouts, exclusion, dedup, shuffles and caps, against the obvious way to do each."""

import random

import numpy as np
import pytest

from support.naive import shuffled
from support.workspace import EOD, read_pair, sentences


@pytest.fixture(autouse=True)
def many_small_buckets(monkeypatch):
    monkeypatch.setattr("corpus_assets.splits.buckets.LOAD_BYTES", 2000)
    monkeypatch.setattr("corpus_assets.splits.runs.SECTION_DOCUMENTS", 64)
    monkeypatch.setattr("corpus_assets.splits.documents.SECTION_TOKENS", 3000)
    monkeypatch.setattr("corpus_assets.splits.reorder.SPILLED_TOKENS", 3000)
    monkeypatch.setattr("corpus_assets.readers.jsonl.BLOCK_BYTES", 2000)


def write_shards(space, dice, folder, count, pool):
    shards = [dice.choices(pool, k=dice.choice([0, 1, 30, 90]) if number else 40) for number in range(count)]
    for number, texts in enumerate(shards):
        space.write(f"{folder}/{number}.jsonl", texts)
    return [
        (text, f"{folder}/{number}.jsonl", row) for number, texts in enumerate(shards) for row, text in enumerate(texts)
    ]


def naive(rows, options, unwanted):
    rows = [row for row in rows if row[0] not in unwanted]
    if options.get("dedup"):
        rows = [row for n, row in enumerate(rows) if row[0] not in {earlier[0] for earlier in rows[:n]}]
    if "shuffle" in options:
        rows = shuffled(rows, options["shuffle"], lambda row: row[0])
    left, kept = options.get("max_tokens", 10**9), []
    for text, file, row in rows[: options.get("max_documents")]:
        if left > 0:
            kept.append(([*text.encode(), EOD][:left], file, row, text))
            left -= len(kept[-1][0])
    return kept


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_options_equals_the_naive_version(space, seed):
    dice, pool = random.Random(seed), sentences(250, words=8)
    rows = {"val": write_shards(space, dice, "val", 2, pool), "train": write_shards(space, dice, "train", 5, pool)}
    choices = {
        "dedup": True,
        "shuffle": seed,
        "max_tokens": dice.randint(1, 5000),
        "max_documents": dice.randint(1, 150),
    }
    choices["max_file_tokens"] = dice.randint(200, 3000)
    options = {split: {key: value for key, value in choices.items() if dice.random() < 0.45} for split in rows}
    excludes = dice.random() < 0.7
    splits = {split: {"files": split} | options[split] for split in rows}
    space.configure(splits | {"train": splits["train"] | {"exclude": ["val"] * excludes}})
    space.build()
    expected = {"val": naive(rows["val"], options["val"], ())}
    expected["train"] = naive(rows["train"], options["train"], {row[3] for row in expected["val"] if excludes})
    for split, facts in space.manifest()["splits"].items():
        found = [document for pair in facts["pairs"] for document in read_pair(space.latest / pair["prefix"])]
        origins = [(row["file"], row["row"]) for row in space.origins(split)]
        assert [(tokens, *origin) for tokens, origin in zip(found, origins, strict=True)] == [
            row[:3] for row in expected[split]
        ]
        assert facts["length_percentiles"]["75"] == int(
            np.percentile([sum(id != EOD for id in ids) for ids in found], 75)
        )
        assert facts["rows_read"] == len(found) + sum(facts["dropped"].values())
    in_train = {row[3] for row in expected["train"]}
    assert space.manifest()["splits"]["val"]["overlap"]["documents"] == sum(
        row[3] in in_train for row in expected["val"]
    )
    space.cli("verify")


def test_options_on_a_split_tokenize_nothing_and_a_shuffle_is_a_fixed_permutation(space):
    space.write("in/a.jsonl", [*"abcde"])
    space.write("in/b.jsonl", [*"fghia"])
    space.configure({"train": {"files": "in/*", "shuffle": 7, "max_documents": 10}})
    assert "is shuffled, so it needs every shard" in space.cli("build").err.splitlines()[0]
    assert "".join(space.texts()) == "".join(shuffled("abcdefghia", 7, str))
    space.configure({"train": {"files": "in/*", "dedup": True}})
    assert space.tokenized() == []
    assert space.manifest()["splits"]["train"]["dropped"] == {"duplicate": 1}


def test_a_cap_after_dedup_reads_only_as_far_as_it_must(space):
    for number, texts in enumerate(["ab", "ba", "bc", "de"]):
        space.write(f"in/{number}.jsonl", [*texts])
    space.configure({"train": {"files": "in/*", "dedup": True, "max_documents": 3}})
    assert space.tokenized() == ["in/0.jsonl", "in/1.jsonl", "in/2.jsonl"]
    assert space.status()["stages"]["tokenized_shard"] == {"done": 3, "not_needed": 1}


def test_a_capped_holdout_of_a_capped_split_reads_only_as_far_as_it_must(space):
    for number in range(8):
        space.write(f"in/{number}.jsonl", sentences(40, number))
    holdout = {"holdout": {"from": "train", "fraction": 0.25}}
    space.configure({"train": "in/*", "val": holdout})
    space.build()
    val, files = space.texts("val")[:25], {row["file"] for row in space.origins("val")[:25]}
    space.configure({"train": {"files": "in/*", "max_documents": 5}, "val": holdout | {"max_documents": 25}})
    assert {shard.file.name for shard in space.build().plan.shards} == files
    assert space.texts("val") == val


def test_holdouts_are_disjoint_and_stable(space):
    texts = sentences(3000)
    space.write("in/1.jsonl", texts + texts[:500])
    splits = {"train": "in/*", "val": {"holdout": {"from": "train", "fraction": 0.1}}}
    space.configure(splits)
    space.build()
    train, val = space.texts(), space.texts("val")
    assert sorted(train + val) == sorted(texts + texts[:500])
    assert not set(train) & set(val)
    assert 240 < len(set(val)) < 360
    space.write("in/0.jsonl", sentences(1000, 1))
    space.configure(splits | {"test": {"holdout": {"from": "train", "fraction": 0.2}, "max_documents": 50}})
    assert space.tokenized() == ["in/0.jsonl"]
    assert [text for text in space.texts("val") if text.startswith("0.")] == val
    assert len(space.texts("test")) == 50
    assert not set(space.texts("test")) & {*space.texts(), *space.texts("val")}


def test_the_overlap_check_counts_leaks_with_examples_and_exclude_removes_them(space):
    space.write("train.jsonl", ["a", "leak", "b", "leak"])
    space.write("val.jsonl", ["v", "leak", "leak", "w"])
    space.configure({"train": "train.jsonl", "val": "val.jsonl"})
    warning = (
        "2 of the 4 documents in val (50.00%) are also in train, such as val.jsonl row 1, which is train.jsonl row 1"
    )
    assert warning in space.cli("build").err
    assert warning in (space.latest / "report.html").read_text()
    space.configure({"train": {"files": "train.jsonl", "exclude": "val"}, "val": "val.jsonl"})
    assert "warning" not in space.cli("build").err
    assert (space.texts(), space.manifest()["splits"]["train"]["dropped"]) == (["a", "b"], {"excluded": 2})
