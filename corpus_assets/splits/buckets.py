"""Sorts rows into buckets on the disk, by ranges of one column. A bucket keeps its rows in the order they came in.

Each job writes one file: its loads of rows, each sorted by bucket, and then for each bucket and load the offset, size
and hash of that part.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, from_numpy, to_numpy
from corpus_assets.bulk_io import BulkReader, BulkWriter
from corpus_assets.errors import CorpusError
from corpus_assets.splits.scratch import Scratch

Rows = Callable[[], Iterator[pa.RecordBatch]]
"""What one job reads. It must be picklable."""

# What a job holds at a time, a few times over.
LOAD_BYTES = 24 << 20
# With more, a load's parts would be too small to read quickly, so the rows are sorted in two steps.
MOST_BUCKETS = 1024
_ENTRY_BYTES = 24
_CELL_BITS = 14


class _File(NamedTuple):
    path: Path
    index_offset: int
    loads: int


@dataclass(frozen=True)
class Bucket:
    number: int
    files: Sequence[_File]
    schema: pa.Schema
    size: int

    def loads(self) -> Iterator[pa.RecordBatch]:
        return _loads(self._parts())

    def whole(self) -> pa.RecordBatch:
        return pa.concat_batches([*self._parts()])

    def shares(self) -> list[Rows]:
        """Its rows, for several jobs."""
        step = math.ceil(len(self.files) * LOAD_BYTES / self.size)
        return [replace(self, files=self.files[at : at + step]).loads for at in range(0, len(self.files), step)]

    def _parts(self) -> Iterator[pa.RecordBatch]:
        for path, index, loads in self.files:
            with BulkReader(path) as reader:
                entries = reader.read(index + self.number * loads * _ENTRY_BYTES, loads * _ENTRY_BYTES)
                if len(entries) < loads * _ENTRY_BYTES:
                    raise _misread(path)
                for offset, size, expected in entries.view("<u8").reshape(-1, 3).tolist():
                    # An empty part has a hash too, so that zeros do not pass for one.
                    data = reader.read(offset, size).data if size and offset + size <= index else b""
                    if xxhash.xxh3_64_intdigest(data) != expected:
                        raise _misread(path)
                    if size:
                        yield pa.ipc.read_record_batch(pa.py_buffer(data), self.schema)


def scatter(scratch: Scratch, sources: Iterable[Rows], column: str, edges: Array) -> dict[int, Bucket]:
    """Bucket n has the rows with `edges[n - 1] <= column < edges[n]`. Those without rows are left out."""
    if len(edges) >= MOST_BUCKETS:
        step = math.isqrt(len(edges)) + 1
        with scratch.inner() as inner:
            return {
                wide * step + number: bucket
                for wide, rows in scatter(inner, sources, column, edges[step - 1 :: step]).items()
                for number, bucket in scatter(scratch, rows.shares(), column, edges[wide * step :][: step - 1]).items()
            }
    files, schema, totals = [], None, np.zeros(len(edges) + 1, np.uint64)
    for written in scratch.each(_write, ((rows, column, edges, scratch.path()) for rows in sources)):
        if written:
            file, schema, sizes = written
            files.append(file)
            totals += sizes
    return {number: Bucket(number, files, schema, size) for number, size in enumerate(totals.tolist()) if size}


def even_edges(buckets: int) -> Array:
    """For a column of 64-bit hashes."""
    return np.array([(number << 64) // buckets for number in range(1, buckets)], np.uint64)


def _write(rows: Rows, column: str, edges: Array, path: Path) -> tuple[_File, pa.Schema, Array] | None:
    parts = []
    with BulkWriter(path) as writer:
        for load in _loads(rows()):
            buckets = _bucket_of(to_numpy(load[column]), edges)
            ordered = load.take(from_numpy(np.argsort(buckets, kind="stable")))
            stops = np.cumsum(np.bincount(buckets, minlength=len(edges) + 1)).tolist()
            entries = []
            for start, stop in itertools.pairwise([0, *stops]):
                data = ordered.slice(start, stop - start).serialize() if stop > start else b""
                entries.append((writer.position, len(data), xxhash.xxh3_64_intdigest(data)))
                writer.write(data)
            parts.append(np.array(entries, "<u8"))
        if not parts:
            return None
        file, index = _File(path, writer.position, len(parts)), np.stack(parts, axis=1)
        writer.write(index.tobytes())
    return file, load.schema, index[:, :, 1].sum(axis=1)


def _bucket_of(keys: Array, edges: Array) -> Array:
    if keys.dtype.kind == "f" or not len(edges):
        return np.searchsorted(edges, keys, "right").astype(np.int16)
    # A table by the leading bits is several times quicker than a search, which only cells that hold an edge need.
    shift = max(int(edges[-1]).bit_length() - _CELL_BITS, 0)
    table = np.searchsorted(edges, np.arange(1 << _CELL_BITS, dtype=keys.dtype) << shift, "right").astype(np.int16)
    table[np.diff(table, append=-1) != 0] = -1
    buckets: Array = table.take((keys >> shift).view(np.int64), mode="clip")
    unsure = np.flatnonzero(buckets < 0)
    buckets[unsure] = np.searchsorted(edges, keys[unsure], "right")
    return buckets


def _loads(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held, size = [], 0
    for batch in itertools.chain(batches, [None]):
        if batch is not None and len(batch):
            held.append(batch)
            size += batch.nbytes
        if held and (batch is None or size >= LOAD_BYTES):
            load, held, size = pa.concat_batches(held) if held[1:] else held[0], [], 0
            yield load


def _misread(path: Path) -> CorpusError:
    return CorpusError(f"{path} did not read back as written. Check the disk.")
