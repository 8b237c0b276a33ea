"""`corpus-assets gc`."""

import functools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from corpus_assets.cli.options import add_config, positive
from corpus_assets.cli.terminal import note, show
from corpus_assets.config import load_config
from corpus_assets.display import counted, size
from corpus_assets.pipeline.gc import collect_garbage


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep-builds",
        "--keep",
        type=positive,
        metavar="N",
        help="also remove all but the N latest builds of each corpus in the config",
    )
    parser.add_argument(
        "--forget", type=Path, action="append", default=[], metavar="CONFIG", help="keep nothing for this other config"
    )
    parser.add_argument("--dry-run", action="store_true", help="list what would be removed, and remove nothing")
    add_config(parser)


def run(arguments: Namespace) -> None:
    waiting = functools.cache(lambda: note("Waiting for running builds to finish."))
    garbage = collect_garbage(
        load_config(arguments.config), arguments.keep_builds, arguments.forget, waiting, dry_run=arguments.dry_run
    )
    for kind, paths in garbage.paths.items():
        for path in paths if arguments.dry_run or kind == "build" else ():
            show(f"{kind}: {path}")
    for config, count in garbage.spared.items():
        advice = "" if config and config.exists() else " It is gone; --forget with its path releases them."
        show(f"Kept {counted(count, 'item')} for {config or 'another config'}.{advice}")
    found = ", ".join(counted(len(paths), kind) for kind, paths in garbage.paths.items()) or "nothing"
    show(f"{'Would remove' if arguments.dry_run else 'Removed'} {found}, freeing {size(garbage.size)}.")
