"""The kinds of URL that a glob may be. To add one, write a module that is a `Client`, and enter it in `SCHEMES`."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, cast

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import SourceFile, scheme_of
from corpus_assets.sources.hub_address import parse_hub_url
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.redaction import public_url


class Listing(NamedTuple):
    files: list[SourceFile]
    """Also, with a final slash, the folders that the glob took for files."""
    is_folder: bool = False


def unread_folder(name: str) -> SourceFile:
    return SourceFile(name, name, 0, "folder")


class Reply(NamedTuple):
    """A download under way."""

    blocks: Iterator[bytes]
    start: int = 0
    """Where in the file the blocks begin. A server may send it all when asked for a part."""
    etag: str | None = None
    is_gzipped: bool = False
    """Whether the blocks still have `Content-Encoding: gzip` on them."""


class Client(Protocol):
    def list_url(self, pattern: str, revision: str | None) -> Listing:
        """Gives every match, or raises."""

    def open_file(self, file: SourceFile, start: int) -> AbstractContextManager[Reply]:
        """One try at the file's bytes from `start` on. It writes nothing, so it can be abandoned at any time."""


class Address(NamedTuple):
    key: str
    """Of its pin."""
    glob: str
    """As the names of its files are written."""
    revision: str | None = None


def _plain_address(pattern: str, pins: Pins) -> Address:
    return Address(public_url(pattern), public_url(pattern))


def _hub_address(pattern: str, pins: Pins) -> Address:
    repo, revision, path = parse_hub_url(pattern)
    commit = pins.commit("dataset", repo, revision)
    return Address(f"hf://datasets/{repo}@{commit}/{path}", f"hf://datasets/{repo}/{path}", commit)


class Scheme(NamedTuple):
    module: str
    address: Callable[[str, Pins], Address] | None = _plain_address
    """None if its listings are not pinned."""
    package: str | None = None
    """What it needs beyond our own dependencies."""

    def client(self) -> Client:
        """Imported only now: each takes longer to import than the demo takes to build."""
        try:
            return cast(Client, importlib.import_module(f"corpus_assets.sources.clients.{self.module}"))
        except ImportError as error:
            if self.package is None:
                raise
            raise CorpusError(f"{self.module}:// needs a driver ({error}). Run: pip install {self.package}") from None


SCHEMES = {
    "hf": Scheme("hub", _hub_address),
    "s3": Scheme("s3", package="s3fs"),
    "gs": Scheme("gs", package="gcsfs"),
    "http": Scheme("web"),
    "https": Scheme("web"),
    "stdlib": Scheme("stdlib", address=None),
}


def scheme_for(url: str) -> Scheme:
    if (name := scheme_of(url)) not in SCHEMES:
        known = ", ".join(f"{other}://" for other in SCHEMES)
        raise CorpusError(f"{name}:// is not supported. Use a path, or one of {known}.")
    return SCHEMES[name]
