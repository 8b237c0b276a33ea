"""Cuts documents into pieces that fit, and puts the pieces into packs. It sees only their lengths."""

import bisect
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from corpus_assets.arrays import Array, Mask, offsets_of


@dataclass(frozen=True)
class Pieces:
    """In the order of their tokens. Documents and tokens count from the first that was given."""

    documents: Array
    starts: Array
    sizes: Array

    def only(self, kept: Mask) -> "Pieces":
        return Pieces(self.documents[kept], self.starts[kept], self.sizes[kept])


def cut(sizes: Array, length: int, counts: Array) -> Pieces:
    """The first `counts` pieces of each document."""
    documents = np.repeat(np.arange(len(sizes)), counts)
    within = (np.arange(len(documents)) - offsets_of(counts)[documents]) * length
    return Pieces(documents, offsets_of(sizes)[documents] + within, np.minimum(sizes[documents] - within, length))


def pack(pieces: Pieces, length: int) -> tuple[Array, Array]:
    """The pieces in the order to write them, and where each pack starts in that order and the last one stops."""
    count = len(pieces.sizes)
    # Equal pieces take their turns at random, or the early ones would fill gaps and the late ones make packs of
    # short pieces only. RandomState's stream never changes.
    turns = np.random.RandomState(0).permutation(count)
    turns = turns[np.argsort(-pieces.sizes[turns], kind="stable")]
    packs = np.empty(count, np.int64)
    packs[turns] = best_fit(pieces.sizes[turns], length)
    # A pack stands where the piece that opened it stood, so its place says nothing of what it holds.
    places = turns[np.unique(packs[turns], return_index=True)[1]][packs]
    # A document's earlier pieces are packs by themselves. They go just before the pack that has its last.
    last = np.searchsorted(pieces.documents, pieces.documents, "right") - 1
    order = np.lexsort((last == np.arange(count), places[last]))
    return order, np.flatnonzero(np.diff(packs[order], prepend=-1, append=-1))


def best_fit(descending: Array, length: int) -> Array:
    """Each size's pack: the fullest that has room for it, or else a new one."""
    spaces: list[int] = []
    packs_with: dict[int, list[int]] = defaultdict(list)
    packs, counts, opened = [], [], 0
    sizes, repeats = np.unique(descending, return_counts=True)
    for size, waiting in zip(sizes[::-1].tolist(), repeats[::-1].tolist(), strict=True):
        while waiting:
            if (at := bisect.bisect_left(spaces, size)) == len(spaces):
                space, number, opened = length, opened, opened + 1
            else:
                space = spaces[at]
                number = packs_with[space].pop()
                if not packs_with[space]:
                    del spaces[at]
            # The best pack for one piece stays the best for the next of that size, until it has no room.
            taken = min(waiting, space // size)
            waiting -= taken
            packs.append(number)
            counts.append(taken)
            if space := space - taken * size:
                if not packs_with[space]:
                    bisect.insort(spaces, space)
                packs_with[space].append(number)
    return np.repeat(np.array(packs, np.int64), counts)
