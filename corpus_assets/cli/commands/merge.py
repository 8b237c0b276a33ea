"""`corpus-assets merge`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from corpus_assets.cli.options import add_workers, prefix
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show
from corpus_assets.display import counted
from corpus_assets.formats.megatron import mask_path
from corpus_assets.machine import CLUSTER_VARIABLE, usable_cores
from corpus_assets.standalone.pair_files import join_masks, join_pairs, move_pair, pairs_in, read_inputs, work_folder
from corpus_assets.workers.cluster import open_pool


def add_arguments(parser: ArgumentParser) -> None:
    inputs = parser.add_mutually_exclusive_group(required=True)
    inputs.add_argument("--datasets", nargs="+", type=Path, metavar="PREFIX", help="in the order given")
    inputs.add_argument("--input", type=Path, metavar="FOLDER", help="all its pairs, by name as text: 10 before 2")
    parser.add_argument("--multimodal", action="store_true", help="accepted for Megatron's sake; the index tells")
    parser.add_argument("--output-prefix", required=True, type=prefix, metavar="PREFIX")
    parser.add_argument(
        "--merge", choices=("serial", "distributed"), help="accepted for Megatron's sake; see --cluster"
    )
    add_workers(parser, cluster=True)


def run(arguments: Namespace) -> None:
    output, cluster = arguments.output_prefix, arguments.cluster or os.environ.get(CLUSTER_VARIABLE) or None
    inputs = read_inputs(arguments.datasets or pairs_in(arguments.input), output)
    with (
        work_folder(output) as folder,
        progress_bar() as progress,
        open_pool(arguments.workers or usable_cores(), progress, cluster, folder) as pool,
    ):
        join_pairs(pool, inputs, folder / "merged")
        if has_masks := any(mask_path(index.prefix).exists() for index in inputs):
            join_masks(inputs, folder / "merged")
        move_pair(folder / "merged", output)
    documents, tokens = sum(index.boundaries.count - 1 for index in inputs), sum(index.tokens.count for index in inputs)
    others = ", .idx and .mask" if has_masks else " and .idx"
    show(f"Wrote {output}.bin{others}: {counted(documents, 'document')}, {counted(tokens, 'token')}")
