"""What each split will hold, and which files that takes."""

import bisect
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from corpus_assets.config import SplitConfig
from corpus_assets.estimating.amounts import Amount, Bounds, total
from corpus_assets.estimating.facts import Share, Stock
from corpus_assets.estimating.yields import Yields
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.criteria import Criteria

# Until a sample says better. They are high, so that the first sample stays before the cap.
_FIRST_GUESS = Amount(documents=1 / 200, tokens=2)


class _Part(NamedTuple):
    """So many times the documents of a file that are within the bounds."""

    yields: Yields
    file: SourceFile
    bounds: Bounds
    factor: float

    @property
    def amount(self) -> Amount:
        return self.yields.of(self.file, self.bounds).times(self.factor)


@dataclass(frozen=True)
class Split:
    parts: list[_Part]
    amount: Amount
    shares: tuple[Share, ...] = ()

    @classmethod
    def of(cls, parts: list[_Part]) -> "Split":
        return cls(parts, total(part.amount for part in parts))

    def times(self, factor: float) -> "Split":
        return Split([part._replace(factor=part.factor * factor) for part in self.parts], self.amount.times(factor))

    def narrowed(self, options: SplitConfig) -> "Split":
        if not (options.min_length or options.max_length):
            return self
        return Split.of([part._replace(bounds=part.bounds.narrowed(options)) for part in self.parts])


class Splits:
    def __init__(self, stock: Stock) -> None:
        self._stock = stock
        self._splits: dict[tuple[str, str], Split] = {}
        self.yields: dict[str, Yields] = {}
        self.needed: dict[str, dict[str, SourceFile]] = {}
        """By corpus and name."""
        self.unforeseen: dict[str, list[str]] = {}
        """For each split, the rules whose drops no sample can show."""

    def of(self, corpus: str, name: str) -> Split:
        if (corpus, name) not in self._splits:
            self._splits[corpus, name] = self._foresee(corpus, name)
        return self._splits[corpus, name]

    def _foresee(self, corpus: str, name: str) -> Split:
        config = self._stock.config.corpus(corpus)
        options = config.splits[name]
        for other in options.exclude:
            self.of(corpus, other)
        split = self._mixed(options) if options.mix else self._from_files(corpus, name)
        if selection := self._stock.selections.get((corpus, name)):
            scaled = split.times(selection.tokens / (split.amount.tokens or 1))
            amount = scaled.amount._replace(documents=selection.documents, tokens=selection.tokens)
            return Split(scaled.parts, amount, tuple(share | {"can_be_met": True} for share in split.shares))
        rules = {"drop": config.drop} | {key: getattr(options, key) for key in ("exclude", "decontaminate", "dedup")}
        if unforeseen := [key for key, is_set in rules.items() if is_set]:
            self.unforeseen[f"{corpus}/{name}"] = unforeseen
        if unforeseen or any(part.origin in self.unforeseen for part in options.mix):
            self.unforeseen.setdefault(f"{corpus}/{name}", [])
            return replace(split, amount=split.amount._replace(sure_tokens=0))
        return split

    def _from_files(self, corpus: str, name: str) -> Split:
        config = self._stock.config.corpus(corpus)
        options, files = config.splits[name], self._stock.files(corpus, name)
        yields = self.yields.setdefault(corpus, Yields(self._stock, corpus))
        low, high = Criteria.of(config, name, None, None).band or (0, 1)
        parts = [_Part(yields, file, Bounds().narrowed(options), high - low) for file in files]
        if selection := self._stock.selections.get((corpus, name)):
            parts = parts[: len(selection.shards)]
        elif config.stops_early(name):
            parts = parts[: _parts_to_cap(parts, options)]
        # Where rules have dropped more than was foreseen, the store knows of further files.
        certain = [file for file in files if (corpus, file.name) in self._stock.needed]
        needed = max(files[: len(parts)], certain, key=len)
        yields.learn(needed)
        self.needed.setdefault(corpus, {}).update((file.name, file) for file in needed)
        split = Split.of(parts)
        return split.times(1 / max(_filled(split.amount, options), 1))

    def _mixed(self, options: SplitConfig) -> Split:
        weights, taken, shares = sum(part.weight or 0 for part in options.mix), [], []
        for part in options.mix:
            source = self.of(part.corpus, part.split).narrowed(options)
            available = source.amount.tokens
            quota = options.max_tokens * part.weight / weights if options.max_tokens and part.weight else available
            taken.append(source.times(quota / (available or 1)))
            is_known = not any(each.file.name in each.yields.unsampled for each in source.parts)
            is_enough = 0 < round(quota) <= round(available) * part.max_epochs
            share: Share = {
                "from": part.origin,
                "tokens": round(quota),
                "available_tokens": round(available),
                "epochs": round(quota / available, 3) if available else None,
                "can_be_met": is_enough if is_enough or is_known else None,
            }
            shares.append(share)
        parts = [part for source in taken for part in source.parts]
        return Split(parts, total(source.amount for source in taken), tuple(shares))


def _filled(amount: Amount, options: SplitConfig) -> float:
    """How many times the amount reaches the nearer cap."""
    return max(amount.documents / (options.max_documents or math.inf), amount.tokens / (options.max_tokens or math.inf))


def _parts_to_cap(parts: list[_Part], options: SplitConfig) -> int:
    """Samples only the files that the cap seems to need, and then more if those fall short."""
    ends, so_far = [0, *itertools.accumulate(part.file.size for part in parts)], Amount()
    for number, part in enumerate(parts):
        if not part.yields.knows(part.file):
            filled = _filled(so_far if number else _FIRST_GUESS.times(part.factor), options)
            likely = 1.2 * (ends[number] or 1) / filled if filled else 8 * ends[number]
            part.yields.learn([each.file for each in parts[number : max(number + 1, bisect.bisect(ends, likely))]])
        if _filled(so_far := total([so_far, part.amount]), options) >= 1:
            return number + 1
    return len(parts)
