"""What every export says about itself. A build with nothing to do asks too, so only writing may load NumPy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from corpus_assets.formats.dtypes import narrowest_dtype
from corpus_assets.formats.manifest import Manifest
from corpus_assets.formats.markers import Markers

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter


@dataclass(frozen=True)
class Tokenization:
    """A corpus's tokenizer and markers."""

    name: str
    revision: str | None
    """Only a Hub repo has one."""
    library: str
    vocab_size: int
    eod_id: int | None
    bos_id: int | None
    markers: Markers

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        tokenizer, markers = manifest["tokenizer"], manifest["markers"]
        facts = {key: tokenizer[key] for key in ("name", "revision", "library", "vocab_size", "eod_id", "bos_id")}
        return cls(**facts, markers=Markers(tuple(markers["before"]), tuple(markers["after"])))

    @property
    def ends_with_eod(self) -> bool:
        """Whether a loader that cuts after each EOD finds the documents."""
        after = self.markers.after
        return after[-1:] == (self.eod_id,) and after[-1] not in after[:-1]


class Export(ABC):
    def dtype(self, tokenization: Tokenization) -> str:
        return narrowest_dtype(tokenization.vocab_size)

    def refusal(self, tokenization: Tokenization) -> str | None:
        """Why the trainer would misread these tokens, and the setting to use."""
        return None

    def version(self, tokenization: Tokenization) -> int:
        """Raise it for just the cases whose bytes change. It goes into the export's key and the build's id."""
        return 1

    @abstractmethod
    def place_tokens(self, writer: "ExportWriter") -> None: ...

    def write_indexes(self, writer: "ExportWriter") -> None:
        """Runs while the tokens are being copied."""
        return None

    @abstractmethod
    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        """What to give the trainer for one split, under the trainer's name."""
