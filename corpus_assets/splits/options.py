"""The options that decide what a split holds, in the form that goes into its key."""

from dataclasses import dataclass

from corpus_assets.config import CorpusConfig


@dataclass(frozen=True)
class Rules:
    band: tuple[float, float] | None = None
    """Each document's hash is a draw from 0 to 1. A holdout and the split it is carved from take disjoint bands."""
    dedup: bool = False
    shuffle: int | None = None
    max_tokens: int | None = None
    max_documents: int | None = None
    max_file_tokens: int | None = None

    @classmethod
    def of(cls, corpus: CorpusConfig, split: str) -> "Rules":
        config, start, bands = corpus.splits[split], 0.0, {}
        for name, fraction in corpus.holdouts(corpus.owner(split)).items():
            bands[name] = (start, start := start + fraction)
        band = bands.get(split, (start, 1.0)) if bands else None
        return cls(band, config.dedup, config.shuffle, config.max_tokens, config.max_documents, config.max_file_tokens)

    def is_reached(self, documents: int, tokens: int) -> bool:
        return documents >= (self.max_documents or float("inf")) or tokens >= (self.max_tokens or float("inf"))
