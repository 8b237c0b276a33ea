"""What some documents come to."""

from collections.abc import Iterable
from typing import NamedTuple

from corpus_assets.arrays import Array, Mask
from corpus_assets.config import SplitConfig


class Amount(NamedTuple):
    documents: float = 0
    tokens: float = 0
    table_bytes: float = 0
    """In the shards' tables."""
    origin_bytes: float = 0
    new_tokens: float = 0
    """Those that are in no stored shard."""
    sure_tokens: float = 0
    """Of the new ones, so many are beyond doubt."""

    def times(self, factor: float) -> "Amount":
        return Amount(*(factor * value for value in self))


def total(amounts: Iterable[Amount]) -> Amount:
    return Amount(*map(sum, zip(*amounts, strict=True)))


class Bounds(NamedTuple):
    """On a document's length."""

    least: int = 0
    most: int = 1 << 62

    def narrowed(self, options: SplitConfig) -> "Bounds":
        return Bounds(max(self.least, options.min_length or 0), min(self.most, options.max_length or self.most))

    def hold(self, lengths: Array) -> Mask:
        return (self.least <= lengths) & (lengths <= self.most)
