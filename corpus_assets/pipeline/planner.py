"""Works out each split's selection, asking for no shard that it can do without."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from corpus_assets.errors import CorpusError, Key
from corpus_assets.pipeline.caps import CapSearch, Supply
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.project import SplitName
from corpus_assets.shards.shard import TokenizedShard, unknown_columns
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Select, Selection
from corpus_assets.store.stage import Stage


class NotBuilt(Exception):
    """Something is missing, and whoever asked only wants to look."""


class Planner(ABC):
    """The builder makes what the way there needs. The inventory only looks for it."""

    makes_selections = True
    """Those that count the way to a cap are made in any case."""

    def __init__(self, finder: Finder) -> None:
        self.finder, self.project, self.store, self.pool = finder, finder.project, finder.store, finder.pool
        self._selections: dict[SplitName, Selection] = {}
        self.selects: dict[str, Select] = {}
        """Every one that was used, those on the way to a cap too."""
        self.marking: dict[str, Stage[Any]] = {}
        """What `drop` and `decontaminate` need, also for selections that are yet to be made."""

    @abstractmethod
    def shards(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]: ...

    @abstractmethod
    def _supply(self) -> AbstractContextManager[Supply]:
        """For one search for a cap."""

    def _selection(self, corpus: str, split: str) -> Selection:
        if (corpus, split) not in self._selections:
            config = self.project.config.corpus(corpus)
            if config.is_mixture:
                self.project.encoding(corpus)
                shards = [shard for source in self._sources(corpus, split) for shard in source.shards]
            else:
                files = self.project.corpus(corpus).files[config.owner(split)]
                shards = self.shards(corpus, files[: self._files_to_cap(corpus, split, files)])
            selection = self._select(corpus, split, shards, may_make=self.makes_selections)
            with self.project.naming(f"{corpus}.splits.{split}"):
                _refuse_empty(selection)
            self._selections[corpus, split] = selection
        return self._selections[corpus, split]

    def _files_to_cap(
        self, corpus: str, split: str, files: Sequence[SourceFile], within: int | None = None
    ) -> int | None:
        """How many of the split's `files` fill it. None if it takes all, or more than the first `within`."""
        config = self.project.config.corpus(corpus)
        if not config.stops_early(split):
            return None

        def select(shards: list[TokenizedShard]) -> Selection:
            return self._select(corpus, split, shards)

        def stored(shards: list[TokenizedShard]) -> Selection | None:
            with suppress(NotBuilt):
                return self._select(corpus, split, shards, may_make=False)
            return None

        with self._supply() as supply:
            criteria, makes_text = self.finder.criteria(corpus, split), self.project.encoding(corpus).reading.makes_text
            search = CapSearch(supply, corpus, files, criteria, select, stored, makes_text=makes_text)
            return search.run(len(files) if within is None else within)

    def _sources(self, corpus: str, split: str) -> list[Selection]:
        ingredients = self.project.config.corpus(corpus).splits[split].mix
        return [self._selection(part.corpus, part.split) for part in ingredients]

    def _select(self, corpus: str, split: str, shards: list[TokenizedShard], *, may_make: bool = True) -> Selection:
        config = self.project.config.corpus(corpus)
        excluded = [self._selection(corpus, other) for other in config.splits[split].exclude]
        stage = Select(self.finder.criteria(corpus, split), shards, excluded, self._sources(corpus, split), self.store)
        self.marking.update((needed.name, needed) for needed in stage.inputs)
        if (result := self.finder.result(stage)) is None:
            # Whoever only looks must not download a benchmark, or search a shard.
            if not (may_make and (self.makes_selections or all(map(self.store.get, stage.inputs)))):
                raise NotBuilt
            with self.project.naming(f"{corpus}.splits.{split}"):
                self.finder.results[stage.name] = result = self.store.ensure(stage, self.pool)
        self.selects[stage.key] = stage
        return Selection(
            corpus, split, config, self.project.encoding(corpus), shards, result, self.store, stage.criteria
        )


def _refuse_empty(selection: Selection) -> None:
    if not selection.tokens:
        for key, problem in unknown_columns(selection.shards).items():
            raise CorpusError(Key(key), f": {problem}. Name a field that exists.")
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in selection.dropped.items())
        why = f"dropped: {dropped}" if dropped else "the files have no rows"
        is_unlucky = selection.options.holdout and "holdout" in selection.dropped
        advice = "Raise its fraction, or add documents" if is_unlucky else "Check the files and options"
        raise CorpusError(f"there are no documents with tokens ({why}). {advice}.")
