"""Looks for the benchmarks' runs of words in a shard, and shows where one was found."""

from bisect import bisect_left
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, strings, to_numpy
from corpus_assets.formats.manifest import Excerpts
from corpus_assets.matching.benchmarks import ITEMS, Index, item_at, steps
from corpus_assets.matching.facts import HITS, BenchmarkFacts, Rows
from corpus_assets.matching.texts import parts_of, text_at, texts_in
from corpus_assets.matching.words import Words
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.store.results import Result
from corpus_assets.workers.pool import Pool

HIT = np.dtype(
    [("row", "<i8"), ("benchmark", "<u4"), ("word", "<u4"), ("length", "<u4"), ("item", "<u4"), ("hash", "<u8")]
)
# On either side of the shared words, in an example.
CONTEXT_CHARACTERS = 60


def find_contaminated(
    pool: Pool, shard: TokenizedShard, benchmarks: Result[BenchmarkFacts], kept: Result[Rows], folder: Path
) -> int:
    for name in kept.files:
        kept.checked(name)
    hits = np.concatenate([*pool.spread(_search, [(part, benchmarks, kept) for part in parts_of(pool, shard)])])
    np.save(folder / HITS, hits)
    return len(hits)


def _search(pool: Pool, piece: Piece, benchmarks: Result[BenchmarkFacts], kept: Result[Rows]) -> Array:
    index = Index(benchmarks.folder, benchmarks.facts)

    def search(batch: pa.RecordBatch) -> Array:
        found, rows = [np.zeros(0, HIT)], to_numpy(batch["row"])
        for texts in steps(texts_in(batch, piece.shard.encoding, kept)):
            words = Words(texts)
            for starts, lengths, owners, items in index.shared(words):
                numbers = words.texts_of(starts)
                columns = rows[numbers], owners, starts - words.firsts[numbers], lengths, items
                found.append(np.rec.fromarrays([*columns, words.hashes(starts, lengths)], HIT))
            rows = rows[len(texts) :]
        hits = np.concatenate(found)
        hits = hits[np.lexsort([hits[name] for name in ("length", "word", "benchmark", "row")])]
        is_new = (hits["row"][1:] != hits["row"][:-1]) | (hits["benchmark"][1:] != hits["benchmark"][:-1])
        firsts: Array = hits[np.append(True, is_new)[: len(hits)]]
        return firsts

    return np.concatenate([np.zeros(0, HIT), *pool.map(search, piece.batches(["tokens", "row"]))])


def excerpts(shard: TokenizedShard, benchmarks: Result[BenchmarkFacts], kept: Result[Rows], hit: np.void) -> Excerpts:
    item, length = item_at(benchmarks.checked(ITEMS), int(hit["item"])), int(hit["length"])
    text = item.pop("text").decode()
    word = int(np.argmax(_words(text).every_hash(length) == hit["hash"]))
    return {
        "row": int(hit["row"]),
        "text": _excerpt(text_at(shard, int(hit["row"]), kept).lstrip(), int(hit["word"]), length),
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
