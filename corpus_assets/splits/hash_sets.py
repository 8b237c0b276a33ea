"""Sets of 128-bit document hashes, held in arrays: Python's own would take ten times the memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import to_numpy
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits.documents import Documents

Hashes = NDArray[np.uint64]
# Duplicates are looked for in this many shares of the hashes, one at a time, to keep the hash table small.
_SHARES = 32


def collect(splits: Sequence[Documents], earlier: Hashes | None = None) -> Hashes:
    filled = 0 if earlier is None else len(earlier)
    hashes = np.empty((filled + sum(split.documents for split in splits), 2), np.uint64)
    if earlier is not None:
        hashes[:filled] = earlier
    for batch in (batch for split in splits for batch in split.batches(["hash"])):
        hashes[filled : filled + len(batch)] = hashes_of(batch)
        filled += len(batch)
    return hashes


def first_occurrences(hashes: Hashes) -> NDArray[np.bool_]:
    shares = hashes.view(np.uint8)[:, 15] % _SHARES
    is_first = np.empty(len(hashes), bool)
    for share in range(_SHARES):
        members = np.flatnonzero(shares == share)
        values = pa.Array.from_buffers(pa.binary(16), len(members), [None, pa.py_buffer(hashes[members])])
        # Codes are handed out in rising order, so a value is new where the largest code so far grows.
        codes = to_numpy(values.dictionary_encode().indices)
        is_first[members] = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return is_first


class HashSet:
    def __init__(self, hashes: Hashes) -> None:
        self._hashes = hashes
        self._order = np.argsort(hashes[:, 0], kind="stable")
        self._sorted = hashes[self._order, 0]

    def find(self, wanted: Hashes) -> NDArray[np.int64]:
        """For each, where it first stood among the hashes that the set was made from, or -1."""
        found = np.full(len(wanted), -1)
        # In sorted order the searches stay in the cache.
        open_ = np.argsort(wanted[:, 0])
        at = np.searchsorted(self._sorted, wanted[open_, 0])
        # This goes round again only for different hashes that share their first half.
        while len(open_):
            open_, at = open_[at < len(self._sorted)], at[at < len(self._sorted)]
            same_start = self._sorted[at] == wanted[open_, 0]
            open_, at = open_[same_start], at[same_start]
            same = self._hashes[self._order[at], 1] == wanted[open_, 1]
            found[open_[same]] = self._order[at[same]]
            open_, at = open_[~same], at[~same] + 1
        return found
