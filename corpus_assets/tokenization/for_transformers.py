"""The files that let `AutoTokenizer` load a build's tokenizer folder. They decide no token, so no key covers them."""

import json
from pathlib import Path
from typing import Any

import msgspec

from corpus_assets.disk import write_durably
from corpus_assets.tokenization.byte_level import PATTERNS, added_token, pre_tokenizer, ranks_json
from corpus_assets.tokenization.reference import load_reference
from corpus_assets.tokenization.tokenizer import BYTES_MARKERS, JSON_FILE, Tokenizer

CONFIG_FILE = "tokenizer_config.json"
# The tokenizer.json of a tiktoken encoding lacks its special tokens, and is part of the build as it is. From the
# version in its name on, transformers takes this file instead.
WHOLE_JSON_FILE = "tokenizer.4.0.0.json"
# In Oniguruma's dialect.
_CL100K = PATTERNS["cl100k_base"].replace("{1,3}+", "{1,3}").replace("$", r"\z")


def write_for_transformers(tokenizer: Tokenizer, settings: dict[str, Any], folder: Path) -> None:
    """`settings` are those of the model that transformers is to get as they are."""
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False} | settings
    for key, id in (("eos_token", tokenizer.eod_id), ("bos_token", tokenizer.bos_id)):
        if id is not None:
            config[key] = load_reference(tokenizer).spelling(id)
    if tokenizer.library == "sentencepiece":
        config["tokenizer_class"] = "SentencePieceBackend"
    elif tokenizer.library != "tokenizers":
        config["fast_tokenizer_files"] = [WHOLE_JSON_FILE]
        write_durably(folder / WHOLE_JSON_FILE, _with_special_tokens(tokenizer))
    write_durably(folder / CONFIG_FILE, json.dumps(config, indent=2).encode() + b"\n")


def _with_special_tokens(tokenizer: Tokenizer) -> bytes:
    if tokenizer.library == "bytes":
        file = msgspec.json.encode(ranks_json({bytes([byte]): byte for byte in range(256)}, PATTERNS["gpt2"]))
        special = {token: id for id, token in BYTES_MARKERS.items()}
    else:
        file, special = (tokenizer.folder / JSON_FILE).read_bytes(), tokenizer.special_tokens
    content: dict[str, Any] = msgspec.json.decode(file, type=dict[str, msgspec.Raw])
    model: dict[str, Any] = msgspec.json.decode(content["model"], type=dict[str, msgspec.Raw])
    # An added token keeps its id only if the vocabulary has it too.
    content["model"] = model | {"vocab": msgspec.json.decode(model["vocab"]) | special}
    content["added_tokens"] = [added_token(token, id, special=True) for token, id in special.items()]
    if tokenizer.pattern not in (None, PATTERNS["gpt2"]):
        is_cl100k = tokenizer.pattern == PATTERNS["cl100k_base"]
        content["pre_tokenizer"] = pre_tokenizer(_CL100K if is_cl100k else str(tokenizer.pattern))
    return msgspec.json.encode(content)
