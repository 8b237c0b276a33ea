"""`dataset`, with its checks."""

import time

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.graph import Graph, Node
from corpus_assets.assets.recording import Events, materialized
from corpus_assets.assets.reporting import Report
from corpus_assets.assets.resource import Builds
from corpus_assets.checks.checks import ADVISORY, DESCRIPTIONS, Check, FailedChecks
from corpus_assets.display import printable
from corpus_assets.formats.manifest import REPORT
from corpus_assets.pipeline.publish import Dataset
from corpus_assets.pipeline.steps import split_steps
from corpus_assets.reports import tables
from corpus_assets.reports.notes import describe_eod, unreached_caps
from corpus_assets.reports.trainers import trainer_lines


def dataset(graph: Graph) -> dg.AssetsDefinition:
    @dg.asset(
        **graph.asset("dataset"),
        deps=[graph.key(step.name) for step in split_steps(graph.project.config.corpus(graph.corpus))],
        check_specs=[
            dg.AssetCheckSpec(name, asset=graph.key("dataset"), description=description)
            for name, description in DESCRIPTIONS.items()
        ],
        kinds={"file"},
    )
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """The finished build: checked, published, and named by `latest`. It builds whatever it lacks."""
        started = time.monotonic()
        with builds.open(context) as builder:
            try:
                builds.dataset = built = builder.dataset(graph.corpus)
            except FailedChecks as failure:
                yield from map(_check_result, failure.checks)
                raise
            results = [*map(_check_result, built.checks)]
            yield from materialized(context, builder, _report(built, time.monotonic() - started), check_results=results)

    return _asset


def unlisted_dataset(graph: Graph, problem: str) -> dg.AssetsDefinition:
    """Stands in for a corpus whose files cannot be listed, so that the other corpora still load."""

    @dg.asset(**graph.asset("dataset"), metadata={"problem": printable(problem)})
    def _asset(context: dg.AssetExecutionContext, builds: dg.ResourceParam[Builds]) -> Events:
        """This corpus could not be listed; see "problem" in its metadata. Mend that, then reload the definitions."""
        started = time.monotonic()
        with builds.open(context) as builder:
            report = _report(builder.dataset(graph.corpus), time.monotonic() - started)
            yield from materialized(context, builder, Report(report.version, report.metadata))

    return _asset


def _report(built: Dataset, seconds: float) -> Report:
    plan, splits = built.plan, built.manifest["splits"]
    described = metadata.totals(splits.values()) | {
        "bytes": sum(output["bytes"] for output in built.manifest["outputs"].values()),
        "path": metadata.path(plan.folder),
        "report": metadata.path(plan.folder / REPORT),
        "reused": built.reused,
        "seconds": round(seconds, 3),
        "splits": metadata.table(tables.splits_table(built.manifest)),
        "eod": describe_eod(built.manifest, plan.folder),
    }
    if shortfalls := unreached_caps(built.manifest):
        described["unreached caps"] = " ".join(shortfalls)
    described |= {caption: printable(line) for caption, line in trainer_lines(built.manifest, plan.folder).items()}
    described |= {
        f"mixture, {name}": metadata.table(tables.mixture_table(s)) for name, s in splits.items() if "mixture" in s
    }
    parents = [Node(plan.corpus, step.name, split) for step in split_steps(plan.config) for split in splits]
    return Report(plan.id, described, parents)


def _check_result(check: Check) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=check.passed is not False,
        severity=dg.AssetCheckSeverity.WARN if check.name == ADVISORY else dg.AssetCheckSeverity.ERROR,
        metadata={"verdict": check.verdict, "detail": printable(check.detail)},
    )
