"""Matches a field's values against a list, by their hashes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.arrays import Array, Mask, to_numpy
from corpus_assets.display import redact, shortened
from corpus_assets.formats.manifest import ListEntry, ListReport
from corpus_assets.matching.entries import read_entries
from corpus_assets.matching.facts import HITS, Hashed, Rows
from corpus_assets.matching.rereading import at_hand, reread
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, batches_of
from corpus_assets.store.results import Result
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

ENTRIES = "entries.npy"
VALUES = "values.bin"
MOST_EXAMPLES = 20
_HASH = "S16"
_VALUE = np.dtype([("row", "<i8"), ("hash", _HASH)])
_HIT = np.dtype([("row", "<i8"), ("entry", "<i8")])
_STEP = 1 << 16


def index_list(pool: Pool, store: Store, files: Sequence[Hashed], field: str, folder: Path) -> int:
    hashes = _hashes(value for _, _, value in _entries(pool, store, files, field))
    hashes.sort()
    distinct = hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]
    np.save(folder / ENTRIES, distinct)
    return len(distinct)


def write_values(pool: Pool, store: Store, shard: TokenizedShard, field: str, folder: Path) -> int:
    options = replace(shard.encoding.reading, id_field=field)
    with (folder / VALUES).open("wb") as file:
        for values in reread(pool, store, shard, options, lambda batch: _values(batch.rows, batch.ids)):
            file.write(values.tobytes())
        return file.tell() // _VALUE.itemsize


def find_listed(
    pool: Pool, shard: TokenizedShard, listing: Result[Rows], stored: Result[Rows] | None, folder: Path
) -> int:
    entries = np.load(listing.checked(ENTRIES), mmap_mode="r")

    def look_up(values: Array) -> tuple[int, Array]:
        places, is_listed = _places(entries, values["hash"])
        return len(values), np.rec.fromarrays([values["row"][is_listed], places[is_listed]], _HIT)

    if stored:
        path, starts = stored.checked(VALUES), range(0, stored.facts["rows"], _STEP)
        found = [*pool.map(look_up, (np.fromfile(path, _VALUE, _STEP, offset=at * _VALUE.itemsize) for at in starts))]
    else:
        batches = batches_of([Piece.whole(0, shard)], ["row", "id"])
        found = [*pool.map(lambda batch: look_up(_values(to_numpy(batch["row"]), batch["id"])), batches)]
    np.save(folder / HITS, np.concatenate([np.zeros(0, _HIT), *(hits for _, hits in found)]))
    return sum(count for count, _ in found)


def report_unmatched(
    pool: Pool,
    store: Store,
    files: Sequence[Hashed],
    field: str,
    listing: Result[Rows],
    results: Sequence[Result[Rows]],
) -> ListReport:
    entries = np.load(listing.checked(ENTRIES), mmap_mode="r")
    is_unmatched = np.ones(len(entries), bool)
    for result in results:
        is_unmatched[np.load(result.checked(HITS))["entry"]] = False
    unmatched = int(is_unmatched.sum())
    examples: dict[int, ListEntry] = {}
    listed = _entries(pool, store, files, field)
    while len(examples) < min(unmatched, MOST_EXAMPLES) and (some := [*itertools.islice(listed, _STEP)]):
        places, _ = _places(entries, _hashes(value for _, _, value in some))
        for number in np.flatnonzero(is_unmatched[places]):
            file, row, value = some[number]
            examples.setdefault(places[number], {"file": file, "row": row, "value": redact(shortened(value, 200))})
    return {
        "files": [file.entry for file in files],
        "field": field,
        "entries": len(entries),
        "unmatched": unmatched,
        "unmatched_examples": [*examples.values()][:MOST_EXAMPLES],
    }


def _entries(pool: Pool, store: Store, files: Sequence[Hashed], field: str) -> Iterator[tuple[str, int, str]]:
    for file, content in files:
        with at_hand(pool, store, file, content) as path:
            yield from ((file.name, row, value) for row, value in read_entries(path, file, field))


def _hashes(values: Iterable[str]) -> Array:
    return np.fromiter((xxhash.xxh3_128_digest(value.strip().encode()) for value in values), _HASH)


def _values(rows: Array, column: pa.StringArray) -> Array:
    return np.rec.fromarrays([rows[to_numpy(column.is_valid())], _hashes(column.drop_null().to_pylist())], _VALUE)


def _places(entries: Array, hashes: Array) -> tuple[Array, Mask]:
    places = np.searchsorted(entries, hashes)
    return places, entries.take(places, mode="clip") == hashes if len(entries) else np.zeros(len(hashes), bool)
