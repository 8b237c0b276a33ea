"""`corpus-assets preprocess`."""

import os
import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from corpus_assets.cli.megatron_tokenizers import add_megatron_tokenizer, megatron_tokenizer, tokenizer_type
from corpus_assets.cli.options import (
    add_separator,
    add_workers,
    positive,
    prefix,
)
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import note, show
from corpus_assets.config import CONFIG_NAME, LOCK_NAME, Config, Settings
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import PAIR
from corpus_assets.outputs.stages import Pair
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import MERGE
from corpus_assets.standalone.pair_files import move_pair, work_folder
from corpus_assets.standalone.partitions import in_partition_order
from corpus_assets.standalone.tokenizer import has_template

_PAIRS = replace(MERGE, stages=Pair.all_of)
FLAGS = {
    "text_field": "--json-keys",
    "on_bad_record": "--on-bad-record",
    "max_document_bytes": "max_document_bytes in a config for `build`",
    "separator": "--separator",
    "format": "--format",
    "chat": "chat in a config for `build`",
    "chat: FIELD": "chat: FIELD in a config for `build`",
    "ignore": "a narrower --input",
    "eod_token": "--eod-token",
    "eod: none": "no --append-eod",
}
_LLAMA_BOS = (
    "Llama2Tokenizer starts each document with a BOS, as in Megatron-DeepSpeed and older Megatron-LM. "
    "Megatron-LM 0.19 adds none; for its bytes, give --tokenizer-type GPTSentencePieceTokenizer."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--input", nargs="+", required=True, metavar="FILES", help="paths, folders, globs or URLs")
    parser.add_argument(
        "--output-prefix", required=True, type=prefix, metavar="PREFIX", help="writes PREFIX_KEY_document.bin and .idx"
    )
    parser.add_argument(
        "--json-keys",
        "--jsonl-keys",
        nargs="+",
        default=["text"],
        metavar="KEY",
        help="one pair for each; default: text",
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
    parser.add_argument(
        "--partitions", type=positive, default=1, metavar="N", help="Megatron-LM's order: every Nth row, N times over"
    )
    parser.add_argument("--keep-sequential-samples", action="store_true", help="the rows' order, despite --partitions")
    # These leave the bytes alone, but come along when a line is pasted.
    for flag in ("--chunk-size", "--num-docs", "--lang", "--seq-length", "--make-vocab-size-divisible-by"):
        parser.add_argument(flag, help=SUPPRESS)
    for flag in ("--keep-newlines", "--trust-remote-code"):
        parser.add_argument(flag, action="store_true", help=SUPPRESS)
    add_workers(parser, cluster=True)


def run(arguments: Namespace) -> None:
    arguments.input = [name for given in arguments.input for name in _listed(given)]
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
    kind = tokenizer_type(arguments)
    eod_token = arguments.eod_token
    if eod_token is None:
        eod_token = kind.eod_token if arguments.append_eod else None
    elif eod_token.isdecimal():
        eod_token = int(eod_token)
    adds_template = kind.adds == "template" and has_template(tokenizer)
    if kind.adds == "bos":
        note(_LLAMA_BOS)
    common = {
        "tokenizer": tokenizer,
        "eod": "after" if arguments.append_eod else "none",
        "eod_token": eod_token,
        "bos": kind.adds == "bos",
        "add_special_tokens": adds_template or None,
        # Megatron leaves out a text that has no ids, and these give even an empty one some. gpt-neox leaves it out.
        "keep_empty": (adds_template or kind.adds == "bos") and not kind.is_neox,
        "parse_special_tokens": False,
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
            written = {name: pair.folder / PAIR for name, pair in pairs.items()}
            if arguments.partitions > 1 and not arguments.keep_sequential_samples:
                for name, source in written.items():
                    written[name] = folder / f"{name}.partitioned"
                    in_partition_order(builder.pool, source, selections[name], arguments.partitions, written[name])
        for name, target in targets.items():
            move_pair(written[name], target)
    for name, selection in selections.items():
        dropped = ", ".join(
            f"{count:,} {reason}" for reason, count in selection.dropped.items() if reason != "past_cap"
        )
        amounts = f"{counted(selection.documents, 'document')}, {counted(selection.tokens, 'token')}"
        if dropped:
            amounts += f" (dropped from the files read: {dropped})"
        show(f"Wrote {targets[name]}.bin and .idx: {amounts}")


def _listed(given: str) -> list[str]:
    """gpt-neox takes several files with commas between them. A comma may also be part of a name, a URL or a glob."""
    names = given.split(",")
    return names if not os.path.exists(given) and any(map(os.path.exists, names)) else [given]
