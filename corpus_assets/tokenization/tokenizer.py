"""A prepared tokenizer: a folder that holds all it needs, and travels with each build."""

import functools
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from corpus_assets.errors import refuse_newer

FORMAT_VERSION = 1
DESCRIPTION = "description.json"
JSON_FILE = "tokenizer.json"
SENTENCEPIECE_FILE = "tokenizer.model"
BYTES_MARKERS = {256: "<|eod|>", 257: "<|bos|>"}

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


@dataclass
class AddedToken:
    id: int
    content: str
    special: bool = True
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False


@dataclass
class Steps:
    """A tokenizer.json without its vocabulary, which takes longer to load than a rerun does."""

    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None
    added_tokens: list[AddedToken] | None = None

    @property
    def flattened(self) -> list[dict[str, Any]]:
        found = [step for step in (self.normalizer, self.pre_tokenizer) if step]
        for step in found:
            found += step.get("normalizers") or step.get("pretokenizers") or ()
        return found


def steps_of(tokenizer: Tokenizer) -> Steps:
    if tokenizer.library != "tokenizers":
        return Steps()
    # The reader imports this module, in environments that have only NumPy and Arrow.
    import msgspec

    return msgspec.json.decode((tokenizer.folder / JSON_FILE).read_bytes(), type=Steps)


@functools.lru_cache(maxsize=4)
def special_tokens(tokenizer: Tokenizer) -> list[AddedToken]:
    """Those that text does not give, unless it is parsed for them."""
    if tokenizer.library == "tokenizers":
        return [token for token in steps_of(tokenizer).added_tokens or () if token.special and token.content]
    spellings = {id: token for token, id in tokenizer.special_tokens.items()}
    if tokenizer.library == "bytes":
        spellings = BYTES_MARKERS
    elif tokenizer.library == "sentencepiece":
        import sentencepiece

        model = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer.folder / SENTENCEPIECE_FILE))
        ids = range(model.vocab_size())
        spellings = {id: model.id_to_piece(id) for id in ids if model.is_control(id) or model.is_unknown(id)}
    return [AddedToken(id, token) for id, token in spellings.items() if token]
