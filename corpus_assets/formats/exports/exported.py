"""A split, as an export needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.formats.exports.tokenization import Tokenization
from corpus_assets.formats.megatron import Index


@dataclass(frozen=True)
class Exported:
    corpus: str
    split: str
    pairs: Sequence[Index]
    pair_hashes: Sequence[dict[str, str]]
    """By the name of each file."""
    documents: Path
    tokenization: Tokenization
    chat_corpora: Sequence[str]
    """Those whose documents are conversations. If there are any, each pair has a mask."""
    pack_length: int | None
    pack_long: str | None
