"""Special tokens in text: counts the documents that spell one, and encodes such text with the tokens' own ids.

A tokenizer cuts its text at special tokens and encodes each segment by itself. Doing the same here lets the fast engine
take the segments.
"""

import functools
import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, as_binary, bytes_and_offsets, from_numpy, strings, to_numpy
from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.tokenization.differences import PLAIN_NORMALIZERS
from corpus_assets.tokenization.encoder import Encoded, Encoder, EngineMismatch, joined
from corpus_assets.tokenization.reference import continuing_reference
from corpus_assets.tokenization.tokenizer import Tokenizer, special_tokens, steps_of

# No UTF-8 has this byte.
_CUT = b"\xff"
# Unicode's White_Space, which is what a token that strips takes with it.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


@dataclass(frozen=True)
class Segments:
    """Each document is a segment, and then a special token and a segment for each token that it spells."""

    texts: pa.LargeBinaryArray
    starts: Array
    """In bytes, counting through all the documents."""
    stripped: Array
    """How many bytes the token before each took from its start."""
    documents: Array
    """Whose each is."""
    special_ids: Array

    @property
    def is_first(self) -> Array:
        return np.diff(self.documents, prepend=-1) > 0

    def with_specials(self, encoded: Encoded) -> Encoded:
        """From the segments' ids to the documents'."""
        is_first = self.is_first
        ids = np.insert(encoded.ids, encoded.offsets[:-1][~is_first], self.special_ids)
        return Encoded(ids, np.append(self.places(encoded)[is_first], len(ids)), encoded.diverted)

    def places(self, encoded: Encoded) -> Array:
        """Where each segment's ids start among those of the documents."""
        places: Array = encoded.offsets[:-1] + np.arange(len(self.documents)) - self.documents
        return places


class Specials:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._tokens = sorted(special_tokens(tokenizer), key=lambda token: token.content)
        self._contents = strings([token.content for token in self._tokens]).cast(pa.large_binary())
        normalizer = steps_of(tokenizer).normalizer
        self.normalizes = tokenizer.library == "sentencepiece" or normalizer not in PLAIN_NORMALIZERS
        spelled = self._contents.to_pylist()
        # RE2 skips ahead to a pattern's literal start, many times quicker than it follows the pattern.
        self._patterns = [_any_of([*group]) for _, group in itertools.groupby(spelled, lambda token: token[0])]

    def spelled_in(self, texts: pa.LargeBinaryArray) -> Array:
        found = np.zeros(len(texts), bool)
        for pattern in self._patterns:
            found |= to_numpy(pc.match_substring_regex(texts, pattern))
        return found

    def segments(self, texts: pa.LargeBinaryArray, searched: pa.LargeBinaryArray) -> Segments:
        """Cuts `texts` where `searched`, which has the same lengths, spells a special token."""
        data, offsets = bytes_and_offsets(texts)
        if self._patterns:
            searched = pc.replace_substring_regex(searched, "|".join(self._patterns), _CUT + rb"\0" + _CUT)
        marked, marked_offsets = bytes_and_offsets(searched)
        cuts = np.flatnonzero(marked == _CUT[0])
        counts = np.diff(np.searchsorted(cuts, marked_offsets)) // 2 + 1
        cuts -= np.arange(len(cuts))
        starts, stops = np.sort(np.append(offsets[:-1], cuts[1::2])), np.sort(np.append(offsets[1:], cuts[::2]))
        numbers = to_numpy(pc.index_in(between(data, cuts[::2], cuts[1::2]), self._contents))
        documents = np.repeat(np.arange(len(texts)), counts)
        inner, afters, stripped = between(data, starts, stops), np.flatnonzero(np.diff(documents) == 0) + 1, 0 * starts
        for token in (self._tokens[number] for number in np.unique(numbers)):
            if token.single_word or (token.normalized and self.normalizes):
                raise CorpusError(
                    f"whether {quoted([token.content])} is a special token depends on the text around it, since "
                    'tokenizer.json calls it "normalized" or "single_word". Set those to false in a copy.'
                )
        ids, lstrips, rstrips = (
            np.array([(t.id, t.lstrip, t.rstrip) for t in self._tokens], int).reshape(-1, 3)[numbers].T
        )
        if lstrips.any() or rstrips.any():
            inner = _trimmed(inner, afters[rstrips > 0], "utf8_ltrim")
            stripped = stops - starts - to_numpy(pc.binary_length(inner))
            inner = _trimmed(inner, afters[lstrips > 0] - 1, "utf8_rtrim")
        return Segments(inner, starts, stripped, documents, ids)

    def encode(self, encoder: Encoder, segments: Segments, numbers: Array, texts: pa.LargeBinaryArray) -> Encoded:
        """`texts` stand for the segments with these numbers."""
        if (later := continuing_reference(self.tokenizer)) and len(texts):
            pairs = zip(texts.cast(pa.large_string()).to_pylist(), segments.is_first[numbers], strict=True)
            return joined([(encoder.reference if first else later).encode([text])[0] for text, first in pairs])
        # Most segments are a template's own words, or a system prompt.
        coded = texts.dictionary_encode()
        try:
            distinct = encoder.encode(coded.dictionary)
        except EngineMismatch as mismatch:
            number = numbers[np.argmax(to_numpy(coded.indices) == mismatch.document)]
            raise EngineMismatch(int(segments.documents[number])) from None
        # An engine's own type may be too narrow for the special ids that are to join these.
        ids = distinct.ids.astype(np.uint32, copy=False)
        data, offsets = bytes_and_offsets(as_binary(ids, distinct.offsets * ids.itemsize).take(coded.indices))
        return Encoded(data.view(ids.dtype), offsets // ids.itemsize, distinct.diverted)


def specials_of(tokenizer: Tokenizer) -> Specials:
    return _specials_in(tokenizer, tokenizer.folder)


@functools.lru_cache(maxsize=2)
def _specials_in(tokenizer: Tokenizer, folder: Path) -> Specials:
    """It reads the folder later, and that of an equal tokenizer may be gone by then."""
    return Specials(tokenizer)


def between(data: Array, starts: Array, stops: Array) -> pa.LargeBinaryArray:
    """The ranges must be in order, and not overlap."""
    edges = np.append(np.column_stack((starts, stops)), len(data))
    return as_binary(data, edges).take(from_numpy(np.arange(0, 2 * len(starts), 2)))


def _trimmed(texts: pa.LargeBinaryArray, numbers: Array, function: str) -> pa.LargeBinaryArray:
    trimmed = getattr(pc, function)(texts.view(pa.large_string()), _SPACES).view(pa.large_binary())
    return pc.if_else(from_numpy(np.isin(np.arange(len(texts)), numbers)), trimmed, texts)


def _any_of(tokens: list[bytes]) -> str:
    """Prefers the longest. Arrow matches binary data as Latin-1, so each byte is spelled out."""
    shared = os.path.commonprefix(tokens)  # noqa: RUF071
    rests = sorted((token[len(shared) :] for token in tokens), key=len, reverse=True)
    start, *endings = ("".join(f"\\x{byte:02x}" for byte in part) for part in (shared, *rests))
    return f"{start}(?:{'|'.join(endings)})"
