"""From Arrow's records to documents, for the formats that have columns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, from_numpy, is_utf8, spans, strings, to_numpy
from corpus_assets.display import excerpt
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.batches import BATCH_BYTES, Batch, Tally, as_label, checked_batch, no_text_field
from corpus_assets.readers.options import ReadOptions, list_as_text
from corpus_assets.sources.compressions import damaged_file
from corpus_assets.sources.files import SourceFile

if TYPE_CHECKING:
    from corpus_assets.rows.expressions import Expression

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def damaged(file: SourceFile, detail: str) -> CorpusError:
    return damaged_file(file.name, f"this file is truncated, damaged or not {file.format.layout.title()} ({detail})")


@contextmanager
def naming_damage(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, MemoryError):
            raise CorpusError(f"{file.name}: this file is damaged, or too large for the memory ({detail}).") from None
        raise damaged(file, detail) from None


def path_in(schema: pa.Schema, field: str) -> list[str] | None:
    """The names that lead to a field, or to the map that may hold it."""
    keys, kind = _keys(schema, field), pa.struct(schema)
    for depth, key in enumerate(keys):
        if pa.types.is_map(kind):
            return keys[:depth]
        if not pa.types.is_struct(kind) or kind.get_field_index(key) < 0:
            return None
        kind = kind[key].type
    return keys


def paths_to_read(schema: pa.Schema, options: ReadOptions) -> list[list[str]]:
    if options.reads_all:
        return [[name] for name in schema.names]
    # Without any column there would be no rows to count.
    return [path for field in options.columns if (path := path_in(schema, field))] or [
        [name] for name in schema.names[:1]
    ]


def check_schema(file: SourceFile, schema: pa.Schema, options: ReadOptions) -> None:
    if options.makes_text:
        return
    if path_in(schema, options.text_field) is None:
        raise no_text_field(file.name, options, schema.names)
    with naming_damage(file):
        nothing = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)
    kind = _column(nothing, options.text_field).type
    if isinstance(kind, pa.ListType | pa.LargeListType):
        raise list_as_text(file.name, f'"{options.text_field}" is a column of lists, not of strings')
    if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in (*_TEXT_TYPES, pa.null()):
        raise CorpusError(
            f'{file.name}: "{options.text_field}" is a column of {kind}, not of strings. Set ',
            Key("text_field"),
            " to one that is.",
        )


def parse_records(
    parts: Iterable[pa.RecordBatch], row: int, stop_row: int, file: SourceFile, options: ReadOptions, fields: list[str]
) -> Iterator[Batch]:
    with naming_damage(file):
        for records in parts:
            for batch in batches_of(records, np.arange(row, row + len(records)), file, options):
                batch.tally.fields = fields
                batch.tally.from_map = any(_is_in_map(records.schema, field) for field in options.fields)
                yield batch
            row += len(records)
    if row != stop_row:
        raise damaged(file, f"it ends at row {row:,} of a group that runs to {stop_row:,}")


def batches_of(records: pa.RecordBatch, rows: Array, file: SourceFile, options: ReadOptions) -> Iterator[Batch]:
    if options.is_shaped:
        coded = [column for column in records.columns if pa.types.is_dictionary(column.type)]
        sizes = [_Values(column, _as_bytes).sizes for column in coded if column.type.value_type in _TEXT_TYPES]
        for start, stop in spans(sum(sizes, np.zeros(len(rows), np.int64)), 2 * BATCH_BYTES):
            yield _shaped(records[start:stop], rows[start:stop], file, options)
        return
    texts, ids, labels = (_column(records, field) for field in options.fields)
    columns = _Values(texts, _as_bytes), _Values(ids, _as_labels), _Values(labels, _as_labels)
    for start, stop in spans(np.sum([column.sizes for column in columns], axis=0), 2 * BATCH_BYTES):
        texts, ids, labels = (column.expanded(start, stop) for column in columns)
        yield checked_batch(texts, rows[start:stop], ids, labels, file, options)


def _shaped(records: pa.RecordBatch, rows: Array, file: SourceFile, options: ReadOptions) -> Batch:
    from corpus_assets.readers.shaping import Shaper

    source, tally = _Records(records), Tally(rows=len(rows))
    shaper = Shaper(source, rows, file, options, tally)
    kept, texts = shaper.run()
    if texts is None:
        texts = _as_bytes(source.column(options.text_field, kept))
    ids, labels = (_as_labels(source.column(field, kept)) for field in options.fields[1:])
    return checked_batch(texts, rows[kept], ids, labels, file, options, tally, shaper.markup)


class _Records:
    """`Rows` that have their types already."""

    def __init__(self, records: pa.RecordBatch) -> None:
        self._records = records

    def has(self, field: str) -> bool:
        if _is_in_map(self._records.schema, field):
            return bool(_column(self._records, field).null_count < len(self._records))
        return path_in(self._records.schema, field) is not None

    def column(self, field: str, numbers: Array) -> pa.Array:
        column = _column(self._records, field)
        if is_coded := pa.types.is_dictionary(column.type):
            column, codes = column.dictionary, column.indices
        column = _as_bytes(column) if column.type in _TEXT_TYPES else column
        if is_coded:
            return column.take(codes.take(from_numpy(numbers)))
        return column if len(numbers) == len(column) else column.take(from_numpy(numbers))

    def columns(self, expression: "Expression", numbers: Array) -> Iterator[tuple[Array, dict[str, pa.Array]]]:
        yield numbers, {field: self.column(field, numbers) for field in expression.fields}

    def dicts(self, fields: tuple[str, ...] | None, numbers: Array) -> list[dict[str, Any] | str]:
        return _as_dicts(self._taken(fields or self._records.schema.names, numbers))

    def packed(self, fields: tuple[str, ...], numbers: Array) -> pa.RecordBatch:
        # A slice would take all of its parent along.
        return pa.concat_batches([self._taken(fields, numbers)])

    def _taken(self, fields: Iterable[str], numbers: Array) -> pa.RecordBatch:
        columns = {field: self.column(field, numbers) for field in fields}
        texts = {name: column.view(pa.large_string()) for name, column in columns.items() if self._is_text(name)}
        return pa.record_batch(columns | texts)

    def _is_text(self, field: str) -> bool:
        """Bytes in a file's own column, which may be an image, stay bytes."""
        kind = _column(self._records, field).type
        return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXT_TYPES[:3]


def _as_dicts(records: pa.RecordBatch) -> list[dict[str, Any] | str]:
    try:
        return list(records.to_pylist(maps_as_pydicts="lossy"))
    except (ValueError, OverflowError) as error:
        if len(records) == 1:
            return [excerpt(str(error).partition(". ")[0])]
        return [row for number in range(len(records)) for row in _as_dicts(records[number : number + 1])]


class _Values:
    """A column of text. One that is a dictionary can expand to any size, so that is done a batch at a time."""

    def __init__(self, column: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> None:
        is_coded = pa.types.is_dictionary(column.type)
        self._values = convert(column.dictionary if is_coded else column)
        self._codes = column.indices if is_coded else None
        sizes = pc.binary_length(self._values).cast(pa.int64())
        self.sizes: Array = to_numpy(sizes.take(self._codes) if is_coded else sizes)

    def expanded(self, start: int, stop: int) -> pa.Array:
        return self._values[start:stop] if self._codes is None else self._values.take(self._codes[start:stop])


def _keys(schema: pa.Schema, field: str) -> list[str]:
    return [field] if field in schema.names else field.split(".")


def _is_in_map(schema: pa.Schema, field: str) -> bool:
    return path_in(schema, field) not in (None, _keys(schema, field))


def _column(records: pa.RecordBatch, field: str) -> pa.Array:
    if path_in(records.schema, field) is None:
        return pa.nulls(len(records))
    name, *keys = _keys(records.schema, field)
    column = records[name]
    for key in keys:
        if pa.types.is_map(column.type) and column.type.key_type in _TEXT_TYPES:
            column = pc.map_lookup(column, strings([key]).cast(column.type.key_type)[0], "last")
        elif pa.types.is_struct(column.type) and column.type.get_field_index(key) >= 0:
            column = pc.struct_field(column, [key])
        else:
            return pa.nulls(len(records))
    return column


def _as_bytes(column: pa.Array) -> pa.LargeBinaryArray:
    # Arrow's cast follows the view in a null's slot too, which may point anywhere.
    if column.null_count and column.type in (pa.string_view(), pa.binary_view()):
        return pa.array(column.view(pa.binary_view()).to_pylist(), pa.large_binary())
    return column.cast(pa.large_binary())


def _as_labels(column: pa.Array) -> pa.StringArray:
    if column.type in _TEXT_TYPES:
        column = _as_bytes(column)
        if is_utf8(column):
            return column.cast(pa.string())
    elif pa.types.is_integer(column.type) or pa.types.is_null(column.type) or pa.types.is_temporal(column.type):
        return column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    spelled = (value.decode(errors="backslashreplace") if isinstance(value, bytes) else value for value in values)
    return pa.array([as_label(value) for value in spelled], pa.string())
