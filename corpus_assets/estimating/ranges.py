"""Any stretch of a file's bytes, without downloading the rest."""

import io
from functools import partial
from pathlib import Path
from typing import Any

from corpus_assets.display import size
from corpus_assets.sources.background import in_background
from corpus_assets.sources.compressions import joined
from corpus_assets.sources.files import SourceFile
from corpus_assets.sources.schemes import scheme_for
from corpus_assets.sources.transfer import BrokenTransfer, call_remote

PAGE_BYTES = 1 << 16
LEAST_REQUEST_BYTES, MOST_REQUEST_BYTES = 1 << 18, 1 << 23
MOST_FETCHED_BYTES = 64_000_000
# A decompressor that is given little at a time cannot run far ahead of its output.
SIP_BYTES = 1 << 14


class CannotSample(Exception):
    """Says why."""


class NoRanges(CannotSample):
    pass


class Ranges:
    def __init__(self, file: SourceFile, path: Path | None) -> None:
        """`path` is where the file or its download lies, if anywhere."""
        self.file, self.path = file, path
        self.size = path.stat().st_size if path else file.size
        self._pages: dict[int, bytes] = {}
        self._stop = self._run = 0
        """Where the last request ended, and how much was asked for without a gap up to there."""

    def read(self, start: int, stop: int) -> bytes:
        if (stop := min(stop, self.size)) <= start:
            return b""
        if self.path:
            with self.path.open("rb") as stream:
                stream.seek(start)
                return stream.read(stop - start)
        pages = b"".join(self._page(page, stop) for page in range(start - start % PAGE_BYTES, stop, PAGE_BYTES))
        return pages[start % PAGE_BYTES :][: stop - start]

    def stream(self) -> Any:
        return (_Sipped if self.file.format.compression else io.BufferedReader)(_Stream(self))

    def _page(self, start: int, wanted: int) -> bytes:
        if start not in self._pages:
            if (held := len(self._pages) * PAGE_BYTES) > MOST_FETCHED_BYTES:
                raise CannotSample(f"it would take a download of over {size(MOST_FETCHED_BYTES)}")
            # Whoever reads straight on gets more each time.
            self._run = self._run if start == self._stop else 0
            count = min(max(wanted - start, self._run // 2, LEAST_REQUEST_BYTES), MOST_REQUEST_BYTES)
            self._stop, self._run = start + count + -count % PAGE_BYTES, self._run + count
            fetch = partial(self._fetch, start, min(self._stop, self.size), held + LEAST_REQUEST_BYTES)
            if refusal := call_remote(self.file.name, fetch, url=self.file.location):
                raise refusal
        return self._pages[start]

    def _fetch(self, start: int, stop: int, most_skipped: int) -> CannotSample | None:
        """Returns what `call_remote` would take for a bug if it were raised."""
        opening = scheme_for(self.file.location).client().open_file(self.file, start, stop)
        with in_background(opening, lambda: None) as reply:
            if reply.is_gzipped and self.file.format.compression != "gzip":
                return CannotSample("the server sends it with Content-Encoding: gzip")
            if reply.start != start and (reply.start or start > most_skipped):
                return NoRanges("the server does not send ranges")
            stream = joined(reply.blocks)
            for place in range(reply.start, stop, PAGE_BYTES):
                if len(page := stream.read(PAGE_BYTES)) < min(PAGE_BYTES, stop - place):
                    raise BrokenTransfer("the download ended early")
                self._pages[place] = page
        return None


class _Stream(io.RawIOBase):
    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self._position = ranges, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._ranges.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._ranges.read(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Sipped(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, SIP_BYTES))

    def readinto(self, buffer: Any) -> int:
        return super().readinto(memoryview(buffer)[:SIP_BYTES])
