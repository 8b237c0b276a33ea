"""`SPLIT.documents.parquet`: one row for each document of a split, in the split's order."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus_assets.arrays import to_numpy

SCHEMA = pa.schema(
    [
        ("corpus", pa.string()),
        ("file", pa.string()),
        ("row", pa.int64()),
        ("id", pa.string()),
        ("source", pa.string()),
        ("length", pa.int32()),
        ("truncated", pa.bool_()),
    ]
)
# Fixed, so that the file's bytes do not depend on how its rows were batched. Small, so that a lookup reads little.
GROUP_ROWS = 32_768
# A group ends sooner once its ids and labels come to this.
GROUP_BYTES = 128 << 20


def write_origins(path: Path, groups: Iterable[pa.RecordBatch]) -> None:
    """`groups` come from `row_groups`."""
    with pq.ParquetWriter(path, SCHEMA, compression="zstd", use_dictionary=["corpus", "file", "source"]) as writer:
        for group in groups:
            writer.write_batch(group)


def row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        batch = batch.select(SCHEMA.names)
        sizes = np.add(*(to_numpy(pc.binary_length(batch[name])) for name in ("id", "source")), dtype=np.int64)
        while len(batch):
            ends = size + np.cumsum(sizes[: GROUP_ROWS - rows])
            count = min(len(ends), int(np.searchsorted(ends, GROUP_BYTES)) + 1)
            waiting.append(batch.slice(0, count))
            rows, size, batch, sizes = rows + count, int(ends[count - 1]), batch.slice(count), sizes[count:]
            if rows == GROUP_ROWS or size >= GROUP_BYTES:
                yield pa.concat_batches(waiting)
                waiting, rows, size = [], 0, 0
    if rows:
        yield pa.concat_batches(waiting)


class Origins:
    """Reads only the row groups that are asked about."""

    def __init__(self, path: Path) -> None:
        self._parquet = pq.ParquetFile(path)
        sizes = [self._parquet.metadata.row_group(number).num_rows for number in range(self._parquet.num_row_groups)]
        self.starts = [0, *itertools.accumulate(sizes)]
        """Each group's first document, and then the number of documents."""
        self.group = functools.lru_cache(maxsize=8)(functools.partial(self._parquet.read_row_group, use_threads=False))

    def read(self, documents: Sequence[int]) -> list[dict[str, Any]]:
        found = {}
        for document in sorted(documents):
            group = bisect.bisect_right(self.starts, document) - 1
            found[document] = self.group(group).slice(document - self.starts[group], 1).to_pylist()[0]
        return [found[document] for document in documents]
