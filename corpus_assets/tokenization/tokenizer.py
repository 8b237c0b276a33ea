"""A prepared tokenizer: a folder that holds all it needs, and travels with each build."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from corpus_assets.errors import refuse_newer

FORMAT_VERSION = 1
DESCRIPTION = "description.json"
JSON_FILE = "tokenizer.json"
SENTENCEPIECE_FILE = "tokenizer.model"

Library = Literal["tiktoken", "tokenizers", "sentencepiece", "bytes"]


@dataclass(frozen=True)
class Tokenizer:
    folder: Path = field(compare=False)
    library: Library
    """The reference: the library whose ids are right by definition."""
    hash: str
    vocab_size: int
    """One more than the largest id."""
    eod_id: int | None
    bos_id: int | None
    pattern: str | None = None
    special_tokens: dict[str, int] = field(default_factory=dict, compare=False)

    @property
    def is_converted(self) -> bool:
        """Whether it came from other files than a tokenizer.json."""
        if self.library != "tokenizers":
            return True
        # The tokenizers library writes "truncation" between these two keys, and `bpe_json` does not.
        start = b'{"version":"1.0","added_tokens":'
        with (self.folder / JSON_FILE).open("rb") as file:
            return file.read(len(start)) == start

    def save(self) -> None:
        description = {"format_version": FORMAT_VERSION} | {k: v for k, v in asdict(self).items() if k != "folder"}
        (self.folder / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")

    @classmethod
    def open(cls, folder: Path) -> "Tokenizer":
        description = json.loads((folder / DESCRIPTION).read_bytes())
        refuse_newer(folder / DESCRIPTION, description.pop("format_version"), FORMAT_VERSION)
        return cls(folder, **description)
