"""A corpus's jobs, and the schedule and sensor that keep it up to date.

A tick starts a round: one run for each missing or changed shard. When the round's runs are over, the sensor asks for
any shards that a cap turned out to need, and then for `dataset` and `pushed`. What is missing is always asked of the
store.
"""

from typing import Any

import dagster as dg

from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import is_pushed, is_recorded
from corpus_assets.assets.resource import PINS_TAG, CorpusResource
from corpus_assets.pipeline.builder import open_finder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.status import corpus_status
from corpus_assets.pipeline.steps import BY_SHARD

CORPUS_TAG = "corpus-assets/corpus"
ROUND_TAG = "corpus-assets/round"
# `RunRequest(partition_key=...)` fails for a shard that arrived after the code server loaded. The tag does not.
PARTITION_TAG = "dagster/partition"
_LIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def jobs(graph: Graph) -> list[Any]:
    found = [_job(graph, "dataset", ["dataset"], "Builds and publishes the corpus, with whatever it lacks.")]
    if not graph.config.is_mixture:
        found.append(_job(graph, "shards", BY_SHARD, "Downloads, tokenizes and counts one shard per run."))
    if graph.config.push_to:
        found.append(_job(graph, "pushed", ["pushed"], "Pushes the corpus's build, with whatever it lacks."))
    return found


def _job(graph: Graph, name: str, assets: Any, description: str) -> Any:
    keys = [graph.key(asset) for asset in assets]
    return dg.define_asset_job(
        f"{graph.identifier}_{name}",
        keys,
        description=description,
        run_tags={CORPUS_TAG: graph.identifier},
        executor_def=dg.in_process_executor,
    )


def is_cron(text: str) -> bool:
    try:
        dg.ScheduleDefinition(name="probe", cron_schedule=text, job_name="probe")
        # A day that never comes, such as 31 April, shows only when a tick is worked out.
        dg.TimeWindowPartitionsDefinition(start="2024", fmt="%Y", cron_schedule=text).get_first_partition_key()
    except (dg.DagsterInvalidDefinitionError, ValueError):
        return False
    return True


def failing_schedule(graph: Graph, problem: str) -> dg.ScheduleDefinition:
    """Stands in for a schedule that cannot run. A missing one would go unnoticed; failed ticks do not."""

    @dg.schedule(
        "* * * * *",
        name=f"{graph.identifier}_schedule",
        job=_job(graph, "backfill", ["dataset"], problem),
        description=problem,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule() -> None:
        raise dg.Failure(problem)

    return schedule


def backfill(graph: Graph, resource: CorpusResource, cron: str) -> tuple[dg.ScheduleDefinition, dg.SensorDefinition]:
    corpus, by_shard = graph.corpus, not graph.config.is_mixture
    # A schedule has one job, so this one holds both kinds of run, and each request picks its assets.
    last = ["dataset", "pushed"] if graph.config.push_to else ["dataset"]
    assets = [*last, *BY_SHARD] if by_shard else last
    job = _job(graph, "backfill", assets, "The runs that the schedule starts.")

    def requests(
        instance: dg.DagsterInstance, project: Project, tags: dict[str, str], tried: set[str | None]
    ) -> list[dg.RunRequest] | dg.SkipReason:
        round = tags[ROUND_TAG]
        with open_finder(project) as finder:
            status = corpus_status(finder, corpus)
        missing = status["to_build"] if by_shard else []
        if shards := [key for key in missing if key not in tried]:
            stages = [graph.key(stage) for stage in BY_SHARD]
            return [
                dg.RunRequest(
                    f"{round}/{key}",
                    asset_selection=stages,
                    asset_check_keys=[],
                    tags=tags | {PARTITION_TAG: key},
                )
                for key in shards
            ]
        if missing:
            return dg.SkipReason(
                f"The merge waits for shards that failed, which the next tick retries: {', '.join(missing)}"
            )
        # A file that failed and was then restored leaves nothing to build, but the graph still shows the failure.
        current, wanted = Graph(project, corpus, graph.options), last
        if status["dataset"] == "done" and is_recorded(instance, current):
            wanted = [] if is_pushed(instance, current) else last[1:]
        if not wanted:
            return dg.SkipReason("Nothing has changed.")
        return [dg.RunRequest(f"{round}/dataset", asset_selection=[*map(graph.key, wanted)], tags=tags)]

    def is_busy(instance: dg.DagsterInstance, but: str | None = None) -> bool:
        live = instance.get_run_ids(dg.RunsFilter(statuses=_LIVE, tags={CORPUS_TAG: graph.identifier}), limit=2)
        return any(run_id != but for run_id in live)

    @dg.schedule(cron, name=f"{graph.identifier}_schedule", job=job, default_status=dg.DefaultScheduleStatus.RUNNING)
    def schedule(context: dg.ScheduleEvaluationContext) -> Any:
        """Moves the corpus's pins, then starts one run for each missing or changed shard."""
        if is_busy(context.instance):
            return dg.SkipReason("Earlier runs are still going.")
        project = resource.project()
        project.refresh(corpus)
        tags = {ROUND_TAG: f"{graph.identifier}@{context.scheduled_execution_time.isoformat()}"}
        if pins := project.share_pins():
            tags[PINS_TAG] = pins
        return requests(context.instance, project, tags, set())

    @dg.run_status_sensor(
        run_status=dg.DagsterRunStatus.SUCCESS,
        name=f"{graph.identifier}_publish",
        description="Once a round's shards are built, builds the splits and publishes the dataset.",
        monitored_jobs=[job],
        request_job=job,
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.RunStatusSensorContext) -> Any:
        run, instance = context.dagster_run, context.instance
        if ROUND_TAG not in run.tags or PARTITION_TAG not in run.tags or is_busy(instance, but=run.run_id):
            return None
        runs = instance.get_runs(dg.RunsFilter(tags={ROUND_TAG: run.tags[ROUND_TAG]}))
        tried = {other.tags.get(PARTITION_TAG) for other in runs}
        tags = {name: run.tags[name] for name in (ROUND_TAG, PINS_TAG) if name in run.tags}
        return None if None in tried else requests(instance, resource.project(tags), tags, tried)

    return schedule, sensor
