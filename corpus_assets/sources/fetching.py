"""Downloads a listed file and checks that it is the one listed. Every scheme's bytes pass through this one loop."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from corpus_assets.disk import replacing
from corpus_assets.hashing import hash_file
from corpus_assets.sources.background import in_background
from corpus_assets.sources.compressions import COMPRESSIONS, decompressed
from corpus_assets.sources.files import Reply, SourceFile, scheme_of
from corpus_assets.sources.partial import appending, take_over
from corpus_assets.sources.schemes import scheme_for
from corpus_assets.sources.transfer import BLOCK_BYTES, Advance, ChangedSource, SpoiledTransfer, call_remote, may_pass

_GZIP = COMPRESSIONS["gzip"].magic


def fetch(file: SourceFile, target: Path, advance: Advance, partial: Path | None = None) -> None:
    """The bytes gather in the folder `partial`. A later call goes on from them, where the server allows."""
    partial = partial or target.with_suffix(".partial")
    path = take_over(partial, lambda: advance(0))
    try:
        reply = call_remote(file.name, _Download(file, path, advance).attempt, advance, file.location)
        if reply.is_gzipped:
            _remove_encoding(file, path, advance)
        path.rename(target)
    except ChangedSource:
        path.unlink(missing_ok=True)
        raise
    finally:
        if not (path.exists() and path.stat().st_size):
            shutil.rmtree(partial, ignore_errors=True)


def open_file(file: SourceFile, start: int) -> AbstractContextManager[Reply]:
    if scheme_of(file.location):
        return scheme_for(file.location).client().open_file(file, start)
    return _open_local(file, start)


@contextmanager
def _open_local(file: SourceFile, start: int) -> Iterator[Reply]:
    with open(file.location, "rb", buffering=0) as stream:
        yield Reply(iter(lambda: stream.read(BLOCK_BYTES), b""), stream.seek(start))


class _Download:
    def __init__(self, file: SourceFile, target: Path, advance: Advance) -> None:
        self._file, self._target, self._advance = file, target, advance
        self._furthest = 0
        self._md5s: set[str] = set()

    def attempt(self) -> Reply:
        try:
            reply = self._receive_the_rest()
            self._check(reply)
        except SpoiledTransfer:
            self._target.write_bytes(b"")
            raise
        return reply

    def _receive_the_rest(self) -> Reply:
        """A connection that brought new bytes before it dropped uses up no attempt, or a large file might never end."""
        while True:
            before = self._furthest
            try:
                return self._receive()
            except Exception as error:
                if isinstance(error, SpoiledTransfer) or not may_pass(error) or self._furthest == before:
                    raise

    def _receive(self) -> Reply:
        file = self._file
        # Servers refuse a range that starts at the end.
        start = min(self._target.stat().st_size, max(file.size - 1, 0))
        with in_background(open_file(file, start), lambda: self._advance(0)) as reply:
            if (received := reply.start) > start:
                raise SpoiledTransfer("the server sent another part than was asked for")
            with appending(self._target, received) as append:
                for block in reply.blocks:
                    if (received := received + len(block)) > file.size:
                        raise SpoiledTransfer(f"the download ran past the listed {file.size:,} bytes")
                    append(block)
                    self._advance(max(received - self._furthest, 0))
                    self._furthest = max(received, self._furthest)
        return reply

    def _check(self, reply: Reply) -> None:
        file, path = self._file, self._target
        if (size := path.stat().st_size) != file.size:
            raise SpoiledTransfer(f"the download had {size:,} bytes in place of the listed {file.size:,}")
        kind = str(file.content).partition(":")[0]
        if kind != "etag":
            if checksum_of(path, kind) != file.content:
                raise SpoiledTransfer(f"the download did not have the listed {kind}")
        elif tag := re.fullmatch(r'"?([0-9a-f]{32})"?', reply.etag or ""):
            # Such a tag is nearly always the MD5. On an encrypted bucket it is not, and two downloads must agree.
            md5 = checksum_of(path, "md5")
            if md5 != f"md5:{tag[1]}" and md5 not in self._md5s:
                self._md5s.add(md5)
                raise SpoiledTransfer("the download matched neither its ETag nor an earlier download")


def checksum_of(path: Path, kind: str) -> str:
    if kind == "xxh128":
        return hash_file(path)
    # Git hashes a header before the bytes.
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git-sha1" else hashlib.new(kind)
    with path.open("rb", buffering=0) as stream:
        return f"{kind}:{hashlib.file_digest(stream, lambda: start).hexdigest()}"


def _remove_encoding(file: SourceFile, path: Path, advance: Advance) -> None:
    """Leaves the file as its name says. Uploaders set `Content-Encoding: gzip` whether or not they added a layer."""
    with decompressed(path, file.name, "gzip") as (decoded, stored):
        if stored.read(2) != _GZIP:
            return
        stored.seek(0)
        block = decoded.read(BLOCK_BYTES)
        if file.format.compression == "gzip" and not block.startswith(_GZIP):
            return
        with replacing(path, durable=False) as draft, draft.open("wb") as stream:
            while block:
                advance(0)
                stream.write(block)
                block = decoded.read(BLOCK_BYTES)
