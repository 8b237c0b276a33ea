"""Where each of a split's documents came from.

Jobs write the row groups that lie within their sections, and set the rows at either end aside. Further jobs make
groups of those, and the files are joined.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.arrays import strings
from corpus_assets.formats import origins
from corpus_assets.formats.parquet_join import join_parquet
from corpus_assets.splits.scratch import open_scratch
from corpus_assets.splits.sections import Section, with_firsts
from corpus_assets.splits.selection import Selection
from corpus_assets.workers.pool import Pool

COLUMNS = ("shard", "row", "id", "source")


class _Part(NamedTuple):
    path: Path
    first: int
    is_regular: bool
    """Whether its groups ended by their rows, and none by its bytes."""


def trace_origins(pool: Pool, selection: Selection, path: Path) -> None:
    shards = selection.shards
    names = {"corpus": strings([s.corpus for s in shards]), "file": strings([s.file.name for s in shards])}
    with open_scratch(pool, selection.store) as scratch:
        sections = selection.load().sections(scratch, COLUMNS)
        if len(sections) == 1:
            return origins.write_origins(path, _named(sections[0], names))
        calls = ((*placed, names, scratch.path()) for placed in with_firsts(sections))
        parts = [part for written in scratch.each(_write_section, calls) for part in written]
        groups = [[*group] for _, group in itertools.groupby(parts, lambda part: part.first // origins.GROUP_ROWS)]
        joined = [*scratch.each(_write_together, ((group, scratch.path()) for group in groups))]
        if all(part.is_regular for part in joined):
            join_parquet(path, [part.path for part in joined])
        else:
            origins.write_origins(path, _read(parts))


def _named(section: Section, names: dict[str, pa.Array]) -> Iterator[pa.RecordBatch]:
    for batch in section.batches(COLUMNS):
        for column, values in names.items():
            batch = batch.append_column(column, values.take(batch["shard"]))
        yield batch


def _write_section(section: Section, first: int, names: dict[str, pa.Array], path: Path) -> list[_Part]:
    """Up to three files: the rows before its whole groups, those groups, and the rows after them."""
    stop = first + section.documents
    inside = range(first + -first % origins.GROUP_ROWS, stop + 1, origins.GROUP_ROWS)
    edges = sorted({first, *inside[:1], *inside[-1:], stop})

    def slices() -> Iterator[tuple[int, pa.RecordBatch]]:
        at = first
        for batch in _named(section, names):
            for start, end in itertools.pairwise(edges):
                if len(rows := batch[max(start - at, 0) : max(end - at, 0)]):
                    yield start, rows
            at += len(batch)

    return [
        _write(Path(f"{path}.{start}"), start, (rows for _, rows in group))
        for start, group in itertools.groupby(slices(), lambda found: found[0])
    ]


def _write_together(parts: Sequence[_Part], path: Path) -> _Part:
    return _write(path, parts[0].first, _read(parts)) if parts[1:] else parts[0]


def _write(path: Path, first: int, batches: Iterator[pa.RecordBatch]) -> _Part:
    origins.write_origins(path, batches)
    metadata = pq.read_metadata(path)
    return _Part(path, first, (metadata.num_row_groups - 1) * origins.GROUP_ROWS < metadata.num_rows)


def _read(parts: Sequence[_Part]) -> Iterator[pa.RecordBatch]:
    for part in parts:
        with pq.ParquetFile(part.path) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, use_threads=False).to_batches()
