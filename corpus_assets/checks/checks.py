"""The checks on a build: their names, and what they found."""

from dataclasses import dataclass
from pathlib import Path

from corpus_assets.errors import CorpusError

DESCRIPTIONS = {
    "index": "Each index is consistent, and matches the size of its .bin.",
    "vocabulary": "Every id is within the vocabulary.",
    "markers": "Each document has its markers, once, in their places.",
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


class FailedChecks(CorpusError):
    def __init__(self, checks: list[Check], shards: Path) -> None:
        faults = "".join(f"\n  {check.name}: {check.detail}" for check in checks if check.is_fault)
        super().__init__(
            f"The build failed its checks and was not published:{faults}\n"
            f"The next run merges afresh. If that fails too, check the machine's memory and disk, and delete {shards}."
        )
        self.checks = checks
