"""A folder that holds builds, of any kind. Reading goes through the clients in `sources`; subclasses write."""

import copy
import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import xxhash

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import Manifest
from corpus_assets.hashing import labelled
from corpus_assets.shipping.contents import LATEST
from corpus_assets.sources.fetching import checksum_of, fetch, open_file
from corpus_assets.sources.files import SourceFile, scheme_of
from corpus_assets.sources.schemes import check_build_address, scheme_for
from corpus_assets.sources.transfer import Advance, ChangedSource, NotFound, WrongBytes, call_remote
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress

T = TypeVar("T")

# Transfers wait on the network, so the machine's cores do not decide this.
_STREAMS = 8


class Place:
    def __init__(self, url: str, pool: Pool) -> None:
        self.url, self.pool = url, pool

    def at(self, url: str) -> Self:
        other = copy.copy(self)
        other.url = url
        return other

    def __truediv__(self, name: str) -> Self:
        return self.at(f"{self.url}/{name}")

    def files(self, glob: str = "**") -> dict[str, SourceFile]:
        """By their names from here. A file's `content` changes when its bytes do."""
        try:
            listing = scheme_for(self.url).client().list_url(f"{self.url}/{glob}", None)
        except NotFound:
            return {}
        return {file.name.removeprefix(f"{self.url}/"): file for file in listing.files}

    def file(self, name: str) -> SourceFile | None:
        return self.files("*").get(name)

    def fetch(self, file: SourceFile, target: Path, advance: Advance) -> None:
        try:
            fetch(file, target, advance)
        except (WrongBytes, ChangedSource, NotFound):
            raise damaged(file.name) from None

    def read(self, file: SourceFile | None) -> bytes:
        """For small files. One that is absent reads as empty."""
        if file is None:
            return b""
        with tempfile.TemporaryDirectory() as folder:
            self.fetch(file, target := Path(folder, "file"), lambda _: self.pool.check())
            return target.read_bytes()

    def latest(self) -> str:
        return self.read(self.file(LATEST)).decode(errors="replace").strip()

    def holds(self, file: SourceFile, path: Path, hash: str) -> bool:
        """Whether `file` has the bytes of `path`. It is read back unless the server's own checksum says so."""

        def read_back() -> str:
            hasher = xxhash.xxh3_128()
            with open_file(file, 0) as reply:
                for block in reply.blocks:
                    self.pool.check()
                    hasher.update(block)
            return labelled(hasher)

        return file.size == path.stat().st_size and (self.has_checksum_of(file, path) or self.call(read_back) == hash)

    def has_checksum_of(self, file: SourceFile, path: Path) -> bool:
        kind = str(file.content).partition(":")[0]
        return kind != "etag" and checksum_of(path, kind) == file.content

    def call(self, call: Callable[[], T]) -> T:
        try:
            return call_remote(self.url, call, lambda _: self.pool.check(), self.url)
        except NotFound:
            raise CorpusError(f"{self.url}: not found. Check the address, and that the bucket exists.") from None

    def create(self) -> None:
        """Comes before anything is listed or written."""

    def send(self, build: Path, hashes: Mapping[str, str], twins: Mapping[str, str]) -> None:
        """Sends these files of the build. Then it makes each twin from the file here that has the same bytes."""
        self.pool.progress.expect("upload", sum((build / name).stat().st_size for name in hashes))
        self.each(lambda name: self.upload(build / name, name, hashes[name]), [*hashes])
        self.each(lambda name: self.copy(twins[name], name), [*twins])

    def each(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        return self.pool.run(lambda _, name: work(name), ((name,) for name in names))

    def reach(self, name: str, position: int) -> None:
        self.pool.check()
        self.pool.progress.reach("upload", name, position)

    def upload(self, path: Path, name: str, hash: str) -> None:
        """A file appears whole or not at all, here and in `copy` and `write`."""
        raise NotImplementedError

    def copy(self, existing: str, name: str) -> None:
        raise NotImplementedError

    def write(self, name: str, content: bytes) -> None:
        raise NotImplementedError

    def set_latest(self, target: str) -> None:
        self.write(LATEST, f"{target}\n".encode())

    def describe(self, manifest: Manifest) -> None:
        """Comes when a build is about to be the latest."""


def damaged(url: str) -> CorpusError:
    return CorpusError(f"{url} is missing, or is not the file that was pushed. Delete it there, and push again.")


def transfers(progress: Progress) -> Pool:
    return Pool(_STREAMS, progress, threads=_STREAMS)


def open_place(url: str, pool: Pool) -> Place:
    check_build_address(url)
    module = "folder"
    if name := scheme_of(url):
        scheme = scheme_for(url)
        # It says which driver is missing.
        scheme.client()
        module, url = scheme.module, name + url[len(name) :].rstrip("/")
    place: Place = importlib.import_module(f"corpus_assets.shipping.{module}").PLACE(url, pool)
    return place
