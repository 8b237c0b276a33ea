"""A document's text, cut where its mask changes."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

Decode = Callable[[Sequence[int]], str]
# A character has at most four bytes, and so at most four tokens.
_CHARACTER_TOKENS = 4


class Run(NamedTuple):
    text: str
    is_trained: bool


def decode_runs(decode: Decode, ids: Sequence[int], mask: Sequence[int]) -> list[Run]:
    """Runs that join to `decode(ids)`. A character is trained if any of its tokens is.

    A run decoded by itself could lose its leading space or half a character, so the whole text is decoded and cut.
    """
    text = decode(ids)
    pieces, start, edge = [], 0, 0
    for is_trained, tokens in itertools.groupby(mask, bool):
        edge += len(list(tokens))
        stop = max(start, _characters_before(edge, decode, ids, text, with_cut_one=is_trained))
        if piece := text[start:stop]:
            pieces.append(Run(piece, is_trained))
        start = stop
    alike = itertools.groupby(pieces, lambda piece: piece.is_trained)
    return [Run("".join(piece.text for piece in group), is_trained) for is_trained, group in alike]


def _characters_before(edge: int, decode: Decode, ids: Sequence[int], text: str, *, with_cut_one: bool) -> int:
    head = decode(ids[:edge])
    if text.startswith(head):
        return len(head)
    # Byte fallback garbles all the bytes in a row when the last character is cut, so look from before that one too.
    heads = (decode(ids[: max(edge - back, 0)]) for back in range(_CHARACTER_TOKENS))
    whole = max(len(os.path.commonprefix([shorter, text])) for shorter in heads)  # noqa: RUF071
    return whole + 1 if with_cut_one and head.endswith("\ufffd") else whole
