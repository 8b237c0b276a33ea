"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import LAYOUTS, scheme_of

if TYPE_CHECKING:
    from corpus_assets.config import TokenizerSetting

# Megatron's --tokenizer-type values. Megatron-LM's and Megatron-DeepSpeed's Hugging Face types both add the template.
_WITH_TEMPLATE = ("HuggingFaceTokenizer", "PretrainedFromHF")
_FROM_MODEL = (*_WITH_TEMPLATE, "SentencePieceTokenizer", "GPTSentencePieceTokenizer")
_FROM_MERGES = "GPT2BPETokenizer"


def whole(text: str) -> int:
    if not text.replace("_", "").isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text.replace("_", ""))


def positive(text: str) -> int:
    if not whole(text):
        raise ArgumentTypeError("it must be above 0")
    return whole(text)


def local_path(text: str) -> Path:
    if scheme_of(text):
        raise ArgumentTypeError("this must be a local path, not a URL")
    return Path(text)


def prefix(text: str) -> Path:
    if text.rpartition("/")[2] in ("", ".", ".."):
        raise ArgumentTypeError("end it with the start of a file name, such as out/web")
    return local_path(text)


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: $CORPUS_ASSETS_CONFIG, else ./corpora.yaml, else the demo"
    )


def add_separator(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=LAYOUTS, help="of the files whose ending does not say")
    parser.add_argument(
        "--separator", metavar="LINE", help="what parts the documents of a text file; also blank_line, line or none"
    )


def add_workers(parser: ArgumentParser, *, cluster: bool) -> None:
    parser.add_argument("--workers", type=positive, metavar="N", help="cores to use; default: all")
    if cluster:
        parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler; default: $CORPUS_ASSETS_CLUSTER")


def add_megatron_tokenizer(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--tokenizer-type", choices=(_FROM_MERGES, *_FROM_MODEL), metavar="TYPE", help="one of %(choices)s"
    )
    parser.add_argument("--vocab-file", "--vocab", metavar="FILE")
    parser.add_argument("--merge-file", metavar="FILE")
    parser.add_argument(
        "--tokenizer-model",
        "--tokenizer",
        "--tokenizer-name-or-path",
        metavar="T",
        help="anything that `tokenizer` takes in the config",
    )
    template = parser.add_mutually_exclusive_group()
    template.add_argument(
        "--tokenizer-hf-include-special-tokens",
        action="store_true",
        help=f"add the tokenizer's own BOS and the like; the default for {' and '.join(_WITH_TEMPLATE)}",
    )
    template.add_argument("--tokenizer-hf-no-include-special-tokens", action="store_true")


def wants_template(arguments: Namespace) -> bool:
    if arguments.tokenizer_type is None:
        return bool(arguments.tokenizer_hf_include_special_tokens)
    return arguments.tokenizer_type in _WITH_TEMPLATE and not arguments.tokenizer_hf_no_include_special_tokens


def megatron_tokenizer(arguments: Namespace) -> "TokenizerSetting | None":
    has_merges = arguments.vocab_file or arguments.merge_file or arguments.tokenizer_type == _FROM_MERGES
    has_model = arguments.tokenizer_model or arguments.tokenizer_type in _FROM_MODEL
    if has_merges and not has_model and arguments.vocab_file and arguments.merge_file:
        from corpus_assets.config import VocabAndMerges

        return VocabAndMerges(vocab=arguments.vocab_file, merges=arguments.merge_file)
    if has_model and not has_merges and arguments.tokenizer_model:
        return tokenizer_setting(arguments.tokenizer_model)
    if has_merges or has_model:
        raise CorpusError(
            f"Give --vocab-file and --merge-file for {_FROM_MERGES}, or --tokenizer-model for the other types."
        )
    return None


def tokenizer_setting(text: str) -> "TokenizerSetting":
    """A name or path, or one of the config's `{...}` forms."""
    if not text.startswith("{"):
        return text
    from corpus_assets.config import parse_tokenizer

    return parse_tokenizer(text)
