"""`stdlib://PACKAGE.jsonl`: a package of Python's standard library as a shard, one document per module."""

import json
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus_assets.hashing import hash_bytes
from corpus_assets.sources.files import Listing, Reply, SourceFile


def list_url(pattern: str, revision: str | None) -> Listing:
    data = _as_jsonl(pattern)
    return Listing([SourceFile(pattern, pattern, len(data), hash_bytes(data))] if data else [])


@contextmanager
def open_file(file: SourceFile, start: int, stop: int | None = None) -> Iterator[Reply]:
    yield Reply(iter([_as_jsonl(file.location)]))


def _as_jsonl(url: str) -> bytes:
    package = url.removeprefix("stdlib://").removesuffix(".jsonl")
    root = Path(sysconfig.get_path("stdlib"))
    records = (
        {"text": path.read_text("utf-8", "replace"), "id": str(path.relative_to(root)), "source": package}
        for path in (sorted((root / package).rglob("*.py")) if package.isidentifier() else [])
    )
    return "".join(json.dumps(record) + "\n" for record in records).encode()
