"""The samples of a Megatron run, by id."""

import math
import operator
import os
from collections.abc import Iterator, Sequence

import numpy as np

from corpus_assets.errors import CorpusError
from corpus_assets.samples.blend import Blend
from corpus_assets.samples.order import FLAVORS, PARTS, Flavor, PairOrder, Part, added_in_order, split_ranges
from corpus_assets.samples.pairs import Pair, Sample, open_pair

# Megatron asks each pair of a blend for this much more than its share.
DEFAULT_SURPLUS = 0.005


class TrainingSamples:
    """Each argument means what Megatron's does. `split=None` takes all of each pair, as `--train-data-path` does."""

    def __init__(
        self,
        pairs: Sequence[Pair | str | os.PathLike[str]],
        *,
        flavor: Flavor,
        seed: int,
        seq_length: int,
        split: str | None,
        train_samples: int | None = None,
        valid_samples: int | None = None,
        test_samples: int | None = None,
        weights: Sequence[float] | None = None,
        part: Part = "train",
        surplus: float = DEFAULT_SURPLUS,
    ) -> None:
        if isinstance(pairs, str | os.PathLike) or not pairs or flavor not in FLAVORS or part not in PARTS:
            raise CorpusError(
                f"Give a list of pairs, a flavor ({', '.join(FLAVORS)}), and a part ({', '.join(PARTS)})."
            )
        if not (0 <= seed < 2**32 and seq_length > 0):
            raise CorpusError("The seed must be from 0 to 4,294,967,295, and the sequence length above 0.")
        if not 0 <= surplus < math.inf:
            raise CorpusError("The surplus must be a number from 0 up.")
        if weights is not None and (len(weights) != len(pairs) or not all(0 < weight < math.inf for weight in weights)):
            raise CorpusError("Give each pair a weight above 0, or none of them.")
        if flavor == "neox" and split is None:
            # gpt-neox blends its train_data_paths, even if there is only one.
            weights = weights or [1.0] * len(pairs)
        elif flavor == "neox" and (weights is not None or len(pairs) > 1):
            raise CorpusError("gpt-neox splits only one data_path. Give a blend as --train-data-path, with no split.")
        if flavor != "core" and weights is None and len(pairs) > 1:
            raise CorpusError(f"The {flavor} flavour needs a weight before each prefix of a blend.")
        self.pairs = [pair if isinstance(pair, Pair) else open_pair(pair) for pair in pairs]
        for pair in self.pairs:
            # The order depends on every size.
            pair.check()
        self.flavor, self.seed, self.seq_length, self.split, self.part = flavor, seed, seq_length, split, part
        self._surplus, self._shares = surplus, None
        if weights is not None:
            total = np.sum(weights) if flavor == "core" else added_in_order([*weights])
            self._shares = [float(weight / total) for weight in weights]
        requests = dict(zip(PARTS, (train_samples, valid_samples, test_samples), strict=True))
        self.requested = requests[part]
        if self.requested is None and (flavor != "core" or weights is not None):
            raise CorpusError(f"The order depends on how many {part} samples the run asked for. Give that number.")
        self.components = self._components(part, self.requested)
        if empty := next((order.pair.prefix for order in self.components if not order.tokens), None):
            raise CorpusError(f"With the split {split}, the {part} part of {empty} has no tokens.")
        if flavor == "legacy":
            for other in [part] if split is None else PARTS:
                _refuse_as_legacy_does(
                    other, self.components if other == part else self._components(other, requests[other] or 0)
                )
        self._length, self._blend = self._blended()

    @property
    def order_key(self) -> object:
        """Equal for two flavours if, with the same pairs and settings, they draw the same samples."""
        orders = [(order.sequences, order.epochs, order.has_separate_last_epoch) for order in self.components]
        return orders, self._shares

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, id: int) -> Sample:
        id = operator.index(id)
        if id < 0:
            id += len(self)
        return next(self.between(id, id + 1))

    def __iter__(self) -> Iterator[Sample]:
        return self.between(0, len(self))

    def between(self, start: int, stop: int) -> Iterator[Sample]:
        """The samples from `start` up to but not including `stop`."""
        return (self.components[component][number] for component, number in self.locate(start, stop))

    def locate(self, start: int, stop: int) -> list[tuple[int, int]]:
        """For each sample, its pair and its number within that pair."""
        if not 0 <= start <= stop <= len(self):
            raise CorpusError(
                f"With these settings the {self.part} part has {len(self):,} samples, with ids from 0 to "
                f"{len(self) - 1:,}, so there is no range from {start:,} up to {stop:,}."
            )
        located = [*self._blend.picks(start, stop)] if self._blend else [(0, id) for id in range(start, stop)]
        for id, (component, number) in enumerate(located, start):
            length = len(self.components[component])
            if number >= length > 1 and self.flavor == "neox":
                located[id - start] = component, number % (length - 1)
            elif number >= length:
                raise CorpusError(
                    f"Sample {id:,} lies past the end of {self.pairs[component].prefix}, so Megatron fails on it too. "
                    f"Only about the {self.requested:,} samples that were asked for can be read."
                )
        return located

    def _components(self, part: Part, requested: int | None) -> list[PairOrder]:
        requests: list[int | None] = [requested] if len(self.pairs) == 1 else [None] * len(self.pairs)
        if self._shares and requested is not None:
            if self.flavor != "core":
                requests = [math.ceil(requested * share * 1.005) for share in self._shares]
            else:
                requests = [math.ceil(math.ceil(requested * share) * (1 + self._surplus)) for share in self._shares]
        orders = []
        for pair, request in zip(self.pairs, requests, strict=True):
            count = len(pair.sizes)
            sequences = (
                range(count) if self.split is None else split_ranges(self.flavor, self.split, count)[PARTS.index(part)]
            )
            if sequences and sequences.start < 0:
                raise CorpusError(f"{pair.prefix} has too few sequences for the split {self.split}.")
            orders.append(PairOrder(pair, sequences, self.flavor, self.seed, self.seq_length, request))
        return orders

    def _blended(self) -> tuple[int, Blend | None]:
        lengths = [len(order) for order in self.components]
        if self.flavor == "neox":
            # It shuffles every window, and does not count the last.
            lengths = [max(0, length - 1) for length in lengths]
        if self._shares is None and len(lengths) == 1:
            return lengths[0], None
        if not all(lengths):
            raise CorpusError(f"A pair of the blend has too few {self.part} tokens for one sample.")
        weights = np.array(self._shares or lengths, np.float64)
        weights /= np.sum(weights)
        if self.requested is None:
            return sum(lengths), Blend(weights.tolist(), lengths)
        blend = Blend(weights.tolist())
        if self.flavor == "deepspeed":
            return sum(order.requested or 0 for order in self.components), blend
        if self.flavor != "core":
            return sum(lengths), blend
        if self._shares:
            size = sum(math.ceil(self.requested * share) for share in self._shares)
        else:
            size = min(self.requested, sum(lengths))
        # No pair is ever a whole sample ahead of its weight, which spares counting in all but the closest cases.
        if np.any(weights * (size - 1) + 1e-6 >= lengths) and np.any(np.array(blend.counts_before(size)) > lengths):
            raise CorpusError("Megatron refuses this blend: it asks one pair for more samples than that has.")
        return size, blend


def _refuse_as_legacy_does(part: Part, orders: list[PairOrder]) -> None:
    for order in orders:
        if order.requested and order.tokens and order.epochs > 1 and order.in_last_epoch > order.windows_in(1):
            raise CorpusError(
                f"The legacy trainer refuses these settings: the last {part} epoch of {order.pair.prefix} would have "
                f"{order.in_last_epoch:,} samples, and an epoch has {order.windows_in(1):,}. No run used them."
            )
