"""What the stages of matching take and give."""

from typing import NamedTuple, TypedDict

from corpus_assets.formats.manifest import Benchmark, InputFile
from corpus_assets.sources.files import SourceFile

HITS = "hits.npy"


class Rows(TypedDict):
    rows: int


class Hashed(NamedTuple):
    file: SourceFile
    content: str

    @property
    def entry(self) -> InputFile:
        return {"file": self.file.name, "hash": self.content}


class BenchmarkFacts(TypedDict):
    benchmarks: list[Benchmark]
    lengths: list[int]
    """Of the runs in the index."""
    start: int
    """How many of a run's first words are looked up before the rest."""
