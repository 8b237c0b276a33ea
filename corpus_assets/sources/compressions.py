"""The compressions that a file may have. To add one, enter it in `COMPRESSIONS`."""

import bz2
import io
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from isal import igzip, isal_zlib

from corpus_assets.errors import CorpusError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# `zstd --long=31` writes windows that a decoder refuses by default.
_ANY_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_BLOCK_BYTES = 1 << 18

Stored = Path | IO[bytes]
"""A file, or a member of an archive."""


class _Joined(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        block = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(block))
        buffer[:count], self._rest = block[:count], block[count:]
        self._position += count
        return count


def joined(blocks: Iterator[bytes]) -> io.BufferedReader:
    """The blocks as one stream."""
    return io.BufferedReader(_Joined(blocks))


def _streams(file: IO[bytes], new_decompressor: Callable[[], Any], padding: bytes = b"") -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` take a damaged second stream for the end of the file, and lose the rest."""
    data = b""
    while data or (data := file.read(_BLOCK_BYTES)):
        if not (data := data.lstrip(padding)):
            continue
        decompressor = new_decompressor()
        yield decompressor.decompress(data, _BLOCK_BYTES)
        while not decompressor.eof:
            data = b""
            if decompressor.needs_input and not (data := file.read(_BLOCK_BYTES)):
                raise EOFError
            yield decompressor.decompress(data, _BLOCK_BYTES)
        data = decompressor.unused_data


class Compression(NamedTuple):
    endings: tuple[str, ...]
    """Messages advise the first."""
    magic: bytes
    open: Callable[[IO[bytes]], Any]
    damage: tuple[Any, ...]
    """What its library raises on bad data."""


# The names are part of the tokens' keys.
COMPRESSIONS = {
    "gzip": Compression(
        (".gz", ".gzip"),
        b"\x1f\x8b",
        lambda file: igzip.IGzipFile(fileobj=file),
        (igzip.BadGzipFile, isal_zlib.IsalError),
    ),
    "zstd": Compression(
        (".zst", ".zstd"), b"\x28\xb5\x2f\xfd", lambda file: zstd.ZstdFile(file, options=_ANY_WINDOW), (zstd.ZstdError,)
    ),
    "xz": Compression(
        (".xz",), b"\xfd7zXZ\0", lambda file: joined(_streams(file, lzma.LZMADecompressor, b"\0")), (lzma.LZMAError,)
    ),
    # "BZh" alone could start a text, so this is the start at the default level.
    "bzip2": Compression((".bz2",), b"BZh91AY&", lambda file: joined(_streams(file, bz2.BZ2Decompressor)), (OSError,)),
}


@contextmanager
def decompressed(path: Stored, name: str, compression: str | None) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """The decompressed stream, and the file under it."""
    file: Any
    with path.open("rb") if isinstance(path, Path) else nullcontext(path) as file:
        if compression is None:
            yield file, file
            return
        if not file.peek(1):
            raise damaged_file(name, f"this {compression} file is truncated to nothing")
        try:
            yield COMPRESSIONS[compression].open(file), file
        except EOFError:
            raise damaged_file(name, f"this {compression} file is truncated") from None
        except COMPRESSIONS[compression].damage as error:
            raise damaged_file(name, f"this file is damaged or is not {compression} ({error})") from None


def damaged_file(where: str, problem: str) -> CorpusError:
    return CorpusError(f"{where}: {problem}. Fetch or write it again.")
