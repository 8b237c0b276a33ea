"""Works out what a `tokenizer` setting names, without loading anything."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import hash_file
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.schemes import hub, hub_commit

if TYPE_CHECKING:
    # `count` starts sooner without pydantic.
    from corpus_assets.config import TokenizerSetting

ENCODINGS = ("gpt2", "r50k_base", "p50k_base", "p50k_edit", "cl100k_base", "o200k_base", "o200k_harmony")
MARKER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
ADDED_TOKENS_FILE = "added_tokens.json"
CHAT_TEMPLATE_FILE = "chat_template.jinja"
TEMPLATE_FILES = {"default": CHAT_TEMPLATE_FILE, "tool_use": "additional_chat_templates/tool_use.jinja"}
PROCESSOR_TEMPLATE_FILE = "chat_template.json"
TEKKEN_FILE = "tekken.json"
_CHAT_FILES = (*TEMPLATE_FILES.values(), PROCESSOR_TEMPLATE_FILE)
_SETTINGS_FILES = (*MARKER_FILES, *_CHAT_FILES)


class ModelKind(NamedTuple):
    writer: str
    """Its function in `preparing.py`. It is named, so that locating a tokenizer loads no library."""
    files: tuple[str, ...] = ()
    """What its model is called in a folder or repo."""
    ending: str | None = None
    """Of a file that is given by its own path. The longest that fits wins."""


# In order of preference. The first file that a folder or repo has is its tokenizer.
MODEL_KINDS = {
    "bytes": ModelKind("from_bytes"),
    "encoding": ModelKind("from_encoding"),
    "ranks": ModelKind("from_ranks"),
    "json": ModelKind("from_json", ("tokenizer.json",), ".json"),
    "sentencepiece": ModelKind("from_pieces", ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model"), ""),
    "merges": ModelKind("from_merges", ("vocab.json",)),
    "tekken": ModelKind("from_json", (TEKKEN_FILE,)),
    "qwen": ModelKind("from_known_ranks", ("qwen.tiktoken",)),
}
MODEL_FILES = tuple(file for kind in MODEL_KINDS.values() for file in kind.files)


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
        """Changes whenever the tokenizer may have."""
        # These decide no id, unless one is the model. Added tokens only decide whether it is refused.
        idle = {ADDED_TOKENS_FILE, *_CHAT_FILES, TEKKEN_FILE, "qwen.tiktoken"}
        idle.discard(next((name for name in MODEL_FILES if name in self.files), ""))
        hashes = {name: hash_file(path) for name, path in self.files.items() if name not in idle}
        return self.kind, hashes or self.name, self.commit, self.pattern, self.special_tokens

    def find(self, name: str) -> Path | None:
        if self.kind != "hub":
            return self.files.get(name)
        return cast(Path | None, hub().model_file(self.name, str(self.commit), name))

    def as_cached(self) -> "Located":
        """With those of its settings that can be had without asking the Hub."""
        if self.kind != "hub":
            return self
        from huggingface_hub import try_to_load_from_cache

        found = {name: try_to_load_from_cache(self.name, name, revision=self.commit) for name in _SETTINGS_FILES}
        return Located("files", self.name, {name: Path(path) for name, path in found.items() if isinstance(path, str)})

    def model_file(self) -> str | None:
        return next(filter(self.find, MODEL_FILES), None)

    def model_path(self) -> Path:
        return next(filter(None, map(self.find, MODEL_FILES)))

    def model_kind(self) -> ModelKind:
        if self.kind in MODEL_KINDS:
            return MODEL_KINDS[self.kind]
        if (file := self.model_file()) is None:
            raise CorpusError(f"{self.name} holds none of {quoted([*MODEL_FILES])}.")
        return next(kind for kind in MODEL_KINDS.values() if file in kind.files)


def locate(setting: "TokenizerSetting", folder: Path, pins: Pins) -> Located:
    if isinstance(setting, str):
        return _by_name(setting, folder, pins)
    parts = setting.model_dump()
    if ranks := parts.pop("ranks", None):
        return Located("ranks", ranks, {"ranks": _existing(folder, ranks)}, **parts)
    files = {"vocab.json": _existing(folder, parts["vocab"]), "merges.txt": _existing(folder, parts["merges"])}
    return Located("files", parts["vocab"], files)


def _by_name(setting: str, folder: Path, pins: Pins) -> Located:
    if setting == "bytes" or setting in ENCODINGS:
        return Located("bytes" if setting == "bytes" else "encoding", setting)
    if "://" in setting:
        raise CorpusError("a tokenizer cannot be a URL. Name its Hub repo as OWNER/NAME, or download it.")
    path = folder / os.path.expanduser(setting)
    if path.is_dir():
        names = *MODEL_FILES, "merges.txt", ADDED_TOKENS_FILE, *_SETTINGS_FILES
        return Located("files", setting, _present(path, names))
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
    beside = _present(path.parent, _SETTINGS_FILES) if path.name == "tokenizer.json" else {}
    roles = {kind.ending: kind.files[0] for kind in MODEL_KINDS.values() if kind.ending is not None}
    role = roles[max(filter(path.name.lower().endswith, roles), key=len)]
    return Located("files", setting, {role: _existing(folder, setting)} | beside)


def _existing(folder: Path, written: str) -> Path:
    path = folder / os.path.expanduser(written)
    if not path.is_file():
        raise CorpusError(f"there is no file {path}. Correct the path.")
    return path


def _present(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    return {name: folder / name for name in names if (folder / name).is_file()}
