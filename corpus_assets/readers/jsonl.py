"""JSON Lines.

Python's `json` defines what a line means. Arrow's parser, which runs without the GIL, takes the blocks from which
the two read the same documents; any other block is read line by line, as is one with a line over 1 MB, which Arrow
refuses. Inside a field that is not asked for, Arrow lets a misspelt null or a bad escape in a key pass.
"""

import codecs
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from corpus_assets.arrays import Array, is_utf8, null_rows
from corpus_assets.readers import json_array
from corpus_assets.readers.batches import (
    BATCH_BYTES,
    Batch,
    Chunk,
    Markup,
    Part,
    Tally,
    as_label,
    checked_batch,
    encoded_text,
    skip_or_fail,
)
from corpus_assets.readers.options import ReadOptions, too_large
from corpus_assets.readers.text_checks import indented_json, refuse_hole, refuse_other_than_text
from corpus_assets.rows.json_types import typed_groups
from corpus_assets.sources.compressions import Stored, damaged_file, decompressed
from corpus_assets.sources.files import SourceFile

if TYPE_CHECKING:
    from corpus_assets.rows.expressions import Expression

# JSONL has no row group to hold beside the batch, so it can afford larger ones, and they are measurably quicker.
BLOCK_BYTES = BATCH_BYTES * 3 // 2
_ROOM_FOR_A_LINE = 1 << 18
# A small value takes twenty times its size as a Python object, so a line with more than these is not parsed whole.
MOST_VALUES = 1_000_000
_ABSENT = object()
_OBJECTS = msgspec.json.Decoder(dict[str, Any])
_JSON_NAMES = {dict: "an object", list: "a list", bool: "true or false", int: "a number", float: "a number"}


@dataclass(frozen=True)
class _Block:
    file: SourceFile
    data: NDArray[np.uint8]
    first_row: int
    ends: NDArray[np.int64]
    """Where each line stops, before its newline."""

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.ends, prepend=-1) - 1

    def line(self, number: int) -> bytes:
        return self.data[self.ends[number - 1] + 1 if number else 0 : self.ends[number]].tobytes()

    def where(self, number: int) -> str:
        return self.file.where(self.first_row + number)


class _BadRecord(Exception):
    pass


def chunks(path: Stored, file: SourceFile, options: ReadOptions, part: Part | None = None) -> Iterator[Chunk]:
    start, stop, first_row = part or (0, sys.maxsize, 0)
    with decompressed(path, file.name, file.format.compression) as (stream, under):
        if start:
            stream.seek(start)
        elif json_array.is_array(stream):
            file = replace(file, is_array=True)
            stream = json_array.as_lines(stream, file, options)
        while len(data := _whole_lines(stream, stop - start, options.max_document_bytes + 1)):
            start += len(data)
            if first_row == 0 and not file.is_array:
                _refuse_other_than_jsonl(file.name, data[:4096].tobytes())
            ends = _newlines(data)
            block = _Block(file, data, first_row, ends if data[-1] == ord("\n") else np.append(ends, len(data)))
            if len(long := np.flatnonzero(block.sizes > options.max_document_bytes)):
                raise too_large(block.where(int(long[0])), options)
            yield Chunk(partial(_parse, block, options), under.tell())
            first_row += len(block.ends)


def stretches(path: Path, file: SourceFile, part_bytes: int) -> list[tuple[int, int, Callable[[], int]]]:
    """Ranges of bytes that hold whole lines, each with a way to count them."""
    edges = [0]
    with path.open("rb") as stream:
        if json_array.is_array(stream):
            return []
        while stream.seek(edges[-1] + part_bytes) < file.size:
            while (line := stream.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
                pass
            edges.append(stream.tell())
    edges += [file.size] if edges[-1] < file.size else []
    return [(start, stop, partial(_count_lines, path, start, stop)) for start, stop in itertools.pairwise(edges)]


def _count_lines(path: Path, start: int, stop: int) -> int:
    blocks = (
        np.fromfile(path, np.uint8, min(BLOCK_BYTES, stop - at), offset=at) for at in range(start, stop, BLOCK_BYTES)
    )
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _whole_lines(stream: Any, left: int, longest: int) -> NDArray[np.uint8]:
    """A batch's worth of bytes and the rest of the last line, in one buffer that is filled only once."""
    data = np.empty(BLOCK_BYTES + _ROOM_FOR_A_LINE, np.uint8)
    filled = stream.readinto(data[: min(BLOCK_BYTES, left)].data)
    rest = np.frombuffer(stream.readline(min(longest, left - filled)), np.uint8)
    if filled + len(rest) > len(data):
        return np.concatenate((data[:filled], rest))
    data[filled : filled + len(rest)] = rest
    return data[: filled + len(rest)]


def _newlines(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    # Most bytes are no newline, and packed into bits there is an eighth as much to search.
    bits = np.packbits(data == ord("\n"))
    groups = np.flatnonzero(bits != 0)
    within = np.flatnonzero(np.unpackbits(bits[groups]).view(bool))
    return np.asarray(groups[within >> 3] * 8 + (within & 7))


def _refuse_other_than_jsonl(name: str, start: bytes) -> None:
    refuse_other_than_text(name, start)
    start = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith((b"{\n", b"{\r")):
        raise indented_json(name)


def _parse(block: _Block, options: ReadOptions) -> list[Batch]:
    # Arrow gives a field one type for the whole block, and an expression must see each row as it is.
    batch = (None if options.is_shaped else _parse_at_once(block, options)) or _parse_by_line(block, options)
    batch.tally.largest_bytes = max(batch.tally.largest_bytes, int(block.sizes.max()))
    return [batch]


def _parse_at_once(block: _Block, options: ReadOptions) -> Batch | None:
    data = block.data
    starts = np.concatenate(([0], block.ends[:-1] + 1))
    lasts = block.ends - 1 - (data[block.ends - 1] == ord("\r"))
    filled = np.flatnonzero(lasts >= starts)
    # No JSON value holds "}{", so lines of this shape that parse are whole objects; the count then shows one each.
    if not (len(filled) and (data[starts[filled]] == ord("{")).all() and (data[lasts[filled]] == ord("}")).all()):
        return None
    try:
        first = _record(block.line(int(filled[0])), options)
        paths = [_path(first, field) for field in options.fields]
        # Ids and labels may be whole numbers; the first line says which to expect.
        types = [pa.string()] + [pa.int64() if type(_at(first, path)) is int else pa.string() for path in paths[1:]]
        table = pa.json.read_json(
            pa.BufferReader(pa.py_buffer(data)),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(pa.schema(_nest(paths, types)), unexpected_field_behavior="ignore"),
        )
    except (_BadRecord, pa.ArrowException):
        return None
    texts, ids, labels = columns = [_column(table, path).cast(pa.string()) for path in paths]
    # Arrow's parser refuses bad UTF-8 and lone surrogates, but does not promise to.
    if len(table) != len(filled) or not all(map(is_utf8, columns)):
        return None
    # A dotted name may be a plain key on one line and a path on the next.
    if any("." in field and column.null_count for field, column in zip(options.fields, columns, strict=True)):
        return None
    tally = Tally(rows=len(filled), fields=[*first])
    missing = null_rows(texts)
    if len(missing) and options.absent_is_empty:
        return None
    try:
        values = [_at(_record(block.line(number), options), paths[0]) for number in filled[missing]]
    except _BadRecord:
        return None
    tally.dropped.update("absent" if value is _ABSENT else "null" for value in values)
    return Batch(texts.cast(pa.large_binary()), filled + block.first_row, ids, labels, tally).without(missing)


def _nest(paths: list[list[str]], types: list[pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(path[0] for path in paths):
        below = [(path[1:], kind) for path, kind in zip(paths, types, strict=True) if path[0] == key]
        if all(rest for rest, _ in below):
            fields.append(pa.field(key, pa.struct(_nest([rest for rest, _ in below], [kind for _, kind in below]))))
        elif any(rest for rest, _ in below):
            raise _BadRecord("one field is both a value and an object")
        else:
            fields.append(pa.field(key, below[0][1]))
    return fields


def _column(table: pa.Table, path: list[str]) -> pa.Array:
    parts = table[path[0]]
    column = parts.chunk(0) if parts.num_chunks == 1 else parts.combine_chunks()
    for key in path[1:]:
        column = column.flatten()[column.type.get_field_index(key)]
    return column


def _parse_by_line(block: _Block, options: ReadOptions) -> Batch:
    tally = Tally()
    records: Iterable[tuple[int, dict[str, Any]]] = _records(block, options, tally)
    made = markup = None
    if options.is_shaped:
        records, made, markup = _shaped([*records], block.file, options, tally)
    texts, rows, ids, labels = [], [], [], []
    for row, record in records:
        text, identifier, label = (_value(record, field) for field in options.fields)
        if made is None:
            if text is _ABSENT and options.absent_is_empty:
                text = ""
                tally.absent_kept += 1
            if text is None or text is _ABSENT:
                tally.dropped["null" if text is None else "absent"] += 1
                continue
            if not isinstance(text, str):
                cause = f'"{options.text_field}" is {_JSON_NAMES[type(text)]}, not a string'
                skip_or_fail(tally, options, block.file.where(row), row, cause)
                continue
            texts.append(encoded_text(text, tally))
        rows.append(row)
        ids.append(None if identifier is _ABSENT else as_label(identifier))
        labels.append(None if label is _ABSENT else as_label(label))
    tally.bad_records.sort()
    columns = np.array(rows, np.int64), pa.array(ids, pa.string()), pa.array(labels, pa.string())
    if made is None:
        return Batch(pa.array(texts, pa.large_binary()), *columns, tally)
    return checked_batch(made, *columns, block.file, options, tally, markup)


def _records(block: _Block, options: ReadOptions, tally: Tally) -> Iterator[tuple[int, dict[str, Any]]]:
    data, ends = block.data.data, block.ends.tolist()
    for number, (before, end) in enumerate(itertools.pairwise([-1, *ends])):
        row, record = block.first_row + number, None
        if options.is_shaped and end - before <= MOST_VALUES:
            # It is stricter than Python's parser, and several times as quick.
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                record = _OBJECTS.decode(data[before + 1 : end])
        if record is None and not (line := block.line(number)).removeprefix(codecs.BOM_UTF8).strip():
            continue
        tally.rows += 1
        try:
            record = _record(line, options) if record is None else record
        except _BadRecord as bad:
            _refuse_damage(block.where(number), line, is_unfinished=end == len(data))
            skip_or_fail(tally, options, block.where(number), row, str(bad))
            continue
        tally.fields = tally.fields or [*record]
        yield row, record


def _shaped(
    records: list[tuple[int, dict[str, Any]]], file: SourceFile, options: ReadOptions, tally: Tally
) -> tuple[list[tuple[int, dict[str, Any]]], pa.LargeBinaryArray | None, Markup | None]:
    from corpus_assets.readers.shaping import Shaper

    rows = np.array([row for row, _ in records], np.int64)
    shaper = Shaper(_Objects([record for _, record in records]), rows, file, options, tally)
    kept, texts = shaper.run()
    return [records[number] for number in kept.tolist()], texts, shaper.markup


class _Objects:
    """`Rows` in which each has its own fields and types."""

    def __init__(self, records: list[dict[str, Any]]) -> None:
        self._records = records

    def has(self, field: str) -> bool:
        if "." not in field:
            return any(field in record for record in self._records)
        return any(_value(record, field) is not _ABSENT for record in self._records)

    def columns(self, expression: "Expression", numbers: Array) -> Iterator[tuple[Array, dict[str, pa.Array]]]:
        values = {field: self._values(field, numbers) for field in expression.fields}
        for group, columns in typed_groups(values, len(numbers), expression.inner_keys):
            yield numbers[group], columns

    def dicts(self, fields: tuple[str, ...] | None, numbers: Array) -> list[dict[str, Any]]:
        if fields is None:
            return [self._records[number] for number in numbers.tolist()]
        columns = [self._values(field, numbers) for field in fields]
        return [dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True)]

    packed = dicts

    def _values(self, field: str, numbers: Array) -> list[Any]:
        if "." not in field:
            return [self._records[number].get(field) for number in numbers.tolist()]
        values = (_value(self._records[number], field) for number in numbers.tolist())
        return [None if value is _ABSENT else value for value in values]


def _refuse_damage(where: str, line: bytes, *, is_unfinished: bool) -> None:
    """Some bad lines are the visible end of lost data, which must never be skipped."""
    refuse_hole(where, line)
    if is_unfinished and line.lstrip().startswith(b"{") and not _starts_with_object(line):
        raise damaged_file(where, "this file is truncated in the middle of a record")


def _starts_with_object(line: bytes) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(line.decode(errors="replace").lstrip())
    except (ValueError, RecursionError):
        return False
    return True


def _record(line: bytes, options: ReadOptions) -> dict[str, Any]:
    try:
        # Files joined with `cat` have a byte order mark at each seam.
        text = line.decode("utf-8-sig")
        record = _wide_record(text, options) if _is_wide(line) and not options.reads_all else json.loads(text)
    except UnicodeDecodeError as error:
        raise _BadRecord(f"byte {error.start + 1:,} is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc[error.pos] == "{":
            bare = " (lines must end in LF or CRLF, not CR alone)" if error.doc[error.pos - 1] == "\r" else ""
            raise _BadRecord(f"two objects on one line{bare}") from None
        if not error.doc.lstrip().startswith("{") and any(mark in error.doc for mark in ",;\t"):
            raise _BadRecord("this is not a JSON object; if the file is a CSV, end its name with .csv") from None
        raise _BadRecord(
            f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno:,})"
        ) from None
    except (ValueError, RecursionError):
        raise _BadRecord("this JSON is nested too deeply or holds too long a number") from None
    if not isinstance(record, dict):
        raise _BadRecord("this is not a JSON object")
    return record


def _is_wide(line: bytes) -> bool:
    return len(line) > MOST_VALUES and line.count(b",") + line.count(b"[") + line.count(b"{") > MOST_VALUES


def _wide_record(line: str, options: ReadOptions) -> Any:
    """Only the fields that are read. The others are checked, but never become Python's objects."""
    paths = [*([field] for field in options.columns), *(field.split(".") for field in options.columns)]
    with suppress(msgspec.DecodeError):
        return _fields_of(line, paths)
    # Python's parser also takes NaN and lone surrogates, and says what else is wrong. Commas in text cost it nothing.
    if _is_wide(re.sub(r'"(?:[^"\\]++|\\.)*+"', "", line).encode()):
        raise _BadRecord(f"this line has over {MOST_VALUES:,} values and is not strict JSON")
    return json.loads(line)


def _fields_of(value: str | msgspec.Raw, paths: list[list[str]]) -> Any:
    wanted = TypedDict("wanted", {path[0]: msgspec.Raw for path in paths}, total=False)  # type: ignore[misc]
    try:
        found: Any = msgspec.json.decode(value, type=wanted)
    except msgspec.ValidationError:
        return None
    return {
        key: json.loads(bytes(raw)) if [key] in paths else _fields_of(raw, [p[1:] for p in paths if p[0] == key])
        for key, raw in found.items()
    }


def _path(record: dict[str, Any], field: str) -> list[str]:
    return [field] if field in record else field.split(".")


def _value(record: dict[str, Any], field: str) -> Any:
    return record.get(field, _ABSENT) if field in record or "." not in field else _at(record, field.split("."))


def _at(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
