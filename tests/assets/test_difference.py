import shutil

import pytest

from corpus_assets.assets.dataset import against_previous
from corpus_assets.workers.progress import Progress

from support.graph import materialize, recorded


def dataset(instance):
    return recorded(materialize(instance, "c/dataset"))["c/dataset", None]


@pytest.mark.slow
@pytest.mark.parametrize("asset", ["c/dataset", "c/pushed"])
def test_a_new_dataset_carries_the_counts_against_the_one_before(corpus, instance, asset):
    corpus.configure({"train": "in/*", "val": "val.jsonl"}, push_to="far")
    first = corpus.build().plan.folder
    corpus.write("in/b.jsonl", ["private words", "more private words"])
    found = recorded(materialize(instance, asset))["c/dataset", None]
    counts = [found[f"documents {kind}"] for kind in ("added", "removed", "kept")]
    assert (found["previous build"], counts, found["files changed"]) == (str(first), [2, 1, 2], 1)
    assert "private" not in repr(found)


@pytest.mark.slow
def test_the_one_before_may_be_known_only_to_dagster_or_be_gone(corpus, instance):
    assert "previous build" not in dataset(instance)
    assert "previous build" not in dataset(instance)
    first = corpus.latest.resolve()
    corpus.write("in/c.jsonl", ["c"])
    corpus.build()
    shutil.rmtree(first)
    found = dataset(instance)
    assert found["previous build"] == str(first) and found["compared"].startswith("Documents were not compared")


def test_a_long_or_failing_comparison_is_left_out(corpus):
    old = corpus.build().plan.folder
    corpus.write("in/c.jsonl", ["c" * 100_000])
    new = corpus.build().plan.folder

    def compared(seconds):
        return against_previous(new, old.name, seconds, Progress())["compared"]

    assert "same token ids" in compared(1) and "same row" in compared(4e-5) and "would take long" in compared(0)
    (old / "manifest.json").chmod(0o644)
    (old / "manifest.json").write_text('{"format_version": 1}')
    assert "is damaged" in compared(1)
