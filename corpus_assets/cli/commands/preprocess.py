"""`corpus-assets preprocess`."""

import os
import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from corpus_assets.cli.options import (
    add_megatron_tokenizer,
    add_separator,
    add_workers,
    megatron_tokenizer,
    positive,
    prefix,
    wants_template,
)
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show
from corpus_assets.config import CONFIG_NAME, LOCK_NAME, Config, Settings
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import PAIR
from corpus_assets.outputs.stages import Pair
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import MERGE
from corpus_assets.standalone.pair_files import move_pair, work_folder
from corpus_assets.standalone.tokenizer import has_template

_PAIRS = replace(MERGE, stages=Pair.all_of)
FLAGS = {
    "text_field": "--json-keys",
    "on_bad_record": "--on-bad-record",
    "max_document_bytes": "max_document_bytes in a config for `build`",
    "separator": "--separator",
    "format": "--format",
    "ignore": "a narrower --input",
    "eod_token": "--eod-token",
    "eod: none": "no --append-eod",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--input", nargs="+", required=True, metavar="FILES", help="paths, folders, globs or URLs")
    parser.add_argument(
        "--output-prefix", required=True, type=prefix, metavar="PREFIX", help="writes PREFIX_KEY_document.bin and .idx"
    )
    parser.add_argument(
        "--json-keys", nargs="+", default=["text"], metavar="KEY", help="one pair for each; default: text"
    )
    add_megatron_tokenizer(parser)
    parser.add_argument("--append-eod", action="store_true")
    parser.add_argument(
        "--eod-token", metavar="TOKEN", help="for a tokenizer that names none; digits are read as an id"
    )
    parser.add_argument("--count", type=positive, metavar="N", help="only the first N documents")
    add_separator(parser)
    parser.add_argument("--on-bad-record", choices=("fail", "skip"), default="fail")
    parser.add_argument("--dataset-impl", choices=("mmap",))
    parser.add_argument(
        "--merge", choices=("parallel", "serial"), help="accepted for Megatron's sake; the bytes are the same"
    )
    parser.add_argument("--log-interval", metavar="N", help="accepted for Megatron's sake; a terminal shows a bar")
    add_workers(parser, cluster=True)


def run(arguments: Namespace) -> None:

    for given in arguments.input:
        if (
            re.fullmatch(r"[\w.-]+(/[\w-]+(\.\d+)*)?", given)
            and not os.path.exists(given.partition("/")[0])
            and "." not in given.partition("/")[0]
        ):
            repo = given if "/" in given else f"OWNER/{given}"
            raise CorpusError(
                f'There is no file "{given}". For a dataset on the Hub, name its files: '
                f"--input 'hf://datasets/{repo}/**/*.parquet'"
            )
    if (tokenizer := megatron_tokenizer(arguments)) is None:
        raise CorpusError("Name a tokenizer: --vocab-file and --merge-file, or --tokenizer-model.")
    if not all((*arguments.input, *arguments.json_keys)):
        raise CorpusError("--input and --json-keys cannot be empty.")
    eod_token = arguments.eod_token
    adds_template = wants_template(arguments) and has_template(tokenizer)
    common = {
        "tokenizer": tokenizer,
        "eod": "after" if arguments.append_eod else "none",
        "eod_token": int(eod_token) if eod_token and eod_token.isdecimal() else eod_token,
        "add_special_tokens": adds_template or None,
        # Megatron leaves out a text that has no ids, and with a template even an empty one has some.
        "keep_empty": adds_template,
        "on_bad_record": arguments.on_bad_record,
        "format": arguments.format,
        "separator": arguments.separator or None,
        "keep_raw": False,
        "splits": {"input": {"files": arguments.input, "max_documents": arguments.count}},
    }
    keys = {
        re.sub(r"\W|^_", "x", key, flags=re.ASCII) + (f"-{n + 1}" if n else ""): key
        for n, key in enumerate(dict.fromkeys(arguments.json_keys))
    }
    targets = {name: Path(f"{arguments.output_prefix}_{key}_document") for name, key in keys.items()}
    with work_folder(next(iter(targets.values()))) as folder, progress_bar() as progress:
        corpora = {name: common | {"text_field": key} for name, key in keys.items()}
        config = Config(
            Settings.model_validate({"output": str(folder), "workers": arguments.workers, "corpora": corpora}),
            Path.cwd() / CONFIG_NAME,
        )
        config.lock, config.cluster = folder / LOCK_NAME, arguments.cluster or config.cluster
        with open_builder(Project(config), progress) as builder:
            pairs = {name: builder.split_step(_PAIRS, name, "input")[0] for name in keys}
            selections = {name: builder.selection(name, "input") for name in keys}
        for name, target in targets.items():
            move_pair(pairs[name].folder / PAIR, target)
    for name, selection in selections.items():
        dropped = ", ".join(
            f"{count:,} {reason}" for reason, count in selection.dropped.items() if reason != "past_cap"
        )
        amounts = f"{counted(selection.documents, 'document')}, {counted(selection.tokens, 'token')}"
        if dropped:
            amounts += f" (dropped from the files read: {dropped})"
        show(f"Wrote {targets[name]}.bin and .idx: {amounts}")
