"""`dataset`, with its checks."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import dagster as dg

from corpus_assets.assets import metadata
from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Ledger, latest_version
from corpus_assets.assets.reporting import Report
from corpus_assets.assets.running import running
from corpus_assets.assets.sources import unchanged, verdict
from corpus_assets.checks.checks import ADVISORY, DESCRIPTIONS, Check, FailedChecks, read_record
from corpus_assets.display import printable, without_excerpts
from corpus_assets.errors import CorpusError, explained
from corpus_assets.formats.manifest import REPORT
from corpus_assets.pipeline.publish import Dataset
from corpus_assets.reports import tables
from corpus_assets.reports.notes import describe_eod, unreached_caps
from corpus_assets.reports.packing import packing_table
from corpus_assets.reports.trainers import trainer_lines
from corpus_assets.shards.shard import describe_special_text
from corpus_assets.workers.progress import Progress

if TYPE_CHECKING:
    from corpus_assets.samples.inspection.comparison import Difference

# The comparison with the build before may be expected to take this long, or this share of the build's time if more.
DIFF_SECONDS, DIFF_SHARE = 5, 0.2
_KINDS: Final = ("added", "removed", "kept")


def dataset(graph: Graph) -> dg.AssetsDefinition:
    key, has_masks = graph.key("dataset"), bool(graph.project.chat_sources_of(graph.corpus))
    checks = {name: text for name, text in DESCRIPTIONS.items() if has_masks or name != "masks"}
    spec = graph.spec(
        "dataset",
        "The finished build: checked, published, and named by `latest`. It builds whatever it lacks.",
        [dg.AssetDep(parent) for parent in (*graph.parent_keys("dataset"), graph.key("sources"))],
        automation_condition=_condition(graph),
    )

    @dg.multi_asset(
        name=graph.op_name("dataset"),
        specs=[spec.with_io_manager_key(graph.resource_key)],
        check_specs=[dg.AssetCheckSpec(name, asset=key, description=text) for name, text in checks.items()],
        required_resource_keys={graph.resource_key},
        # Only then may a check give no result, which Dagster shows as skipped.
        can_subset=True,
    )
    def _asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with running(context, graph, "dataset") as ledger:
            if not context.selected_asset_keys:
                yield from _results(context, read_record(ledger.graph.project.latest(graph.corpus)).checks)
                return
            try:
                built, report = build_dataset(context, ledger)
            except FailedChecks as failure:
                yield from _results(context, failure.checks)
                raise
            result = ledger.result(report, ledger.splits, check_results=_results(context, built.checks), value=built)
        yield result

    return _asset


def build_dataset(context: dg.AssetExecutionContext, ledger: Ledger) -> tuple[Dataset, Report]:
    """Builds whatever it lacks. The report of a new build has the counts against the one before."""
    graph, started = ledger.graph, time.monotonic()
    latest = graph.project.latest(graph.corpus)
    # If the build was made outside Dagster, `latest` is already the new one.
    earlier = [latest.resolve().name if latest.is_symlink() else None, _last_recorded(context, graph.key("dataset"))]
    built = ledger.builder.dataset(graph.corpus)
    ledger.observe_sources(unchanged(built.plan.id))
    context.log_event(verdict(graph, None))
    described = _described(built, seconds := time.monotonic() - started)
    if previous := next((id for id in earlier if id not in (None, built.plan.id)), None):
        allowed = max(DIFF_SECONDS, DIFF_SHARE * seconds)
        described |= against_previous(built.plan.folder, previous, allowed, ledger.builder.pool.progress)
    return built, Report(built.plan.id, described)


def _last_recorded(context: dg.AssetExecutionContext, key: dg.AssetKey) -> str | None:
    storage_id, version = latest_version(context.instance, key)
    return None if storage_id is None else version


def _condition(graph: Graph) -> dg.AutomationCondition[Any] | None:
    """`dataset` builds its own ancestors, so it must not wait for them."""
    condition: Any = graph.options.automation_condition
    if not hasattr(condition, "ignore"):
        return graph.options.automation_condition
    ignored = graph.parent_keys("dataset")
    # `on_cron` waits for each parent to change after the tick, and files may have changed before it.
    if (condition.get_label() or "").startswith("on_cron"):
        ignored.append(graph.key("sources"))
    narrowed: dg.AutomationCondition[Any] = condition.ignore(dg.AssetSelection.assets(*ignored))
    return narrowed


def _described(built: Dataset, seconds: float) -> metadata.Metadata:
    plan, manifest, splits = built.plan, built.manifest, built.manifest["splits"]
    tokenizer, markers = manifest["tokenizer"], manifest["markers"]
    described = metadata.totals(splits.values()) | {
        "bytes": sum(output["bytes"] for output in manifest["outputs"].values()),
        "path": metadata.path(plan.folder),
        "report": metadata.path(plan.folder / REPORT),
        "reused": built.reused,
        "seconds": round(seconds, 3),
        "splits": metadata.table(tables.splits_table(manifest)),
        "tokenizer": printable("@".join(filter(None, (tokenizer["name"], tokenizer["revision"])))),
        "vocab_size": tokenizer["vocab_size"],
        "markers": f"before each document: {markers['before'] or 'none'}; after it: {markers['after'] or 'none'}",
        "eod": describe_eod(manifest, plan.folder),
        "special tokens": describe_special_text(plan.shards),
    }
    if shortfalls := unreached_caps(manifest):
        described["unreached caps"] = " ".join(shortfalls)
    if packing := packing_table(manifest):
        described["packs"] = metadata.table(packing)
    # The UI wraps a path and copies it at a click. Text it cuts off.
    described |= {caption: metadata.path(line) for caption, line in trainer_lines(manifest, plan.folder).items()}
    described |= {
        f"mixture, {name}": metadata.table(tables.mixture_table(s)) for name, s in splits.items() if "mixture" in s
    }
    return described


def against_previous(folder: Path, previous: str, seconds: float, progress: Progress) -> metadata.Metadata:
    """Counts, and no text of any document, since the event log may live elsewhere."""
    # It imports NumPy, which an unchanged rerun does without.
    from corpus_assets.samples import diff, open_build
    from corpus_assets.samples.inspection.comparison import affordable_way, changed_files

    described: metadata.Metadata = {"previous build": metadata.path(folder.with_name(previous))}
    try:
        old, new = open_build(folder.with_name(previous)), open_build(folder)
        described |= {f"files {kind}": len(names) for kind, names in changed_files(old.manifest, new.manifest).items()}
        if by := affordable_way(old, new, seconds):
            return described | _counts(diff(old, new, by=by, examples=0, progress=progress))
        why = "it would take long. `corpus-assets diff` does it."
    # The new build is published, and nothing about an older one may fail its run.
    except Exception as error:
        why = explained(error) if isinstance(error, CorpusError | OSError) else f"the build {previous} is damaged."
    return described | {"compared": printable(f"Documents were not compared: {why}")}


def _counts(found: "Difference") -> metadata.Metadata:
    splits = found["splits"]
    orders = {True: "the same", False: "another", None: ""}
    rows = [
        [tables.cell(name), orders[split["same_order"]], *(f"{split[kind]:,}" for kind in _KINDS)]
        for name, split in splits.items()
    ]
    counts: metadata.Metadata = {f"documents {kind}": sum(split[kind] for split in splits.values()) for kind in _KINDS}
    if masks := [split["mask_changed"] for split in splits.values() if "mask_changed" in split]:
        counts["masks changed"] = sum(masks)
    table = tables.Table(["Split", "Order", *map(str.title, _KINDS)], rows)
    return counts | {"changes by split": metadata.table(table), "compared": found["compared"]}


def _results(context: dg.AssetExecutionContext, checks: Iterable[Check]) -> list[dg.AssetCheckResult]:
    selected = {key.name for key in context.selected_asset_check_keys}
    return [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.passed,
            severity=dg.AssetCheckSeverity.WARN if check.name == ADVISORY else dg.AssetCheckSeverity.ERROR,
            metadata={"verdict": check.verdict, "detail": printable(without_excerpts(check.detail))},
        )
        for check in checks
        if check.name in selected and check.passed is not None
    ]
