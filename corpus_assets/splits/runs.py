"""The order of a shuffled or mixed split, which stays on the disk: for each place, a document's number and its size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus_assets.arrays import Array, Mask
from corpus_assets.errors import CorpusError

# What one job takes, where it reads no tokens.
SECTION_DOCUMENTS = 1 << 19


class Column(NamedTuple):
    path: Path
    offset: int
    dtype: str

    def skipping(self, count: int) -> "Column":
        return self._replace(offset=self.offset + count * np.dtype(self.dtype).itemsize)

    def read(self, count: int) -> Array:
        values = np.fromfile(self.path, self.dtype, count, offset=self.offset)
        if len(values) < count:
            raise CorpusError(f"{self.path} is shorter than it was written. Check the disk.")
        return values


@dataclass(frozen=True)
class Run:
    """Consecutive places, few enough for one job to hold."""

    stored_order: Column
    stored_sizes: Column
    documents: int
    tokens: int
    cut: int | None = None
    """Its last document's size, in place of the stored one."""
    base: int = 0
    """Added to each stored number."""

    @classmethod
    def write(cls, path: Path, order: Array, sizes: Array) -> "Run":
        with path.open("wb") as file:
            file.write(np.ascontiguousarray(order, "<i8").data)
            file.write(np.ascontiguousarray(sizes, "<i4").data)
        columns = Column(path, 0, "<i8"), Column(path, 8 * len(order), "<i4")
        return cls(*columns, len(order), int(sizes.sum(dtype=np.int64)))

    def order(self) -> NDArray[np.int64]:
        return self.stored_order.read(self.documents).astype(np.int64, copy=False) + self.base

    def sizes(self) -> NDArray[np.int32]:
        sizes = self.stored_sizes.read(self.documents)
        if self.cut is not None:
            sizes[-1] = self.cut
        return sizes

    def keeping(self, keep: Mask, path: Path) -> "Run":
        return Run.write(path, self.order()[keep], self.sizes()[keep])

    def slice(self, start: int, stop: int, sizes: Array) -> "Run":
        columns = self.stored_order.skipping(start), self.stored_sizes.skipping(start)
        cut = self.cut if start < stop == self.documents else None
        return Run(*columns, stop - start, int(sizes[start:stop].sum(dtype=np.int64)), cut, self.base)

    def emptied(self) -> "Run":
        return replace(self, documents=0, tokens=0, cut=None)


def stored_runs(order: Column, sizes: Column, documents: int) -> Iterator[Run]:
    for start in range(0, documents, SECTION_DOCUMENTS):
        run = Run(order.skipping(start), sizes.skipping(start), min(SECTION_DOCUMENTS, documents - start), 0)
        yield replace(run, tokens=int(run.sizes().sum(dtype=np.int64)))
