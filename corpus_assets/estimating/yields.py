"""What each file gives: exactly if its shard is stored, and otherwise by a sample."""

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.display import counted
from corpus_assets.estimating.amounts import Amount, Bounds
from corpus_assets.estimating.facts import Stock
from corpus_assets.estimating.ranges import CannotSample
from corpus_assets.estimating.sampling import Sample, Sampler
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.sources.files import Format, SourceFile

# For `min_length` and `max_length`, so many stored shards of a split speak for all.
MOST_TABLES = 8
# What the origins take of the bytes of a shard's table, about.
_ORIGINS_SHARE = 0.15


class Yields:
    """Of one corpus."""

    def __init__(self, stock: Stock, corpus: str) -> None:
        self._stock, self._corpus = stock, corpus
        self.is_chat = stock.config.corpus(corpus).chat is not None
        self.stored: dict[str, TokenizedShard] = {}
        self.samples: dict[str, Sample] = {}
        self.unsampled: dict[str, str] = {}
        """Why. All three are by the file's name."""
        self._like: dict[str, str] = {}
        self._sizes = functools.cache(self._read_sizes)
        self._shares = functools.cache(self._shares_within)

    def knows(self, file: SourceFile) -> bool:
        return any(file.name in known for known in (self.stored, self.samples, self.unsampled))

    def learn(self, files: Sequence[SourceFile]) -> None:
        stored, by_format = [], defaultdict[Format, list[SourceFile]](list)
        for file in (file for file in files if not self.knows(file)):
            if shard := self._stock.peek(self._corpus, file):
                self.stored[file.name] = shard
                stored.append(file.name)
            else:
                by_format[file.format].append(file)
        step = len(stored) // MOST_TABLES + 1
        self._like |= {name: stored[number - number % step] for number, name in enumerate(stored)}
        for alike in by_format.values():
            names = [file.name for file in alike]
            try:
                samples = Sampler(alike, self._stock.encoding(self._corpus), self._stock.path_of).run()
                self.samples.update(zip(names, samples, strict=True))
            except CannotSample as refusal:
                self.unsampled |= dict.fromkeys(names, str(refusal))

    def of(self, file: SourceFile, bounds: Bounds) -> Amount:
        if sample := self.samples.get(file.name):
            return sample.within(bounds).times(file.size)
        if not (shard := self.stored.get(file.name)):
            return Amount()
        documents, tokens = (1.0, 1.0) if bounds == Bounds() else self._shares(self._like[file.name], bounds)
        table = documents * (shard.result.size - shard.tokens * shard.encoding.width)
        return Amount(documents * shard.documents, tokens * shard.tokens, table, table * _ORIGINS_SHARE)

    def notes(self, needed: Sequence[SourceFile]) -> list[str]:
        notes = []
        if starts := [file for file in needed if file.name in self.samples and self.samples[file.name].is_start]:
            notes.append(
                f"{_named(starts)} could be sampled only at the start of a file or row group. "
                "If other text follows, the figures are off."
            )
        if missed := [file for file in needed if file.name in self.unsampled]:
            why = self.unsampled[missed[0].name]
            notes.append(f"{_named(missed)} could not be sampled: {why}. The figures leave out their tokens.")
        return notes

    def _read_sizes(self, name: str) -> Array:
        shard = self.stored[name]
        return Piece.whole(0, shard).sizes() if shard.documents else np.zeros(0, np.int64)

    def _shares_within(self, name: str, bounds: Bounds) -> tuple[float, float]:
        sizes = self._sizes(name)
        kept = sizes[bounds.hold(sizes - self.stored[name].encoding.markers.count)]
        return len(kept) / (len(sizes) or 1), int(kept.sum()) / (int(sizes.sum()) or 1)


def _named(files: Sequence[SourceFile]) -> str:
    return files[0].name + (f" and {counted(len(files) - 1, 'other file')}" if files[1:] else "")
