"""`dedup`: keeps the first of identical documents."""

from collections.abc import Iterator, Sequence

from corpus_assets.arrays import Mask
from corpus_assets.splits.copies import unseen
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.sections import Section


class Dedup(Rule):
    reason = "duplicate"
    _taken: Sequence[Section] = ()
    _last_taken: Documents | None = None

    def applies(self) -> bool:
        return self.criteria.options.dedup

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        if self._last_taken:
            self._taken = [*self._taken, *self._last_taken.sections(self.scratch, ["hash"])]
        return unseen(self.scratch, self._taken, documents, once=True)

    def note_taken(self, documents: Documents) -> None:
        self._last_taken = documents
