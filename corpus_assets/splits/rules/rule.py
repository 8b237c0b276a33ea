"""What every rule that drops documents says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from corpus_assets.arrays import Mask
from corpus_assets.splits.criteria import Criteria
from corpus_assets.splits.documents import Documents


@dataclass
class Rule(ABC):
    """One is made for each selection. In a mixture it is asked about each source in turn."""

    reason: ClassVar[str]
    """What its drops are counted as."""
    criteria: Criteria
    excluded: Sequence[Documents]

    @abstractmethod
    def applies(self) -> bool: ...

    @abstractmethod
    def keeps(self, documents: Documents) -> Iterator[Mask]:
        """Whether each document stays, in order, in runs of any length."""

    def note_taken(self, documents: Documents) -> None:
        """Hears what a mixture took from one source, before it turns to the next."""
        return None
