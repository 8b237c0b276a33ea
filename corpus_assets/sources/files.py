"""What a listing knows about a file, and what its name says about its format."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import unquote

Layout = Literal["jsonl", "parquet", "arrow", "text"]
Compression = Literal["gzip", "zstd"]

_LAYOUTS: dict[str, Layout] = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "txt": "text",
    "md": "text",
}
_COMPRESSIONS: dict[str, Compression] = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}
KNOWN_ENDINGS = ".parquet, .arrow, and .jsonl, .ndjson, .json, .txt or .md with or without .gz or .zst"


class Format(NamedTuple):
    layout: Layout
    compression: Compression | None


def format_of(name: str) -> Format | None:
    endings = name.rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS.get(endings[-1]) if endings else None
    if compression:
        endings.pop()
    layout = _LAYOUTS.get(endings[-1]) if endings else None
    if layout is None or (compression and layout in ("parquet", "arrow")):
        return None
    return Format(layout, compression)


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

    @property
    def is_local(self) -> bool:
        return self.content is None

    @property
    def format(self) -> Format:
        found = format_of(self.name)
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
        return f"{self.name}, line {row + 1:,}" if self.format.layout == "jsonl" else f"{self.name}, row {row:,}"


def scheme_of(location: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+-]*)://", location)
    return match[1].lower() if match else None


def has_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")
