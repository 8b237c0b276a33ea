"""The keys, partitions and dependencies of one corpus's assets."""

from dataclasses import dataclass
from typing import TypedDict

import dagster as dg

from corpus_assets.pipeline.project import Project
from corpus_assets.store.store import FORMAT_VERSION

CODE_VERSION = str(FORMAT_VERSION)


class _Identity(TypedDict):
    key: dg.AssetKey
    group_name: str
    code_version: str


def shards_behind(project: Project, corpus: str, split: str) -> list[tuple[str, str]]:
    """Every shard that decides what a split holds, as its corpus and key."""
    return [
        (name, key)
        for name, owner in project.owners(corpus, split)
        for key, partition in project.corpus(name).partitions.items()
        if partition.split == owner
    ]


@dataclass(frozen=True)
class Graph:
    project: Project
    corpus: str

    @property
    def identifier(self) -> str:
        """The corpus's name as Dagster allows it for groups, jobs and schedules."""
        return self.corpus.replace("-", "_")

    @property
    def shards(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition([*self.project.corpus(self.corpus).partitions])

    @property
    def splits(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition([*self.project.config.corpus(self.corpus).splits])

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.corpus, name])

    def asset(self, name: str) -> _Identity:
        """What every asset passes to `dg.asset`."""
        return {"key": self.key(name), "group_name": self.identifier, "code_version": CODE_VERSION}

    def from_shards(self, name: str) -> list[dg.AssetDep]:
        """A split asset's dependencies on the shard asset `name`, in this corpus or in those that it mixes."""
        splits_by_shard: dict[str, dict[str, list[str]]] = {}
        for split in self.project.config.corpus(self.corpus).splits:
            for corpus, key in shards_behind(self.project, self.corpus, split):
                splits_by_shard.setdefault(corpus, {}).setdefault(key, []).append(split)
        return [
            dg.AssetDep([corpus, name], partition_mapping=dg.StaticPartitionMapping(mapping))
            for corpus, mapping in splits_by_shard.items()
        ]
