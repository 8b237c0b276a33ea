"""Keys and content hashes. All are XXH3-128, which `xxhsum -H2` also prints: it keeps up with the disk."""

import hashlib
import json
from pathlib import Path

import xxhash


def key_of(*parts: object) -> str:
    """The store key for anything JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def labelled(hasher: xxhash.xxh3_128) -> str:
    return f"xxh128:{hasher.hexdigest()}"


def hash_bytes(data: bytes | memoryview) -> str:
    return labelled(xxhash.xxh3_128(data))


def hash_file(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return f"xxh128:{hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()}"
