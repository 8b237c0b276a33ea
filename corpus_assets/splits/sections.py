"""The share of a split that one job reads."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import spans
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.splits import runs
from corpus_assets.splits.scratch import Scratch
from corpus_assets.workers.pool import BYTES_PER_CORE

MOST_SECTION_PIECES = 512


class Counted(Protocol):
    @property
    def documents(self) -> int: ...


class Section(Counted, Protocol):
    """Consecutive documents that one job can read by itself."""

    @property
    def tokens(self) -> int: ...

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


C = TypeVar("C", bound=Counted)


@dataclass(frozen=True)
class Stored:
    """A section that is read straight from its shards."""

    pieces: Sequence[Piece]

    @property
    def documents(self) -> int:
        return sum(piece.documents for piece in self.pieces)

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return batches_of(self.pieces, columns)


def stored_sections(scratch: Scratch, pieces: Sequence[Piece], most_tokens: int | None) -> list[Stored]:
    limits = runs.SECTION_DOCUMENTS, most_tokens or 1 << 62
    large = {n: piece for n, piece in enumerate(pieces) if piece.documents > limits[0] or piece.tokens > limits[1]}
    cut = dict(zip(large, scratch.each(Piece.parts, ((piece, *limits) for piece in large.values())), strict=True))
    parts = [part for n, piece in enumerate(pieces) for part in cut.get(n, [piece]) if part.documents]
    # Counting each as a minimum keeps the sections of tiny shards from growing too many.
    shares = [max(part.documents / limits[0], part.tokens / limits[1], 1 / MOST_SECTION_PIECES) for part in parts]
    scratch.pool.fit(int(sum(shares)) * BYTES_PER_CORE)
    return [Stored(parts[start:stop]) for start, stop in spans((np.array(shares) * 2**20).astype(np.int64), 2**20)]


def with_firsts(parts: Sequence[C]) -> Iterable[tuple[C, int]]:
    """Each with the place of its first document."""
    return zip(parts, itertools.accumulate((part.documents for part in parts), initial=0), strict=False)
