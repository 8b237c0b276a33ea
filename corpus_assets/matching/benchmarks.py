"""Reads benchmarks, and indexes their runs of words."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, bytes_and_offsets, from_numpy, offsets_of, repeated, spans
from corpus_assets.config import Decontaminate
from corpus_assets.display import found_names, quoted
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.manifest import Benchmark
from corpus_assets.matching.facts import BenchmarkFacts, Hashed
from corpus_assets.matching.rereading import at_hand
from corpus_assets.matching.words import STEP_BYTES, WHOLE, Words
from corpus_assets.readers.batches import Batch
from corpus_assets.readers.options import ReadOptions
from corpus_assets.readers.reading import read_chunks
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

# A shorter item would match by chance.
FEWEST_WORDS = 8
ITEMS = "items.arrow"
_FIELDS = Key("decontaminate.fields")
_ITEM = pa.schema([("file", pa.string()), ("field", pa.string()), ("row", pa.int64()), ("text", pa.large_binary())])
_ARRAYS = ("openings", "runs", "hashes", "items", "owners")
# Bloom filters, of the runs' first words and of whole runs, turn nearly all of a document's away.
_BITS_PER_RUN = 16
_PROBES = np.array([0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64)


class Index:
    """The runs' hashes in order, with the item of each. Jobs share its files through the page cache."""

    def __init__(self, folder: Path, facts: BenchmarkFacts) -> None:
        self._lengths = facts["lengths"]
        self._openings, self._runs, self._hashes, self._items, self._owners = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS
        )
        self._start = facts["start"]

    def shared(self, words: Words) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For the runs that lie within one text and are in the index: first word, length, benchmark and item."""
        starts = _sifted(self._openings, words.every_hash(self._start))
        room = words.firsts[words.texts_of(starts) + 1] - starts
        for length in self._lengths:
            found = starts[room >= length]
            found = found[_sifted(self._runs, words.hashes(found, length))]
            hashes = words.hashes(found, length)
            places = np.searchsorted(self._hashes, hashes)
            # Benchmarks that share a run have it side by side.
            while (is_it := (places < len(self._hashes)) & (self._hashes.take(places, mode="clip") == hashes)).any():
                found, hashes, places = found[is_it], hashes[is_it], places[is_it]
                items = self._items[places]
                yield found, np.full(len(found), length), self._owners[items], items
                places = places + 1


def index_benchmarks(
    pool: Pool, store: Store, files: Sequence[Hashed], options: Decontaminate, folder: Path
) -> BenchmarkFacts:
    start = min(FEWEST_WORDS, options.words)
    benchmarks: dict[str, Benchmark] = {}
    runs: list[tuple[Array, ...]] = []
    owners: list[int] = []
    unseen = set(options.fields)

    def runs_in(texts: pa.LargeBinaryArray) -> tuple[int, tuple[Array, ...]]:
        return len(texts), _runs(texts, options.words, start)

    with pa.ipc.new_file(str(folder / ITEMS), _ITEM) as table:
        for hashed in files:
            file = hashed.file
            name = file.label or file.name
            benchmark = benchmarks.setdefault(name, {"name": name, "files": [], "items": 0, "unchecked": 0})
            benchmark["files"].append(hashed.entry)
            with at_hand(pool, store, *hashed) as path:
                for field, batch in _batches(path, file, options):
                    unseen.discard(field)
                    columns = [repeated(text, len(batch.rows)) for text in (file.name, field)]
                    table.write_batch(pa.record_batch([*columns, from_numpy(batch.rows), batch.texts], schema=_ITEM))
                    for count, (items, *rest) in pool.map(runs_in, steps(batch.texts)):
                        runs.append(((items + len(owners)).astype("<u4"), *rest))
                        owners += [[*benchmarks].index(name)] * count
                        benchmark["items"] += count
                        benchmark["unchecked"] += count - int(np.count_nonzero(np.bincount(items)))
    if unseen:
        raise CorpusError(f"no benchmark has the field {quoted(sorted(unseen))}. Correct ", _FIELDS, ".")
    items, openings, hashes, lengths = map(np.concatenate, zip(*runs, strict=True))
    runs.clear()
    if not len(items):
        raise CorpusError(
            f"no item of the benchmarks has {start} words, so nothing would be checked. Check ", _FIELDS, "."
        )
    _save(folder, items, openings, hashes, np.array(owners, "<u4"))
    return {"benchmarks": [*benchmarks.values()], "start": start, "lengths": np.unique(lengths).tolist()}


def item_at(path: Path, number: int) -> dict[str, Any]:
    with pa.memory_map(str(path)) as source:
        [item] = pa.ipc.open_file(source).read_all().slice(number, 1).to_pylist()
    return dict(item)


def steps(texts: pa.LargeBinaryArray) -> Iterator[pa.LargeBinaryArray]:
    return (texts[start:stop] for start, stop in spans(np.diff(bytes_and_offsets(texts)[1]), STEP_BYTES))


def _batches(path: Path, file: SourceFile, options: Decontaminate) -> Iterator[tuple[str, Batch]]:
    """Benchmarks name their fields differently, so a file needs only one of them."""
    fields, count, others = options.fields, 0, ""
    for field in fields[:1] if file.format.layout == "text" else fields:
        try:
            for chunk in read_chunks(path, file, ReadOptions(field, separator=options.separator)):
                for batch in chunk.parse():
                    others = others or found_names(batch.tally.fields)
                    if len(batch.rows):
                        count += len(batch.rows)
                        yield field, batch
        except CorpusError as error:
            cause = str(error.args[0])
            if f'no field "{field}"' in cause:
                others = cause.partition("this file has ")[2].removesuffix(". Set ")
            elif any(isinstance(part, Key) for part in error.args):
                raise CorpusError(cause.rpartition(". ")[0], ". Mend the benchmark, or change ", _FIELDS, ".") from None
            else:
                raise
    if not count:
        raise CorpusError(
            f"{file.name}: no text in {quoted([*fields])}; this benchmark has {others or 'no rows'}. Set ", _FIELDS, "."
        )


def _runs(texts: pa.LargeBinaryArray, count: int, start: int) -> tuple[Array, ...]:
    """For each run of `count` words, and each whole item that is shorter: item, its start's hash, hash and length."""
    words = Words(texts)
    weights, firsts = offsets_of(words.weights()), words.firsts
    items = np.repeat(np.arange(len(texts)), np.diff(firsts))
    stops = np.searchsorted(weights, weights[:-1] + count * WHOLE)
    is_run = stops <= firsts[1:][items]
    totals = np.diff(weights[firsts])
    short = np.flatnonzero((totals >= start * WHOLE) & (totals < count * WHOLE))
    starts = np.append(np.flatnonzero(is_run), firsts[short])
    lengths = np.append(stops[is_run], firsts[short + 1]) - starts
    items = np.append(items[is_run], short)
    return items, words.hashes(starts, start), words.hashes(starts, lengths), lengths.astype(np.uint16)


def _save(folder: Path, items: Array, openings: Array, hashes: Array, owners: Array) -> None:
    sieves = _sieve(openings), _sieve(hashes)
    order = np.argsort(hashes)
    hashes, items = hashes[order], items[order]
    # Of the items with one run, each benchmark keeps its first.
    is_like = hashes[1:] == hashes[:-1]
    tied = np.flatnonzero(np.append(is_like, False) | np.append(False, is_like))
    items[tied] = items[tied][np.lexsort((items[tied], owners[items[tied]], hashes[tied]))]
    repeats = np.flatnonzero(is_like) + 1
    is_kept = np.ones(len(hashes), bool)
    is_kept[repeats] = owners[items[repeats]] != owners[items[repeats - 1]]
    for name, array in zip(_ARRAYS, (*sieves, hashes[is_kept], items[is_kept], owners), strict=True):
        np.save(folder / f"{name}.npy", array)


def _sieve(hashes: Array) -> Array:
    is_set = np.zeros(1 << (_BITS_PER_RUN * len(hashes)).bit_length(), bool)
    for probe in _PROBES:
        is_set[_bits(hashes, probe, len(is_set))] = True
    return np.packbits(is_set, bitorder="little")


def _sifted(sieve: Array, hashes: Array) -> Array:
    """The places of the hashes that it may hold."""

    def passing(some: Array, probe: np.uint64) -> Array:
        bits = _bits(some, probe, 8 * len(sieve))
        return np.flatnonzero((sieve.take(bits >> 3) >> (bits.astype(np.uint8) & 7) & 1).view(bool))

    places = passing(hashes, _PROBES[0])
    return places.take(passing(hashes[places], _PROBES[1]))


def _bits(hashes: Array, probe: np.uint64, size: int) -> Array:
    bits: Array = (hashes * probe >> np.uint64(65 - size.bit_length())).view(np.int64)
    return bits
