"""`exclude`: drops the documents that other splits hold."""

from collections.abc import Iterator
from functools import cached_property

from corpus_assets.arrays import Mask
from corpus_assets.splits.copies import unseen
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.sections import Section


class Exclude(Rule):
    reason = "excluded"

    def applies(self) -> bool:
        return bool(self.excluded)

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        return unseen(self.scratch, self._unwanted, documents, once=False)

    @cached_property
    def _unwanted(self) -> list[Section]:
        return [section for split in self.excluded for section in split.sections(self.scratch, ["hash"])]
