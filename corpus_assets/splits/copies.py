"""Finds identical documents. They have the same hash, so sorting by that brings them into one bucket."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, Mask, from_numpy, to_numpy
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits import runs
from corpus_assets.splits.buckets import Bucket, even_edges, scatter
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Section, with_firsts

# 2 MB for each job. Past a few million documents it lets most others through, which costs only time.
MOST_SIEVE_BITS = 1 << 24


def hash_edges(documents: int) -> Array:
    return even_edges(math.ceil(documents / runs.SECTION_DOCUMENTS))


def by_hash(scratch: Scratch, first: Sequence[Section], rest: Sequence[Section], *, sifts: bool) -> list[Bucket]:
    """Rows with "place", which counts through all the sections, and the hash as "high" and "low".

    If it `sifts`, it leaves out most documents of `rest` that are not among the `first`.
    """
    sieve, sections = _sieve(scratch, first) if sifts else None, [*first, *rest]
    sources = [partial(_hashed, *placed, sieve) for placed in with_firsts(sections)]
    return [*scatter(scratch, sources, "high", hash_edges(sum(section.documents for section in sections))).values()]


def _sieve(scratch: Scratch, sections: Sequence[Section]) -> Array:
    """A bit for each ending of a hash, set if one of these documents has it."""
    size = min(MOST_SIEVE_BITS, 64 << sum(section.documents for section in sections).bit_length())
    is_set = np.zeros(size, bool)
    for endings in scratch.each(_endings, ((section, size) for section in sections)):
        is_set[endings] = True
    return np.packbits(is_set, bitorder="little")


def _endings(section: Section, size: int) -> Array:
    return np.concatenate([hashes_of(batch)[:, 1] & size - 1 for batch in section.batches(["hash"])])


def _hashed(section: Section, first: int, sieve: Array | None) -> Iterator[pa.RecordBatch]:
    for batch in section.batches(["hash"]):
        (high, low), places = hashes_of(batch).T, np.arange(first, first := first + len(batch))
        rows: slice | Array = slice(None)
        if sieve is not None:
            endings = (low & 8 * len(sieve) - 1).view(np.int64)
            rows = np.flatnonzero(sieve[endings >> 3] >> (endings & 7) & 1)
        columns = {"high": high, "low": low, "place": places}
        yield pa.record_batch({name: from_numpy(values[rows]) for name, values in columns.items()})


def copies(bucket: Bucket) -> Iterator[tuple[pa.RecordBatch, Array, Array]]:
    """For each load: its rows, how many identical documents come before each, and the place of the first of them.

    Only distinct documents are remembered, since all the copies of one fall in the same bucket.
    """
    known = [np.zeros(0, dtype) for dtype in (np.uint64, np.uint64, np.int64, np.int64)]
    for load in bucket.loads():
        new = [*(to_numpy(load[name]) for name in ("high", "low", "place")), np.ones(len(load), np.int64)]
        high, low, places, counts = (np.concatenate(both) for both in zip(known, new, strict=True))
        before, firsts, totals = np.zeros(len(high), np.int64), places.copy(), counts.copy()
        rows, is_first = _alike(high, low)
        starts, groups = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        earlier = np.cumsum(counts[rows]) - counts[rows]
        before[rows], firsts[rows] = earlier - earlier[starts][groups], places[rows[starts]][groups]
        totals[rows[starts]] = np.add.reduceat(counts[rows], starts)
        yield load, before[-len(load) :], firsts[-len(load) :]
        is_distinct = before == 0
        known = [column[is_distinct] for column in (high, low, places, totals)]


def _alike(high: Array, low: Array) -> tuple[Array, Mask]:
    """The rows that may have a copy, equal ones together and in their order, and which is the first of its kind."""
    # Sorting one integer, with part of the hash and the row's number, is several times quicker than sorting by both.
    bits = np.uint64(len(high).bit_length())
    both = np.sort(low >> bits << bits | np.arange(len(high), dtype=np.uint64))
    is_like_next = both[1:] >> bits == both[:-1] >> bits
    is_like = np.append(is_like_next, False) | np.append(False, is_like_next)
    both = both[is_like]
    rows = (both - (both >> bits << bits)).astype(np.int64)
    is_first = _changes(high[rows]) | _changes(low[rows])
    if (is_first != _changes(both >> bits)).any():
        rows = rows[np.lexsort((high[rows], low[rows]))]
        is_first = _changes(high[rows]) | _changes(low[rows])
    return rows, is_first


def _changes(values: Array) -> Mask:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def unseen(scratch: Scratch, seen: Sequence[Section], documents: Documents, *, once: bool) -> Iterator[Mask]:
    """Whether each document is not in `seen`, nor, with `once`, a copy of an earlier one."""
    start, count = sum(section.documents for section in seen), documents.documents
    is_seen = np.zeros(count // 8 + 1, np.uint8)
    with scratch.inner() as inner:
        buckets = by_hash(inner, seen, documents.sections(inner, ["hash"]), sifts=not once)
        for places in inner.each(_seen, ((bucket, start, once) for bucket in buckets)):
            # Each place comes once, so adding sets its bit.
            np.add.at(is_seen, places >> 3, (128 >> (places & 7)).astype(np.uint8))
    step = runs.SECTION_DOCUMENTS
    return (np.unpackbits(is_seen[at : at + step]) == 0 for at in range(0, len(is_seen), step))


def _seen(bucket: Bucket, start: int, once: bool) -> Array:
    found = []
    for load, before, firsts in copies(bucket):
        places = to_numpy(load["place"]) - start
        found.append(places[(places >= 0) & (before > 0 if once else firsts < start)])
    return np.concatenate(found)
