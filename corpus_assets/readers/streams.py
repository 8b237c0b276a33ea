"""A file's bytes, decompressed, with its damage named."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import Compression

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# `zstd --long=31` writes windows that a decoder refuses by default.
_ANY_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DAMAGE: tuple[Any, ...] = (igzip.BadGzipFile, isal_zlib.IsalError, zstd.ZstdError)
_NOT_TEXT = {
    b"\x1f\x8b": "this file is gzip-compressed. End its name with .gz",
    b"\x28\xb5\x2f\xfd": "this file is zstd-compressed. End its name with .zst",
    b"PAR1\x15": "this is a Parquet file. End its name with .parquet",
    b"\xff\xfe": "this file is UTF-16 or UTF-32. Save it as UTF-8",
    b"\xfe\xff": "this file is UTF-16. Save it as UTF-8",
}


@contextmanager
def decompressed(path: Path, name: str, compression: Compression | None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The decompressed stream, and the file under it."""
    with path.open("rb") as file:
        stream: Any = file
        if compression and not file.peek(1):
            raise CorpusError(f"{name}: this {compression} file is truncated to nothing. Fetch or write it again.")
        if compression:
            stream = (
                igzip.IGzipFile(fileobj=file) if compression == "gzip" else zstd.ZstdFile(file, options=_ANY_WINDOW)
            )
        try:
            yield stream, file
        except EOFError:
            raise CorpusError(f"{name}: this {compression} file is truncated. Fetch or write it again.") from None
        except _DAMAGE as error:
            raise CorpusError(
                f"{name}: this file is damaged or is not {compression} ({error}). Fetch or write it again."
            ) from None


def refuse_hole(where: str, data: bytes | bytearray) -> None:
    """A crash or an unfinished download leaves zeros where the data should be."""
    if bytes(8) in data:
        raise CorpusError(f"{where}: this file is damaged; it has a run of zero bytes. Fetch or write it again.")


def refuse_other_than_text(name: str, start: bytes) -> None:
    for magic, problem in _NOT_TEXT.items():
        if start.startswith(magic):
            raise CorpusError(f"{name}: {problem}.")
    # ASCII in UTF-16 is valid UTF-8, with every other byte zero.
    if len(start) >= 4 and (start[0] == start[2] == 0 != start[1] or start[1] == start[3] == 0 != start[0]):
        raise CorpusError(f"{name}: this file is UTF-16. Save it as UTF-8.")
