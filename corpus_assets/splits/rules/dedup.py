"""`dedup`: keeps the first of identical documents."""

from collections.abc import Iterator

import numpy as np

from corpus_assets.arrays import Mask
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.hash_sets import Hashes, collect, first_occurrences
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.workers.memory import refuse_oversized


class Dedup(Rule):
    reason = "duplicate"
    _taken: Hashes = np.zeros((0, 2), np.uint64)

    def applies(self) -> bool:
        return self.criteria.options.dedup

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        refuse_oversized("dedup", len(self._taken) + documents.documents)
        yield first_occurrences(collect([documents], self._taken))[len(self._taken) :]

    def note_taken(self, documents: Documents) -> None:
        self._taken = collect([documents], self._taken)
