import gzip
import os

import dagster as dg
import pytest

from support import graph
from support.estimates import as_jsonl, mixed_texts, used_bytes
from support.hub import FileServer


@pytest.fixture
def disk(space, monkeypatch):
    """Has the system say that the output's disk holds so many bytes."""

    def limit(size):
        def statvfs(_):
            free = max(size - used_bytes(space.folder / "data"), 0)
            return os.statvfs_result((1, 1, size, free, free, 0, 0, 0, 0, 255))

        monkeypatch.setattr(os, "statvfs", statvfs)

    # Shards and pair come to about 4.1 MB.
    for number in range(4):
        space.write(f"in/{number}.jsonl", mixed_texts(250_000, number))
    space.configure()
    return limit


def shards(space):
    return len([*space.store.glob("tokens/*")])


def test_a_build_that_cannot_fit_stops_before_it_reads_a_file(space, disk, monkeypatch):
    disk(2_000_000)
    assert "c cannot fit: it needs about 4." in space.cli("build", status=1).err
    assert shards(space) == 0
    monkeypatch.setenv("CORPUS_ASSETS_DISK_CHECK", "off")
    with space.builder() as builder:
        builder.dataset("c")


def test_a_doubtful_build_warns_and_stops_before_the_merge_with_its_shards_kept(space, disk):
    disk(3_800_000)
    told = space.cli("build", status=1).err
    assert told.index("c may not fit") < told.index("c: reading 4 files") < told.index("c cannot fit")
    assert shards(space) == 4
    disk(4_400_000)
    done = space.cli("build")
    assert "0 tokenized, 4 reused" in done.out and " fit" not in done.err
    disk(1)
    assert "up to date" in space.cli("build").out


@pytest.mark.slow
@pytest.mark.parametrize("case", ["dedup", "one shard", "cap", "where", "misleading start"])
def test_a_build_that_fits_is_not_refused(space, disk, case):
    size = 2_600_000
    if case == "dedup":
        for number in range(4):
            space.write(f"in/{number}.jsonl", ["same" * 100] * (600 + number))
        space.configure({"train": {"files": "in/*", "dedup": True}})
    elif case == "one shard":
        space.configure("in/0.jsonl")
        size = 700_000
    elif case == "cap":
        space.configure({"train": {"files": "in/*", "max_tokens": 300_000}})
    elif case == "where":
        space.configure(where="length(text) < 1200")
    else:
        rows = [b'{"text": "%s", "keep": %d}\n' % (b"x" * 5000, n < 2500) for n in range(2500)]
        space.write("a.jsonl.gz", gzip.compress(b"".join(rows), 1) + gzip.compress(b"".join(rows), 1) * 2 + noise())
        space.configure("a.jsonl.gz", where="keep = 1", transform="same.py:same")
        space.write("same.py", "def same(row):\n    return row['text'][:100]")
    disk(size)
    space.cli("build")
    assert used_bytes(space.folder / "data") < size


def noise():
    return gzip.compress(as_jsonl(mixed_texts(5_000_000)), 1)


def test_downloads_that_are_to_be_kept_count(space, disk):
    server = FileServer({"a.jsonl": b'{"text": "a", "html": "%s"}\n' % (b"x" * 900_000)})
    try:
        space.configure(f"{server.url}/a.jsonl")
        disk(500_000)
        assert "set keep_raw: false, max_tokens or another output" in space.failure()
        assert not [*space.store.glob("raw/*")]
    finally:
        server.close()


@pytest.mark.slow
def test_in_dagster_each_asset_needs_room_only_for_itself(space, disk):
    disk(2_600_000)
    with dg.instance_for_test() as instance:
        for assets, partition in (("c/dataset", None), ("c/merged_index", "train")):
            with pytest.raises(dg.Failure, match="c cannot fit"):
                graph.materialize(instance, assets, partition)
        assert shards(space) == 0
        assert graph.materialize(instance, "c/length_histogram", "train").success
