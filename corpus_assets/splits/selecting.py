"""Decides what a split holds: holdout, exclude, dedup, shuffle and cap, in that order."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from corpus_assets.arrays import Array, to_numpy
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece, hashes_of
from corpus_assets.splits.documents import Documents, InOrder, Reordered
from corpus_assets.splits.hash_sets import Hashes, HashSet, collect, first_occurrences
from corpus_assets.splits.options import Rules
from corpus_assets.store.store import Store
from corpus_assets.workers.memory import refuse_oversized


@dataclass(frozen=True)
class Chosen:
    documents: Documents
    dropped: Counter[str]


def select(shards: Sequence[TokenizedShard], rules: Rules, excluded: Sequence[Documents], store: Store) -> Chosen:
    count = sum(shard.documents for shard in shards)
    for step, is_on in (("dedup", rules.dedup), ("shuffle", rules.shuffle is not None)):
        if is_on:
            refuse_oversized(step, count if rules.band is None else int(count * (rules.band[1] - rules.band[0])))
    dropped: Counter[str] = Counter()
    pieces = [Piece.whole(number, shard) for number, shard in enumerate(shards)]
    if rules.band or excluded:
        unwanted = set_of(excluded)
        pieces = [_filtered(piece, rules, unwanted, dropped) for piece in pieces]
        del unwanted
    if rules.dedup:
        pieces = _deduplicated(pieces, dropped)
    uncapped = InOrder(pieces)
    documents: Documents
    if rules.shuffle is None:
        documents = InOrder(_capped(pieces, rules))
    else:
        order = permutation(uncapped.documents, rules.shuffle)
        sizes = cut_at(uncapped.sizes()[order[: rules.max_documents]], rules.max_tokens)
        documents = Reordered(pieces, order[: len(sizes)], sizes, store)
    dropped["past_cap"] = uncapped.documents - documents.documents
    return Chosen(documents, +dropped)


def permutation(count: int, seed: int) -> NDArray[np.uint32]:
    # NumPy promises never to change this generator's output; it makes no such promise for the newer one.
    order = np.arange(count, dtype=np.uint32)
    np.random.RandomState(seed).shuffle(order)
    return order


def cut_at(sizes: Array, tokens: int | None) -> NDArray[np.int32]:
    """The sizes of the documents up to the one that holds token number `tokens`, which is cut there."""
    if tokens is None or sizes.sum(dtype=np.int64) < tokens:
        return sizes
    ends = np.cumsum(sizes, dtype=np.int64)
    last = int(np.searchsorted(ends, tokens))
    kept = sizes[: last + 1].copy()
    kept[last] -= ends[last] - tokens
    return kept


def set_of(splits: Sequence[Documents]) -> HashSet | None:
    count = sum(split.documents for split in splits)
    refuse_oversized("exclude", count)
    batches = itertools.chain.from_iterable(split.batches(["hash"]) for split in splits)
    return HashSet(collect(batches, count)) if splits else None


def _in_band(hashes: Hashes, band: tuple[float, float]) -> NDArray[np.bool_]:
    # 53 bits, which a float holds exactly.
    draws = (hashes[:, 1] >> np.uint64(11)) / 2.0**53
    return (band[0] <= draws) & (draws < band[1])


def _filtered(piece: Piece, rules: Rules, unwanted: HashSet | None, dropped: Counter[str]) -> Piece:
    keeps, sizes = [np.zeros(0, bool)], [np.zeros(0, np.int32)]
    for batch in piece.batches(["hash"]):
        hashes = hashes_of(batch)
        keep = _in_band(hashes, rules.band) if rules.band else np.ones(len(batch), bool)
        dropped["holdout"] += len(batch) - int(keep.sum())
        if unwanted:
            is_unwanted = keep & (unwanted.find(hashes) >= 0)
            dropped["excluded"] += int(is_unwanted.sum())
            keep &= ~is_unwanted
        keeps.append(keep)
        sizes.append(to_numpy(batch["size"]))
    return piece.keeping(np.concatenate(keeps), np.concatenate(sizes))


def _deduplicated(pieces: list[Piece], dropped: Counter[str]) -> list[Piece]:
    documents = InOrder(pieces)
    is_first = first_occurrences(collect(documents.batches(["hash"]), documents.documents))
    dropped["duplicate"] += len(is_first) - int(is_first.sum())
    keeps = np.split(is_first, np.cumsum([piece.documents for piece in pieces])[:-1])
    return [
        piece if keep.all() else piece.keeping(keep, piece.sizes()) for piece, keep in zip(pieces, keeps, strict=True)
    ]


def _capped(pieces: list[Piece], rules: Rules) -> list[Piece]:
    documents = tokens = 0
    for number, piece in enumerate(pieces):
        if rules.is_reached(documents + piece.documents, tokens + piece.tokens):
            sizes = piece.sizes()
            kept = cut_at(
                sizes[: rules.max_documents and rules.max_documents - documents],
                rules.max_tokens and rules.max_tokens - tokens,
            )
            last = piece.slice(0, len(kept), sizes)
            if kept[-1] < sizes[len(kept) - 1]:
                last = replace(last, tokens=int(kept.sum(dtype=np.int64)), cut=int(kept[-1]))
            return [*pieces[:number], last, *(later.emptied() for later in pieces[number + 1 :])]
        documents, tokens = documents + piece.documents, tokens + piece.tokens
    return pieces
