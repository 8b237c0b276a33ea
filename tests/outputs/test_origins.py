import shutil

import pytest

from corpus_assets.formats import origins
from corpus_assets.reports import labels
from corpus_assets.splits import buckets, runs

from support.workspace import sentences


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "group_bytes"), [({}, origins.GROUP_BYTES), ({"shuffle": 1}, origins.GROUP_BYTES), ({}, 200)]
)
def test_origins_and_statistics_from_many_jobs_are_the_bytes_of_one(space, monkeypatch, options, group_bytes):
    monkeypatch.setattr(origins, "GROUP_ROWS", 16)
    monkeypatch.setattr(origins, "GROUP_BYTES", group_bytes)
    monkeypatch.setattr(labels, "MOST_DISTINCT_LABELS", 40)
    for number, count in enumerate([70, 3, 5, 50, 32, 200, 1]):
        rows = [
            {"text": text, "id": "i" * (n % 30) or None, "source": f"s{n * 7 % (9 + 20 * number)}"}
            for n, text in enumerate(sentences(count, number, 5))
        ]
        space.write(f"in/{number}.jsonl", rows)
    space.configure({"train": {"files": "in/*"} | options}, snapshot_every=32)
    space.build()
    from_one = space.published()
    shutil.rmtree("data")
    monkeypatch.setattr(runs, "SECTION_DOCUMENTS", 4 if not options else 100)
    monkeypatch.setattr(buckets, "LOAD_BYTES", 3000)
    space.build()
    assert space.published() == from_one
    assert "(others)" in space.manifest()["splits"]["train"]["tokens_by_source"]
