"""Works out each split's selection, asking for no shard that it can do without."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from corpus_assets.errors import CorpusError
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.project import Project, SplitName
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.options import Rules
from corpus_assets.splits.selection import SELECTION, Selection
from corpus_assets.store.store import FORMAT_VERSION, Draft, Facts, Result

if TYPE_CHECKING:
    from corpus_assets.splits.documents import Documents

GetShards = Callable[[str, Sequence[SourceFile]], list[TokenizedShard]]


class NotBuilt(Exception):
    """Something is missing, and whoever asked only wants to look."""


def _mixable(source: Selection) -> "Documents":
    """In a mixture other documents follow the one that the source's cap cut, so it must come with its end."""
    return source.load().uncut() if source.may_lack_a_marker else source.load()


class SelectionStage:
    def __init__(self, project: Project, get_shards: GetShards, *, only_looks: bool = False) -> None:
        self._project, self._get_shards, self._only_looks = project, get_shards, only_looks
        self._selections: dict[SplitName, Selection] = {}
        self.results: dict[str, Result] = {}
        """Every selection used, those on the way to a cap too."""

    def forget(self) -> None:
        self._selections.clear()
        self.results.clear()

    def selection(self, corpus: str, split: str) -> Selection:
        if (corpus, split) not in self._selections:
            config = self._project.config.corpus(corpus)
            if config.is_mixture:
                self._project.recipe(corpus)
                sources = [self.selection(part.corpus, part.split) for part in config.splits[split].mix]
                shards = [shard for source in sources for shard in source.shards]
            else:
                files = self._project.corpus(corpus).files[config.owner(split)]
                shards = self._get_shards(corpus, files[: self.files_to_cap(corpus, split, files)])
            selection = self._select(corpus, split, shards, may_make=not self._only_looks)
            if not selection.tokens:
                dropped = ", ".join(f"{count:,} {reason}" for reason, count in selection.dropped.items())
                with self._project.naming(f"{corpus}.splits.{split}"):
                    why = f"dropped: {dropped}" if dropped else "the files have no rows"
                    is_unlucky = config.splits[split].holdout and "holdout" in selection.dropped
                    advice = "Raise its fraction, or add documents" if is_unlucky else "Check the files and options"
                    raise CorpusError(f"there are no documents with tokens ({why}). {advice}.")
            self._selections[corpus, split] = selection
        return self._selections[corpus, split]

    def files_to_cap(self, corpus: str, split: str, files: Sequence[SourceFile]) -> int | None:
        """How many of `files`, from the first, fill the split. None if it would take more, or takes all."""
        config = self._project.config.corpus(corpus)
        if not config.stops_early(split):
            return None
        rules = Rules.of(config, split)
        drops_some = rules.band or rules.dedup or config.splits[split].exclude
        shards: list[TokenizedShard] = []
        counted: list[Selection] = []
        documents = tokens = 0
        for file in files:
            shards += self._get_shards(corpus, [file])
            documents, tokens = documents + shards[-1].documents, tokens + shards[-1].tokens
            # The sums are an upper bound, so the real count is worth taking only when they say the cap is near.
            if drops_some and rules.is_reached(documents, tokens):
                # Only dedup makes what is kept of one shard depend on the others.
                if rules.dedup:
                    counted = [self._select(corpus, split, [*shards], may_make=True)]
                else:
                    counted += [self._select(corpus, split, [s], may_make=True) for s in shards[len(counted) :]]
                documents, tokens = sum(part.documents for part in counted), sum(part.tokens for part in counted)
            if rules.is_reached(documents, tokens):
                return len(shards)
        return None

    def _select(self, corpus: str, split: str, shards: list[TokenizedShard], *, may_make: bool) -> Selection:
        store, config = self._project.store, self._project.config.corpus(corpus)
        rules, ingredients = Rules.of(config, split), config.splits[split].mix
        excluded = [self.selection(corpus, other) for other in config.splits[split].exclude]
        sources = [self.selection(part.corpus, part.split) for part in ingredients]
        key = key_of(
            FORMAT_VERSION,
            astuple(rules),
            [shard.key for shard in shards],
            sorted(other.result.key for other in excluded),
            [
                (source.result.key, part.weight, part.max_epochs)
                for source, part in zip(sources, ingredients, strict=True)
            ],
            *(["whole documents"] if any(source.may_lack_a_marker for source in sources) else []),
        )

        def make(draft: Draft) -> Facts:
            if not may_make:
                raise NotBuilt
            from corpus_assets.splits.documents import save
            from corpus_assets.splits.mix import mix
            from corpus_assets.splits.selecting import select

            facts: Facts = {}
            unwanted = [other.load() for other in excluded]
            with self._project.naming(f"{corpus}.splits.{split}"):
                if sources:
                    chosen, facts["mixture"] = mix(ingredients, [_mixable(s) for s in sources], rules, unwanted, store)
                else:
                    chosen = select(shards, rules, unwanted, store)
            documents = chosen.documents
            save(documents, draft.folder / SELECTION)
            return facts | {
                "documents": documents.documents,
                "tokens": documents.tokens,
                "dropped": dict(chosen.dropped),
                "pairs": [key_of(FORMAT_VERSION, pair.key()) for pair in documents.pairs(rules.max_file_tokens)],
            }

        if key not in self.results:
            self.results[key] = store.ensure("selections", key, make)
        return Selection(corpus, split, rules, shards, self.results[key], store)
