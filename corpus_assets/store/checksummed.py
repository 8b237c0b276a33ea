"""Small JSON files that carry their own hash, so that a damaged one reads as absent."""

import json
from pathlib import Path
from typing import Any

from corpus_assets.hashing import hash_bytes


def write_checksummed(path: Path, content: dict[str, Any]) -> None:
    body = json.dumps(content).encode()
    path.write_bytes(b'{"seal": "%s", "content":\n%s\n}\n' % (hash_bytes(body).encode(), body))


def read_checksummed(path: Path) -> dict[str, Any] | None:
    try:
        with open(path, "rb", buffering=0) as file:
            head, _, rest = file.read().partition(b"\n")
    except FileNotFoundError:
        return None
    body = rest.removesuffix(b"\n}\n")
    return json.loads(body) if hash_bytes(body).encode() in head else None
