"""The order in which Megatron draws samples from one pair."""

import itertools
import math
import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from corpus_assets.errors import CorpusError
from corpus_assets.formats.megatron import STEP, Integers
from corpus_assets.samples.pairs import Pair, Sample

Flavor = Literal["core", "legacy", "deepspeed", "neox"]
FLAVORS: tuple[Flavor, ...] = get_args(Flavor)
Part = Literal["train", "valid", "test"]
PARTS: tuple[Part, ...] = get_args(Part)

# A last epoch of which less than this share is used gets a shuffle of its own. gpt-neox never gives it one.
_SEPARATE_BELOW = {"legacy": 0.95, "core": 0.80, "deepspeed": 0.80, "neox": 0.0}
# The running total of tokens is kept for every so many sequences, and worked out in between when it is needed.
_STRIDE = 256


def split_fractions(split: str) -> list[float]:
    # A launch script's quotes often reach Megatron, which looks only for the numbers.
    split = re.sub(r"""[\s'"\\]""", "", split)
    if not re.fullmatch(r"\d*\.?\d+([,/]\d*\.?\d+){0,2}", split) or not re.search("[1-9]", split):
        raise CorpusError(f'The split "{split}" should be up to three numbers, such as 969,30,1.')
    numbers = [*map(float, re.split("[,/]", split)), 0.0, 0.0][:3]
    return [number / added_in_order(numbers) for number in numbers]


def added_in_order(numbers: list[float]) -> float:
    # From Python 3.12 on, `sum` corrects its rounding errors, and the last bit can decide a tie.
    return [*itertools.accumulate(numbers)][-1]


def split_ranges(flavor: Flavor, split: str, sequences: int) -> list[range]:
    fractions = split_fractions(split)
    if flavor == "core":
        stops = [round(share * sequences) for share in itertools.accumulate(fractions)]
    else:
        stops = [*itertools.accumulate(round(fraction * sequences) for fraction in fractions)]
        stops = [stop - (stops[-1] - sequences) for stop in stops]
    return [range(start, stop) for start, stop in itertools.pairwise([0, *stops])]


@dataclass(frozen=True)
class PairOrder:
    pair: Pair
    sequences: range
    flavor: Flavor
    seed: int
    seq_length: int
    requested: int | None

    def __reduce__(self) -> tuple[object, ...]:
        """Without the shuffles, which grow with the pair."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def tokens(self) -> int:
        return int(self.pair.sizes[self.sequences.start : self.sequences.stop].sum(dtype=np.int64))

    def windows_in(self, epochs: int) -> int:
        return (epochs * self.tokens - 1) // self.seq_length

    @cached_property
    def epochs(self) -> int:
        return max(1, -(-((self.requested or 0) * self.seq_length + 1) // self.tokens))

    @property
    def in_last_epoch(self) -> int:
        return (self.requested or 0) - self.windows_in(self.epochs - 1)

    @property
    def has_separate_last_epoch(self) -> bool:
        return self.epochs > 1 and self.in_last_epoch < math.floor(_SEPARATE_BELOW[self.flavor] * self.windows_in(1))

    def __len__(self) -> int:
        return self.windows_in(self.epochs)

    @cached_property
    def shuffles(self) -> tuple[Integers, Integers]:
        """The order of the sequences, and of the windows cut from them."""
        sequences = np.tile(np.arange(self.sequences.start, self.sequences.stop, dtype=np.int32), self.epochs)
        windows: Integers = np.arange(len(self), dtype=np.uint32 if len(self) < 2**32 - 2 else np.int64)
        generator = np.random.RandomState(self.seed)
        earlier = self.epochs - 1
        for array, cut in ((sequences, earlier * len(self.sequences)), (windows, self.windows_in(earlier))):
            for part in np.split(array, [cut]) if self.has_separate_last_epoch else [array]:
                generator.shuffle(part)
        return sequences, windows

    def window_start(self, window: int) -> tuple[int, int]:
        """A place in the order of sequences, and an offset within that sequence."""
        position = window * self.seq_length
        stride = int(np.searchsorted(self._totals, position, "right")) - 1
        sizes = self.pair.sizes[self.shuffles[0][stride * _STRIDE :][:_STRIDE]]
        ends = self._totals[stride] + np.cumsum(sizes, dtype=np.int64)
        within = int(np.searchsorted(ends, position, "right"))
        return stride * _STRIDE + within, position - int(ends[within] - sizes[within])

    def __getitem__(self, sample: int) -> Sample:
        sequences, windows = self.shuffles
        place, skip = self.window_start(int(windows[sample]))
        return self.pair.sample(map(int, sequences[place:]), skip, self.seq_length + 1)

    @cached_property
    def _totals(self) -> Integers:
        sequences, sums = self.shuffles[0], [np.zeros(1, np.int64)]
        for start in range(0, len(sequences), STEP):
            sizes = self.pair.sizes[sequences[start : start + STEP]]
            sums.append(np.add.reduceat(sizes, np.arange(0, len(sizes), _STRIDE), dtype=np.int64))
        return np.cumsum(np.concatenate(sums))
