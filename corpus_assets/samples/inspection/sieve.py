"""Finds where a run of tokens may spell a text, without decoding. It errs only by finding too much.

Wherever the text lies, each cut between two of its tokens falls at some offset of the text: the token before the cut
can end at that offset, and the one after it can start there. Call two such neighbours linked. A text that takes at
least n tokens leaves n - 1 links in a row, so it is enough to try one place in n - 1, and to look around the few that
are linked.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus_assets.formats.megatron import Integers
from corpus_assets.samples.inspection.token_bytes import REPLACEMENT, vocabulary_bytes
from corpus_assets.tokenization.tokenizer import Tokenizer

# More of the text would sieve no better.
_MOST_BYTES = 512
# The bit of a token that holds all of the text, and so is linked to whatever follows. Offsets share the other 63.
_WHOLE = 1


class Sieve:
    def __init__(self, vocabulary: list[bytes], text: bytes) -> None:
        placements = sorted(_placements(vocabulary, text))
        # How many tokens it takes to reach each offset.
        fewest = [0] + [len(text)] * len(text)
        for start, stop, _ in placements:
            fewest[stop] = min(fewest[stop], fewest[start] + 1)
        self.links = max(fewest[-1] - 1, 1)
        """The least that the text leaves in a row."""
        self._starts, self._ends = np.full(len(vocabulary), _WHOLE, np.uint64), np.zeros(len(vocabulary), np.uint64)
        for start, stop, id in placements:
            if start > 0:
                self._starts[id] |= 2 << start % 63
            if (start, stop) == (0, len(text)):
                self._ends[id] |= _WHOLE
            # Where one link has to do, the first tells most.
            elif stop < len(text) and (start == 0 or self.links > 1):
                self._ends[id] |= 2 << stop % 63

    def places(self, tokens: Integers) -> Integers:
        """Among them is a token of each occurrence that lies within `tokens`."""
        # The last token stands in for its own missing neighbour, here and in `_are_linked`.
        left, right = tokens[:: self.links], tokens[1 :: self.links]
        right = right if len(right) == len(left) else np.append(right, tokens[-1:])
        places = np.flatnonzero(self._links(left, right) != 0) * self.links
        counts = np.ones(len(places), np.int64)
        for direction in (1, -1):
            going = np.arange(len(places))
            for distance in range(1, self.links):
                if not len(going):
                    break
                going = going[self._are_linked(tokens, places[going] + direction * distance)]
                counts[going] += 1
        return places[counts >= self.links]

    def _are_linked(self, tokens: Integers, places: Integers) -> NDArray[np.bool_]:
        return self._links(tokens.take(places, mode="clip"), tokens.take(places + 1, mode="clip")).astype(bool)

    def _links(self, left: Integers, right: Integers) -> NDArray[Any]:
        return self._ends.take(left) & self._starts.take(right)


def sieve_for(tokenizer: Tokenizer, text: str) -> Sieve | None:
    """None if only decoding can tell where the text is."""
    if (known := vocabulary_bytes(tokenizer)) is None:
        return None
    vocabulary, loose = known
    # U+FFFD may stand for any bytes, so the longest stretch without it is looked for.
    stretch = max((part.encode().translate(None, loose) for part in text.split(REPLACEMENT)), key=len)
    return Sieve(vocabulary, stretch[:_MOST_BYTES]) if stretch else None


def _placements(vocabulary: list[bytes], text: bytes) -> Iterator[tuple[int, int, int]]:
    """Each part of the text that a token can cover, with its id. A token may stick out at either end."""
    first, last = text[0], text[-1]
    for id, token in enumerate(vocabulary):
        if token in text:
            yield from ((at, at + len(token), id) for at in _offsets(token, text))
        elif text in token:
            yield 0, len(text), id
        if first in token:
            heads = (token[at:] for at in _offsets(text[:1], token))
            yield from ((0, len(head), id) for head in heads if text.startswith(head))
        if last in token:
            tails = (token[: at + 1] for at in _offsets(text[-1:], token))
            yield from ((len(text) - len(tail), len(text), id) for tail in tails if text.endswith(tail))


def _offsets(part: bytes, whole: bytes) -> Iterator[int]:
    at = -1
    while (at := whole.find(part, at + 1)) >= 0:
        yield at
