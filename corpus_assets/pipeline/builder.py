"""Builds any step of any corpus, and whatever that step lacks."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from corpus_assets.errors import DamagedResult
from corpus_assets.estimating.facts import Goal
from corpus_assets.estimating.room import check_room, is_tight
from corpus_assets.pipeline.caps import Supply
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.inventory import Inventory
from corpus_assets.pipeline.plan import Plan
from corpus_assets.pipeline.planner import Planner
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import Dataset, publish
from corpus_assets.pipeline.steps import HISTOGRAM, ShardStep, Step, export_step
from corpus_assets.pipeline.tokenizing import Tokenizing
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Stage
from corpus_assets.workers.cluster import open_pool
from corpus_assets.workers.progress import Progress

P = ParamSpec("P")
R = TypeVar("R")
Stages = Sequence[Stage[Any]]


def _mending(method: "Callable[Concatenate[Builder, P], R]") -> "Callable[Concatenate[Builder, P], R]":
    """Starts over, without the result that was found damaged."""

    @functools.wraps(method)
    def mended(builder: "Builder", /, *arguments: P.args, **options: P.kwargs) -> R:
        discarded = set()
        while True:
            try:
                return method(builder, *arguments, **options)
            except DamagedResult as damage:
                if damage.folder in discarded:
                    raise
                discarded.add(damage.folder)
                builder.pool.progress.say(f"{damage.folder} is damaged, and will be made again.", warning=True)
                builder.store.discard(damage.folder)
                builder.finder.forget(damage.folder)
                builder._selections.clear()

    return mended


class Builder(Planner):
    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        self.tokenizing = Tokenizing(finder)

    @_mending
    def needed(self, corpus: str, shard: str) -> list[SourceFile]:
        """A partition's files that lie before every cap. Finding out may take tokenizing the files before them."""
        self.project.refuse_wrong_exports(corpus)
        listed = self.project.corpus(corpus)
        partition = listed.partition(shard)
        if not all(listed.config.stops_early(split) for split in listed.readers(partition.split)):
            return partition.files
        files = listed.files[partition.split]
        counts = [self._files_to_cap(corpus, split, files, partition.last) for split in listed.readers(partition.split)]
        if None in counts:
            return partition.files
        wanted = {file.name for file in files[: max(count or 0 for count in counts)]}
        return [file for file in partition.files if file.name in wanted]

    @_mending
    def tokenized(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        self.project.refuse_wrong_exports(corpus)
        return self.shards(corpus, files)

    @_mending
    def selection(self, corpus: str, split: str) -> Selection:
        return self._plan(corpus, [split]).selections[split]

    @_mending
    def shard_step(self, step: ShardStep, corpus: str, files: Sequence[SourceFile]) -> list[Result[Any]]:
        return self._results([step.stages(self.tokenized(corpus, files))])

    @_mending
    def split_step(self, step: Step[Selection], corpus: str, split: str) -> list[Result[Any]]:
        exports = [each for each in self.project.config.corpus(corpus).export if export_step(each).name == step.name]
        goal = Goal(corpus, [split], exports, merges=step is not HISTOGRAM)
        with self.tokenizing.first(functools.partial(self._check_room, goal)):
            steps = [step.stages(self.selection(corpus, split))]
        return self._reached(goal, steps)

    @_mending
    def dataset(self, corpus: str) -> Dataset:
        goal = Goal.whole(self.project.config, corpus)
        with self.tokenizing.first(functools.partial(self._check_room, goal)):
            plan = self._plan(corpus, goal.splits)
        plan.refuse_doubtful_config()
        steps = plan.steps(self.finder.shards)
        self._reached(goal, steps)
        stages = [*itertools.chain(*steps), *self.selects.values()]
        return publish(self.pool, plan, stages, self.finder.results)

    def shards(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        return self.tokenizing.shards(corpus, files)

    def _supply(self) -> AbstractContextManager[Supply]:
        return self.tokenizing.running_ahead()

    def _plan(self, corpus: str, splits: list[str]) -> Plan:
        project = self.project
        project.refuse_wrong_exports(corpus)
        # Files that are needed whatever the others hold go to the pool together, so that no core waits between splits.
        certain: dict[str, dict[str, list[SourceFile]]] = {}
        for name, split in project.upstream(corpus, *splits):
            config = project.config.corpus(name)
            if not (config.is_mixture or config.stops_early(split)):
                files = project.corpus(name).files[config.owner(split)]
                certain.setdefault(name, {})[config.owner(split)] = files
                if config.splits[split].shuffle is not None and not all(self.finder.shard(name, f) for f in files):
                    self.pool.progress.say(f"{name}/{split} is shuffled, so it needs every shard.")
        for name, lists in certain.items():
            self.shards(name, [file for files in lists.values() for file in files])
        return Plan(project, corpus, {split: self._selection(corpus, split) for split in splits})

    def _reached(self, goal: Goal, steps: Sequence[Stages]) -> list[Result[Any]]:
        # By now the tokens are counted, so the check is exact.
        if any(stage.writes_tokens and not self.finder.result(stage) for stages in steps for stage in stages):
            self._check_room(goal)
        return self._results(steps)

    def _check_room(self, goal: Goal) -> None:
        project = self.project
        sources = [(c, split, project.corpus(c).files[split]) for c, split in project.owners(goal.corpus, *goal.splits)]
        if is_tight(project.config, goal, sources, project.encoding(goal.corpus).width):
            stock = functools.partial(Inventory, Finder(project, self.pool), goal.corpus, goal.splits)
            if warning := check_room(stock, goal):
                self.tokenizing.say_once(goal.corpus, "room", warning, warning=True)

    def _results(self, steps: Sequence[Stages]) -> list[Result[Any]]:
        missing = [[stage for stage in stages if not self.finder.result(stage)] for stages in steps]
        groups = [[*group] for stages in missing for _, group in itertools.groupby(stages, type)]
        if later := [group for group in groups if group[0].inputs]:
            groups = [group for group in groups if not group[0].inputs]
            self._results([*groups, *(stage.inputs for group in later for stage in group)])
            groups = later
        lanes = [[group for group in groups if group[0].writes_tokens == writes] for writes in (True, False)]
        self.pool.side_by_side([functools.partial(self._make, lane) for lane in lanes if lane])
        return [self.finder.results[stage.name] for stages in steps for stage in stages]

    def _make(self, groups: Sequence[Stages]) -> None:
        def make(stage: Stage[Any]) -> None:
            self.finder.results.setdefault(stage.name, self.store.ensure(stage, self.pool, self.finder.results))

        for group in groups:
            if missing := [stage for stage in group if not self.finder.result(stage)]:
                with missing[0].together(self.pool, missing) as ready:
                    self.pool.side_by_side([functools.partial(make, stage) for stage in ready])
                self.pool.progress.made()


@contextmanager
def open_finder(project: Project, progress: Progress | None = None, cluster: str | None = None) -> Iterator[Finder]:
    store, workers = project.store, project.config.workers
    locks = store.root / "locks"
    with (
        store.in_use(),
        open_pool(workers, progress or Progress(), cluster, locks, None if store.is_read_only else locks) as pool,
    ):
        yield Finder(project, pool)


@contextmanager
def open_builder(project: Project, progress: Progress) -> Iterator[Builder]:
    with open_finder(project, progress, project.config.cluster) as finder:
        yield Builder(finder)
