"""The compressions that a file may have. To add one, enter it in `COMPRESSIONS`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
}


@contextmanager
def decompressed(path: Path, name: str, compression: str | None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The decompressed stream, and the file under it."""
    with path.open("rb") as file:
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
