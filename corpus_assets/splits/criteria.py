"""The options that decide what a split holds."""

from dataclasses import dataclass
from typing import TypedDict

from corpus_assets.config import CorpusConfig, SplitConfig
from corpus_assets.formats.manifest import Benchmark, Excerpts
from corpus_assets.matching.stages import Benchmarks, DropList

# These say where the documents come from, and reach a key through the files and splits that they name.
_SOURCES = {"files", "ignore", "holdout", "mix", "exclude", "decontaminate"}
_ALWAYS_IN_KEY = ("dedup", "shuffle", "max_tokens", "max_documents", "max_file_tokens")


class Hits(TypedDict):
    """What `decontaminate` dropped for one benchmark."""

    benchmark: Benchmark
    documents: int
    examples: list[tuple[int, Excerpts]]
    """Each with the number of its shard."""


@dataclass(frozen=True)
class Criteria:
    options: SplitConfig
    band: tuple[float, float] | None
    """Each document's hash is a draw from 0 to 1. A holdout and the split it is carved from take disjoint bands."""
    listing: DropList | None
    benchmarks: Benchmarks | None

    @classmethod
    def of(
        cls, corpus: CorpusConfig, split: str, listing: DropList | None, benchmarks: Benchmarks | None
    ) -> "Criteria":
        start, bands = 0.0, {}
        for name, fraction in corpus.holdouts(corpus.owner(split)).items():
            bands[name] = (start, start := start + fraction)
        return cls(corpus.splits[split], bands.get(split, (start, 1.0)) if bands else None, listing, benchmarks)

    @property
    def key_parts(self) -> list[object]:
        return [self.band, *(getattr(self.options, name) for name in _ALWAYS_IN_KEY), *self._further_options]

    @property
    def may_drop(self) -> bool:
        return bool(self.band or self.options.dedup or self.options.exclude or self._further_options)

    @property
    def _further_options(self) -> list[tuple[str, object]]:
        """Any other option joins the key by itself, and only where it is set."""
        given = self.options.model_dump(mode="json", exclude={*_SOURCES, *_ALWAYS_IN_KEY}, exclude_defaults=True)
        given |= {stage.kind: stage.key for stage in (self.listing, self.benchmarks) if stage}
        return sorted(given.items())

    def is_reached(self, documents: int, tokens: int) -> bool:
        most_documents, most_tokens = self.options.max_documents, self.options.max_tokens
        return bool((most_documents and documents >= most_documents) or (most_tokens and tokens >= most_tokens))
