"""What every export says about itself. A build with nothing to do asks too, so only writing may load NumPy."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.formats.dtypes import narrowest_dtype
from corpus_assets.formats.exports.tokenization import Tokenization

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter

# What a split is for, by its name.
ROLES = {"train": "train", "valid": r"(val|valid|validation|dev)([_-].*)?", "test": r"test([_-].*)?"}


class Export(ABC):
    carries_masks = False
    """Otherwise it is refused for conversations."""
    packs = False
    """Whether `pack` applies to it."""

    def dtype(self, tokenization: Tokenization) -> str:
        return narrowest_dtype(tokenization.vocab_size)

    def refusal(self, tokenization: Tokenization) -> str | None:
        """Why the trainer would misread these tokens, and the setting to use."""
        return None

    def version(self, tokenization: Tokenization) -> int:
        """Raise it for just the cases whose bytes change. It goes into the export's key and the build's id."""
        return 1

    def size(self, tokenization: Tokenization, documents: float, tokens: float) -> float:
        """About what it adds to the disk. A link to a pair adds nothing."""
        return tokens * (2 if self.dtype(tokenization) == "uint16" else 4)

    @abstractmethod
    def place_tokens(self, writer: "ExportWriter") -> None: ...

    def write_indexes(self, writer: "ExportWriter") -> None:
        """Runs while the tokens are being copied."""
        return None

    @abstractmethod
    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        """What to give the trainer for one split, under the trainer's name."""
