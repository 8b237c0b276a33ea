"""What Meta, Alibaba and Mistral keep in their code, and not in their tokenizers' files."""

import base64
import itertools
from dataclasses import dataclass
from typing import Any

import msgspec

from corpus_assets.errors import CorpusError


@dataclass(frozen=True)
class KnownRanks:
    pattern: str
    special_ids: range
    named: dict[str, int]
    reserved: str
    """The name of the other special tokens, which are numbered in turn."""
    eos: str
    bos: str | None
    normalizes: bool = False

    @property
    def special_tokens(self) -> dict[str, int]:
        names = {id: token for token, id in self.named.items()}
        reserved = map(self.reserved.format, itertools.count())
        return {names.get(id) or next(reserved): id for id in self.special_ids}


def _numbered(first: int, names: str) -> dict[str, int]:
    return {f"<|{name}|>": id for id, name in enumerate(names.split(), first)}


_LLAMA = "<|reserved_special_token_{}|>", "<|end_of_text|>", "<|begin_of_text|>"
# By the sha256 of the file.
KNOWN_RANKS = {
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": KnownRanks(
        "llama3",
        range(128_000, 128_256),
        _numbered(128_000, "begin_of_text end_of_text")
        | _numbered(128_004, "finetune_right_pad_id step_id start_header_id end_header_id")
        | _numbered(128_008, "eom_id eot_id python_tag image"),
        *_LLAMA,
    ),
    # Llama 4
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": KnownRanks(
        "o200k_base",
        range(200_000, 202_048),
        _numbered(200_000, "begin_of_text end_of_text fim_prefix fim_middle fim_suffix header_start header_end")
        | _numbered(200_007, "eom eot step")
        | _numbered(200_016, "python_start python_end finetune_right_pad"),
        *_LLAMA,
    ),
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": KnownRanks(
        "qwen2",
        range(151_643, 151_851),
        _numbered(151_643, "endoftext im_start im_end"),
        "<|extra_{}|>",
        eos="<|endoftext|>",
        bos=None,
        normalizes=True,
    ),
}

# For the older files, which list none.
_TEKKEN_SPECIAL_TOKENS = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS]
    [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]
"""


def is_tekken(content: dict[str, Any]) -> bool:
    return isinstance(content.get("config"), dict) and isinstance(content.get("vocab"), list)


def read_tekken(content: dict[str, Any], name: str) -> tuple[dict[bytes, int], str, dict[str, int]]:
    """The ids of its ordinary tokens, its pattern and its special tokens. Those come first, and shift all the ranks."""
    try:
        config = content["config"]
        pattern, first, size = msgspec.convert(
            [config[key] for key in ("pattern", "default_num_special_tokens", "default_vocab_size")],
            tuple[str, int, int],
        )
        # The file lists more tokens than the model has.
        used = content["vocab"][: size - first]
        ids = {base64.b64decode(token["token_bytes"], validate=True): first + token["rank"] for token in used}
        if [*ids.values()] != [*range(first, size)]:
            raise ValueError("its ranks are not complete and in order")
        names = {token["rank"]: token["token_str"] for token in content.get("special_tokens") or ()}
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise CorpusError(f"{name} is not a whole tekken.json ({error}). Fetch it again.") from None
    names = names or dict(enumerate(_TEKKEN_SPECIAL_TOKENS.split()))
    return ids, pattern, {names.get(id, f"<SPECIAL_{id}>"): id for id in range(first)}
