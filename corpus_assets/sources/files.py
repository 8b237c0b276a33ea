"""Files as they are listed and downloaded, and the formats that their names stand for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from corpus_assets.errors import CorpusError
from corpus_assets.sources.compressions import COMPRESSIONS

_HUB_URL = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/[^/]+|refs/pr/\d+|[^/]+))?(?:/(.*?))?/?")


class Layout(NamedTuple):
    endings: tuple[str, ...]
    reader: str
    """The module in `readers/` whose `chunks` reads it. It is named, so that listing files does not load Arrow."""
    may_be_compressed: bool = False
    counts_lines: bool = False
    """Whether messages place a document by its line, and not by its row."""


# The names are part of the tokens' keys.
LAYOUTS = {
    "parquet": Layout((".parquet", ".pq"), "parquet"),
    "arrow": Layout((".arrow", ".arrows", ".feather", ".ipc"), "arrow_ipc"),
    "jsonl": Layout((".jsonl", ".ndjson", ".json"), "jsonl", may_be_compressed=True, counts_lines=True),
    "text": Layout((".txt", ".md"), "plain", may_be_compressed=True),
    "csv": Layout((".csv",), "delimited", may_be_compressed=True),
    "tsv": Layout((".tsv",), "delimited", may_be_compressed=True),
    "tar": Layout((".tar",), "tar", may_be_compressed=True),
}
# In an archive, a row is its member's number times this, plus its row in that member.
MEMBER_ROWS = 10**9


class Format(NamedTuple):
    layout: str
    compression: str | None


def format_of(name: str, declared: str | None = None) -> Format | None:
    """`declared` is for names whose ending says nothing, or only that the file is text."""
    name = name.lower()
    if name.endswith(".tgz"):
        return Format("tar", "gzip")
    compression = next((key for key, entry in COMPRESSIONS.items() if name.endswith(entry.endings)), None)
    if compression:
        name = name.rpartition(".")[0]
    layout = next((key for key, entry in LAYOUTS.items() if name.endswith(entry.endings)), None)
    if declared and layout in (None, "text"):
        layout = declared
    if layout is None or (compression and not LAYOUTS[layout].may_be_compressed):
        return None
    return Format(layout, compression)


def known_endings() -> str:
    bare = [layout.endings[0] for layout in LAYOUTS.values() if not layout.may_be_compressed]
    others = [layout.endings[0] for layout in LAYOUTS.values() if layout.may_be_compressed]
    compressed = [compression.endings[0] for compression in COMPRESSIONS.values()]
    return f"{', '.join(bare)}; {', '.join(others)}, also with {', '.join(compressed)}"


@dataclass(frozen=True)
class SourceFile:
    name: str
    """What users see and builds record. It holds no credentials, and is relative if the config's glob is."""
    location: str = field(repr=False)
    """An absolute path, or a URL that may be signed."""
    size: int
    content: str | None = None
    """`KIND:VALUE`, which changes when the bytes do. A local file has none until it is hashed."""
    revision: str | None = None
    label: str | None = None
    declared: str | None = None
    """The config's `format`."""
    is_array: bool = False
    """Whether its reader has found a JSON array in place of JSON Lines."""

    @property
    def is_local(self) -> bool:
        return self.content is None

    @cached_property
    def format(self) -> Format:
        found = format_of(self.name, self.declared)
        assert found, "listings refuse other names"
        return found

    def folder_value(self, field: str) -> str | None:
        """What a Hive folder such as `source=web/` in the file's name gives a field."""
        for folder in reversed(self.name.split("/")[:-1]):
            key, is_pair, value = folder.partition("=")
            if is_pair and unquote(key) == field:
                return None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        return None

    def where(self, row: int) -> str:
        """Editors count lines from 1; table tools count rows from 0."""
        if self.format.layout == "tar":
            return f"{self.name}, member {row // MEMBER_ROWS:,}, row {row % MEMBER_ROWS:,}"
        if self.is_array:
            return f"{self.name}, item {row + 1:,}"
        place = f"line {row + 1:,}" if LAYOUTS[self.format.layout].counts_lines else f"row {row:,}"
        return f"{self.name}, {place}"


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


def scheme_of(location: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+-]*)://", location)
    return match[1].lower() if match else None


def has_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def parse_hub_url(url: str) -> tuple[str, str, str]:
    """Its repo, revision and path."""
    match = _HUB_URL.fullmatch(url)
    if match is None:
        raise CorpusError(f"{url}: write a Hub address as hf://datasets/OWNER/NAME/GLOB, or NAME@REVISION/GLOB.")
    return match[1], unquote(match[2] or "main"), match[3] or ""
