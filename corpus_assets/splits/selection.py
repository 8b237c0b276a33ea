"""Which documents a split holds, and the stage that decides it."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from corpus_assets.config import CorpusConfig, SplitConfig
from corpus_assets.formats.manifest import Drawn
from corpus_assets.hashing import key_of
from corpus_assets.matching.stages import Contaminated, Listed, with_inputs
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.splits.criteria import Criteria, Hits
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, Stage
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

if TYPE_CHECKING:
    from corpus_assets.splits.documents import Documents

SELECTION = "selection.npz"


class SelectionFacts(TypedDict):
    documents: int
    tokens: int
    dropped: dict[str, int]
    pairs: list[str]
    """For each pair, a hash that follows from its documents alone."""
    mixture: NotRequired[list[Drawn]]
    hits: NotRequired[list[Hits]]
    level: NotRequired[int]
    """Of a mixture: how many shuffled mixtures its documents have been through, at most."""


@dataclass(frozen=True)
class Selection:
    corpus: str
    split: str
    config: CorpusConfig
    encoding: Encoding
    shards: Sequence[TokenizedShard]
    result: Result[SelectionFacts]
    store: Store
    criteria: Criteria
    _loading: threading.Lock = field(default_factory=threading.Lock, compare=False)

    @property
    def options(self) -> SplitConfig:
        return self.config.splits[self.split]

    @property
    def documents(self) -> int:
        return self.result.facts["documents"]

    @property
    def tokens(self) -> int:
        return self.result.facts["tokens"]

    @property
    def has_masks(self) -> bool:
        return any(shard.has_masks for shard in self.shards)

    @property
    def may_lack_a_marker(self) -> bool:
        """A conversation's last marker is the token that ends its last turn."""
        return self.tokens == self.options.max_tokens and bool(
            self.encoding.markers.after or self.encoding.reading.chat
        )

    @property
    def rows(self) -> int | None:
        """Rows read, which a mixture does not have: it takes documents from splits, some more than once."""
        return None if self.options.mix else sum(shard.result.facts["rows"] for shard in self.shards)

    @property
    def dropped(self) -> dict[str, int]:
        dropped = Counter(self.result.facts["dropped"])
        for shard in () if self.options.mix else self.shards:
            dropped.update(shard.result.facts["dropped"])
        return dict(sorted(dropped.items()))

    def load(self) -> "Documents":
        with self._loading:
            return self._documents

    @cached_property
    def _documents(self) -> "Documents":
        from corpus_assets.splits.saving import load

        return load(self.result.checked(SELECTION), self.shards)


@dataclass(frozen=True)
class Select(Stage[SelectionFacts]):
    kind = "selections"
    criteria: Criteria
    shards: Sequence[TokenizedShard]
    excluded: Sequence[Selection]
    sources: Sequence[Selection]
    """Of a mixture."""
    store: Store

    @cached_property
    def key(self) -> str:
        ingredients = zip(self.sources, self.criteria.options.mix, strict=True)
        return key_of(
            self.version,
            self.criteria.key_parts,
            [shard.key for shard in self.shards],
            sorted(other.result.key for other in self.excluded),
            [(source.result.key, part.weight, part.max_epochs) for source, part in ingredients],
            *(["whole documents"] if any(source.may_lack_a_marker for source in self.sources) else []),
            *([] if self.criteria.options.shuffle is None else ["shuffled by hash"]),
        )

    @cached_property
    def inputs(self) -> list[Stage[Any]]:
        """Its rules make these when they come to them."""
        listing, benchmarks = self.criteria.listing, self.criteria.benchmarks
        listed = [Listed(self.store, shard, listing) for shard in self.shards] if listing else []
        contaminated = [Contaminated(self.store, shard, benchmarks) for shard in self.shards] if benchmarks else []
        return with_inputs([*listed, *contaminated])

    def make(self, pool: Pool, draft: Draft) -> SelectionFacts:
        from corpus_assets.splits.saving import save
        from corpus_assets.splits.scratch import open_scratch
        from corpus_assets.splits.selecting import select

        # In a mixture other documents follow the one that a source's cap cut, so that must come with its end.
        sources = [source.load().uncut() if source.may_lack_a_marker else source.load() for source in self.sources]
        excluded = [other.load() for other in self.excluded]
        seed = self.criteria.options.shuffle
        level = max((source.result.facts.get("level", 0) for source in self.sources), default=0)
        if sources and seed is not None:
            # The start of a source with the same seed has the lowest hashes, and would all come first again.
            level += 1
            seed += level << 32
        with open_scratch(pool, self.store) as scratch:
            documents, dropped, drawn, hits = select(scratch, self.criteria, seed, self.shards, sources, excluded)
            save(documents, draft.folder / SELECTION)
            pairs = [key_of(1, pair.key()) for pair in documents.pairs(self.criteria.options.max_file_tokens)]
        facts = SelectionFacts(documents=documents.documents, tokens=documents.tokens, dropped=dropped, pairs=pairs)
        if drawn:
            facts["mixture"] = drawn
        if hits:
            facts["hits"] = hits
        if level:
            facts["level"] = level
        return facts
