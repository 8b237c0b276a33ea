"""The checks on a build: their names, and what they found."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import CHECKS, FORMAT_VERSION, as_json

DESCRIPTIONS = {
    "index": "Each index is consistent, and matches the size of its .bin.",
    "vocabulary": "Every id is within the vocabulary.",
    "markers": "Each document has its markers, once, in their places.",
    "masks": "Each mask has a 0 or 1 for every token, and each conversation something to train on.",
    "counts": "The manifest's counts add up, and match the files.",
    "hashes": "Each file has the hash that the manifest gives.",
    "sources": "Sampled documents, encoded again from their source files, give the same ids.",
    "overlap": "No validation document occurs word for word in another split.",
}
# This one describes the data. The others describe a fault, which stops a build from being published.
ADVISORY = "overlap"


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None
    """None if there was nothing to check against."""
    detail: str

    @property
    def is_fault(self) -> bool:
        return self.passed is False and self.name != ADVISORY

    @property
    def verdict(self) -> str:
        return "FAILED" if self.is_fault else {True: "ok", False: "warning", None: "skipped"}[self.passed]


@dataclass(frozen=True)
class Record:
    """`checks.json`."""

    folder: str | None
    config_folder: str
    engines: list[str]
    checks: list[Check]

    def as_json(self) -> bytes:
        return as_json({"format_version": FORMAT_VERSION, **asdict(self)})


def read_record(build: Path) -> Record:
    found = json.loads((build / CHECKS).read_bytes())
    return Record(found.get("folder"), found["config_folder"], found["engines"], [Check(**c) for c in found["checks"]])


class Findings(TypedDict):
    """Of a look at every token of a pair."""

    hash: str
    least_id: int
    largest_id: int
    unmarked: int
    """Documents whose markers are not in their places."""
    first_unmarked: int | None
    eod_in_text: int


class PairFacts(TypedDict):
    documents: int
    tokens: int
    truncated: list[int]
    scan: Findings
    trained_tokens: NotRequired[int]


class FailedChecks(CorpusError):
    def __init__(self, checks: list[Check], shards: Path) -> None:
        faults = "".join(f"\n  {check.name}: {check.detail}" for check in checks if check.is_fault)
        super().__init__(
            f"The build failed its checks and was not published:{faults}\n"
            f"The next run merges afresh. If that fails too, check the machine's memory and disk, and delete {shards}."
        )
        self.checks = checks
