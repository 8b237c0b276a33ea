"""Works out what a `tokenizer` setting names, without loading anything."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from corpus_assets.errors import CorpusError
from corpus_assets.hashing import hash_file
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.schemes import hub, hub_commit

if TYPE_CHECKING:
    from corpus_assets.config import RankFile, TokenizerSetting, VocabAndMerges

ENCODINGS = ("gpt2", "r50k_base", "p50k_base", "p50k_edit", "cl100k_base", "o200k_base", "o200k_harmony")
# In order of preference. The first that a folder or repo has is its tokenizer.
MODEL_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "vocab.json")
MARKER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
ADDED_TOKENS_FILE = "added_tokens.json"


@dataclass(frozen=True)
class Located:
    kind: Literal["bytes", "encoding", "hub", "files", "ranks"]
    name: str
    files: dict[str, Path] = field(default_factory=dict)
    """Local files, under the names that they would have in a Hub repo."""
    commit: str | None = None
    pattern: str | None = None
    special_tokens: dict[str, int] = field(default_factory=dict)

    def identity(self) -> object:
        """Changes whenever the tokenizer may have. Added tokens only decide whether it is refused."""
        hashes = {name: hash_file(path) for name, path in self.files.items() if name != ADDED_TOKENS_FILE}
        return self.kind, hashes or self.name, self.commit, self.pattern, self.special_tokens

    def find(self, name: str) -> Path | None:
        if self.kind != "hub":
            return self.files.get(name)
        return cast(Path | None, hub().model_file(self.name, str(self.commit), name))

    def model_file(self) -> str | None:
        return next(filter(self.find, MODEL_FILES), None)


def locate(setting: "TokenizerSetting", folder: Path, pins: Pins) -> Located:
    return _by_name(setting, folder, pins) if isinstance(setting, str) else _by_parts(setting, folder)


def _by_parts(setting: "VocabAndMerges | RankFile", folder: Path) -> Located:
    from corpus_assets.config import RankFile

    if isinstance(setting, RankFile):
        files = {"ranks": _existing(folder, setting.ranks)}
        return Located("ranks", setting.ranks, files, None, setting.pattern, setting.special_tokens)
    files = {"vocab.json": _existing(folder, setting.vocab), "merges.txt": _existing(folder, setting.merges)}
    return Located("files", setting.vocab, files)


def _by_name(setting: str, folder: Path, pins: Pins) -> Located:
    if setting == "bytes" or setting in ENCODINGS:
        return Located("bytes" if setting == "bytes" else "encoding", setting)
    if "://" in setting:
        raise CorpusError("a tokenizer cannot be a URL. Name its Hub repo as OWNER/NAME, or download it.")
    path = folder / os.path.expanduser(setting)
    if path.is_dir():
        return Located("files", setting, _present(path, (*MODEL_FILES, "merges.txt", ADDED_TOKENS_FILE, *MARKER_FILES)))
    repo = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:@(.+))?", setting)
    is_file_name = setting.endswith((".json", ".model", ".tiktoken", ".txt"))
    if repo and not is_file_name and not path.exists():
        return Located("hub", repo[1], commit=hub_commit(pins, "model", repo[1], repo[2] or "main"))
    if not (path.exists() or is_file_name or "/" in setting):
        raise CorpusError(
            f'"{setting}" is not a file or folder, a Hub repo (OWNER/NAME), "bytes", or one of tiktoken\'s encodings '
            f"({', '.join(ENCODINGS)})."
        )
    # A model's settings speak only for the tokenizer that has its usual name beside them.
    beside = _present(path.parent, MARKER_FILES) if path.name == MODEL_FILES[0] else {}
    role = MODEL_FILES[0] if path.suffix.lower() == ".json" else MODEL_FILES[1]
    return Located("files", setting, {role: _existing(folder, setting)} | beside)


def _existing(folder: Path, written: str) -> Path:
    path = folder / os.path.expanduser(written)
    if not path.is_file():
        raise CorpusError(f"there is no file {path}. Correct the path.")
    return path


def _present(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    return {name: folder / name for name in names if (folder / name).is_file()}
