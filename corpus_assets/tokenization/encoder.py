"""Encodes batches with the reference library's ids, at the fast engine's speed where that gives the same."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus_assets.arrays import as_binary, binary_scalar, bytes_and_offsets, from_numpy, offsets_of
from corpus_assets.errors import CorpusError
from corpus_assets.formats.markers import Markers
from corpus_assets.tokenization.differences import NotAccelerated, accelerate, diverted
from corpus_assets.tokenization.reference import Ids, load_reference
from corpus_assets.tokenization.tokenizer import Tokenizer

# One document of each batch is encoded twice. tiktoken is twenty times slower, so a longer one is checked in part.
CHECKED_BYTES = 4096


@dataclass(frozen=True)
class Encoded:
    ids: Ids
    offsets: NDArray[np.int64]
    diverted: int = 0
    """How many documents the fast engine left to the reference."""

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def of(self, document: int) -> Ids:
        return self.ids[self.offsets[document] : self.offsets[document + 1]]

    def with_markers(self, markers: Markers, dtype: str) -> pa.LargeBinaryArray:
        """Each document's tokens as they are written to a file."""
        ids = self.ids.astype(dtype, copy=False)
        documents = as_binary(ids, self.offsets * ids.itemsize)
        if not markers.count:
            return documents
        before, after, nothing = (
            binary_scalar(np.array(m, dtype).tobytes()) for m in (markers.before, markers.after, ())
        )
        return pc.binary_join_element_wise(before, documents, after, nothing)


class EngineMismatch(CorpusError):
    def __init__(self, document: int) -> None:
        super().__init__(document)
        self.document = document


class Encoder:
    """Safe to call from several threads."""

    def __init__(self, tokenizer: Tokenizer, *, uses_own_threads: bool = False, is_fast: bool = True) -> None:
        self.reference = load_reference(tokenizer)
        self.engine: str = tokenizer.library
        self.why_not_fast: str | None = None
        self._fast = None
        if tokenizer.library == "bytes" or not is_fast:
            return
        try:
            json, self._diverting = accelerate(tokenizer)
            # gigatoken and awkward are slow to import, and many tokenizers need neither.
            from corpus_assets.tokenization.fast import FastEngine

            self._fast, self.engine = FastEngine(json, uses_own_threads=uses_own_threads), "gigatoken"
        except NotAccelerated as reason:
            self.why_not_fast = str(reason)

    def encode(self, texts: pa.LargeBinaryArray) -> Encoded:
        if self.engine == "bytes" or not len(texts):
            return Encoded(*bytes_and_offsets(texts))
        if self._fast is None:
            return joined(self._by_reference(texts))
        encoded = Encoded(*self._fast.encode(texts))
        if len(documents := diverted(texts, self._diverting)):
            parts = [encoded.of(document) for document in range(len(texts))]
            for document, ids in zip(documents, self._by_reference(texts.take(from_numpy(documents))), strict=True):
                parts[document] = ids
            encoded = joined(parts, len(documents))
        self._cross_check(texts, encoded)
        return encoded

    def _by_reference(self, texts: pa.LargeBinaryArray) -> list[Ids]:
        return self.reference.encode(texts.cast(pa.large_string()).to_pylist())

    def _cross_check(self, texts: pa.LargeBinaryArray, encoded: Encoded) -> None:
        assert self._fast
        data, offsets = bytes_and_offsets(texts)
        sizes = np.diff(offsets)
        if len(short := np.flatnonzero((sizes > 0) & (sizes <= CHECKED_BYTES))):
            # The batch's size serves as a die that falls the same way on every run.
            document = int(short[len(data) % len(short)])
            sample, ids = texts[document : document + 1], encoded.of(document)
        else:
            document = int(np.argmax(sizes))
            start = data[offsets[document] :][:CHECKED_BYTES].tobytes().decode(errors="ignore").encode()
            sample = as_binary(np.frombuffer(start, np.uint8), np.array([0, len(start)]))
            if len(diverted(sample, self._diverting)):
                return
            ids = self._fast.encode(sample)[0]
        if not np.array_equal(ids, self._by_reference(sample)[0]):
            raise EngineMismatch(document)


def joined(parts: list[Ids], diverted: int = 0) -> Encoded:
    ids = np.concatenate(parts, dtype=np.uint32, casting="unsafe")
    return Encoded(ids, offsets_of(np.fromiter(map(len, parts), np.int64, len(parts))), diverted)


_loading = threading.Lock()


# Each holds caches of some hundred megabytes, so a long-lived worker keeps only the latest.
@functools.lru_cache(maxsize=1)
def _load(tokenizers: tuple[Tokenizer, ...], uses_own_threads: bool) -> list[Encoder]:
    return [Encoder(tokenizer, uses_own_threads=uses_own_threads) for tokenizer in tokenizers]


def shared_encoders(tokenizers: Sequence[Tokenizer], *, uses_own_threads: bool) -> list[Encoder]:
    with _loading:
        return _load(tuple(tokenizers), uses_own_threads)
