"""`datasets` and TRL: `SPLIT/NNNNNN.parquet`, with a document or a pack in each row. parquet_files.py writes them."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.formats.exports.export import ROLES, Export
from corpus_assets.formats.exports.tokenization import Tokenization

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter


class Parquet(Export):
    carries_masks = True
    packs = True

    def dtype(self, tokenization: Tokenization) -> str:
        return "int32"

    def size(self, tokenization: Tokenization, documents: float, tokens: float) -> float:
        # Compressed, a token of code takes half a byte, and one of prose over a byte.
        return 1.2 * tokens + 4 * documents

    def place_tokens(self, writer: "ExportWriter") -> None:
        writer.place_tables()

    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        pattern = f"{glob.escape(str(folder / split))}/*.parquet"
        dataset = f"load_dataset('parquet', data_files={pattern!r}, split='train')"
        if any(re.fullmatch(ROLES[role], split) for role in ("valid", "test")):
            return {"TRL": f"eval_dataset={dataset}"}
        # By default TRL cuts `input_ids` at 1,024 tokens but leaves `seq_lengths`, and then fails on the difference.
        return {"TRL": f"train_dataset={dataset}, args=SFTConfig(max_length=None)"}
