"""`min_length` and `max_length`, in tokens without markers."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from corpus_assets.arrays import Mask, to_numpy
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.rule import Rule

_LONGEST = 2**31 - 1


class TooShort(Rule):
    reason = "too_short"

    def applies(self) -> bool:
        return bool(self.criteria.options.min_length)

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        return self._judged(documents, (), partial(_is_within, self.criteria.options.min_length or 0, _LONGEST))


class TooLong(Rule):
    reason = "too_long"

    def applies(self) -> bool:
        return bool(self.criteria.options.max_length)

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        return self._judged(documents, (), partial(_is_within, 0, self.criteria.options.max_length or _LONGEST))


def _is_within(least: int, most: int, batch: pa.RecordBatch) -> Mask:
    lengths = to_numpy(batch["length"])
    return (least <= lengths) & (lengths <= most)
