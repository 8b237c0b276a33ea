"""Puts each corpus's assets, jobs, schedule and sensors together."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import dagster as dg

from corpus_assets.assets.automation import backfill, failing_schedule, is_cron, jobs
from corpus_assets.assets.dataset import dataset
from corpus_assets.assets.graph import Graph, Options
from corpus_assets.assets.partitioned import partitioned_asset
from corpus_assets.assets.pushed import pushed
from corpus_assets.assets.resource import CorpusResource
from corpus_assets.assets.running import Failure
from corpus_assets.assets.sources import sources, watcher
from corpus_assets.config import Config, load_config
from corpus_assets.display import printable, quoted
from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import Dataset
from corpus_assets.shipping.push import Pushed
from corpus_assets.workers.progress import Progress

Upstream = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


def build_definitions(
    config: str | os.PathLike[str] | None = None,
    *,
    deps: Mapping[str, Upstream | Sequence[Upstream]] | None = None,
    key_prefix: str | Sequence[str] | None = None,
    automation_condition: dg.AutomationCondition[Any] | None = None,
) -> dg.Definitions:
    """The corpora of a config, to merge with other definitions. See docs/library.md."""
    loaded = load_config(None if config is None else Path(config))
    upstream = {corpus: _keys(assets) for corpus, assets in (deps or {}).items() if loaded.corpus(corpus)}
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix or ()
    return _definitions(loaded, Options(tuple(prefix), upstream, automation_condition))


def own_definitions() -> dg.Definitions:
    # One step does a whole shard with its own pool, so a process per step would only add seconds.
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))


def materialize_dataset(config: Config, corpus: str, progress: Progress) -> Dataset:
    return cast(Dataset, _materialize(config, corpus, "dataset", progress))


def materialize_pushed(config: Config, corpus: str, progress: Progress) -> Pushed:
    return cast(Pushed, _materialize(config, corpus, "pushed", progress))


def _materialize(config: Config, corpus: str, asset: str, progress: Progress) -> object:
    """Runs the asset's job in this process, on the instance in $DAGSTER_HOME."""
    graph = Graph(Project(config), corpus, Options(progress=progress))
    job = _definitions(config, graph.options).resolve_job_def(f"{graph.identifier}_{asset}")
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    try:
        with dg.DagsterInstance.get() as instance:
            return job.execute_in_process(quiet, instance).asset_value(graph.key(asset))
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except dg.DagsterError as error:
        raise CorpusError(f"Dagster: {error}") from None
    except dg.Failure as failure:
        raise CorpusError(failure.whole if isinstance(failure, Failure) else failure.description) from None


def _keys(assets: Upstream | Sequence[Upstream]) -> list[dg.AssetKey]:
    if isinstance(assets, str):
        return [dg.AssetKey.from_user_string(assets)]
    if isinstance(assets, dg.AssetKey):
        return [assets]
    if isinstance(assets, dg.AssetSpec):
        return [assets.key]
    if isinstance(assets, dg.AssetsDefinition):
        return sorted(assets.keys)
    return [key for asset in assets for key in _keys(asset)]


def _definitions(config: Config, options: Options) -> dg.Definitions:
    project, log = Project(config), logging.getLogger(__name__)
    resource = CorpusResource(config_file=None if config.is_demo else str(config.path))
    found: dict[str, list[Any]] = {"assets": [], "jobs": [], "schedules": [], "sensors": []}
    resources = {}
    for name, corpus in config.corpora.items():
        graph = Graph(project, name, options)
        # Without files a corpus still has its assets. `sources` and its runs show the problem.
        if problem := graph.listing_problem:
            log.warning(printable(problem))
        resources[graph.resource_key] = resource
        found["assets"] += [sources(graph), *(partitioned_asset(graph, step) for step in graph.steps), dataset(graph)]
        if corpus.push_to:
            found["assets"].append(pushed(graph))
        found["jobs"] += jobs(graph)
        found["sensors"].append(watcher(graph, resource))
        if corpus.schedule and not is_cron(corpus.schedule):
            mistake = (
                f"corpora.{name}.schedule: {quoted([corpus.schedule])} is not a time, so this schedule starts no runs. "
                'Write minute, hour, day, month and weekday, such as "0 3 * * *".'
            )
            log.warning(mistake)
            found["schedules"].append(failing_schedule(graph, mistake))
        elif corpus.schedule:
            schedule, sensor = backfill(graph, resource, corpus.schedule)
            found["schedules"].append(schedule)
            found["sensors"].append(sensor)
    return dg.Definitions(**found, resources=resources)  # type: ignore[arg-type]
