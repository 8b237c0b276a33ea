"""The keys, partitions and dependencies of one corpus's assets, as the steps describe them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import dagster as dg

from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import BY_SHARD, SHARD_STEPS, Step, split_steps

CODE_VERSION = "1"


class _Identity(TypedDict):
    key: dg.AssetKey
    group_name: str
    code_version: str


class Node(NamedTuple):
    """One partition of one asset."""

    corpus: str
    step: str
    partition: str

    @property
    def key(self) -> dg.AssetKey:
        return dg.AssetKey([self.corpus, self.step])


@dataclass(frozen=True)
class Graph:
    project: Project
    corpus: str

    @property
    def identifier(self) -> str:
        """The corpus's name as Dagster allows it for groups, jobs and schedules."""
        return self.corpus.replace("-", "_")

    @cached_property
    def steps(self) -> dict[str, Step[Any]]:
        config = self.project.config.corpus(self.corpus)
        steps: list[Step[Any]] = [*(() if config.is_mixture else SHARD_STEPS), *split_steps(config)]
        return {step.name: step for step in steps}

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.corpus, name])

    def asset(self, name: str) -> _Identity:
        """What every asset passes to `dg.asset`."""
        return {"key": self.key(name), "group_name": self.identifier, "code_version": CODE_VERSION}

    def partitions(self, step: str) -> dg.StaticPartitionsDefinition:
        listed = self.project.corpus(self.corpus)
        return dg.StaticPartitionsDefinition([*(listed.partitions if step in BY_SHARD else listed.config.splits)])

    def parents(self, step: str, partition: str) -> list[Node]:
        """A split's parents among the shards are all that decide what it holds, in any corpus."""
        if (after := self.steps[step].after) is None:
            return []
        if (after in BY_SHARD) == (step in BY_SHARD):
            return [Node(self.corpus, after, partition)]
        return [
            Node(corpus, after, key)
            for corpus, owner in self.project.owners(self.corpus, partition)
            for key, shard in self.project.corpus(corpus).partitions.items()
            if shard.split == owner
        ]

    def dependencies(self, step: str) -> list[dg.AssetDep]:
        after = self.steps[step].after
        if after is None or (after in BY_SHARD) == (step in BY_SHARD):
            return [dg.AssetDep(self.key(after))] if after else []
        splits_by_shard: dict[dg.AssetKey, dict[str, list[str]]] = {}
        for split in self.project.config.corpus(self.corpus).splits:
            for parent in self.parents(step, split):
                splits_by_shard.setdefault(parent.key, {}).setdefault(parent.partition, []).append(split)
        return [
            dg.AssetDep(key, partition_mapping=dg.StaticPartitionMapping(mapping))
            for key, mapping in splits_by_shard.items()
        ]
