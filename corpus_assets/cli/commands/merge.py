"""`corpus-assets merge`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from corpus_assets.cli.options import add_workers, prefix
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show
from corpus_assets.display import counted
from corpus_assets.machine import CLUSTER_VARIABLE, usable_cores
from corpus_assets.standalone.pair_files import join_pairs, move_pair, read_inputs, work_folder
from corpus_assets.workers.cluster import open_pool


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--datasets", nargs="+", required=True, type=Path, metavar="PREFIX")
    parser.add_argument("--output-prefix", required=True, type=prefix, metavar="PREFIX")
    parser.add_argument(
        "--merge", choices=("serial", "distributed"), help="accepted for Megatron's sake; see --cluster"
    )
    add_workers(parser, cluster=True)


def run(arguments: Namespace) -> None:

    output, cluster = arguments.output_prefix, arguments.cluster or os.environ.get(CLUSTER_VARIABLE) or None
    inputs = read_inputs(arguments.datasets, output)
    with (
        work_folder(output) as folder,
        progress_bar() as progress,
        open_pool(arguments.workers or usable_cores(), progress, cluster, folder) as pool,
    ):
        join_pairs(pool, inputs, folder / "merged")
        move_pair(folder / "merged", output)
    documents, tokens = sum(index.boundaries.count - 1 for index in inputs), sum(index.tokens.count for index in inputs)
    show(f"Wrote {output}.bin and .idx: {counted(documents, 'document')}, {counted(tokens, 'token')}")
