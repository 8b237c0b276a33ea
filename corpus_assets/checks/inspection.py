"""One pass over a pair that looks at every token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import xxhash

from corpus_assets.arrays import Array, spans
from corpus_assets.bulk_io import BLOCK_BYTES, BulkReader, read_ahead
from corpus_assets.checks.checks import Findings
from corpus_assets.formats.markers import Markers
from corpus_assets.formats.megatron import Column, Index, mask_path
from corpus_assets.hashing import labelled


@dataclass
class Inspection:
    markers: Markers
    eod_id: int | None
    least_id: int = 0
    largest_id: int = 0
    unmarked: int = 0
    first_unmarked: int | None = None
    eod_in_text: int = 0
    truncated: list[int] = field(default_factory=list)

    def add(self, later: "Inspection") -> None:
        self.least_id, self.largest_id = min(self.least_id, later.least_id), max(self.largest_id, later.largest_id)
        self.first_unmarked = later.first_unmarked if self.first_unmarked is None else self.first_unmarked
        self.unmarked += later.unmarked
        self.eod_in_text += later.eod_in_text
        self.truncated += later.truncated

    def findings(self, hash: str) -> Findings:
        return {
            "hash": hash,
            "least_id": self.least_id,
            "largest_id": self.largest_id,
            "unmarked": self.unmarked,
            "first_unmarked": self.first_unmarked,
            "eod_in_text": self.eod_in_text,
        }

    def look_at(self, first: int, offsets: Array, ids: Array, is_cut: Array) -> None:
        """Takes in a run of whole documents, of which the first has the number `first`."""
        markers, eod_id = self.markers, self.eod_id
        self.truncated += (first + np.flatnonzero(is_cut)).tolist()
        if not len(ids):
            return
        self.largest_id = max(self.largest_id, int(ids.max()))
        self.least_id = min(self.least_id, int(ids.min())) if ids.dtype.kind == "i" else 0
        starts, sizes = offsets[:-1], np.diff(offsets)
        # A cut document keeps only what came before the cut; Megatron's own tools leave an empty one bare.
        wrong = (sizes > 0) & (sizes < markers.count) & ~is_cut
        places = [(id, starts + n, sizes > n) for n, id in enumerate(markers.before)]
        places += [(id, offsets[1:] - n, (sizes >= n) & ~is_cut) for n, id in enumerate(markers.after[::-1], 1)]
        for id, at, applies in places:
            is_there = ids[at[applies]] == id
            wrong[applies] |= ~is_there
            self.eod_in_text -= int(is_there.sum()) if id == eod_id else 0
        if eod_id in (*markers.before, *markers.after):
            self.eod_in_text += int(np.count_nonzero(ids == eod_id))
        if wrong.any() and self.first_unmarked is None:
            self.first_unmarked = first + int(np.argmax(wrong))
        self.unmarked += int(wrong.sum())


def inspect_pair(index: Index, markers: Markers, eod_id: int | None, truncated: Sequence[int] = ()) -> Findings:
    """The index must have passed `check_index`."""
    inspection, hasher = Inspection(markers, eod_id), xxhash.xxh3_128()
    for first, offsets, ids in read_ahead(_blocks(index, index.tokens)):
        hasher.update(ids.data)
        inspection.look_at(first, offsets, ids, np.isin(first + np.arange(len(offsets) - 1), truncated))
    return inspection.findings(labelled(hasher))


def mask_problem(index: Index, trained_tokens: int, truncated: Sequence[int]) -> str | None:
    """The index must have passed `check_index`."""
    path, ones = mask_path(index.prefix), 0
    if not path.is_file() or path.stat().st_size != index.tokens.count:
        return f"{path.name} does not have a byte for each of the {index.tokens.count:,} tokens"
    for first, offsets, mask in read_ahead(_blocks(index, Column(path, 0, "uint8", index.tokens.count))):
        if mask.max(initial=0) > 1:
            return f"{path.name} holds other bytes than 0 and 1"
        filled = np.flatnonzero(np.diff(offsets))
        if len(idle := np.setdiff1d(first + filled[np.maximum.reduceat(mask, offsets[filled]) == 0], truncated)):
            return f"{path.name} trains on nothing in document {idle[0]:,}"
        ones += int(np.count_nonzero(mask))
    return None if ones == trained_tokens else f"{path.name} trains on {ones:,} tokens, not {trained_tokens:,}"


def _blocks(index: Index, column: Column) -> Iterator[tuple[int, Array, Array]]:
    """Runs of whole documents: the first one's number, where each starts in the run, and their ids or mask."""
    width = np.dtype(column.dtype).itemsize
    with BulkReader(column.path) as reader:
        for first, offsets in _document_offsets(index):
            for start, stop in spans(np.diff(offsets), BLOCK_BYTES):
                places = offsets[start : stop + 1] // index.width
                data = reader.read(int(places[0]) * width, int(places[-1] - places[0]) * width)
                yield first + start, places - places[0], data.view(column.dtype)


def _document_offsets(index: Index) -> Iterator[tuple[int, Array]]:
    first = 0
    previous: Array = np.zeros(0, np.int64)
    for part in index.boundaries.parts():
        boundaries = np.concatenate((previous, part))
        offsets = np.append(
            index.offsets.read(int(boundaries[0]), int(boundaries[-1]) + 1), index.tokens.count * index.width
        )
        yield first, offsets[boundaries - boundaries[0]]
        first, previous = first + len(boundaries) - 1, boundaries[-1:]
