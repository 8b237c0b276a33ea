"""`exclude`: drops the documents that other splits hold."""

from collections.abc import Iterator
from functools import cached_property

from corpus_assets.arrays import Mask
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.hash_sets import HashSet, collect
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.workers.memory import refuse_oversized


class Exclude(Rule):
    reason = "excluded"

    def applies(self) -> bool:
        return bool(self.excluded)

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        for batch in documents.batches(["hash"]):
            yield self._unwanted.find(hashes_of(batch)) < 0

    @cached_property
    def _unwanted(self) -> HashSet:
        refuse_oversized("exclude", sum(split.documents for split in self.excluded))
        return HashSet(collect(self.excluded))
