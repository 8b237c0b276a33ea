import itertools
import random

import pyarrow as pa

from corpus_assets.bulk_io import BLOCK_BYTES, BulkReader, BulkWriter
from corpus_assets.hashing import hash_bytes


def test_ranges_written_in_any_order_and_alignment_read_back(tmp_path):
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


def test_a_block_is_not_reused_while_any_view_of_it_lives(tmp_path):
    path, size = tmp_path / "file", 3 << 20
    path.write_bytes(b"".join(bytes([number]) * size for number in range(9)))
    with BulkReader(path) as reader:
        views = [memoryview(reader.read(0, size)[5:]), pa.py_buffer(reader.read(size, size).view("<u2"))]
        later = [reader.read(number * size, size).max() for number in range(2, 9)]
    assert [set(bytes(view)) for view in views] == [{0}, {1}]
    assert later == [*range(2, 9)]
