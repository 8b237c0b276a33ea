"""The kinds of URL that a glob may be. To add one, write a module that is a `Client`, and enter it in `SCHEMES`."""

import importlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, cast

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import Listing, Reply, SourceFile, has_wildcard, parse_hub_url, scheme_of
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.redaction import public_url, refuse_unparsable


class Client(Protocol):
    def list_url(self, pattern: str, revision: str | None) -> Listing:
        """Gives every match, or raises."""

    def open_file(self, file: SourceFile, start: int, stop: int | None = None) -> AbstractContextManager[Reply]:
        """One try at these bytes of the file. It writes nothing, so it can be abandoned at any time."""


class Address(NamedTuple):
    key: str
    """Of its pin."""
    glob: str
    """As the names of its files are written."""
    revision: str | None = None


def _plain_address(pattern: str, pins: Pins) -> Address:
    return Address(public_url(pattern), public_url(pattern))


def hub_commit(pins: Pins, repo_type: str, repo: str, revision: str) -> str:
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    return str(pins.get(f"{repo_type}s/{repo}@{revision}", lambda: hub().resolve_revision(repo_type, repo, revision)))


def _hub_address(pattern: str, pins: Pins) -> Address:
    repo, revision, path = parse_hub_url(pattern)
    commit = hub_commit(pins, "dataset", repo, revision)
    return Address(f"hf://datasets/{repo}@{commit}/{path}", f"hf://datasets/{repo}/{path}", commit)


class Scheme(NamedTuple):
    module: str
    address: Callable[[str, Pins], Address] | None = _plain_address
    """None if its listings are not pinned."""
    package: str | None = None
    """What it needs beyond our own dependencies."""
    holds_builds: bool = False
    """Whether `shipping` has a module of the same name."""

    def client(self) -> Client:
        """Imported only now: each takes longer to import than the demo takes to build."""
        try:
            return cast(Client, importlib.import_module(f"corpus_assets.sources.clients.{self.module}"))
        except ImportError as error:
            if self.package is None:
                raise
            raise CorpusError(f"{self.module}:// needs a driver ({error}). Run: pip install {self.package}") from None


SCHEMES = {
    "hf": Scheme("hub", _hub_address, holds_builds=True),
    "s3": Scheme("s3", package="s3fs", holds_builds=True),
    "gs": Scheme("gs", package="gcsfs", holds_builds=True),
    "http": Scheme("web"),
    "https": Scheme("web"),
    "stdlib": Scheme("stdlib", address=None),
}


def scheme_for(url: str) -> Scheme:
    if (name := scheme_of(url)) not in SCHEMES:
        known = ", ".join(f"{other}://" for other in SCHEMES)
        raise CorpusError(f"{name}:// is not supported. Use a path, or one of {known}.")
    return SCHEMES[name]


def check_build_address(url: str) -> None:
    """Refuses an address that no build can be pushed to or pulled from. One that passes holds no credentials."""
    if not (name := scheme_of(url)):
        return
    if name not in (known := [other for other, scheme in SCHEMES.items() if scheme.holds_builds]):
        raise CorpusError(f"{name}:// cannot hold builds. Use a folder, or one of {'://, '.join(known)}://.")
    refuse_unparsable(url)
    if has_wildcard(url) or "#" in url or {"", ".", ".."} & {*url.partition("://")[2].rstrip("/").split("/")}:
        raise CorpusError(f"write the address as {name}://NAME/NAME, with no wildcard, query, .. or empty name.")
    if name == "hf" and not re.match(r"hf://datasets/[\w.-]+/[\w.-]+(@[^/]|/|$)", url):
        raise CorpusError("write a Hub address as hf://datasets/OWNER/NAME.")


def hub() -> Any:
    """The Hub's client, which serves tokenizers too."""
    return SCHEMES["hf"].client()
