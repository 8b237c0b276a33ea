"""Puts documents in any order with two sequential passes, however much larger than memory they are.

The first pass reads the shards and sorts each memory-load of documents by the bucket of places that it is bound for.
The second reads one bucket's part of every load, and sorts that in memory.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from corpus_assets.arrays import Array, from_numpy, spans, to_numpy
from corpus_assets.bulk_io import BulkReader, BulkWriter
from corpus_assets.errors import CorpusError
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of, cut_to
from corpus_assets.workers.pool import Pool

SMALLEST_LOAD_BYTES = 24 << 20
# Loads grow with the square root of the total, to keep the second pass's reads at least this large.
SMALLEST_READ_BYTES = 256 << 10
# A generous guess at a document's facts, without its tokens.
ROW_BYTES = 128
_PLACE_BITS = np.uint64(32)


@dataclass(frozen=True)
class Bucket:
    sizes: NDArray[np.int32]
    schema: pa.Schema
    paths: list[Path]
    parts: NDArray[np.uint64]
    """For each part: which of `paths`, offset, size and hash."""
    like: TokenizedShard

    @property
    def documents(self) -> int:
        return len(self.sizes)

    @property
    def tokens(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        held = []
        for number, parts in itertools.groupby(self.parts.tolist(), key=lambda part: part[0]):
            with BulkReader(self.paths[number]) as reader:
                for _, offset, size, expected in parts:
                    data = reader.read(offset, size)
                    if xxhash.xxh3_64_intdigest(data.data) != expected:
                        raise CorpusError(f"{self.paths[number]} did not read back as written. Check the disk.")
                    held.append(pa.ipc.read_record_batch(pa.py_buffer(data), self.schema))
        joined = pa.concat_batches(held)
        del held
        batch = cut_to(joined.take(from_numpy(np.argsort(to_numpy(joined["place"])))), self.sizes, self.like)
        # The index is written from `sizes`, so this ties it to the tokens.
        if not np.array_equal(to_numpy(batch["size"]), self.sizes):
            raise RuntimeError("Reordering gave other documents than were selected.")
        yield batch


def spill(
    groups: list[Sequence[Piece]],
    order: NDArray[np.uint32],
    sizes: NDArray[np.int32],
    counts: list[int],
    columns: Sequence[str],
    folder: Path,
    pool: Pool | None,
) -> list[list[Bucket]]:
    """The first pass. Returns the buckets for each run of `counts` places. Without a pool it runs on this thread."""
    like = groups[0][0].shard
    width = like.encoding.width if "tokens" in columns else 0
    total = int(sizes.sum(dtype=np.int64)) * width + len(sizes) * ROW_BYTES
    load = max(SMALLEST_LOAD_BYTES, math.isqrt(total * SMALLEST_READ_BYTES))
    runs = [
        [(first + a, first + b) for a, b in spans(_weights(sizes[first:stop], width), load)]
        for first, stop in itertools.pairwise([0, *itertools.accumulate(counts)])
    ]
    stops = np.array([stop for run in runs for _, stop in run])
    # A document's number and its place in one integer, so that one quick sort inverts the order.
    moves = order.astype(np.uint64)
    moves <<= _PLACE_BITS
    moves |= np.arange(len(order), dtype=np.uint32)
    moves.sort()
    calls: list[tuple[Any, ...]] = []
    first = 0
    for group in groups:
        stop = first + sum(piece.documents for piece in group)
        if len(theirs := _moves_between(moves, first, stop)):
            calls.append((group, first, theirs, stops, columns, width, load, folder / str(len(calls))))
        first = stop
    written = pool.run(_scatter_job, calls) if pool else [_scatter(*call) for call in calls]
    paths = [call[-1] for call in calls]
    owners = np.concatenate([np.full(len(loads), number, np.uint64) for number, (_, loads) in enumerate(written)])
    parts = np.concatenate([loads for _, loads in written])

    def bucket(number: int, start: int, stop: int) -> Bucket:
        located = np.column_stack((owners, parts[:, number]))
        return Bucket(sizes[start:stop], written[0][0], paths, located[located[:, 2] > 0], like)

    numbers = itertools.count()
    return [[bucket(next(numbers), start, stop) for start, stop in run] for run in runs]


def _weights(sizes: Array, width: int) -> NDArray[np.int64]:
    weights = sizes.astype(np.int64)
    weights *= width
    weights += ROW_BYTES
    return weights


def _moves_between(moves: NDArray[np.uint64], first: int, stop: int) -> NDArray[np.uint64]:
    start, end = np.searchsorted(moves, np.array([first, stop], np.uint64) << _PLACE_BITS)
    return moves[start:end]


def _scatter_job(pool: Pool, *arguments: Any) -> tuple[pa.Schema, NDArray[np.uint64]]:
    return pool.compute(lambda: _scatter(*arguments))


def _scatter(
    pieces: Sequence[Piece],
    first: int,
    moves: NDArray[np.uint64],
    stops: Array,
    columns: Sequence[str],
    width: int,
    load: int,
    path: Path,
) -> tuple[pa.Schema, NDArray[np.uint64]]:
    """Returns the schema, and for each load and bucket the offset, size and hash of what was written."""
    loads = []
    with BulkWriter(path) as writer:
        for batch in _loads(pieces, first, moves, columns, width, load):
            edges = np.searchsorted(to_numpy(batch["place"]), stops).tolist()
            loads.append(np.zeros((len(stops), 3), np.uint64))
            for bucket, (start, stop) in enumerate(itertools.pairwise([0, *edges])):
                if stop > start:
                    data = batch.slice(start, stop - start).serialize()
                    loads[-1][bucket] = np.array(
                        (writer.position, data.size, xxhash.xxh3_64_intdigest(data)), np.uint64
                    )
                    writer.write(data)
    return batch.schema, np.stack(loads)


def _loads(
    pieces: Sequence[Piece], first: int, moves: NDArray[np.uint64], columns: Sequence[str], width: int, load: int
) -> Iterator[pa.RecordBatch]:
    """The wanted documents, a memory-load at a time, each sorted by a column "place"."""
    held: list[pa.RecordBatch] = []
    held_bytes, start = 0, first
    batches = batches_of(pieces, columns)
    for batch in itertools.chain(batches, [None]):
        if batch is not None:
            held.append(batch)
            held_bytes += batch.nbytes
        if not held or (batch is not None and held_bytes < load):
            continue
        joined, held, held_bytes = pa.concat_batches(held), [], 0
        theirs = _moves_between(moves, start, start + len(joined))
        rows, places = (theirs >> _PLACE_BITS).astype(np.int64) - start, theirs.astype(np.uint32)
        start += len(joined)
        by_place = np.argsort(places)
        rows, places = rows[by_place], places[by_place]
        # A mixture that repeats its documents can make many loads out of one.
        for a, b in spans(_weights(to_numpy(joined["size"])[rows], width), 2 * load):
            yield joined.take(from_numpy(rows[a:b])).append_column("place", from_numpy(places[a:b]))
