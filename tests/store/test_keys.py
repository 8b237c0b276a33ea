"""A key that changes makes every user redo that stage, and all after it."""

import pytest

from corpus_assets.outputs.stages import Histogram
from corpus_assets.shards.stages import Count

KEYS = [
    "counts/594530a8",
    "counts/807d6dea",
    "exports/525f9bf0",
    "exports/541a9671",
    "histograms/9965e0af",
    "histograms/f2c400fc",
    "origins/1e187cf5",
    "origins/3b477f43",
    "overlaps/9d38bf9c",
    "pairs/61d5b4c5",
    "pairs/963fd4ef",
    "selections/621ca25c",
    "selections/ae191326",
    "selections/ebeeb613",
    "tokenizers/6fe6d5a9",
    "tokens/d8b18fc0",
    "tokens/eb5addbb",
]


@pytest.fixture
def corpus(space):
    space.write("in/source=web/a.jsonl", ["one", "two", "two", "three"])
    space.write("in/b.txt", "four\n\nfive\n")
    train = {"files": ["in/*/*", "in/b.txt"], "dedup": True, "exclude": "val", "max_tokens": 11}
    splits = {"train": train, "val": {"holdout": {"from": "train", "fraction": 0.5}}}
    space.configure(splits, separator="blank_line", export="llmc")
    return space


def test_keys_stay_as_they_are(corpus):
    corpus.build()
    stored = [path.parent for path in corpus.store.glob("*/*/result.json")]
    assert sorted(f"{path.parent.name}/{path.name[:8]}" for path in stored) == KEYS


@pytest.mark.parametrize("stage", [Histogram, Count])
def test_a_new_version_of_a_stage_redoes_that_stage_alone(corpus, monkeypatch, stage):
    corpus.build()
    monkeypatch.setattr(stage, "version", 2)
    assert corpus.status()["stages"][{Histogram: "length_histogram", Count: "token_counts"}[stage]].keys() == {"stale"}
    assert corpus.made() == [stage.kind]
