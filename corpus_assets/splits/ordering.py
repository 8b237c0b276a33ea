"""Shuffles and caps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from corpus_assets.arrays import Array
from corpus_assets.splits.criteria import Criteria
from corpus_assets.splits.documents import Documents, InOrder, Reordered
from corpus_assets.store.store import Store
from corpus_assets.workers.memory import refuse_oversized


def permutation(count: int, seed: int) -> NDArray[np.uint32]:
    refuse_oversized("shuffle", count)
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


def shuffled_and_capped(documents: Documents, criteria: Criteria, store: Store) -> Documents:
    options, pieces = criteria.options, documents.pieces
    if options.shuffle is not None:
        order = permutation(documents.documents, options.shuffle)
        sizes = cut_at(documents.sizes()[order[: options.max_documents]], options.max_tokens)
        return Reordered(pieces, order[: len(sizes)], sizes, store)
    count = tokens = 0
    for number, piece in enumerate(pieces):
        if criteria.is_reached(count + piece.documents, tokens + piece.tokens):
            sizes = piece.sizes()
            room = None if options.max_documents is None else options.max_documents - count
            kept = cut_at(sizes[:room], None if options.max_tokens is None else options.max_tokens - tokens)
            last = piece.slice(0, len(kept), sizes)
            if kept[-1] < sizes[len(kept) - 1]:
                last = replace(last, tokens=int(kept.sum(dtype=np.int64)), cut=int(kept[-1]))
            return InOrder([*pieces[:number], last, *(later.emptied() for later in pieces[number + 1 :])])
        count, tokens = count + piece.documents, tokens + piece.tokens
    return documents
