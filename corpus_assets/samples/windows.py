"""Cuts a split's pairs, end to end, into the samples that a training loop takes."""

import bisect
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import PairEntry
from corpus_assets.formats.megatron import Column, Integers, bin_path, mask_path
from corpus_assets.samples.shuffle import Shuffle

# The label that PyTorch's cross_entropy passes over.
IGNORED = -100
# Each map holds a file open, and a process may often have only 1,024.
_MOST_MAPPED_PAIRS = 256


class Windows:
    """Window N is the `seq_length` + 1 tokens from N * `seq_length` on, so a token is a label once in an epoch."""

    def __init__(
        self, folder: Path, pairs: Sequence[PairEntry], dtype: str, seq_length: int, seed: int | None, epochs: int
    ) -> None:
        self.seq_length, self.seed, self.epochs = operator.index(seq_length), seed, operator.index(epochs)
        if seq_length < 1 or epochs < 1 or not (seed is None or 0 <= operator.index(seed) < 2**32):
            raise CorpusError("seq_length and epochs must be above 0, and the seed None or from 0 to 4,294,967,295.")
        self._folder, self._pairs, self._dtype = folder, pairs, dtype
        self._starts = [0, *itertools.accumulate(pair["tokens"] for pair in pairs)]
        self._count = (self._starts[-1] - 1) // self.seq_length
        if self._count < 1:
            raise CorpusError(
                f"{folder}: this split has {self._starts[-1]:,} tokens, and one sample takes {seq_length + 1:,}. "
                "Lower seq_length."
            )
        self._ids = range(self._count * self.epochs)
        self._shuffles = [] if seed is None else [Shuffle(self._count, [seed, epoch]) for epoch in range(epochs)]
        self._mapped = functools.lru_cache(_MOST_MAPPED_PAIRS)(self._map)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, sample: int) -> dict[str, NDArray[np.int64]]:
        start = self.offset(sample)
        pair = bisect.bisect_right(self._starts, start) - 1
        if start + self.seq_length < self._starts[pair + 1]:
            tokens, mask = self._mapped(pair)
            start -= self._starts[pair]
        else:
            tokens, mask = self._joined(start)
            start = 0
        stop = start + self.seq_length
        labels = tokens[start + 1 : stop + 1].astype(np.int64)
        if mask is not None:
            labels[mask[start + 1 : stop + 1] == 0] = IGNORED
        return {"input_ids": tokens[start:stop].astype(np.int64), "labels": labels}

    def offset(self, sample: int) -> int:
        """Where in the split the sample starts, in tokens."""
        epoch, window = divmod(self._ids[sample], self._count)
        return (self._shuffles[epoch].at(window) if self._shuffles else window) * self.seq_length

    def _parts(self, start: int) -> Iterator[tuple[int, slice]]:
        """Each pair that the window from `start` touches, and which of its tokens."""
        stop = start + self.seq_length + 1
        for pair in range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)):
            first, end = self._starts[pair : pair + 2]
            yield pair, slice(max(start, first) - first, min(stop, end) - first)

    def _joined(self, start: int) -> tuple[Integers, Integers | None]:
        parts = [(*self._mapped(pair), cut) for pair, cut in self._parts(start)]
        masks = [mask[cut] for _, mask, cut in parts if mask is not None]
        return np.concatenate([tokens[cut] for tokens, _, cut in parts]), np.concatenate(masks) if masks else None

    def _map(self, pair: int) -> tuple[Integers, Integers | None]:
        listed = self._pairs[pair]
        prefix, count = self._folder / listed["prefix"], listed["tokens"]
        mask = Column(mask_path(prefix), 0, "uint8", count).mapped() if "trained_tokens" in listed else None
        return Column(bin_path(prefix), 0, self._dtype, count).mapped(), mask
