"""A guess at each token's bytes. Its users check what it gives against the text."""

import functools
import re
import threading

import pyarrow as pa

from corpus_assets.arrays import binaries
from corpus_assets.tokenization.byte_level import SPELLING
from corpus_assets.tokenization.reference import load_reference
from corpus_assets.tokenization.tokenizer import Tokenizer

_BYTES = {character: byte for byte, character in SPELLING.items()}
_loading = threading.Lock()


def spellings_of(tokenizer: Tokenizer) -> pa.LargeBinaryArray:
    with _loading:
        return _load(tokenizer)


@functools.lru_cache(maxsize=2)
def _load(tokenizer: Tokenizer) -> pa.LargeBinaryArray:
    reference = load_reference(tokenizer)
    tokens = [reference.spelling(id) or "" for id in range(tokenizer.vocab_size)]
    if chr(SPELLING[ord(" ")]) in tokens and "▁" not in tokens:
        return binaries([token.translate(_BYTES).encode("latin-1", "replace") for token in tokens])
    return binaries(
        [
            bytes.fromhex(token[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", token) else token.replace("▁", " ").encode()
            for token in tokens
        ]
    )
