"""`sources`, which makes `dataset` stale exactly when `status` does, and the sensor that observes it."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.changes import UNCHANGED, build_stamp, find_changes, inputs_stamp
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import check_failure, latest_version, observation
from corpus_assets.assets.reporting import Report
from corpus_assets.assets.resource import CorpusResource
from corpus_assets.display import printable, without_excerpts, without_markdown
from corpus_assets.errors import CorpusError, explained
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.project import Project
from corpus_assets.reports.tables import Table, cell

CHECK = "buildable"
WATCH_EVERY_SECONDS = 30
# The stamps cover the shards, the settings and the build. Anything else, such as the store, is seen this late.
LOOK_CLOSELY_EVERY_SECONDS = 600
MOST_FILES_SHOWN = 200


def sources(graph: Graph) -> dg.AssetsDefinition:
    description = "The corpus's files, compared with those of its latest build. A sensor observes them."
    check = dg.AssetCheckSpec(
        CHECK, asset=graph.key("sources"), description="Fails if the files cannot be listed, or a run failed on them."
    )

    def observe(context: dg.AssetExecutionContext) -> Iterator[Any]:
        report, problem = _look(context.instance, graph, getattr(context.resources, graph.resource_key))
        if context.selected_asset_keys:
            yield dg.ObserveResult(data_version=dg.DataVersion(report.version), metadata=report.metadata)
        if context.selected_asset_check_keys:
            yield dg.AssetCheckResult(**_outcome(problem))

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        asset: dg.AssetsDefinition = dg.multi_observable_source_asset(
            name=graph.op_name("sources"),
            specs=[graph.spec("sources", description)],
            check_specs=[check],
            can_subset=True,
            required_resource_keys={graph.resource_key},
        )(observe)
    return asset


def watcher(graph: Graph, resource: CorpusResource) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{graph.identifier}_watcher",
        minimum_interval_seconds=WATCH_EVERY_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Observes `sources` when a file has changed. It starts no run and moves no pin."""
        instance = context.instance
        shown = latest_version(instance, graph.key("sources"))[1], check_failure(instance, graph, CHECK)
        stamps = _stamps(graph, resource), time.time() // LOOK_CLOSELY_EVERY_SECONDS
        if context.cursor == key_of(stamps, shown):
            return dg.SensorResult(skip_reason="No file was touched.", cursor=context.cursor)
        report, problem = _look(instance, graph, resource)
        events: list[Any] = []
        if report.version != shown[0]:
            events.append(observation(graph, report))
        if events or problem != shown[1]:
            events.append(verdict(graph, problem))
        return dg.SensorResult(asset_events=events, cursor=key_of(stamps, (report.version, problem)))

    return sensor


def unchanged(build: str) -> Report:
    """While the latest build is right, its ID is the version of the sources."""
    return Report(build, {"changes": UNCHANGED})


def verdict(graph: Graph, problem: str | None) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(asset_key=graph.key("sources"), check_name=CHECK, **_outcome(problem))


def _outcome(problem: str | None) -> dict[str, Any]:
    if problem is None:
        return {"passed": True, "metadata": {}}
    # The UI reads a description as Markdown, and this quotes the user's names and text.
    escaped = without_markdown(problem)
    return {"passed": False, "metadata": {"problem": dg.MetadataValue.text(problem)}, "description": escaped}


def _stamps(graph: Graph, resource: CorpusResource) -> object:
    try:
        project = resource.project()
        return inputs_stamp(project, graph.corpus), build_stamp(project, graph.corpus)
    except (CorpusError, OSError) as error:
        return str(error)


def _look(instance: dg.DagsterInstance, graph: Graph, resource: CorpusResource) -> tuple[Report, str | None]:
    """What `sources` should show, and why its check fails."""
    try:
        report = _compared(resource.project(), graph.corpus)
    except (CorpusError, OSError) as error:
        problem = printable(without_excerpts(explained(error)), keep_lines=True)
        return Report(key_of(problem), {"changes": problem}), problem
    if report.metadata["changes"] == UNCHANGED:
        return report, None
    # A run's failure stands until a build succeeds, or the files are those of the latest build again.
    failure = check_failure(instance, graph, CHECK)
    was_unlisted = latest_version(instance, graph.key("sources"))[1] == key_of(failure)
    return report, None if was_unlisted else failure


def _compared(project: Project, corpus: str) -> Report:
    stamp, changes = inputs_stamp(project, corpus), find_changes(project, corpus)
    if changes.build:
        return unchanged(changes.build)
    described: metadata.Metadata = {"changes": printable(changes.summary), "changed_files": len(changes.files)}
    if rows := [[cell(file), change] for file, change in changes.files[:MOST_FILES_SHOWN]]:
        described["files"] = metadata.table(Table(["File", "Change"], rows))
    return Report(stamp, described)
