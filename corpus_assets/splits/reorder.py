"""Puts documents in any order with sequential passes, however much larger than memory they are.

The first tells each section of the shards which places its documents are bound for. The second reads the shards, and
sorts the documents into a bucket for each run of places. Whoever reads a bucket sorts it in memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, from_numpy, spans, to_numpy
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, cut_to
from corpus_assets.splits import buckets
from corpus_assets.splits.buckets import Bucket, scatter
from corpus_assets.splits.runs import Run
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Counted, Section, stored_sections, with_firsts

# Each job writes a file, and each bucket reads from them all.
SPILLED_TOKENS = 128_000_000
# A guess at a document's facts, without its tokens.
ROW_BYTES = 48


@dataclass(frozen=True)
class Gathered:
    """A section that is read from a bucket."""

    run: Run
    first: int
    bucket: Bucket
    like: TokenizedShard

    @property
    def documents(self) -> int:
        return self.run.documents

    @property
    def tokens(self) -> int:
        return self.run.tokens

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batch, sizes, rows = self.bucket.whole(), self.run.sizes(), np.full(self.documents, -1)
        rows[to_numpy(batch["place"]) - self.first] = np.arange(len(batch))
        batch = cut_to(batch.drop_columns("place").take(from_numpy(rows)), sizes, self.like)
        # The index is written from the run's sizes, so this ties it to the tokens.
        if not np.array_equal(to_numpy(batch["size"]), sizes):
            raise RuntimeError("Reordering gave other documents than were selected.")
        yield batch


def gather(scratch: Scratch, pieces: Sequence[Piece], runs: Sequence[Run], columns: Sequence[str]) -> list[Gathered]:
    """No section reaches across two runs."""
    like = pieces[0].shard
    if len({piece.shard.encoding.markers.before for piece in pieces}) > 1:
        columns = [*columns, "before"]
    width = like.encoding.width if "tokens" in columns else 0
    runs = [part for parts in scratch.each(_parts, ((run, width) for run in runs if run.documents)) for part in parts]
    sections = stored_sections(scratch, pieces, SPILLED_TOKENS if width else None)
    with scratch.inner() as inner:
        moves = scatter(inner, [partial(_moves, *placed) for placed in with_firsts(runs)], "document", _edges(sections))
        sources = [
            partial(_moved, section, first, moves[number], columns, width)
            for number, (section, first) in enumerate(with_firsts(sections))
            if number in moves
        ]
        filled = scatter(scratch, sources, "place", _edges(runs))
    return [Gathered(run, first, filled[number], like) for number, (run, first) in enumerate(with_firsts(runs))]


def _edges(parts: Sequence[Counted]) -> Array:
    return np.cumsum([part.documents for part in parts[:-1]], dtype=np.int64)


def _loads_among(sizes: Array, width: int) -> Iterator[tuple[int, int]]:
    return spans(sizes.astype(np.int64) * width + ROW_BYTES, buckets.LOAD_BYTES)


def _parts(run: Run, width: int) -> list[Run]:
    sizes = run.sizes()
    return [run.slice(start, stop, sizes) for start, stop in _loads_among(sizes, width)]


def _moves(run: Run, first: int) -> Iterator[pa.RecordBatch]:
    places = np.arange(first, first + run.documents)
    yield pa.record_batch({"document": from_numpy(run.order()), "place": from_numpy(places)})


def _moved(section: Section, first: int, moves: Bucket, columns: Sequence[str], width: int) -> Iterator[pa.RecordBatch]:
    """The wanted documents, with a column "place". A mixture may want one many times."""
    for load in moves.loads():
        # A document's number and its move's in one integer, since sorting is much quicker than finding the order.
        both = np.sort((to_numpy(load["document"]) - first) << 32 | np.arange(len(load)))
        documents, places, start = both >> 32, to_numpy(load["place"])[both & 0xFFFFFFFF], 0
        for batch in section.batches(columns):
            low, high = np.searchsorted(documents, [start, start + len(batch)])
            rows, bound_for = documents[low:high] - start, places[low:high]
            start += len(batch)
            if np.array_equal(rows, np.arange(len(batch))):
                yield batch.append_column("place", from_numpy(bound_for))
            else:
                for a, b in _loads_among(to_numpy(batch["size"])[rows], width):
                    yield batch.take(from_numpy(rows[a:b])).append_column("place", from_numpy(bound_for[a:b]))
            if high == len(documents):
                break
