"""What an export needs to know of a corpus's tokenizer and markers."""

from dataclasses import dataclass
from typing import Self

from corpus_assets.formats.manifest import Tokens
from corpus_assets.formats.markers import Markers


@dataclass(frozen=True)
class Tokenization:
    name: str
    revision: str | None
    """Only a Hub repo has one."""
    library: str
    vocab_size: int
    eod_id: int | None
    bos_id: int | None
    markers: Markers
    has_masks: bool = False

    @classmethod
    def of(cls, tokens: Tokens, *, has_masks: bool = False) -> Self:
        entry = tokens["tokenizer"]
        ids = entry["vocab_size"], entry["eod_id"], entry["bos_id"]
        return cls(entry["name"], entry["revision"], entry["library"], *ids, Markers.of(tokens), has_masks)

    @property
    def ends_with_eod(self) -> bool:
        """Whether a loader that cuts after each EOD finds the documents."""
        after = self.markers.after
        return after[-1:] == (self.eod_id,) and after[-1] not in after[:-1]
