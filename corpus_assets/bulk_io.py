"""Reads and writes token files past the page cache.

Tokens are written once and are far larger than any cache is worth. Going through it costs a copy and a fresh page per
4 kB, which takes more CPU time than tokenizing does, and leaves all the waiting for the final fsync.
"""

import errno
import io
import mmap
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from corpus_assets.disk import sync_descriptor
from corpus_assets.hashing import labelled

T = TypeVar("T")

BLOCK_BYTES = 4 << 20
# Direct I/O needs offsets, sizes and addresses that are multiples of the block size, which a page usually covers.
# Writers side by side must also never share a page that one of them caches.
ALIGNMENT = max(4096, mmap.PAGESIZE)
# Below this, the round trip to the device costs more than the cache does.
SMALLEST_DIRECT_BYTES = 256 << 10


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Fetches each item on another thread while the one before is in use, as the page cache would have done."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def read_range(path: Path, start: int, stop: int) -> Iterator[NDArray[np.uint8]]:
    with BulkReader(path) as reader:
        for at in range(start, stop, BLOCK_BYTES):
            yield reader.read(at, min(BLOCK_BYTES, stop - at))


def hash_uncached(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    for block in read_ahead(read_range(path, 0, path.stat().st_size)):
        hasher.update(block.data)
    return labelled(hasher)


def _aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def _read_into(descriptor: int, buffer: memoryview, at: int) -> int:
    return os.preadv(descriptor, [buffer], at)


class _File(AbstractContextManager[Any]):
    def __init__(self, path: Path, flags: int) -> None:
        self._path, self._flags = path, flags
        self._cached = os.open(path, flags, 0o666)
        self._direct: int | None = None
        self._allows_direct = True

    def _transfer(self, call: Callable[[int, memoryview, int], int], data: memoryview, at: int) -> int:
        """Goes past the cache where that pays and the file system agrees. A short transfer may leave us unaligned."""
        if self._allows_direct and len(data) >= SMALLEST_DIRECT_BYTES and at % ALIGNMENT == 0:
            try:
                if self._direct is None:
                    self._direct = os.open(self._path, self._flags | getattr(os, "O_DIRECT", 0))
                return call(self._direct, data, at)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._allows_direct = False
        return call(self._cached, data, at)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Drops whatever is not yet written. It may be called twice."""
        descriptors, self._cached, self._direct = {self._cached, self._direct}, -1, None
        for descriptor in descriptors:
            if descriptor is not None and descriptor >= 0:
                os.close(descriptor)


class BulkReader(_File):
    def __init__(self, path: Path) -> None:
        super().__init__(path, os.O_RDONLY)

    def __enter__(self) -> "BulkReader":
        return self

    def read(self, start: int, size: int) -> NDArray[np.uint8]:
        """Shorter than `size` only at the end of the file."""
        skip = start % ALIGNMENT
        buffer, filled = _aligned(skip + size + -(skip + size) % ALIGNMENT), 0
        while filled < skip + size:
            if not (count := self._transfer(_read_into, buffer[filled:].data, start - skip + filled)):
                break
            filled += count
        return buffer[skip : min(filled, skip + size)]


class BulkWriter(_File):
    """Writes from `start` on and touches no other byte, so that several can fill one file side by side."""

    def __init__(self, path: Path, start: int = 0) -> None:
        super().__init__(path, os.O_WRONLY | os.O_CREAT)
        self.position = start
        self._hasher = xxhash.xxh3_128()
        # The buffer mirrors the file from an aligned offset; bytes `_first` up to `_filled` are waiting.
        self._buffer = _aligned(BLOCK_BYTES)
        self._first = self._filled = start % ALIGNMENT

    def __enter__(self) -> "BulkWriter":
        return self

    @property
    def hash(self) -> str:
        return labelled(self._hasher)

    def write(self, data: Any) -> None:
        data = np.frombuffer(data, np.uint8)
        while len(data):
            count = min(len(data), BLOCK_BYTES - self._filled)
            self._buffer[self._filled : self._filled + count] = data[:count]
            data = data[self._take(count) :]

    def write_from(self, file: io.RawIOBase, most: int) -> int:
        """Reads straight into the buffer. Returns how many bytes that gave."""
        return self._take(file.readinto(self._buffer[self._filled :][:most].data) or 0)

    def _take(self, count: int) -> int:
        self._hasher.update(self._buffer[self._filled : self._filled + count].data)
        self._filled += count
        self.position += count
        if self._filled == BLOCK_BYTES:
            self._flush()
        return count

    def __exit__(self, failure: object, *_: object) -> None:  # type: ignore[override]
        try:
            if failure is None:
                self._flush()
                sync_descriptor(self._cached)
        finally:
            self.close()

    def _flush(self) -> None:
        start = min(self._first + -self._first % ALIGNMENT, self._filled)
        stop = max(start, self._filled - self._filled % ALIGNMENT)
        self._put(self._first, start)
        self._put(start, stop)
        self._put(stop, self._filled)
        self._first = self._filled = 0

    def _put(self, start: int, stop: int) -> None:
        while start < stop:
            start += self._transfer(os.pwrite, self._buffer[start:stop].data, self.position - self._filled + start)
