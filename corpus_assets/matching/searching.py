"""Looks for the benchmarks' runs of words in a shard, and shows where one was found."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, strings, to_numpy
from corpus_assets.formats.manifest import Excerpts
from corpus_assets.matching.benchmarks import ITEMS, Index, item_at, steps
from corpus_assets.matching.facts import BenchmarkFacts, Rows
from corpus_assets.matching.rereading import at_hand
from corpus_assets.matching.texts import parts_of, texts_in
from corpus_assets.matching.words import Words
from corpus_assets.readers.batches import Tally
from corpus_assets.shards.batching import Reading, map_batches, read_in_parts
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.store.results import Result
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

HIT = np.dtype(
    [("row", "<i8"), ("benchmark", "<u4"), ("word", "<u4"), ("length", "<u4"), ("item", "<u4"), ("hash", "<u8")]
)
# On either side of the shared words, in an example.
CONTEXT_CHARACTERS = 60


def search_file(pool: Pool, store: Store, shard: TokenizedShard, benchmarks: Result[BenchmarkFacts]) -> Array:
    with at_hand(pool, store, shard.file, shard.content, keeps=False) as path:
        _, parts = read_in_parts(pool, Reading(path, shard.file, shard.encoding.reading), _search_part, benchmarks)
    return np.concatenate(parts)


def search_tokens(pool: Pool, shard: TokenizedShard, benchmarks: Result[BenchmarkFacts], kept: Result[Rows]) -> Array:
    for name in kept.files:
        kept.checked(name)
    return np.concatenate([*pool.spread(_search_piece, [(part, benchmarks, kept) for part in parts_of(pool, shard)])])


def _search_part(pool: Pool, reading: Reading, benchmarks: Result[BenchmarkFacts]) -> tuple[Tally, Array]:
    index, tally = Index(benchmarks.folder, benchmarks.facts), Tally()
    found = [*map_batches(pool, reading, lambda batch: _hits(index, batch.texts, batch.rows), tally)]
    return tally, np.concatenate([np.zeros(0, HIT), *found])


def _search_piece(pool: Pool, piece: Piece, benchmarks: Result[BenchmarkFacts], kept: Result[Rows]) -> Array:
    index = Index(benchmarks.folder, benchmarks.facts)

    def search(batch: pa.RecordBatch) -> Array:
        return _hits(index, texts_in(batch, piece.shard.encoding, kept), to_numpy(batch["row"]))

    return np.concatenate([np.zeros(0, HIT), *pool.map(search, piece.batches(["tokens", "row"]))])


def _hits(index: Index, texts: pa.LargeBinaryArray, rows: Array) -> Array:
    found = [np.zeros(0, HIT)]
    for some in steps(texts):
        words = Words(some)
        for starts, lengths, owners, items in index.shared(words):
            numbers = words.texts_of(starts)
            columns = rows[numbers], owners, starts - words.firsts[numbers], lengths, items
            found.append(np.rec.fromarrays([*columns, words.hashes(starts, lengths)], HIT))
        rows = rows[len(some) :]
    hits = np.concatenate(found)
    hits = hits[np.lexsort([hits[name] for name in ("length", "word", "benchmark", "row")])]
    is_new = (hits["row"][1:] != hits["row"][:-1]) | (hits["benchmark"][1:] != hits["benchmark"][:-1])
    firsts: Array = hits[np.append(True, is_new)[: len(hits)]]
    return firsts


def excerpts(document: str, benchmarks: Result[BenchmarkFacts], hit: np.void) -> Excerpts:
    item, length = item_at(benchmarks.checked(ITEMS), int(hit["item"])), int(hit["length"])
    text = item.pop("text").decode()
    word = int(np.argmax(_words(text).every_hash(length) == hit["hash"]))
    return {
        "row": int(hit["row"]),
        "text": _excerpt(document.lstrip(), int(hit["word"]), length),
        "item": {
            "file": item["file"],
            "row": item["row"],
            "field": item["field"],
            "text": _excerpt(text, word, length),
        },
    }


def _words(text: str) -> Words:
    return Words(strings([text]).cast(pa.large_binary()))


def _excerpt(text: str, word: int, length: int) -> str:
    """Folding moves the words, so their places are found by counting those in ever closer prefixes."""

    def place(number: int) -> int:
        limit = 1024
        while limit < len(text) and _words(text[:limit]).firsts[-1] <= number:
            limit *= 2
        return bisect_left(range(min(limit, len(text))), number + 1, key=lambda end: _words(text[: end + 1]).firsts[-1])

    start = max(place(word) - CONTEXT_CHARACTERS, 0)
    stop = min(place(word + length) + CONTEXT_CHARACTERS, start + 1000)
    return f"{'…' if start else ''}{' '.join(text[start:stop].split())}{'…' if stop < len(text) else ''}"
