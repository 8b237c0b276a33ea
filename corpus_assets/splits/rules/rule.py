"""What every rule that drops documents says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Mask
from corpus_assets.splits.criteria import Criteria
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Section

Judge = Callable[[pa.RecordBatch], Mask]
"""Says which of a batch's documents stay. It runs in jobs, so it must be picklable."""


@dataclass
class Rule(ABC):
    """One is made for each selection. In a mixture it is asked about each source in turn."""

    reason: ClassVar[str]
    """What its drops are counted as."""
    scratch: Scratch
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

    def _judged(self, documents: Documents, columns: Sequence[str], judge: Judge) -> Iterator[Mask]:
        """`keeps`, for a rule that looks at each document by itself."""
        sections = documents.sections(self.scratch, columns)
        return self.scratch.each(_judge, ((section, columns, judge) for section in sections))


def _judge(section: Section, columns: Sequence[str], judge: Judge) -> Mask:
    return np.concatenate([judge(batch) for batch in section.batches(columns)])
