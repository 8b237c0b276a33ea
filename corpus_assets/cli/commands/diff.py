"""`corpus-assets diff`."""

import json
from argparse import ArgumentParser, Namespace
from typing import get_args

from corpus_assets.cli.documents import place_line
from corpus_assets.cli.options import BUILD_HELP, add_config, build_folder, whole
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show, show_table
from corpus_assets.display import printable
from corpus_assets.reports.tables import MOST_LABELS, Table, cell
from corpus_assets.samples import diff, open_build
from corpus_assets.samples.inspection.comparison import By, Change, Difference, SplitDifference

MOST_FILES = 20
_ORDERS = {True: ", in the same order", False: ", in another order", None: ""}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=BUILD_HELP)
    parser.add_argument("new", metavar="NEW", help="the same")
    parser.add_argument(
        "--by",
        choices=get_args(By),
        help="what makes two documents the same; default: tokens, or origin if the tokenizers differ",
    )
    parser.add_argument("--examples", type=whole, default=3, metavar="N", help="of each kind; default: 3")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    add_config(parser)


def run(arguments: Namespace) -> None:
    old, new = (open_build(build_folder(target, arguments.config)) for target in (arguments.old, arguments.new))
    with progress_bar() as progress:
        found = diff(old, new, by=arguments.by, examples=arguments.examples, progress=progress)
    if arguments.json:
        print(json.dumps(found, indent=2))
    else:
        _show(found)


def _show(found: Difference) -> None:
    show(f"Old: {printable(found['old'])}\nNew: {printable(found['new'])}\n")
    show("Recipe:" if found["recipe"] else "Recipe: the same")
    for key, change in found["recipe"].items():
        old, new = (json.dumps(value, ensure_ascii=False) for value in change.values())
        show(printable(f"  {key}: {old} -> {new}"))
    show("\nSource files:" if any(found["files"].values()) else "\nSource files: the same")
    for kind, files in found["files"].items():
        for file in files[:MOST_FILES]:
            show(f"  {kind:<9}{printable(file)}")
        if files[MOST_FILES:]:
            show(f"  {kind:<9}and {len(files) - MOST_FILES:,} more")
    show(f"\n{found['compared']}")
    for name, split in found["splits"].items():
        _show_split(name, split)


def _show_split(name: str, split: SplitDifference) -> None:
    counts = f"{split['added']:,} added, {split['removed']:,} removed, {split['kept']:,} kept"
    masks = f"; {split['mask_changed']:,} of those have another mask" if split.get("mask_changed") else ""
    show(f"\n{printable(name)}: {counts}{_ORDERS[split['same_order']]}{masks}")
    labels = sorted(split["tokens_by_source"].items(), key=lambda item: -abs(item[1]["new"] - item[1]["old"]))
    rows = [_row(cell(label), change) for label, change in labels[:MOST_LABELS]]
    if labels[MOST_LABELS:]:
        rows.append([f"({len(labels) - MOST_LABELS:,} other labels)", "", "", ""])
    rows.append(_row("(all)", split["tokens"]))
    if "trained_tokens" in split:
        rows.append(_row("(trained)", split["trained_tokens"]))
    show_table(Table(["Source", "Old tokens", "New tokens", "Change"], rows))
    for kind, examples in split["examples"].items():
        for example in examples if split["added"] or split["removed"] else ():
            show(f"  {kind:<9}{place_line(example)}\n           | {printable(example['text'])}")


def _row(label: str, change: Change) -> list[str]:
    return [label, f"{change['old']:,}", f"{change['new']:,}", f"{change['new'] - change['old']:+,}"]
