"""`corpus-assets sample`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from corpus_assets.cli.megatron_tokenizers import add_megatron_tokenizer, megatron_tokenizer
from corpus_assets.cli.options import positive, whole
from corpus_assets.cli.sampling.launch_line import read_line
from corpus_assets.cli.sampling.lookup import look_up
from corpus_assets.cli.sampling.output import SamplePrinter
from corpus_assets.cli.terminal import note
from corpus_assets.disk import replacing
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import is_within_build
from corpus_assets.samples.order import FLAVORS
from corpus_assets.tokenization.tokenizer import Tokenizer


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A whole launch line of Megatron-LM, Megatron-DeepSpeed or gpt-neox can be pasted, launcher and all: "
        "corpus-assets sample --iteration 1200 torchrun --nproc_per_node 8 pretrain_gpt.py --num-layers 24 ..."
    )
    run = parser.add_argument_group("the training run, in Megatron's own flags")
    for flag in ("--data-path", "--train-data-path", "--valid-data-path", "--test-data-path"):
        run.add_argument(flag, nargs="+", metavar="[WEIGHT] PREFIX")
    for flag in ("--data-args-path", "--per-split-data-args-path"):
        run.add_argument(flag, type=Path, metavar="FILE")
    run.add_argument(
        "--flavor",
        choices=FLAVORS,
        help="Megatron-LM, BigScience's Megatron-DeepSpeed, Microsoft's Megatron-DeepSpeed, or gpt-neox",
    )
    run.add_argument("--seed", type=whole, default=1234, help="default: 1234")
    run.add_argument("--seq-length", "--encoder-seq-length", type=positive, required=True, metavar="L")
    run.add_argument("--split", metavar="969,30,1")
    for flag in ("--train-samples", "--train-iters", "--valid-samples", "--test-samples"):
        run.add_argument(flag, type=whole, metavar="N")
    for flag in ("--eval-iters", "--eval-interval"):
        run.add_argument(flag, type=int, metavar="N")
    run.add_argument("--global-batch-size", type=positive, metavar="N")
    run.add_argument("--rampup-batch-size", nargs=3, type=whole, metavar="N")
    run.add_argument("--step-batch-size-schedule", metavar="'0:768 250B:1536'")
    run.add_argument("--data-cache-path", type=Path, metavar="FOLDER")
    run.add_argument("--mid-level-dataset-surplus", dest="surplus", type=float, metavar="X")
    run.add_argument("--data-impl", choices=("mmap", "infer"), help="the core flavour does not have it")
    run.add_argument("--dtype", choices=("uint16", "uint32", "int32", "int64"), help="of a file of bare ids")
    run.add_argument("--dataloader-type", metavar="single")
    run.add_argument("--deepspeed_config", type=Path, metavar="FILE", help="checked for a curriculum")
    tokenizer = parser.add_argument_group("the tokenizer, for a pair that is not in one of our builds")
    add_megatron_tokenizer(tokenizer, any_type=True)
    wanted = parser.add_argument_group("what to show")
    which = wanted.add_mutually_exclusive_group(required=True)
    which.add_argument("--sample-id-range", nargs=2, type=whole, metavar=("A", "B"), help="samples A to B-1")
    which.add_argument("--iteration", type=positive, metavar="N", help="the step that the log calls N; the first is 1")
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


def own_words(words: Sequence[str], parser: ArgumentParser) -> list[str]:
    line = read_line(words, parser._option_string_actions)
    parser.set_defaults(line=line)
    return line.words


def run(arguments: Namespace) -> None:
    if arguments.tokenizer_type == "NullTokenizer" and not arguments.tokenizer:
        # Its text is the ids.
        arguments.print_tokens = True
    lookup = look_up(arguments)
    with ExitStack() as stack:
        tokenizer, output = None, sys.stdout
        wants_text = arguments.print_text or arguments.json or not (arguments.print_tokens or arguments.all_tokens)
        # A build has its own tokenizer, and the run's may be gated or on another machine.
        if wants_text and not all(pair.build for pair in lookup.pairs):
            tokenizer = _run_tokenizer(arguments, stack)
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


def _run_tokenizer(arguments: Namespace, stack: ExitStack) -> Tokenizer | None:
    try:
        if (setting := megatron_tokenizer(arguments)) is None:
            return None
        from corpus_assets.standalone.tokenizer import temporary_tokenizer

        return stack.enter_context(temporary_tokenizer(setting))
    except CorpusError as error:
        raise CorpusError(*error.args, " Or add --tokenizer to name another, or --print-tokens for ids.") from None


def _refuse_overwriting_data(path: Path) -> None:
    if is_within_build(path) or (path.exists() and path.suffix in (".bin", ".idx", ".npy")):
        raise CorpusError(f"--output-file {path} would change the data or its build. Write it somewhere else.")
