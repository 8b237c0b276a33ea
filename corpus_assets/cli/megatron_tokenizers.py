"""The tokenizer flags of Megatron-LM, Megatron-DeepSpeed and gpt-neox."""

from argparse import Namespace, _ActionsContainer
from typing import TYPE_CHECKING, Literal, NamedTuple

from corpus_assets.cli.options import tokenizer_setting
from corpus_assets.errors import CorpusError

if TYPE_CHECKING:
    from corpus_assets.config import TokenizerSetting


class TokenizerType(NamedTuple):
    flags: tuple[str, ...] = ("--tokenizer-model",)
    """Those that name its files."""
    adds: Literal["template", "bos"] | None = None
    eod_token: str | int | None = None
    default: str | None = None

    @property
    def is_neox(self) -> bool:
        """Only gpt-neox names a whole tokenizer with --vocab-file."""
        return self.flags == _VOCAB


_MERGES, _VOCAB = ("--vocab-file", "--merge-file"), ("--vocab-file",)
_TYPES = {
    "GPT2BPETokenizer": TokenizerType(_MERGES),
    "HuggingFaceTokenizer": TokenizerType(adds="template"),
    "PretrainedFromHF": TokenizerType(adds="template"),
    "SentencePieceTokenizer": TokenizerType(),
    "GPTSentencePieceTokenizer": TokenizerType(),
    "Llama2Tokenizer": TokenizerType(adds="bos"),
    # The rest are gpt-neox's.
    "HFTokenizer": TokenizerType(_VOCAB, "template", "<|endoftext|>"),
    "HFGPT2Tokenizer": TokenizerType(_VOCAB, default="gpt2"),
    "SPMTokenizer": TokenizerType(_VOCAB, eod_token="<|endoftext|>"),
    "TiktokenTokenizer": TokenizerType(_VOCAB),
    "CharLevelTokenizer": TokenizerType((), eod_token=0, default="bytes"),
}


def add_megatron_tokenizer(parser: _ActionsContainer, *, any_type: bool = False) -> None:
    """Decoding needs only a type's files, so it can take `any_type`."""
    parser.add_argument(
        "--tokenizer-type", choices=None if any_type else _TYPES, metavar="TYPE", help=f"such as {', '.join(_TYPES)}"
    )
    parser.add_argument("--vocab-file", "--vocab", metavar="FILE")
    parser.add_argument("--merge-file", metavar="FILE")
    parser.add_argument(
        "--tokenizer-model",
        "--tokenizer-name-or-path",
        metavar="T",
        help="anything that `tokenizer` takes in the config",
    )
    parser.add_argument("--tokenizer", metavar="T", help="the same, in place of the files that the other flags name")
    template = parser.add_mutually_exclusive_group()
    template.add_argument(
        "--tokenizer-hf-include-special-tokens",
        action="store_true",
        help="add the tokenizer's own BOS and the like; the default for the Hugging Face types and Llama2Tokenizer",
    )
    template.add_argument("--tokenizer-hf-no-include-special-tokens", action="store_true")


def tokenizer_type(arguments: Namespace) -> TokenizerType:
    name = arguments.tokenizer_type
    if name is None:
        flags = _MERGES if arguments.vocab_file or arguments.merge_file else TokenizerType().flags
        return TokenizerType(flags, "template" if arguments.tokenizer_hf_include_special_tokens else None)
    if name == "HFTokenizer" and arguments.tokenizer_model:
        # Microsoft's Megatron-DeepSpeed has a type of this name too.
        name = "HuggingFaceTokenizer"
    found = _TYPES.get(name, TokenizerType())
    return found._replace(adds=None) if arguments.tokenizer_hf_no_include_special_tokens else found


def megatron_tokenizer(arguments: Namespace) -> "TokenizerSetting | None":
    if arguments.tokenizer:
        return tokenizer_setting(arguments.tokenizer)
    name, kind = arguments.tokenizer_type, tokenizer_type(arguments)
    files = [getattr(arguments, flag[2:].replace("-", "_")) for flag in kind.flags]
    if name is None and kind.flags == _MERGES and arguments.tokenizer_model:
        raise CorpusError("Give --tokenizer-type, to choose between --vocab-file and --tokenizer-model.")
    if not any(files) and (kind.default or name in (None, "NullTokenizer")):
        return kind.default
    if not all(files):
        raise CorpusError(f"Give {' and '.join(kind.flags)} for {name or 'GPT2BPETokenizer'}.")
    if kind.flags == _MERGES:
        from corpus_assets.config import VocabAndMerges

        return VocabAndMerges(vocab=files[0], merges=files[1])
    return tokenizer_setting(files[0])
