"""Builds any stage of any corpus, and whatever that stage lacks."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from corpus_assets.errors import CorpusError, DamagedResult
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.pipeline.dataset import Dataset, Merged, Parts, Plan, export_key, tokenization_of
from corpus_assets.pipeline.head_start import HeadStart
from corpus_assets.pipeline.project import Project, SplitName
from corpus_assets.pipeline.publish import find_published, publish
from corpus_assets.pipeline.selection_stage import SelectionStage
from corpus_assets.pipeline.shard_stage import ShardStage
from corpus_assets.pipeline.survey import Survey
from corpus_assets.shards.shard import TokenizedShard, counts_key
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.options import Rules
from corpus_assets.splits.selection import Selection
from corpus_assets.store.store import Draft, Facts, Result
from corpus_assets.workers.pool import Pool, open_pool
from corpus_assets.workers.progress import Progress

P = ParamSpec("P")
R = TypeVar("R")


def _mending(stage: "Callable[Concatenate[Builder, P], R]") -> "Callable[Concatenate[Builder, P], R]":
    """Runs a stage again, without the result that it found damaged."""

    @functools.wraps(stage)
    def mended(builder: "Builder", /, *arguments: P.args, **options: P.kwargs) -> R:
        discarded = set()
        while True:
            try:
                return stage(builder, *arguments, **options)
            except DamagedResult as damage:
                if damage.folder in discarded:
                    raise
                discarded.add(damage.folder)
                builder.discard(damage.folder)

    return mended


class Builder:
    """One run's view of the store. It remembers what it found and made, so each result says if this run reused it."""

    def __init__(self, project: Project, pool: Pool) -> None:
        self.project, self.pool, self.store = project, pool, project.store
        self.shards = ShardStage(project, pool, functools.cache(self._wanted_by_others))
        self.selections = SelectionStage(project, self.shards.build)
        self._results: dict[Path, Result] = {}
        self._started: dict[SplitName, HeadStart] = {}

    def survey(self, corpus: str) -> Survey:
        return Survey(self.project, self.shards, corpus)

    def discard(self, folder: Path) -> None:
        self.pool.progress.say(f"{folder} is damaged, and will be made again.", warning=True)
        self.store.discard(folder)
        self.shards.forget(folder)
        self.selections.forget()
        self._results.pop(folder, None)

    @_mending
    def needed(self, corpus: str, shard: str) -> list[SourceFile]:
        """A partition's files that lie before every cap. Finding out may take tokenizing the files before them."""
        self._refuse_wrong_exports(corpus)
        listed = self.project.corpus(corpus)
        partition = listed.partition(shard)
        if not all(listed.config.stops_early(split) for split in listed.readers(partition.split)):
            return partition.files
        files = listed.files[partition.split]
        before = files[: partition.last]
        counts = [self.selections.files_to_cap(corpus, split, before) for split in listed.readers(partition.split)]
        if None in counts:
            return partition.files
        wanted = {file.name for file in files[: max(count or 0 for count in counts)]}
        return [file for file in partition.files if file.name in wanted]

    @_mending
    def tokenized(self, corpus: str, files: list[SourceFile]) -> list[TokenizedShard]:
        self._refuse_wrong_exports(corpus)
        return self.shards.build(corpus, files)

    @_mending
    def counts(self, corpus: str, files: list[SourceFile]) -> Result:
        return self._counts(self.tokenized(corpus, files))

    @_mending
    def selection(self, corpus: str, split: str) -> Selection:
        return self._selections(corpus, [split])[split]

    @_mending
    def histogram(self, corpus: str, split: str) -> Result:
        return self._histogram(self.selection(corpus, split))

    @_mending
    def pairs(self, corpus: str, split: str) -> dict[str, Result]:
        with self._head_starts(corpus, [split]):
            return self._pairs(self._selections(corpus, [split])[split])

    @_mending
    def merged(self, corpus: str, split: str) -> Merged:
        return Merged(self.pairs(corpus, split), self._origins(self.selection(corpus, split)))

    @_mending
    def export(self, corpus: str, split: str, layout: str) -> Result:
        return self._export(self.selection(corpus, split), layout)

    @_mending
    def dataset(self, corpus: str) -> Dataset:
        splits = [*self.project.config.corpus(corpus).splits]
        with self._head_starts(corpus, splits):
            return self._dataset(Plan(self.project, corpus, self._selections(corpus, splits)))

    def _dataset(self, plan: Plan) -> Dataset:
        corpus, selections = plan.corpus, plan.selections.items()
        plan.refuse_absent_fields()

        def describe() -> None:
            for _, selection in selections:
                self._histogram(selection)
            self._overlaps(plan)
            for name in self.project.sources_of(corpus):
                for partition in self.project.corpus(name).partitions.values():
                    if files := [file for file in partition.files if self.shards.was_used(name, file)]:
                        self._counts(self.shards.build(name, files))

        def merge() -> None:
            for _, selection in selections:
                self._pairs(selection)
                self._origins(selection)

        self.pool.side_by_side([merge, describe])
        parts = Parts(
            {split: Merged(self._pairs(selection), self._origins(selection)) for split, selection in selections},
            {split: self._histogram(selection) for split, selection in selections},
            {(layout, split): self._export(s, layout) for layout in plan.config.export for split, s in selections},
            self._overlaps(plan),
        )
        used = [*self.selections.results.values()]
        return find_published(self.pool, plan, parts, used) or publish(self.pool, plan, parts, used)

    @contextmanager
    def _head_starts(self, corpus: str, splits: list[str]) -> Iterator[None]:
        listed = self.project.corpus(corpus)
        for split in splits if self.pool.is_local else ():
            if (
                len(listed.files.get(split, ())) > 1
                and Rules.of(listed.config, split) == Rules()
                and not listed.config.splits[split].exclude
            ):
                self._started[corpus, split] = HeadStart(
                    self.project, self.pool, self.shards, corpus, listed.files[split]
                )
        self.shards.watchers = [start.notice for start in self._started.values()]
        try:
            yield
        finally:
            self.shards.watchers = []
            while self._started:
                self._started.popitem()[1].close()

    def _selections(self, corpus: str, splits: list[str]) -> dict[str, Selection]:
        project = self.project
        project.recipe(corpus)
        self._refuse_wrong_exports(corpus)
        # Files that are needed whatever the others hold go to the pool together, so that no core waits between splits.
        certain: dict[str, dict[str, list[SourceFile]]] = {}
        for name, split in project.upstream(corpus, *splits):
            config = project.config.corpus(name)
            if not (config.is_mixture or config.stops_early(split)):
                files = project.corpus(name).files[config.owner(split)]
                certain.setdefault(name, {})[config.owner(split)] = files
                if config.splits[split].shuffle is not None and not all(self.shards.find(name, f) for f in files):
                    self.pool.progress.say(f"{name}/{split} is shuffled, so it needs every shard.")
        for name, lists in certain.items():
            self.shards.build(name, [file for files in lists.values() for file in files])
        return {split: self.selections.selection(corpus, split) for split in splits}

    def _ensure(self, kind: str, key: str, make: Callable[[Draft], Facts]) -> Result:
        folder = self.store.root / kind / key
        if folder not in self._results:
            self._results[folder] = self.store.ensure(kind, key, make, self.pool.check)
        return self._results[folder]

    def _counts(self, shards: list[TokenizedShard]) -> Result:
        def make(_: Draft) -> Facts:
            from corpus_assets.outputs.statistics import count_shards

            return count_shards(shards)

        return self._ensure("counts", counts_key(shards), make)

    def _histogram(self, selection: Selection) -> Result:
        every = self.project.config.corpus(selection.corpus).snapshot_every

        def make(draft: Draft) -> Facts:
            from corpus_assets.outputs.statistics import describe_split

            return describe_split(self.pool, selection, every, draft)

        result = self._ensure("histograms", selection.histogram_key(every), make)
        for name in result.files:
            result.checked(name)
        return result

    def _pairs(self, selection: Selection) -> dict[str, Result]:
        folders = {name: self.store.root / "pairs" / key for name, key in selection.pair_keys.items()}
        for folder in folders.values():
            if folder not in self._results and (found := self.store.get("pairs", folder.name)):
                self._results[folder] = found
        if not all(folder in self._results for folder in folders.values()):
            from corpus_assets.outputs.pairs import merge_pairs

            recipe = self.project.recipe(selection.corpus)
            start = self._started.get((selection.corpus, selection.split))
            for result in merge_pairs(self.pool, selection, recipe, start):
                self._results.setdefault(result.folder, result)
        return {name: self._results[folder] for name, folder in folders.items()}

    def _origins(self, selection: Selection) -> Result:
        def make(draft: Draft) -> Facts:
            from corpus_assets.outputs.pairs import write_origins

            return write_origins(self.pool, selection, draft)

        return self._ensure("origins", selection.origins_key, make)

    def _overlaps(self, plan: Plan) -> Result:
        def make(_: Draft) -> Facts:
            from corpus_assets.outputs.overlap import find_overlaps

            return find_overlaps(self.pool, plan.selections)

        return self._ensure("overlaps", plan.overlaps_key, make)

    def _export(self, selection: Selection, layout: str) -> Result:
        recipe = self.project.recipe(selection.corpus)

        def make(draft: Draft) -> Facts:
            from corpus_assets.outputs.export import write_export

            pairs, origins = [*self._pairs(selection).values()], self._origins(selection)
            draft.restart_clock()
            return write_export(self.pool, layout, selection, pairs, origins, recipe, draft)

        return self._ensure("exports", export_key(selection, layout, recipe), make)

    def _refuse_wrong_exports(self, corpus: str) -> None:
        """Comes before any tokenizing, since the remedy changes every token file."""
        config = self.project.config.corpus(corpus)
        for layout in config.export:
            if refusal := EXPORTS[layout].refusal(tokenization_of(self.project.recipe(corpus))):
                if config.is_mixture:
                    refusal += " A mixture takes its tokenizer and markers from the corpora it draws on."
                if len(config.export) > 1:
                    refusal += " Exports that need different settings each need a corpus of their own."
                raise CorpusError(f"corpora.{corpus}.export: {layout} {refusal}")

    def _wanted_by_others(self, corpus: str) -> set[str | None]:
        """The downloads that another corpus keeps, or has yet to tokenize."""
        wanted = set()
        for name, config in self.project.config.corpora.items():
            is_remote = any("://" in entry.glob for split in config.splits.values() for entry in split.files)
            if name != corpus and is_remote:
                # A corpus that cannot be listed now must not stop this one.
                with suppress(CorpusError):
                    survey = Survey(self.project, ShardStage(self.project, self.pool, lambda _: set()), name)
                    files = survey.needed.values() if config.keep_raw else (file for _, file in survey.missing)
                    wanted |= {file.content for file in files}
        return wanted


@contextmanager
def open_builder(project: Project, progress: Progress, *, on_cluster: bool = True) -> Iterator[Builder]:
    config, root = project.config, project.store.root
    cluster = config.cluster if on_cluster else None
    slots = None if project.store.is_read_only else root / "locks"
    with project.store.in_use(), open_pool(config.workers, progress, cluster, root / "locks", slots) as pool:
        yield Builder(project, pool)
