"""`corpus-assets build`."""

import os
import time
from argparse import ArgumentParser, Namespace

from corpus_assets.cli.options import add_config
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import note, show, show_table
from corpus_assets.config import load_config
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import REPORT
from corpus_assets.outputs.stages import Pair
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import Dataset
from corpus_assets.reports.notes import describe_eod, unended_turns, unreached_caps
from corpus_assets.reports.packing import packing_losses, packing_table
from corpus_assets.reports.tables import mixture_table, splits_table
from corpus_assets.reports.trainers import trainer_lines
from corpus_assets.shards.shard import describe_special_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="*", metavar="CORPUS", help="names or globs; default: all")
    parser.add_argument(
        "--refresh", action="store_true", help="first move the pins in corpora.lock to the newest revisions"
    )
    parser.add_argument("--no-push", action="store_true", help="leave out the push to each corpus's push_to")
    add_config(parser)


def run(arguments: Namespace) -> int:
    project = Project(load_config(arguments.config))
    failures = 0
    for name in project.config.matching(arguments.corpora):
        started = time.monotonic()
        try:
            if arguments.refresh:
                project.refresh(name)
            _summarize(dataset := _build(project, name), time.monotonic() - started)
            if (url := project.config.destination(name)) and not arguments.no_push:
                show(_push(dataset, url))
        except CorpusError as error:
            note(f"error: {error}")
            failures += 1
    return bool(failures)


def _build(project: Project, name: str) -> Dataset:
    with progress_bar() as progress:
        # Without an instance Dagster would forget the run at once, so it is not worth a second of starting up.
        if os.environ.get("DAGSTER_HOME"):
            from corpus_assets.assets.assembly import materialize_dataset

            return materialize_dataset(project.config, name, progress)

        with open_builder(project, progress) as builder:
            return builder.dataset(name)


def _push(dataset: Dataset, url: str) -> str:
    # Its clients would add a tenth to the time of every unchanged rerun.
    from corpus_assets.shipping.push import push

    with progress_bar() as progress:
        if os.environ.get("DAGSTER_HOME"):
            from corpus_assets.assets.assembly import materialize_pushed

            return materialize_pushed(dataset.plan.project.config, dataset.plan.corpus, progress).summary
        return push(dataset.plan.folder, url, progress).summary


def _summarize(dataset: Dataset, seconds: float) -> None:
    plan, manifest = dataset.plan, dataset.manifest
    made = sum(not shard.result.reused for shard in plan.shards)
    merged = sum(not all(dataset.results.of(pair).reused for pair in Pair.all_of(s)) for s in plan.selections.values())
    show(f"{plan.corpus}: {'up to date' if dataset.reused else 'built'} in {seconds:.1f} s")
    show(f"  {counted(len(plan.shards), 'shard')}: {made:,} tokenized, {len(plan.shards) - made:,} reused")
    show(f"  {counted(len(plan.selections), 'split')}: {merged} merged, {len(plan.selections) - merged} reused\n")
    show_table(splits_table(manifest))
    for name, split in manifest["splits"].items():
        if "mixture" in split:
            show(f"\n  The mixture in {name}:")
            show_table(mixture_table(split))
    if packing := packing_table(manifest):
        show("\n  The packs of the parquet export:")
        show_table(packing)
    show(f"\n  EOD: {describe_eod(manifest, plan.folder)}")
    show(f"  Text: {describe_special_text(plan.shards)}")
    show(f"  Build: {plan.folder}\n  Report: {plan.folder / REPORT}")
    for caption, line in trainer_lines(manifest, plan.folder).items():
        show(f"  {caption}: {line}")
    for shortfall in (*unreached_caps(manifest), *packing_losses(manifest)):
        note(f"warning: {plan.corpus}/{shortfall}")
    for problem in unended_turns(manifest):
        note(f"warning: {plan.corpus}: {problem}.")
    if skipped := sum(source["dropped"].get("bad_record", 0) for source in manifest["sources"]):
        note(f"warning: {counted(skipped, 'bad record')} skipped; the report lists them.")
    for check in dataset.checks:
        if check.passed is False:
            note(f"warning: {check.detail}.")
