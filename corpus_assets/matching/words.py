"""Cuts texts into words, and hashes runs of them. docs/dropping.md says what a word is."""

import functools
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, as_binary, binary_scalar, bytes_and_offsets, from_numpy, offsets_of, to_numpy

WHOLE = 4
"""What one word weighs."""
# Scripts without spaces: each character stands alone, and weighs this much. First, last and weight, in order.
_UNSPACED = np.array(
    [
        (0x0E00, 0x0EFF, 1),  # Thai and Lao
        (0x1000, 0x109F, 1),  # Myanmar
        (0x1780, 0x17FF, 1),  # Khmer
        (0x3005, 0x3007, 4),  # Han
        (0x3040, 0x30FF, 2),  # kana
        (0x3400, 0x9FFF, 4),  # Han
        (0xF900, 0xFAFF, 4),
        (0x20000, 0x3FFFF, 4),
    ]
)
_ZERO_WIDTH_SPACE = "\u200b"
# Of text, at a time. The arrays made from it stay in the processor's cache.
STEP_BYTES = 1 << 20
_BASE = 0x9E3779B97F4A7C15
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Words:
    """The words of some texts, numbered through them all."""

    def __init__(self, texts: pa.LargeBinaryArray) -> None:
        spaced = pc.binary_join_element_wise(binary_scalar(b""), texts, binary_scalar(b" "))
        data, offsets = _folded(*bytes_and_offsets(spaced))
        data = np.concatenate([data, np.zeros(8, np.uint8)])
        self._data: Array = data
        is_letter = (data | 32) - np.uint8(ord("a")) < 26
        data |= is_letter.view(np.uint8) * np.uint8(32)
        in_word = is_letter | (data - np.uint8(ord("0")) < 10) | (data > 127)
        edges: Array = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
        starts: Array = edges[::2].copy()
        self._starts = starts
        self.firsts = np.searchsorted(starts, offsets)
        """Each text's first word, and then the number of words."""
        count = len(starts)
        powers, self._inverses = _powers(1 << count.bit_length())
        self._sums: Array = np.zeros(count + 1, np.uint64)
        np.cumsum(_hashed(data, starts, edges[1::2] - starts) * powers[:count], out=self._sums[1:])

    def hashes(self, starts: Array, lengths: Array | int) -> Array:
        """Of runs of words."""
        hashes: Array = (self._sums.take(np.add(starts, lengths)) - self._sums[starts]) * self._inverses[starts]
        return hashes

    def every_hash(self, length: int) -> Array:
        """Of the run that starts at each word, even if it reaches into the next text."""
        differences = self._sums[length:] - self._sums[:-length]
        hashes: Array = differences * self._inverses[: len(differences)]
        return hashes

    def texts_of(self, words: Array) -> Array:
        return np.searchsorted(self.firsts, words, "right") - 1

    def weights(self) -> Array:
        weights = np.full(len(self._starts), WHOLE)
        wide = np.flatnonzero(self._data[self._starts] >= 0xC0)
        points, _ = _code_points(self._data, self._starts[wide])
        first, last, weight = _UNSPACED[np.searchsorted(_UNSPACED[:, 0], points, "right") - 1].T
        weights[wide] = np.where((first <= points) & (points <= last), weight, WHOLE)
        return weights


@functools.cache
def _fold(point: int) -> bytes:
    """What a character beyond ASCII is compared as."""
    character = chr(point)
    kind = unicodedata.category(character)
    if (kind == "Cf" and character != _ZERO_WIDTH_SPACE) or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return b""
    if kind[0] not in "LMN":
        return b" "
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(map(_set_apart, parts)).encode()


@functools.cache
def _changes(point: int) -> bool:
    return _fold(point) != chr(point).encode()


def _set_apart(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    stands_alone = any(first <= ord(character) <= last for first, last, _ in _UNSPACED.tolist())
    return f" {character} " if stands_alone else character


def _code_points(data: Array, starts: Array) -> tuple[Array, Array]:
    """Of characters beyond ASCII, with their sizes in UTF-8."""
    first, *rest = (data.take(starts + step, mode="clip").astype(np.int32) for step in range(4))
    sizes = 2 + (first >= 0xE0) + (first >= 0xF0)
    bits = (first & 0x7F >> sizes) << 18 | (rest[0] & 63) << 12 | (rest[1] & 63) << 6 | rest[2] & 63
    return bits >> 6 * (4 - sizes), sizes


def _folded(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Replaces the characters beyond ASCII, and moves the offsets along."""
    starts = np.flatnonzero(data >= 0xC0)
    if not len(starts):
        return data, offsets
    points, sizes = _code_points(data, starts)
    coded = from_numpy(points).dictionary_encode()
    codes, distinct = to_numpy(coded.indices), to_numpy(coded.dictionary).tolist()
    replacements = [*map(_fold, distinct)]
    new_sizes = np.array([*map(len, replacements)])
    changes = np.array([*map(_changes, distinct)])[codes]
    starts, sizes, codes = starts[changes], sizes[changes], codes[changes]
    # The parts are stretches to keep and characters to replace, in turn, and then the replacements.
    edges = np.concatenate([[0], np.column_stack((starts, starts + sizes)).ravel(), len(data) + offsets_of(new_sizes)])
    parts = as_binary(np.concatenate([data, np.frombuffer(b"".join(replacements), np.uint8)]), edges)
    taken = np.arange(2 * len(starts) + 1)
    taken[1::2] = len(taken) + codes
    moves = offsets_of(new_sizes[codes] - sizes)[np.searchsorted(starts, offsets)]
    return bytes_and_offsets(parts.take(from_numpy(taken)))[0], offsets + moves


def _hashed(data: Array, starts: Array, sizes: Array) -> Array:
    """Each word's hash, from its bytes, eight at a time."""
    eights = np.ndarray(len(data) - 7, "<u8", data.data, strides=(1,))
    hashes = _mixed(eights[starts] & _MASKS.take(sizes, mode="clip"))
    if len(long := np.flatnonzero(sizes > 8)):
        counts = (sizes[long] - 1) >> 3
        firsts = offsets_of(counts)
        words = np.repeat(long, counts)
        skipped = (np.arange(len(words)) - np.repeat(firsts[:-1], counts) + 1) << 3
        rest = _mixed(eights[starts[words] + skipped] & _MASKS.take(sizes[words] - skipped, mode="clip"))
        hashes[long] += np.add.reduceat(_mixed(rest + skipped.view(np.uint64)), firsts[:-1])
    return hashes


def _mixed(values: Array) -> Array:
    for _ in range(2):
        values ^= values >> np.uint64(31)
        values *= _MIXER
    values ^= values >> np.uint64(31)
    return values


@functools.lru_cache(maxsize=4)
def _powers(count: int) -> tuple[Array, Array]:
    """A run's hash is a polynomial in its words' hashes, so it follows from two running sums wherever it starts."""
    return np.cumprod(np.full(count, _BASE, np.uint64)), np.cumprod(np.full(count, pow(_BASE, -1, 2**64), np.uint64))
