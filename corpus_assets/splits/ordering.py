"""Shuffles: documents are sorted by a hash of the seed, their text, and how many identical ones come before them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, from_numpy, to_numpy
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits.buckets import Bucket, Rows, scatter
from corpus_assets.splits.copies import copies, hash_edges
from corpus_assets.splits.documents import Documents, Reordered
from corpus_assets.splits.reorder import Gathered
from corpus_assets.splits.runs import Run
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Section, with_firsts


def shuffled(scratch: Scratch, documents: Documents, seed: int, *, is_distinct: bool) -> Reordered:
    edges = hash_edges(documents.documents)
    with scratch.inner() as inner:
        rows = [partial(_listed, *placed) for placed in with_firsts(documents.sections(inner, ["hash"]))]
        if is_distinct:
            sources = [partial(_keyed_once, listed, seed) for listed in rows]
        else:
            sources = [partial(_keyed_copies, bucket, seed) for bucket in scatter(inner, rows, "high", edges).values()]
        return Reordered(sorted_runs(scratch, sources, edges, _by_key_and_document), documents.pieces)


def sorted_runs(
    scratch: Scratch, sources: Iterable[Rows], edges: Array, order: Callable[[Array, Array], Array]
) -> list[Run]:
    """The rows have "key", "document" and "size". `order` sorts a bucket, given the first two."""
    with scratch.inner() as inner:
        buckets = scatter(inner, sources, "key", edges).values()
        return [*scratch.each(_sorted_run, ((bucket, order, scratch.path()) for bucket in buckets))]


def _sorted_run(bucket: Bucket, order: Callable[[Array, Array], Array], path: Path) -> Run:
    rows = bucket.whole()
    keys, documents, sizes = (to_numpy(rows[name]) for name in ("key", "document", "size"))
    turns = order(keys, documents)
    return Run.write(path, documents[turns], sizes[turns])


def _by_key_and_document(keys: Array, documents: Array) -> Array:
    turns = np.argsort(keys)
    return turns if np.diff(keys[turns]).all() else np.lexsort((documents, keys))


def _listed(section: Section, first: int) -> Iterator[pa.RecordBatch]:
    for batch in section.batches(["hash"]):
        (high, low), places = hashes_of(batch).T, np.arange(first, first := first + len(batch))
        numbers = section.run.order() if isinstance(section, Gathered) else places
        columns = {"high": high, "low": low, "place": places, "document": numbers, "size": to_numpy(batch["size"])}
        yield pa.record_batch({name: from_numpy(values) for name, values in columns.items()})


def _keyed_once(rows: Rows, seed: int) -> Iterator[pa.RecordBatch]:
    return (_keyed(batch, np.zeros(1, np.int64), seed) for batch in rows())


def _keyed_copies(bucket: Bucket, seed: int) -> Iterator[pa.RecordBatch]:
    return (_keyed(load, before, seed) for load, before, _ in copies(bucket))


def _keyed(rows: pa.RecordBatch, before: Array, seed: int) -> pa.RecordBatch:
    keys = _mixed(np.array([seed], np.uint64))
    for words in (to_numpy(rows["high"]), to_numpy(rows["low"]), before.astype(np.uint64)):
        keys = _mixed(keys ^ words)
    return rows.select(["document", "size"]).append_column("key", from_numpy(keys))


def _mixed(words: Array) -> Array:
    """One step of SplitMix64, in place."""
    words += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
