"""Parquet files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.readers.batches import BATCH_BYTES, Chunk, Part, runs
from corpus_assets.readers.columnar import check_schema, damaged, naming_damage, parse_records, path_in, paths_to_read
from corpus_assets.readers.options import ReadOptions, too_large
from corpus_assets.sources.files import SourceFile

# A row group up to this size is one chunk, so that the groups of one file decode side by side. A larger one streams.
WHOLE_GROUP_BYTES = 16 << 20
WHOLE_GROUP_ROWS = 65_536
# Rows are read by count, not by size. This bounds the surprise when a large group's long documents lie together.
MOST_STREAMED_ROWS = 1024
# These store a value once and can repeat it in any number of rows. One read may expand to this much.
_REPEATING = {"RLE_DICTIONARY", "PLAIN_DICTIONARY", "DELTA_BYTE_ARRAY"}
MOST_EXPANDED_BYTES = 128 << 20
# Below this, Python's share of a read shows.
_SMALL_READ_BYTES = 64 << 10


def chunks(path: Path, file: SourceFile, options: ReadOptions, part: Part | None = None) -> Iterator[Chunk]:
    with naming_damage(file), pq.ParquetFile(path) as parquet:
        metadata, schema, leaves = parquet.metadata, parquet.schema_arrow, parquet.reader.column_paths
    described = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    if metadata.num_rows == 0 and not any(group.num_rows for group in described):
        return
    check_schema(file, schema, options)
    paths = paths_to_read(schema, options)
    text_path = None if options.is_shaped else path_in(schema, options.text_field)
    columns = [n for n, leaf in enumerate(leaves) if any(leaf[: len(found)] == found for found in paths)]
    reader = _GroupReader(path, file, metadata, columns)

    def chunk(records: Iterable[pa.RecordBatch], first_row: int, stop_row: int) -> Chunk:
        parse = partial(parse_records, records, first_row, stop_row, file, options, schema.names)
        return Chunk(parse, file.size * stop_row // max(metadata.num_rows, stop_row, 1))

    start, stop, row = part or (0, len(described), 0)
    filled = (number for number in range(start, stop) if described[number].num_rows > 0)
    for groups in runs(filled, lambda number: described[number].total_byte_size, BATCH_BYTES):
        rows = sum(described[number].num_rows for number in groups)
        size = sum(described[number].total_byte_size for number in groups)
        if size // rows > options.max_document_bytes and text_path in leaves:
            text = described[groups[-1]].column(leaves.index(text_path))
            if text.total_uncompressed_size // rows > options.max_document_bytes + 1024:
                raise too_large(f"{file.name}, rows {row:,} to {row + rows - 1:,}", options)
        if size <= WHOLE_GROUP_BYTES and rows <= WHOLE_GROUP_ROWS:
            yield chunk(_gathered(reader.read(groups, rows)), row, row + rows)
            row += rows
            continue
        for records in _gathered(reader.read(groups, MOST_STREAMED_ROWS)):
            yield chunk([records], row, row + len(records))
            row += len(records)
    if stop == len(described) and row != metadata.num_rows:
        raise damaged(file, f"it holds {row:,} of its {metadata.num_rows:,} rows")


class _GroupReader:
    def __init__(self, path: Path, file: SourceFile, metadata: pq.FileMetaData, columns: list[int]) -> None:
        self._path, self._file, self._metadata, self._columns = path, file, metadata, columns

    def read(self, groups: list[int], most_rows: int) -> Iterator[pa.RecordBatch]:
        with naming_damage(self._file), self._open() as parquet:
            for group in groups:
                parts = parquet.reader.iter_batches(1, [group], self._columns, use_threads=False)
                # Arrow aborts the process if Python is the first to look at a column's damaged metadata.
                if (first := next(parts, None)) is None:
                    raise damaged(self._file, "a row group has lost its rows")
                parquet.reader.set_batch_size(min(most_rows, self._rows_per_read(group)))
                yield first
                yield from parts
            self._refuse_repeats_in_dictionaries(groups)

    def _refuse_repeats_in_dictionaries(self, groups: list[int]) -> None:
        """A value listed twice is a changed byte. Looking takes a second read, so large groups go without."""
        described = [self._metadata.row_group(n) for n in groups]
        if sum(group.total_byte_size for group in described) > _SMALL_READ_BYTES:
            return
        coded = [n for n in self._columns if all(self._is_coded(n, group.column(n)) for group in described)]
        with self._open(coded) as parquet:
            # Arrow drops the repeat, which leaves the last value's index out of bounds.
            for part in parquet.reader.iter_batches(WHOLE_GROUP_ROWS, groups, coded, use_threads=False):
                for column in part.columns:
                    if pa.types.is_dictionary(column.type) and len(column) > column.null_count:
                        pa.nulls(len(column.dictionary)).take(column.indices)

    def _open(self, read_dictionary: list[int] | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._path,
            metadata=self._metadata,
            read_dictionary=read_dictionary,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _rows_per_read(self, group: int) -> int:
        described = self._metadata.row_group(group)
        columns = {number: described.column(number) for number in self._columns}
        row_bytes = max(1, sum(column.total_uncompressed_size for column in columns.values()) // described.num_rows)
        rows = BATCH_BYTES // row_bytes
        for number, column in columns.items():
            if "BYTE_ARRAY" in column.physical_type and _REPEATING.intersection(column.encodings):
                longest = max(column.total_uncompressed_size, 1)
                if MOST_EXPANDED_BYTES // longest * row_bytes < _SMALL_READ_BYTES and self._is_coded(number, column):
                    longest = self._dictionary_bytes(group, number)
                rows = min(rows, MOST_EXPANDED_BYTES // longest)
        return int(max(rows, 1))

    def _is_coded(self, number: int, column: pq.ColumnChunkMetaData) -> bool:
        """Whether all that repeats is in a dictionary which the first row brings along."""
        is_in_list = self._metadata.schema.column(number).max_repetition_level > 0
        return column.physical_type == "BYTE_ARRAY" and "DELTA_BYTE_ARRAY" not in column.encodings and not is_in_list

    def _dictionary_bytes(self, group: int, number: int) -> int:
        with self._open([number]) as parquet:
            first = next(parquet.reader.iter_batches(1, [group], [number], use_threads=False))
            return int(first.get_total_buffer_size())


def stretches(path: Path, file: SourceFile, part_bytes: int) -> list[tuple[int, int, Callable[[], int]]]:
    """Ranges of row groups, each with a way to count its rows."""
    with naming_damage(file):
        metadata = pq.read_metadata(path)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    found = runs(iter(range(len(groups))), lambda number: groups[number].total_byte_size, part_bytes)
    return [(run[0], run[-1] + 1, partial(sum, [max(groups[number].num_rows, 0) for number in run])) for run in found]


def _gathered(parts: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for run in runs(parts, pa.RecordBatch.get_total_buffer_size, BATCH_BYTES * 3 // 2):
        yield run[0] if len(run) == 1 else pa.concat_batches(run)
