"""Joins Parquet files without decoding them, into the bytes that one writer would have given. Arrow has no call for it.

A file is `PAR1`, its row groups, a footer, the footer's size and `PAR1`. Only the offsets in the footers must change.
A footer is a struct in Thrift's compact protocol.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

MAGIC = b"PAR1"
Field = tuple[int, ...]
"""The ids of the fields that lead to it, as parquet.thrift gives them."""
# A row group's file_offset; a column chunk's file_offset, data_page_offset and dictionary_page_offset.
_OFFSETS: tuple[Field, ...] = ((4, 5), (4, 1, 2), (4, 1, 3, 9), (4, 1, 3, 11))
_ORDINAL = (4, 7)
_BOOLEANS, _INTEGERS, _BINARY, _LIST, _STRUCT = (1, 2), (4, 5, 6), 8, 9, 12


def join_parquet(path: Path, parts: Sequence[Path]) -> None:
    """The parts have one schema, and neither page indexes nor Bloom filters."""
    joined = None
    with path.open("wb") as file:
        file.write(MAGIC)
        for part in parts:
            data = part.read_bytes()
            start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
            shifts = dict.fromkeys(_OFFSETS, file.tell() - len(MAGIC))
            shifts[_ORDINAL] = joined.num_row_groups if joined else 0
            footer = _shifted(io.BytesIO(data[start:]), _STRUCT, (), shifts)
            metadata = pq.read_metadata(pa.BufferReader(MAGIC + footer + len(footer).to_bytes(4, "little") + MAGIC))
            if joined:
                joined.append_row_groups(metadata)
            joined = joined or metadata
            file.write(data[len(MAGIC) : start])
        assert joined
        joined.write_metadata_file(ending := pa.BufferOutputStream())
        file.write(ending.getvalue()[len(MAGIC) :])


def _shifted(source: io.BytesIO, kind: int, field: Field, shifts: Mapping[Field, int]) -> bytes:
    """Copies one value."""
    if kind in _INTEGERS:
        value = _read_varint(source)
        # A positive number is stored doubled. An offset of 0 stands for none.
        return _varint(value + 2 * shifts.get(field, 0) if value or field == _ORDINAL else 0)
    if kind == _BINARY:
        return _varint(size := _read_varint(source)) + source.read(size)
    if kind == _LIST:
        copy = source.read(1)
        count, kind = divmod(copy[0], 16)
        if count == 15:
            copy += _varint(count := _read_varint(source))
        return copy + b"".join([_shifted(source, kind, field, shifts) for _ in range(count)])
    if kind != _STRUCT:
        raise RuntimeError(f"A Parquet footer has a value of Thrift type {kind} in field {field}.")
    copy, number = b"", 0
    while (header := source.read(1)) != b"\0":
        step, kind = divmod(header[0], 16)
        number = number + step if step else _read_varint(source) // 2
        copy += header if step else header + _varint(2 * number)
        if kind not in _BOOLEANS:
            copy += _shifted(source, kind, (*field, number), shifts)
    return copy + header


def _read_varint(source: io.BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _read_varint(source)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([128 + value % 128]) + _varint(value // 128)
