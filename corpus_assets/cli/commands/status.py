"""`corpus-assets status`."""

import json
from argparse import ArgumentParser, Namespace

from corpus_assets.cli.options import add_config
from corpus_assets.cli.terminal import note, show, show_table
from corpus_assets.config import load_config
from corpus_assets.display import counted, printable, size
from corpus_assets.errors import CorpusError
from corpus_assets.estimating.facts import Estimate, Share
from corpus_assets.pipeline.builder import open_finder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.status import Status, corpus_status
from corpus_assets.reports.tables import Table, cell
from corpus_assets.store.store import STORE_NAME, is_writable

_STATES = ("done", "stale", "missing", "undecided", "not_needed")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="*", metavar="CORPUS", help="names or globs; default: all")
    parser.add_argument("--json", action="store_true", help='print JSON; its "matrix" lists the shards to build')
    parser.add_argument(
        "--estimate", action="store_true", help="sample the files, and foresee tokens, disk and time; stores nothing"
    )
    add_config(parser)


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    project = Project(config, is_read_only=arguments.estimate or not is_writable(config.output / STORE_NAME))
    corpora, errors = {}, {}
    with open_finder(project) as finder:
        for name in project.config.matching(arguments.corpora):
            try:
                corpora[name] = corpus_status(finder, name, with_estimate=arguments.estimate)
            except CorpusError as error:
                errors[name] = str(error)
                note(f"error: {error}")
    if arguments.json:
        matrix = [{"corpus": name, "shard": key} for name, status in corpora.items() for key in status["to_build"]]
        print(json.dumps({"matrix": matrix, "corpora": corpora, "errors": errors}, indent=2))
    else:
        for name, status in corpora.items():
            _show(name, status)
    return bool(errors)


def _show(name: str, status: Status) -> None:
    show(f"{name}: {status['dataset']}\n")
    states = [state for state in _STATES if state in _STATES[:3] or any(state in s for s in status["stages"].values())]
    rows = [[stage, *(f"{counts.get(state, 0):,}" for state in states)] for stage, counts in status["stages"].items()]
    show_table(Table(["Stage", *(state.replace("_", " ") for state in states)], rows))
    if status["shards"]:
        show()
        rows = [
            [
                s["key"],
                s["tokenized_shard"].replace("_", " "),
                cell(s["files"][0]) if len(s["files"]) == 1 else counted(len(s["files"]), "file"),
            ]
            for s in status["shards"]
        ]
        show_table(Table(["Shard", "Tokenizing", "Source"], rows, 3))
    more = status["undecided_download_bytes"]
    later = f", then up to {size(more)} until the caps are met" if more else ""
    show(f"\n  To download: {size(status['download_bytes'])}{later}")
    if status["latest"]:
        show(f"  Latest build: {status['latest']}")
    show()
    if "estimate" in status:
        _show_estimate(status["estimate"])


def _show_estimate(estimate: Estimate) -> None:
    splits, free = estimate["splits"], estimate["free_bytes"]
    rows = [[name, f"{split['documents']:,}", f"{split['tokens']:,}"] for name, split in splits.items()]
    show_table(Table(["Estimate", "Documents", "Tokens"], rows))
    for name, split in splits.items():
        if "mixture" in split:
            show()
            columns = [f"Mixture in {name}", "Share", "Available", "Epochs", "Can be met"]
            show_table(Table(columns, [*map(_share_row, split["mixture"])]))
    room = "" if free is None else f"; {'only ' if estimate['disk_bytes'] > free else ''}{size(free)} free"
    show(f"\n  Download: {size(estimate['download_bytes'])}")
    show(f"  Disk: {size(estimate['disk_bytes'])} more at the peak, {size(estimate['kept_bytes'])} in the end{room}")
    show(f"  Time: roughly {_duration(estimate['seconds'])}")
    for remark in estimate["notes"]:
        show(f"  Note: {printable(remark)}")
    show()


def _share_row(share: Share) -> list[str]:
    epochs = "-" if share["epochs"] is None else f"{share['epochs']:.2f}"
    verdict = {True: "yes", False: "NO", None: "unknown"}[share["can_be_met"]]
    return [share["from"], f"{share['tokens']:,}", f"{share['available_tokens']:,}", epochs, verdict]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
