"""`corpus-assets sample`."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from corpus_assets.cli.options import add_megatron_tokenizer, megatron_tokenizer, positive, whole
from corpus_assets.cli.sample_lookup import look_up
from corpus_assets.cli.sample_output import SamplePrinter
from corpus_assets.cli.terminal import note
from corpus_assets.disk import replacing
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import is_within_build

# Megatron's flags that change which sample a step sees, in ways that are not reproduced.
_REORDERING = (
    "--skip-train-iteration-range",
    "--iterations-to-skip",
    "--train-weighted-split-paths",
    "--train-weighted-split-paths-path",
    "--curriculum-learning",
    "--fim-data",
    "--full-validation",
    "--mock-data",
    "--phase-transition-iterations",
)


def add_arguments(parser: ArgumentParser) -> None:
    run = parser.add_argument_group("the training run, in Megatron's own flags")
    for flag in ("--data-path", "--train-data-path", "--valid-data-path", "--test-data-path"):
        run.add_argument(flag, nargs="+", metavar="[WEIGHT] PREFIX")
    run.add_argument(
        "--flavor",
        choices=("core", "legacy", "neox"),
        help="megatron-core, BigScience's Megatron-DeepSpeed, or gpt-neox",
    )
    run.add_argument("--seed", type=whole, default=1234, help="default: 1234")
    run.add_argument("--seq-length", type=positive, required=True, metavar="L")
    run.add_argument("--split", metavar="969,30,1")
    for flag in ("--train-samples", "--train-iters", "--valid-samples", "--test-samples", "--eval-iters"):
        run.add_argument(flag, type=whole, metavar="N")
    for flag in ("--global-batch-size", "--eval-interval"):
        run.add_argument(flag, type=positive, metavar="N")
    run.add_argument("--rampup-batch-size", nargs=3, type=whole, metavar="N")
    run.add_argument("--data-cache-path", type=Path, metavar="FOLDER")
    run.add_argument("--mid-level-dataset-surplus", type=float, metavar="X")
    run.add_argument("--data-impl", choices=("mmap", "infer"), help="the core flavour does not have it")
    run.add_argument("--dtype", choices=("uint16", "uint32", "int32", "int64"), help="of a .bin without an index")
    run.add_argument("--dataloader-type", metavar="single")
    for flag in _REORDERING:
        run.add_argument(flag, nargs="*", help=SUPPRESS)
    # These leave the order alone, but come along when a command line is pasted.
    for flag in ("--micro-batch-size", "--mmap-warmup", "--num-workers"):
        run.add_argument(flag, nargs="*", help=SUPPRESS)
    add_megatron_tokenizer(parser.add_argument_group("the tokenizer, for a pair that is not in one of our builds"))
    wanted = parser.add_argument_group("what to show")
    which = wanted.add_mutually_exclusive_group(required=True)
    which.add_argument("--sample-id-range", nargs=2, type=whole, metavar=("A", "B"), help="samples A to B-1")
    which.add_argument(
        "--consumed-samples", type=whole, metavar="C", help="the step that logged C; needs --global-batch-size"
    )
    which.add_argument(
        "--token-offset", nargs="+", type=whole, metavar="N", help="the windows at these offsets, for nanoGPT"
    )
    wanted.add_argument("--part", choices=("train", "valid", "test"), default="train")
    wanted.add_argument("--print-text", action="store_true", help="the default")
    wanted.add_argument("--print-tokens", action="store_true")
    wanted.add_argument("--all-tokens", action="store_true", help="do not shorten the list of tokens")
    wanted.add_argument("--json", action="store_true", help="one object per line: id, tokens, text, documents")
    wanted.add_argument("--output-file", type=Path, metavar="FILE")


def run(arguments: Namespace) -> None:

    refused = [flag for flag in _REORDERING if getattr(arguments, flag[2:].replace("-", "_")) is not None]
    if arguments.dataloader_type not in (None, "single"):
        refused.append(f"--dataloader-type {arguments.dataloader_type}")
    if refused:
        raise CorpusError(
            f"{', '.join(refused)} changes the order of samples in a way that this command cannot reproduce."
        )
    lookup = look_up(arguments)
    with ExitStack() as stack:
        tokenizer, output = None, sys.stdout
        wants_text = arguments.print_text or arguments.json or not (arguments.print_tokens or arguments.all_tokens)
        # A build has its own tokenizer, and the run's may be gated or on another machine.
        if wants_text and not all(pair.build for pair in lookup.pairs) and (setting := megatron_tokenizer(arguments)):
            from corpus_assets.standalone.tokenizer import temporary_tokenizer

            tokenizer = stack.enter_context(temporary_tokenizer(setting))
        printer = SamplePrinter(arguments, lookup.pairs, tokenizer)
        if path := arguments.output_file:
            _refuse_overwriting_data(path)
            # A device such as /dev/stdout is written to, not replaced.
            target = path if path.exists() and not path.is_file() else stack.enter_context(replacing(path.resolve()))
            output = stack.enter_context(target.open("w", encoding="utf-8"))
        for line in lookup.statements:
            if arguments.json or path:
                note(line)
            if not arguments.json:
                print(printer.statement(line), file=output)
        for id, sample in lookup.samples:
            print(printer.render(id, sample, lookup.noun), file=output)


def _refuse_overwriting_data(path: Path) -> None:
    if is_within_build(path) or (path.exists() and path.suffix in (".bin", ".idx", ".npy")):
        raise CorpusError(f"--output-file {path} would change the data or its build. Write it somewhere else.")
