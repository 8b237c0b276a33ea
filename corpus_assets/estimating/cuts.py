"""Reads a little of a file with its own reader: around a given place if the format allows, or else from the start."""

import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from corpus_assets.arrays import Array, bytes_and_offsets, offsets_of
from corpus_assets.estimating.ranges import NoRanges, Ranges
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Chunk, Part
from corpus_assets.readers.columnar import naming_damage
from corpus_assets.readers.json_array import is_array
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.parquet import WHOLE_GROUP_BYTES
from corpus_assets.readers.reading import read_chunks

WINDOW_BYTES = 1 << 16
# Only so much shows the speed of a build, which works on large batches.
WIDE_BYTES = 1 << 20
# A file up to this size is read whole.
SMALL_BYTES = 1 << 18
# How far the ends of a window's first and last line are looked for.
LONGEST_LINE_BYTES = 16 << 20
# Of a file's start. The first chunk only shows how far its reader runs ahead.
LEAST_CHUNKS = 3
# A column with less than this for each row holds a dictionary's codes, which say nothing of the texts' sizes.
_CODE_BYTES = 16


@dataclass(frozen=True)
class Cut:
    batches: list[Batch]
    file_bytes: float
    """How much of the file they stand for."""
    read_bytes: int
    """The work that it took, in decompressed bytes."""
    is_start: bool = False
    """Whether they are only the start of something that may go on quite differently."""
    row_weights: Array | None = None
    """For each row, how much of it counts."""


class Cutter:
    def __init__(self, ranges: Ranges, options: ReadOptions, most_bytes: int) -> None:
        """`most_bytes` is about how much to read where only a start can be."""
        self.ranges, self._file, self._options = ranges, replace(ranges.file, size=ranges.size), options
        self._most_bytes = most_bytes

    def at(self, share: float, *, is_wide: bool) -> tuple[object, Callable[[], Cut]]:
        """A key that is the same for places that give the same cut, and the way to make that."""
        if self._file.size > SMALL_BYTES:
            if self._file.format.layout == "parquet" and self._groups:
                ends = np.cumsum([group.total_byte_size for group in self._groups])
                number = int(np.searchsorted(ends, share * ends[-1]))
                return number, lambda: self._row_group(number)
            if self._has_lines:
                # A `where` may keep little.
                width = WIDE_BYTES if is_wide else WINDOW_BYTES * (4 if self._options.where else 1)
                start = int(share * self._file.size) // width * width
                return (start, width), lambda: self._window(start, min(start + width, self._file.size))
        return None, self._start

    @cached_property
    def _has_lines(self) -> bool:
        layout, compression = self._file.format
        if compression or not (layout == "jsonl" or (layout == "text" and self._options.separator == "line")):
            return False
        return layout == "text" or not is_array(self.ranges.stream())

    @cached_property
    def _groups(self) -> list[Any]:
        with naming_damage(self._file):
            metadata = pq.read_metadata(self.ranges.stream())
        return [metadata.row_group(number) for number in range(metadata.num_row_groups)]

    def _chunks(self, part: Part | None = None) -> closing[Any]:
        return closing(read_chunks(self.ranges.stream(), self._file, self._options, part))

    def _window(self, start: int, stop: int) -> Cut:
        """Each line counts by its share in the window, so a long one is neither missed nor overrated."""
        first = last = None
        with suppress(NoRanges):
            first, last = self._line_start(start), self._line_stop(stop)
        if first is None or last is None:
            self._has_lines = False
            return self._start()
        data = self.ranges.read(first, last)
        ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1, len(data))
        edges = first + np.append(0, ends)
        # Messages count lines from here.
        name = f"{self._file.name} from byte {first:,}" if first else self._file.name
        file = replace(self._file, name=name, size=len(data), declared=self._file.format.layout)
        chunks = read_chunks(io.BufferedReader(io.BytesIO(data)), file, self._options)
        weights = np.diff(edges.clip(start, stop)) / np.diff(edges)
        return Cut(_parsed(chunks), stop - start, len(data), row_weights=weights)

    def _line_start(self, place: int) -> int | None:
        for reach in _reaches():
            start = max(place - reach, 0)
            if (found := self.ranges.read(start, place).rfind(b"\n")) >= 0 or not start:
                return start + found + 1
        return None

    def _line_stop(self, place: int) -> int | None:
        for reach in _reaches():
            if (found := self.ranges.read(place - 1, place + reach).find(b"\n")) >= 0:
                return place + found
            if place + reach >= self._file.size:
                return self._file.size
        return None

    def _row_group(self, number: int) -> Cut:
        """Text is spread more evenly over the uncompressed bytes than over the file's."""
        group, total = self._groups[number], sum(group.total_byte_size for group in self._groups)
        first_row = int(offsets_of(np.array([group.num_rows for group in self._groups]))[number])
        is_whole = group.total_byte_size <= max(WHOLE_GROUP_BYTES, self._most_bytes // len(self._groups))
        most_chunks = None if is_whole else max(1, self._most_bytes // len(self._groups) // BATCH_BYTES)
        with self._chunks(Part(number, number + 1, first_row)) as chunks:
            batches = _parsed(itertools.islice(chunks, most_chunks))
        share = self._share_of(group, batches)
        read = int(group.total_byte_size * share)
        return Cut(batches, self._file.size * group.total_byte_size * share / total, read, is_start=share < 1)

    def _share_of(self, group: Any, batches: list[Batch]) -> float:
        if (rows := sum(batch.tally.rows for batch in batches)) == group.num_rows:
            return 1
        for column in map(group.column, range(group.num_columns)) if not self._options.is_shaped else ():
            stored = column.total_uncompressed_size
            if column.path_in_schema == self._options.text_field and stored > _CODE_BYTES * group.num_rows:
                # Each value follows four bytes of length.
                read = 4 * rows + sum(len(bytes_and_offsets(batch.texts)[0]) for batch in batches)
                return float(min(read / stored, 1))
        return float(rows / group.num_rows)

    def _start(self) -> Cut:
        """Readers run ahead of their chunks, by much the same each time. So the first chunk is left out."""
        most, taken = max(LEAST_CHUNKS, self._most_bytes // BATCH_BYTES), list[Chunk]()
        with self._chunks() as chunks:
            # The chunks of one of Arrow's batches all have the position of its end.
            for _, together in itertools.groupby(chunks, lambda chunk: chunk.file_position):
                if len(taken) >= most and taken[0].file_position < taken[-1].file_position < self._file.size:
                    first, last = taken[0].file_position, taken[-1].file_position
                    batches = _parsed(chunk for chunk in taken if chunk.file_position > first)
                    return Cut(batches, last - first, len(taken) * BATCH_BYTES, is_start=True)
                taken += together
        batches = _parsed(iter(taken))
        text_bytes = sum(batch.texts.nbytes for batch in batches)
        return Cut(batches, self._file.size, max(text_bytes, self._file.size, (len(taken) - 1) * BATCH_BYTES))


def _reaches() -> Iterator[int]:
    return itertools.takewhile(lambda reach: reach <= LONGEST_LINE_BYTES, (1 << n for n in itertools.count(16, 2)))


def _parsed(chunks: Iterator[Chunk]) -> list[Batch]:
    return [batch for chunk in chunks for batch in chunk.parse()]
