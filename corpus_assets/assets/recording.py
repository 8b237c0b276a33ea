"""Tells Dagster about the ancestors that a run builds on its way. All use of Dagster's internals is here."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from corpus_assets.assets import reporting
from corpus_assets.assets.graph import Graph, Node
from corpus_assets.assets.reporting import Report
from corpus_assets.pipeline.builder import Builder
from corpus_assets.pipeline.corpus import Partition
from corpus_assets.pipeline.steps import BY_SHARD, TOKENIZE, split_steps
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.stage import Stage

_DATA_VERSION, _CODE_VERSION = "dagster/data_version", "dagster/code_version"
_PAGE = 500

Tags = Mapping[str, str]


def latest_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> tuple[int | None, str]:
    """The storage id and data version of an asset's last materialization or observation."""
    record = instance.get_latest_data_version_record(key)
    tags = (record and record.event_log_entry.tags) or {}
    return record.storage_id if record else None, tags.get(_DATA_VERSION, "INITIAL")


def check_failure(instance: dg.DagsterInstance, graph: Graph, name: str) -> str | None:
    """Why a check of `sources` failed, if it did the last time."""
    key = dg.AssetCheckKey(graph.key("sources"), name)
    summary = instance.event_log_storage.get_asset_check_summary_records([key])[key]
    last = summary.last_completed_check_execution_record
    found = last.evaluation if last else None
    return None if found is None or found.passed else str(found.metadata["problem"].value)


def observation(graph: Graph, report: Report) -> dg.AssetObservation:
    return dg.AssetObservation(graph.key("sources"), metadata=report.metadata, tags=_version_tags(report))


def is_recorded(instance: dg.DagsterInstance, graph: Graph) -> bool:
    """Whether the graph shows the latest build, and no failure."""
    key = graph.key("dataset")
    storage_id, version = latest_version(instance, key)
    planned = instance.event_log_storage.get_latest_planned_materialization_info(key)
    has_failed = planned and planned.storage_id > (storage_id or 0)
    if has_failed or version != graph.project.latest(graph.corpus).resolve().name:
        return False
    partitions = {*graph.shards(graph.corpus), *graph.config.splits}
    return not any(_unfinished(instance, graph.key(step)) & partitions for step in graph.steps)


def is_pushed(instance: dg.DagsterInstance, graph: Graph) -> bool:
    """Whether the graph shows the latest build at the corpus's `push_to`, if it has one."""
    record = instance.get_latest_data_version_record(graph.key("pushed"))
    tags, build = (record and record.event_log_entry.tags) or {}, graph.project.latest(graph.corpus).resolve().name
    shown = tags.get(_DATA_VERSION), tags.get(_CODE_VERSION)
    return not graph.config.push_to or shown == (build, graph.code_versions["pushed"])


def _unfinished(instance: dg.DagsterInstance, key: dg.AssetKey) -> set[str]:
    """The partitions whose last run has not materialized them."""
    storage = instance.event_log_storage
    return {*storage.get_latest_asset_partition_materialization_attempts_without_materializations(key)}


def _is_thrown_away(context: dg.AssetExecutionContext) -> bool:
    """Without $DAGSTER_HOME the command line deletes its instance on exit. On many cores, filling it takes longest."""
    instance = context.instance
    is_temporary = not instance.is_ephemeral and Path(instance.root_directory).name.startswith(".tmp_dagster_home")
    # `dagster dev` has such an instance too, but launches its runs from a code server.
    return is_temporary and context.run.remote_job_origin is None


def _version_tags(report: Report) -> dict[str, str]:
    return {_DATA_VERSION: report.version, "dagster/data_version_is_user_provided": "true"}


def _input_tags(key: dg.AssetKey, storage_id: int | None, version: str) -> dict[str, str]:
    return {
        f"dagster/input_event_pointer/{key.to_user_string()}": str(storage_id or "NULL"),
        f"dagster/input_data_version/{key.to_user_string()}": version,
    }


class _History:
    """For each partition of an asset, the storage id and tags of its last materialization."""

    def __init__(self, instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
        self._instance, self._key = instance, key
        self._latest: dict[str, tuple[int, Tags]] = {}
        self.is_behind = False
        ids = [*instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION).values()]
        for start in range(0, len(ids), _PAGE):
            self._read(storage_ids=ids[start : start + _PAGE])

    @cached_property
    def unfinished(self) -> set[str]:
        return _unfinished(self._instance, self._key)

    def of(self, partition: str) -> tuple[int, Tags]:
        return self._latest.get(partition, (0, {}))

    def last(self) -> tuple[int, Tags]:
        return max(self._latest.values(), key=lambda event: event[0], default=(0, {}))

    def catch_up(self) -> "_History":
        while self.is_behind:
            self.is_behind = self._read(after_storage_id=self.last()[0])
        return self

    def _read(self, **which: Any) -> bool:
        found = self._instance.fetch_materializations(dg.AssetRecordsFilter(self._key, **which), _PAGE, ascending=True)
        for record in found.records:
            self._latest[str(record.partition_key)] = (record.storage_id, record.event_log_entry.tags or {})
        return found.has_more


class Ledger:
    """Records what a step of a run has built or found, unless Dagster shows it as fresh already."""

    def __init__(self, context: dg.AssetExecutionContext, builder: Builder, graph: Graph, step: str) -> None:
        self.builder, self.graph = builder, graph
        self._context, self._step = context, step
        self._is_kept = not _is_thrown_away(context)
        self._visited: set[Node] = set()
        self._busy = threading.Lock()
        self._graph = cache(lambda corpus: Graph(graph.project, corpus, graph.options))
        self._history = cache(lambda key: _History(context.instance, key))
        self._upstream_version = cache(lambda key: latest_version(context.instance, key))
        self._stages = cache(self._find_stages)
        self._partition_of = cache(self._find_partitions)
        if context.has_partition_key:
            # Dagster records this one itself.
            self._visited.add(Node(graph.corpus, step, context.partition_key))

    @property
    def splits(self) -> list[Node]:
        graph = self.graph
        return [Node(graph.corpus, s.name, split) for s in split_steps(graph.config) for split in graph.config.splits]

    def result(self, report: Report, parents: Sequence[Node], **more: Any) -> dg.MaterializeResult[Any]:
        """The step's own result, once its ancestors are recorded."""
        with self._busy:
            self._record(parents)
        tags = self._provenance(self.graph, self._step)
        if self._step == "dataset":
            tags |= _input_tags(self.graph.key("sources"), *self._upstream_version(self.graph.key("sources")))
        return dg.MaterializeResult(
            data_version=dg.DataVersion(report.version), metadata=report.metadata, tags=tags, **more
        )

    def record_dataset(self, report: Report) -> dict[str, str]:
        """For an asset that follows `dataset`. Returns the tags that tie it to this build."""
        key, instance = self.graph.key("dataset"), self._context.instance
        if not is_recorded(instance, self.graph):
            tags = _version_tags(report) | dict(self.result(report, self.splits).tags or {})
            self._context.log_event(dg.AssetMaterialization(key, metadata=report.metadata, tags=tags))
        return {_CODE_VERSION: self.graph.code_versions["pushed"]} | _input_tags(key, *latest_version(instance, key))

    def observe_sources(self, report: Report) -> None:
        key = self.graph.key("sources")
        if latest_version(self._context.instance, key)[1] != report.version:
            self._context.log_event(observation(self.graph, report))

    def record_shards(self, files: Iterable[tuple[str, str]]) -> None:
        """Those partitions of these files that now have all their tokens."""
        # Runs of single shards go side by side, and each answers for its own.
        if self._step in BY_SHARD or not self._busy.acquire(blocking=False):
            return
        try:
            shards, whole = self.builder.finder.shards, {}
            partitions = {(corpus, self._partition_of(corpus)[file].key) for corpus, file in files}
            for corpus, key in sorted(partitions):
                held = self._graph(corpus).shards(corpus)[key].files
                if all((corpus, file.name) in shards for file in reversed(held)):
                    whole[corpus, key] = held
            self._record([Node(corpus, TOKENIZE.name, key) for corpus, key in whole], whole)
        finally:
            self._busy.release()

    def record_finished_splits(self) -> None:
        """Any thread may call this. What it passes over is recorded at the end."""
        if self._step != "dataset" or not self._busy.acquire(blocking=False):
            return
        try:
            self._record([node for node in self.splits if self._is_finished(node)])
        finally:
            self._busy.release()

    def _is_finished(self, node: Node) -> bool:
        if node in self._visited:
            return True
        parents = self._graph(node.corpus).parents(node.step, node.partition)
        return all(map(self.builder.finder.result, self._stages(node))) and all(map(self._is_finished, parents))

    def _find_stages(self, node: Node) -> Sequence[Stage[Any]]:
        graph, builder = self._graph(node.corpus), self.builder
        if node.step not in BY_SHARD:
            return graph.steps[node.step].stages(builder.selection(node.corpus, node.partition))
        files = builder.needed(node.corpus, node.partition)
        return graph.steps[node.step].stages(builder.tokenized(node.corpus, files)) if files else []

    def _find_partitions(self, corpus: str) -> dict[str, Partition]:
        return {file.name: shard for shard in self._graph(corpus).shards(corpus).values() for file in shard.files}

    def _record(self, nodes: Sequence[Node], files: Mapping[tuple[str, str], list[SourceFile]] | None = None) -> None:
        """Goes asset by asset, so that Dagster is asked for storage ids once per asset and not once per event."""
        by_asset = defaultdict(list)
        for node in dict.fromkeys(nodes):
            if node not in self._visited:
                by_asset[node.corpus, node.step].append(node)
        for (corpus, step), found in by_asset.items():
            graph = self._graph(corpus)
            parents = {node: graph.parents(step, node.partition) for node in found}
            self._record([parent for node in found for parent in parents[node]], files)
            history, provenance = self._history(graph.key(step)), self._provenance(graph, step)
            for node in (node for node in found if node not in self._visited):
                known = (files or {}).get((corpus, node.partition))
                report = reporting.report(self.builder, graph.steps[step], node, known)
                tags = _version_tags(report) | provenance
                if self._is_kept and not self._is_fresh(graph, node, tags, parents[node]):
                    self._context.log_event(
                        dg.AssetMaterialization(
                            graph.key(step), partition=node.partition, metadata=report.metadata, tags=tags
                        )
                    )
                    history.is_behind = True
                self._visited.add(node)

    def _provenance(self, graph: Graph, step: str) -> dict[str, str]:
        """Without these tags a recorded partition shows as stale."""
        tags = {_CODE_VERSION: graph.code_versions[step]}
        for key in graph.parent_keys(step):
            storage_id, theirs = self._history(key).catch_up().last()
            tags |= _input_tags(key, storage_id, theirs.get(_DATA_VERSION, "INITIAL"))
        for key in graph.upstream:
            tags |= _input_tags(key, *self._upstream_version(key))
        return tags

    def _is_fresh(self, graph: Graph, node: Node, tags: Tags, parents: Sequence[Node]) -> bool:
        history = self._history(graph.key(node.step))
        storage_id, recorded = history.of(node.partition)
        # Any of its partitions moves the pointer to an asset of ours, so those are compared by partition.
        ours = {name for key in graph.parent_keys(node.step) for name in _input_tags(key, None, "")}
        inputs = {name for name in recorded if name.startswith("dagster/input_")}
        return (
            inputs <= tags.keys() <= recorded.keys()
            and all(recorded[name] == tags[name] for name in tags.keys() - ours)
            and all(self._history(graph.key(p.step, p.corpus)).of(p.partition)[0] < storage_id for p in parents)
            and node.partition not in history.unfinished
        )
