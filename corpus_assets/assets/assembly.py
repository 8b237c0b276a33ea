"""Puts each corpus's assets, jobs and schedule together."""

import logging
from typing import Any

import dagster as dg

from corpus_assets.assets.automation import backfill, failing_schedule, is_cron, jobs
from corpus_assets.assets.dataset import dataset, unlisted_dataset
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.partitioned import partitioned_asset
from corpus_assets.assets.resource import Builds
from corpus_assets.display import printable, quoted
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.publish import Dataset


def definitions(builds: Builds) -> dg.Definitions:
    project = builds.project()
    assets: list[dg.AssetsDefinition] = []
    found: dict[str, list[Any]] = {"jobs": [], "schedules": [], "sensors": []}
    for name, config in project.config.corpora.items():
        graph = Graph(project, name)
        try:
            assets += _assets(graph)
            found["jobs"] += jobs(graph)
            is_listed = True
        except CorpusError as problem:
            logging.getLogger(__name__).warning(printable(str(problem)))
            assets.append(unlisted_dataset(graph, str(problem)))
            is_listed = False
        if config.schedule and not is_cron(config.schedule):
            mistake = (
                f"corpora.{name}.schedule: {quoted([config.schedule])} is not a time, so this schedule starts no runs. "
                'Write minute, hour, day, month and weekday, such as "0 3 * * *".'
            )
            logging.getLogger(__name__).warning(mistake)
            found["schedules"].append(failing_schedule(graph, mistake))
        elif config.schedule:
            schedule, sensor = backfill(graph, builds, config.schedule, by_shard=is_listed and not config.is_mixture)
            found["schedules"].append(schedule)
            found["sensors"].append(sensor)
    # One step does a whole shard with its own pool, so a process per step would only add seconds.
    return dg.Definitions(assets, **found, resources={"builds": builds}, executor=dg.in_process_executor)  # type: ignore[arg-type]


def _assets(graph: Graph) -> list[dg.AssetsDefinition]:
    return [*(partitioned_asset(graph, name) for name in graph.steps), dataset(graph)]


def materialize_dataset(builds: Builds, corpus: str) -> Dataset:
    """Runs a corpus's `dataset` job in this process, on the instance in $DAGSTER_HOME."""
    graph = Graph(builds.project(), corpus)
    _assets(graph)
    job = definitions(builds).resolve_job_def(f"{graph.identifier}_dataset")
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    try:
        with dg.DagsterInstance.get() as instance:
            job.execute_in_process(quiet, instance)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except dg.DagsterError as error:
        raise CorpusError(f"Dagster: {error}") from None
    except dg.Failure:
        raise builds.failure or CorpusError("The Dagster run failed.") from None
    assert builds.dataset
    return builds.dataset
