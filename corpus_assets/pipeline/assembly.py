"""Fills the folder of a new build, and checks it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from corpus_assets.checks.checks import Check, FailedChecks, Record
from corpus_assets.checks.verify import check_new_build
from corpus_assets.disk import link, write_durably
from corpus_assets.formats.manifest import (
    CHECKS,
    DONE,
    MANIFEST,
    REPORT,
    TOKENIZER_FOLDER,
    Manifest,
    as_json,
    done_text,
)
from corpus_assets.outputs.stages import Pair
from corpus_assets.pipeline.plan import Plan
from corpus_assets.reports.page import render_page
from corpus_assets.shards.shard import describe_special_text
from corpus_assets.shards.stages import Tokenize
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Results, check_reused
from corpus_assets.workers.pool import Pool


def assemble(
    pool: Pool,
    plan: Plan,
    manifest: Manifest,
    files: Mapping[str, tuple[Result[Any], str]],
    results: Results,
    draft: Path,
) -> None:
    store, config_folder = plan.project.store, plan.project.config.folder
    check_reused(pool, files.values())
    for name, (result, stored) in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        link(result.folder / stored, draft / name)
    pairs = [pair for selection in plan.selections.values() for pair in Pair.all_of(selection)]
    findings = {pair.prefix: results.of(pair).facts["scan"] for pair in pairs}
    transforms = {transform for shard in plan.shards if (transform := shard.encoding.reading.transform)}
    checks = check_new_build(draft, manifest, findings, config_folder, store, [*transforms])
    if any(check.is_fault for check in checks):
        for folder in {result.folder for result, _ in files.values()} - {plan.encoding.tokenizer_result.folder}:
            store.discard(folder)
        raise FailedChecks(checks, store.root / Tokenize.kind)
    plan.project.tokenizer_stage(plan.corpus).add_to_build(plan.encoding, draft / TOKENIZER_FOLDER)
    checks.append(Check("specials", True, describe_special_text(plan.shards)))
    engines = sorted({shard.engine for shard in plan.shards})
    write_report(manifest, Record(str(plan.folder), str(config_folder), engines, checks), draft)
    write_durably(draft / MANIFEST, as_json(manifest))
    write_durably(draft / DONE, done_text(manifest).encode())


def write_report(manifest: Manifest, record: Record, folder: Path) -> None:
    """These are the two files that name paths."""
    assert record.folder
    write_durably(folder / REPORT, render_page(manifest, record.checks, record.engines, Path(record.folder), folder))
    write_durably(folder / CHECKS, record.as_json())
