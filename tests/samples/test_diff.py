import json
import random
import tarfile
from collections import Counter

import numpy as np
import pytest

from corpus_assets.samples import diff, open_build
from corpus_assets.samples.inspection import keys, multisets

from support.workspace import ROOT, flip_bit, read_pair


def built(space, splits="in/*", **corpus):
    space.configure(splits, **corpus)
    return open_build(space.build().plan.folder)


def counts(found, split="train"):
    return [found["splits"][split][name] for name in ("added", "removed", "kept", "same_order")]


@pytest.mark.parametrize("seed", range(20))
def test_keys_are_matched_as_counters_match_them(monkeypatch, seed):
    monkeypatch.setattr(multisets, "BUCKET_KEYS", 16)
    dice = random.Random(seed)
    old = dice.choices(range(1, 60), k=dice.choice([0, 3, 50]))
    new = [key for key in old for _ in range(dice.choice([0, 1, 1, 1, 2]))] + dice.choices(range(50, 70), k=seed % 3)
    if seed % 2:
        dice.shuffle(new)
    parts = (np.array_split(np.array(side, np.uint64), 3) for side in (old, new))
    found, had, has = multisets.match(*parts, len(old) + len(new), 100), Counter(old), Counter(new)
    steady = [[key for key in side if had[key] == has[key]] for side in (old, new)]
    assert (found.kept, found.same_order) == ((had & has).total(), steady[0] == steady[1] if steady[0] else None)
    for name, side, expected in (("added", new, has - had), ("removed", old, had - has), ("kept", new, had & has)):
        assert sorted(side[place] for place in found.examples[name]) == sorted(expected)


def test_diff_gives_the_recipe_the_files_the_documents_and_the_tokens(space, monkeypatch):
    monkeypatch.setattr(keys, "BLOCK_TOKENS", 6)
    space.write("in/a.jsonl", ["one", "two", "two", "three"])
    space.write("in/b.jsonl", [{"text": "gone", "source": "web"}])
    space.write("v.jsonl", ["v"])
    old = built(space, {"train": "in/*", "val": "v.jsonl"})
    space.write("in/a.jsonl", ["one", "two", "two", "\x1b[31m3"])
    (space.folder / "in/b.jsonl").unlink()
    space.write("in/c.jsonl", [{"text": "new", "source": "books"}])
    new = built(space, {"train": {"files": "in/*", "dedup": True, "max_file_tokens": 9}, "test": "v.jsonl"})
    found = json.loads(space.cli("diff", old.folder, "c", "--json").out)
    assert found == diff(old, new)
    assert [counts(found, name) for name in found["splits"]] == [[2, 3, 2, True], [0, 1, 0, None], [1, 0, 0, None]]
    assert found["recipe"]["splits.train.dedup"]["new"] is True
    assert found["files"] == {"added": ["in/c.jsonl"], "removed": ["in/b.jsonl"], "changed": ["in/a.jsonl"]}
    train = found["splits"]["train"]
    assert [(each["row"], each["text"]) for each in train["examples"]["removed"]] == [
        (2, "two"),
        (3, "three"),
        (0, "gone"),
    ]
    assert [train["tokens_by_source"][label] for label in ("web", "books")] == [
        {"old": 5, "new": 0},
        {"old": 0, "new": 4},
    ]
    shown = space.cli("diff", old.folder, new.folder).out
    assert "train: 2 added, 3 removed, 2 kept, in the same order" in shown
    assert "\\x1b[31m3" in shown and "\x1b" not in shown
    assert counts(diff(new, new)) == [0, 0, 4, True]
    flip_bit(old.folder / "train.idx", 40)
    assert str(old.folder) in space.cli("diff", old.folder, "c", status=1).err


@pytest.mark.slow
def test_it_says_what_it_compares_when_markers_or_tokenizers_differ(space):
    space.write("in/a.jsonl", [f"text {n}" for n in range(9)])
    old = built(space)
    shuffled = built(space, {"train": {"files": "in/*", "shuffle": 1, "max_tokens": 62}}, eod="before")
    found = diff(old, shuffled)
    assert counts(found) == [1, 1, 8, False]
    assert found["compared"].startswith("The markers differ. Documents are the same if they have")
    (space.folder / "in/a.jsonl").rename("in/renamed.jsonl")
    space.write("in/z.jsonl", ["text 0"])
    other = built(space, tokenizer="gpt2")
    assert (diff(old, other)["by"], counts(diff(old, other))) == ("origin", [1, 0, 9, True])
    assert "The tokenizers differ." in (shown := space.cli("diff", old.folder, "c").out) and "same row" in shown
    assert counts(diff(shuffled, other, by="text")) == [2, 1, 8, False]
    assert "different tokenizers" in space.cli("diff", old.folder, "c", "--by", "tokens", status=1).err


@pytest.mark.slow
def test_builds_of_the_release_are_shown_searched_and_compared(space):
    with tarfile.open(ROOT / "tests/fixtures/release-0.1.0.tar.xz") as archive:
        archive.extractall(space.folder, filter="tar")
    old = (space.folder / "data/shuffled/latest").resolve()
    text = json.loads(space.cli("show", "mixed", "--document", 0, "--json").out)["text"]
    assert str(old) in space.cli("grep", text, "--all-builds").out
    space.build("shuffled")
    found = diff(open_build(old), open_build("data/shuffled/latest"))
    # Its cap falls elsewhere in today's shuffle.
    before = Counter(bytes(id for id in ids if id < 256).decode(errors="replace") for ids in read_pair(old / "train"))
    assert (found["recipe"], counts(found)[2:]) == (
        {},
        [(before & Counter(space.texts(corpus="shuffled"))).total(), False],
    )
