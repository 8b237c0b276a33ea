"""The keys, partitions and dependencies of one corpus's assets, as the steps describe them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import dagster as dg

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.corpus import Partition
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import BY_SHARD, SHARD_STEPS, Step, split_steps
from corpus_assets.workers.progress import Progress


@dataclass(frozen=True)
class Options:
    """What the caller decides, and the config does not."""

    prefix: tuple[str, ...] = ()
    deps: Mapping[str, Sequence[dg.AssetKey]] = field(default_factory=dict)
    automation_condition: dg.AutomationCondition[Any] | None = None
    progress: Progress | None = None
    """In place of Dagster's log."""


class Node(NamedTuple):
    """One partition of one asset."""

    corpus: str
    step: str
    partition: str


class _Shards(dg.StaticPartitionsDefinition):
    """Lets a run start with any key. Files come and go after loading, so only the run can tell if it has a shard."""

    def has_partition_key(self, partition_key: str, *_: Any, **__: Any) -> bool:
        return True

    def get_partition_keys_in_range(self, partition_key_range: dg.PartitionKeyRange) -> Sequence[str]:
        if partition_key_range.start == partition_key_range.end:
            return [partition_key_range.start]
        return super().get_partition_keys_in_range(partition_key_range)


@dataclass(frozen=True)
class Graph:
    project: Project
    corpus: str
    options: Options

    @property
    def config(self) -> CorpusConfig:
        return self.project.config.corpus(self.corpus)

    @property
    def identifier(self) -> str:
        """The corpus's name as Dagster allows it for groups, jobs and schedules."""
        return re.sub(r"[^A-Za-z0-9_]", "_", "_".join((*self.options.prefix, self.corpus)))

    @property
    def resource_key(self) -> str:
        """One for each corpus, so that the definitions of several configs merge."""
        return f"corpus_{self.identifier}"

    @cached_property
    def steps(self) -> dict[str, Step[Any]]:
        steps: list[Step[Any]] = [*(() if self.config.is_mixture else SHARD_STEPS), *split_steps(self.config)]
        return {step.name: step for step in steps}

    @cached_property
    def code_versions(self) -> dict[str, str]:
        return code_versions(self.project, self.corpus)

    @cached_property
    def upstream(self) -> list[dg.AssetKey]:
        """The user's assets. Each of ours names them, since a run orders its assets only through those selected."""
        corpora = [self.corpus, *(name for name, _ in self.project.upstream(self.corpus, *self.config.splits))]
        return sorted({key for name in corpora for key in self.options.deps.get(name, ())})

    @cached_property
    def listing_problem(self) -> str | None:
        try:
            for name in self.project.sources_of(self.corpus):
                self.project.corpus(name)
        except CorpusError as problem:
            return str(problem)
        return None

    def key(self, name: str, corpus: str | None = None) -> dg.AssetKey:
        return dg.AssetKey([*self.options.prefix, corpus or self.corpus, name])

    def spec(self, name: str, description: str, deps: Sequence[dg.AssetDep] = (), **more: Any) -> dg.AssetSpec:
        upstream = [dg.AssetDep(key, partition_mapping=dg.AllPartitionMapping()) for key in self.upstream]
        return dg.AssetSpec(
            self.key(name),
            description=description,
            deps=[*deps, *upstream],
            group_name=self.identifier,
            code_version=self.code_versions.get(name),
            kinds={"file"},
            **more,
        )

    def op_name(self, name: str) -> str:
        return self.key(name).to_python_identifier()

    def shards(self, corpus: str) -> dict[str, Partition]:
        return {} if self.listing_problem else self.project.corpus(corpus).partitions

    def partitions(self, step: str) -> dg.StaticPartitionsDefinition:
        if step in BY_SHARD:
            return _Shards([*self.shards(self.corpus)])
        return dg.StaticPartitionsDefinition([*self.config.splits])

    def parents(self, step: str, partition: str) -> list[Node]:
        """A split's parents among the shards are all that decide what it holds, in any corpus."""
        if (after := self.steps[step].after) is None:
            return []
        if (after in BY_SHARD) == (step in BY_SHARD):
            return [Node(self.corpus, after, partition)]
        return [
            Node(corpus, after, key)
            for corpus, owner in self.project.owners(self.corpus, partition)
            for key, shard in self.shards(corpus).items()
            if shard.split == owner
        ]

    def parent_keys(self, step: str) -> list[dg.AssetKey]:
        """Our partitioned assets that an asset depends on."""
        if step == "dataset":
            return [self.key(each.name) for each in split_steps(self.config)]
        if (after := self.steps[step].after) is None:
            return []
        if (after in BY_SHARD) == (step in BY_SHARD):
            return [self.key(after)]
        return [self.key(after, corpus) for corpus in self.project.sources_of(self.corpus)]

    def dependencies(self, step: str) -> list[dg.AssetDep]:
        if step in BY_SHARD or self.steps[step].after not in BY_SHARD:
            return [dg.AssetDep(key) for key in self.parent_keys(step)]
        splits_by_shard: dict[dg.AssetKey, dict[str, list[str]]] = {key: {} for key in self.parent_keys(step)}
        for split in self.config.splits:
            for parent in self.parents(step, split):
                splits_by_shard[self.key(parent.step, parent.corpus)].setdefault(parent.partition, []).append(split)
        return [
            dg.AssetDep(key, partition_mapping=dg.StaticPartitionMapping(mapping))
            for key, mapping in splits_by_shard.items()
        ]
