"""Runs the graph on a real instance, and asks Dagster what its UI would show."""

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from corpus_assets.assets import build_definitions

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(instance, assets, partition=None, defs=None, **options):
    defs = defs or build_definitions()
    options |= {"selection": assets, "partition_key": partition, "run_config": QUIET}
    return dg.materialize(defs.assets, instance=instance, resources=defs.resources, **options)


def shard(space, number, corpus="c"):
    return space.status(corpus)["shards"][number]["key"]


def recorded(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {(e.asset_key.to_user_string(), e.partition): {k: v.value for k, v in e.metadata.items()} for e in events}


def not_fresh(instance, corpus="c", defs=None, only=None):
    graph = (defs or build_definitions()).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    found = {}
    for key in graph.get_all_asset_keys():
        if key.path[-2:-1] == [corpus] and only in (None, key.path[-1]):
            partitions = graph.get(key).partitions_def
            for partition in partitions.get_partition_keys() if partitions else [None]:
                if (status := resolver.get_status(key, partition).value) != "FRESH":
                    found[key.path[-1], partition] = status
    return found


def failed(instance, step):
    key = dg.AssetKey(["c", step])
    partitions = build_definitions().resolve_asset_graph().get(key).partitions_def
    states = instance.get_status_by_partition(key, partitions.get_partition_keys(), partitions)
    return [partition for partition, state in states.items() if state and state.name == "FAILED"]


def changes(instance):
    records = instance.fetch_observations(dg.AssetKey(["c", "sources"]), 1).records
    return records[0].asset_observation.metadata["changes"].value if records else None


def problem(instance):
    """Why the check on `sources` fails."""
    record = instance.get_latest_asset_check_evaluation_record(
        dg.AssetCheckKey(dg.AssetKey(["c", "sources"]), "buildable")
    )
    return record.evaluation.metadata["problem"].value if record and not record.evaluation.passed else None


class Watcher:
    """Ticks the sensor as the daemon would, with the definitions as they were when the code server started."""

    def __init__(self, instance, corpus="c", defs=None):
        self.instance, self.cursor = instance, None
        self.loaded = (defs or build_definitions()).get_repository_def()
        self.sensor = self.loaded.get_sensor_def(f"{corpus}_watcher")

    def tick(self):
        with dg.build_sensor_context(self.instance, self.cursor, repository_def=self.loaded) as context:
            result = self.sensor.evaluate_tick(context)
        self.cursor = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result
