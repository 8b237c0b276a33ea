"""Compares two long sequences of keys as multisets, through temporary files, a bucket of keys at a time."""

import itertools
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from corpus_assets.arrays import Array

# Of both sides together. A bucket takes about 80 bytes a key while it is compared.
BUCKET_KEYS = 1 << 20
# With more, each write would be tiny, so the buckets grow instead.
_MOST_BUCKETS = 1024
# Each holds a bucket.
_THREADS = 4
_RECORD = np.dtype([("key", np.uint64), ("place", np.int64)])


@dataclass(frozen=True)
class Matching:
    kept: int
    same_order: bool | None
    """Among the keys that both sides have equally often. None if there are none."""
    examples: dict[str, list[int]]
    """Places on the old side for "removed", and on the new side for "added" and "kept"."""

    @classmethod
    def of_equals(cls, count: int, examples: int) -> "Matching":
        return cls(count, True if count else None, {"added": [], "removed": [], "kept": [*range(count)[:examples]]})


def match(old: Iterable[Array], new: Iterable[Array], total: int, examples: int) -> Matching:
    """`total` is the number of keys on both sides together."""
    buckets = min(total // BUCKET_KEYS + 1, _MOST_BUCKETS)
    with tempfile.TemporaryDirectory(prefix="corpus-assets-diff-") as temporary:
        folders = [Path(temporary, "old"), Path(temporary, "new")]
        sequences = [_scatter(keys, folder, buckets) for keys, folder in zip((old, new), folders, strict=True)]
        with ThreadPoolExecutor(_THREADS) as threads:
            counts, found = zip(
                *threads.map(partial(_compare, folders, sequences, examples), range(buckets)), strict=True
            )
        orders = [_digest(sequence) for sequence in sequences]
    same_order = None if orders[0] == _digest(np.zeros(0, np.uint64)) else orders[0] == orders[1]
    earliest = {name: sorted(place for places in found for place in places[name])[:examples] for name in found[0]}
    return Matching(sum(counts), same_order, earliest)


def _compare(
    folders: list[Path], sequences: list[Array], examples: int, bucket: int
) -> tuple[int, dict[str, list[int]]]:
    """How many of one bucket's keys are kept, and its examples."""
    before, after = (np.fromfile(folder / str(bucket), _RECORD) for folder in folders)
    distinct, groups = np.unique(np.concatenate([before["key"], after["key"]]), return_inverse=True)
    in_old, in_new = np.split(groups, [len(before)])
    had, has = (np.bincount(side, minlength=len(distinct)) for side in (in_old, in_new))
    # Which copy of a key came or went cannot be told, so such keys have no say in the order.
    for sequence, records, side in zip(sequences, (before, after), (in_old, in_new), strict=True):
        sequence[records["place"][(had != has)[side]]] = 0
    return int(np.minimum(had, has).sum()), {
        "added": _first_few(after["place"], in_new, has > had, examples),
        "removed": _first_few(before["place"], in_old, had > has, examples),
        "kept": _first_few(after["place"], in_new, (had > 0) & (has > 0), examples),
    }


def _scatter(parts: Iterable[Array], folder: Path, buckets: int) -> Array:
    """Writes each key with its place to its bucket's file. Returns all keys in order, mapped from another."""
    folder.mkdir()
    for bucket in range(buckets):
        (folder / str(bucket)).touch()
    count = 0
    with (folder / "all").open("wb") as sequence:
        for keys in parts:
            sequence.write(keys.data)
            homes = (keys % np.uint64(buckets)).astype(np.uint16)
            order, records = np.argsort(homes, kind="stable"), np.empty(len(keys), _RECORD)
            records["key"], records["place"] = keys[order], count + order
            for bucket, (start, stop) in enumerate(itertools.pairwise([0, *np.bincount(homes).cumsum().tolist()])):
                if stop > start:
                    with (folder / str(bucket)).open("ab") as file:
                        file.write(records[start:stop].data)
            count += len(keys)
    return np.memmap(folder / "all", np.uint64, "r+") if count else np.zeros(0, np.uint64)


def _first_few(places: Array, groups: Array, is_wanted: Array, count: int) -> list[int]:
    """The earliest of the wanted keys' last copies. The last, since it is the first copy that `dedup` keeps."""
    last = np.zeros(len(is_wanted), np.int64)
    np.maximum.at(last, groups, places)
    return [*map(int, np.sort(last[is_wanted])[:count])]


def _digest(sequence: Array) -> int:
    hasher = xxhash.xxh3_128()
    for start in range(0, len(sequence), BUCKET_KEYS):
        keys = sequence[start : start + BUCKET_KEYS]
        hasher.update(keys[keys != 0].data)
    return hasher.intdigest()
