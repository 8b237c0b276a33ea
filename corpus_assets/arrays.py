"""Moves between NumPy and Arrow without copying.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas wherever it is installed, which takes longer than a small
build. These go through the buffers instead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "bBhHiIqQd")}


def from_numpy(values: Array) -> pa.Array:
    if values.dtype == bool:
        return pa.Array.from_buffers(
            pa.bool_(), len(values), [None, pa.py_buffer(np.packbits(values, bitorder="little"))]
        )
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(column: pa.Array) -> Array:
    """Integers or booleans, with 0 for null."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    dtype = _DTYPES[column.type.id]
    values = np.frombuffer(column.buffers()[1] or b"", dtype, len(column), column.offset * dtype.itemsize)
    return np.where(to_numpy(column.is_valid()), values, 0) if column.null_count else values


def null_rows(column: pa.Array) -> Array:
    return np.flatnonzero(to_numpy(column.is_null())) if column.null_count else np.zeros(0, np.int64)


def as_binary(data: Array, offsets: Array) -> pa.LargeBinaryArray:
    """`data` cut at byte offsets."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def bytes_and_offsets(column: pa.LargeBinaryArray) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The inverse of `as_binary`; the offsets start at 0."""
    if not len(column):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, column.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def binary_scalar(value: bytes) -> pa.Scalar:
    return as_binary(np.frombuffer(value, np.uint8), np.array([0, len(value)]))[0]


def binaries(values: list[bytes]) -> pa.LargeBinaryArray:
    offsets = offsets_of(np.fromiter(map(len, values), np.int64, len(values)))
    return as_binary(np.frombuffer(b"".join(values), np.uint8), offsets)


def strings(texts: list[str]) -> pa.StringArray:
    return binaries([text.encode() for text in texts]).cast(pa.string())


def repeated(text: str, count: int) -> pa.StringArray:
    return pa.repeat(strings([text])[0], count)


def is_utf8(column: pa.Array) -> bool:
    try:
        column.cast(pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def offsets_of(sizes: Array) -> NDArray[np.int64]:
    """Where each item starts, and then where the last one stops."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def spans(sizes: Array, limit: int) -> Iterator[tuple[int, int]]:
    """Cuts items into the longest runs that sum to at most `limit`. A larger item is a run of its own."""
    offsets, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + limit, "right")) - 1)
        yield start, stop
        start = stop
