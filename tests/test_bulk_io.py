import errno
import fcntl
import itertools
import os
import random

import pyarrow as pa
import pytest

from corpus_assets import bulk_io
from corpus_assets.bulk_io import BLOCK_BYTES, BulkReader, BulkWriter
from corpus_assets.disk import sync
from corpus_assets.hashing import hash_bytes


# With an alignment of 1 the kernel itself answers EINVAL, as it does where blocks are larger than pages.
@pytest.mark.parametrize("alignment", [1, 4096, 65536])
def test_ranges_written_in_any_order_and_alignment_read_back(tmp_path, monkeypatch, alignment):
    monkeypatch.setattr(bulk_io, "ALIGNMENT", alignment)
    dice, path = random.Random(0), tmp_path / "file"
    data = dice.randbytes(3 * BLOCK_BYTES + 77)
    edges = sorted({0, 1, 4096, 4097, 300_000, 300_001 + 2 * BLOCK_BYTES, len(data)})
    for start, stop in dice.sample([*itertools.pairwise(edges)], len(edges) - 1):
        with BulkWriter(path, start) as writer:
            cuts = sorted([start, stop, *(dice.randint(start, stop) for _ in range(4))])
            for a, b in itertools.pairwise(cuts):
                writer.write(data[a:b])
        assert writer.hash == hash_bytes(data[start:stop])
    assert path.read_bytes() == data
    with BulkReader(path) as reader:
        for _ in range(40):
            start, size = dice.randrange(len(data)), dice.choice([0, 1, 5000, 400_001, len(data)])
            assert reader.read(start, size).tobytes() == data[start : start + size]


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [(None, ["full", "full"]), (errno.ENOTSUP, ["full", "fsync", "full", "fsync"]), (errno.EIO, ["full", "error"])],
)
def test_the_drives_own_cache_is_flushed_where_the_system_needs_telling(tmp_path, monkeypatch, refusal, expected):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    try:
        with BulkWriter(tmp_path / "file") as writer:
            writer.write(b"a")
        sync(tmp_path)
    except OSError:
        calls.append("error")
    assert calls == expected


def test_a_block_is_not_reused_while_any_view_of_it_lives(tmp_path):
    path, size = tmp_path / "file", 3 << 20
    path.write_bytes(b"".join(bytes([number]) * size for number in range(9)))
    with BulkReader(path) as reader:
        views = [memoryview(reader.read(0, size)[5:]), pa.py_buffer(reader.read(size, size).view("<u2"))]
        later = [reader.read(number * size, size).max() for number in range(2, 9)]
    assert [set(bytes(view)) for view in views] == [{0}, {1}]
    assert later == [*range(2, 9)]
