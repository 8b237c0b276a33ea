"""Remembers the hashes of local files, for as long as their size, mtime, ctime and inode stay the same."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from corpus_assets.errors import CorpusError
from corpus_assets.hashing import hash_file, key_of
from corpus_assets.store.checksummed import read_checksummed, write_checksummed
from corpus_assets.store.store import Store

Stamp = list[int]


def stamp_of(path: Path | str) -> Stamp:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def changed(name: str) -> CorpusError:
    return CorpusError(f"{name} changed while it was being read. Wait until it is complete, then run again.")


def refuse_change(path: Path, stamp: Stamp, name: str) -> None:
    if not path.exists() or stamp_of(path) != stamp:
        raise changed(name)


def known_hash(store: Store, path: Path | str) -> str | None:
    memo = read_checksummed(_memo(store, path))
    return str(memo["hash"]) if memo and memo["stamp"] == stamp_of(path) else None


def remember(store: Store, path: Path, stamp: Stamp, content: str) -> None:
    # Neither locked nor synced: a torn memo fails its checksum, and costs one more hash.
    if not store.is_read_only:
        write_checksummed(_memo(store, path), {"path": str(path), "stamp": stamp, "hash": content})


def fingerprint(store: Store, path: Path, name: str, hasher: Callable[[Path], str] = hash_file) -> tuple[Stamp, str]:
    stamp = stamp_of(path)
    content = known_hash(store, path)
    if content is None:
        # A write in the same tick of the file system's clock would leave the stamp as it is, so let that tick pass.
        tick = 2.0 if stamp[2] % 1_000_000_000 == 0 else 0.02
        if 0 < (left := stamp[2] / 1e9 + tick - time.time()) <= tick:
            time.sleep(left)
        content = hasher(path)
        refuse_change(path, stamp, name)
        remember(store, path, stamp, content)
    return stamp, content


def _memo(store: Store, path: Path | str) -> Path:
    return store.root.joinpath("fingerprints", key_of(str(path)))
