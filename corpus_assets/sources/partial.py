"""The bytes of a download so far, kept so that a later run can go on from them.

    FOLDER/NAME.part   the bytes
           NAME.seal   the format's version, and the length and hash of the bytes at the last block

The seal is needed because many pins are only a tag, which would not show what a crash did to unsynced bytes. Each run
writes under a name of its own, so two whose locks do not meet never write to one file.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from corpus_assets.disk import lock_file
from corpus_assets.sources.transfer import BLOCK_BYTES

FORMAT_VERSION = 1


def take_over(folder: Path, check: Callable[[], None]) -> Path:
    """A new file that starts with the most that an earlier run left unharmed. The leftovers go."""
    folder.mkdir(parents=True, exist_ok=True)
    leftovers, path = [*folder.iterdir()], folder / f"{secrets.token_hex(8)}.part"
    seals = sorted(((seal.read_bytes(), seal) for seal in leftovers if seal.suffix == ".seal"), reverse=True)
    for sealed, seal in seals:
        with suppress(FileNotFoundError, ValueError, IndexError):
            with seal.with_suffix(".part").open("rb") as earlier, appending(path, 0) as append:
                for block in _blocks(earlier, max(int(sealed.split()[1]), 0)):
                    check()
                    append(block)
            if path.with_suffix(".seal").read_bytes() == sealed:
                break
    else:
        path.write_bytes(b"")
    for leftover in leftovers:
        leftover.unlink(missing_ok=True)
    return path


@contextmanager
def appending(path: Path, start: int) -> Iterator[Callable[[bytes], None]]:
    """Cuts the file at `start`, and yields a function that adds a block to it."""
    digest = xxhash.xxh3_128()
    with path.open("a+b") as stream, lock_file(path.with_suffix(".seal")) as seal:

        def append(block: bytes) -> None:
            stream.write(block)
            stream.flush()
            digest.update(block)
            # Of one width, so that each covers the last, and longer downloads sort later.
            os.pwrite(seal, f"{FORMAT_VERSION} {stream.tell():020} {digest.hexdigest()}".encode(), 0)

        stream.truncate(start)
        stream.seek(0)
        for block in _blocks(stream, start):
            digest.update(block)
        append(b"")
        yield append


def _blocks(stream: BinaryIO, length: int) -> Iterator[bytes]:
    while block := stream.read(min(BLOCK_BYTES, length - stream.tell())):
        yield block
