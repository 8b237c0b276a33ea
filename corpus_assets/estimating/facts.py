"""What an estimate starts from, and what it says. docs/estimates.md describes the JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict

from corpus_assets.config import Config
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Selection
from corpus_assets.store.stage import Stage
from corpus_assets.store.store import Store


class Stock(Protocol):
    """A project's files, and what its store holds of them."""

    config: Config
    store: Store
    needed: dict[tuple[str, str], SourceFile]
    """By corpus and name: the files that are needed for certain."""

    @property
    def selections(self) -> Mapping[tuple[str, str], Selection]:
        """By corpus and split: those that are made."""

    def files(self, corpus: str, split: str) -> list[SourceFile]: ...

    def encoding(self, corpus: str) -> Encoding: ...

    def peek(self, corpus: str, file: SourceFile) -> TokenizedShard | None: ...

    def path_of(self, file: SourceFile) -> Path | None:
        """Where the file or its download lies."""

    def has(self, stage: Stage[Any]) -> bool: ...


class Goal(NamedTuple):
    """What a run is to make."""

    corpus: str
    splits: list[str]
    exports: list[str]
    merges: bool = True

    @classmethod
    def whole(cls, config: Config, corpus: str) -> "Goal":
        return cls(corpus, [*config.corpus(corpus).splits], [*config.corpus(corpus).export])


Share = TypedDict(
    "Share",
    {"from": str, "tokens": int, "available_tokens": int, "epochs": float | None, "can_be_met": bool | None},
)


class SplitEstimate(TypedDict):
    documents: int
    tokens: int
    mixture: NotRequired[list[Share]]


class Estimate(TypedDict):
    documents: int
    tokens: int
    download_bytes: int
    disk_bytes: int
    """The most that the build adds to the disk at any time."""
    least_disk_bytes: int
    """The part of that which is beyond doubt."""
    kept_bytes: int
    """What it has added in the end."""
    free_bytes: int | None
    seconds: float
    splits: dict[str, SplitEstimate]
    unsampled_files: int
    """These are left out of all but the download."""
    notes: list[str]
