"""Tells Dagster about a partition, and about the ancestors that were built on the way to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from corpus_assets.assets import reporting
from corpus_assets.assets.graph import CODE_VERSION, Node
from corpus_assets.assets.reporting import Report
from corpus_assets.pipeline.builder import Builder

Events = Iterator[Any]


def materialized(context: dg.AssetExecutionContext, builder: Builder, report: Report, **more: Any) -> Events:
    ledger = _Ledger(context, builder)
    yield from ledger.record_all(report.parents)
    yield dg.MaterializeResult(
        data_version=dg.DataVersion(report.version), metadata=report.metadata, tags=ledger.pointers(report), **more
    )


class _Ledger:
    """All use of Dagster's internal tags is here. Without them a recorded partition shows as stale."""

    def __init__(self, context: dg.AssetExecutionContext, builder: Builder) -> None:
        self._instance, self._builder = context.instance, builder
        self._visited: set[Node] = set()
        self._latest: dict[dg.AssetKey, dict[str, tuple[int, str | None]]] = {}
        """For each partition, the storage id and data version of its last materialization."""

    def record_all(self, partitions: Sequence[Node]) -> Events:
        """Goes asset by asset, so that Dagster is asked for storage ids once per asset and not once per event."""
        reports = {
            node: reporting.report(self._builder, node)
            for node in dict.fromkeys(partitions)
            if node not in self._visited
        }
        self._visited |= reports.keys()
        if not reports:
            return
        by_asset = defaultdict(list)
        for node, report in reports.items():
            by_asset[node.key].append((node.partition, report))
        for key, found in by_asset.items():
            yield from self.record_all([node for _, report in found for node in report.parents])
            stale = [(partition, report) for partition, report in found if not self._is_fresh(key, partition, report)]
            for partition, report in stale:
                tags = {"dagster/data_version": report.version, "dagster/data_version_is_user_provided": "true"}
                tags |= {"dagster/code_version": CODE_VERSION} | self.pointers(report)
                yield dg.AssetMaterialization(key, partition=partition, metadata=report.metadata, tags=tags)
            if stale:
                del self._latest[key]

    def pointers(self, report: Report) -> dict[str, str]:
        tags = {}
        for key in {node.key for node in report.parents}:
            storage_id, version = max(self._latest_of(key).values())
            tags[f"dagster/input_event_pointer/{key.to_user_string()}"] = str(storage_id)
            tags[f"dagster/input_data_version/{key.to_user_string()}"] = str(version)
        return tags

    def _is_fresh(self, key: dg.AssetKey, partition: str, report: Report) -> bool:
        storage_id, version = self._latest_of(key).get(partition, (0, None))
        return version == report.version and all(
            self._latest_of(node.key)[node.partition][0] < storage_id for node in report.parents
        )

    def _latest_of(self, key: dg.AssetKey) -> dict[str, tuple[int, str | None]]:
        if key not in self._latest:
            ids = [
                *self._instance.get_latest_storage_id_by_partition(
                    key, dg.DagsterEventType.ASSET_MATERIALIZATION
                ).values()
            ]
            self._latest[key] = {}
            for start in range(0, len(ids), 500):
                found = self._instance.fetch_materializations(
                    dg.AssetRecordsFilter(key, storage_ids=ids[start : start + 500]), 500
                )
                for record in found.records:
                    tags = (record.asset_materialization and record.asset_materialization.tags) or {}
                    self._latest[key][str(record.partition_key)] = (record.storage_id, tags.get("dagster/data_version"))
        return self._latest[key]
