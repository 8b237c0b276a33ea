"""The libraries that define the right ids."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from corpus_assets.display import excerpt
from corpus_assets.errors import CorpusError
from corpus_assets.tokenization.byte_level import ranks_of, spell
from corpus_assets.tokenization.tokenizer import BYTES_MARKERS, JSON_FILE, SENTENCEPIECE_FILE, Tokenizer, steps_of

Ids = NDArray[Any]


class Reference(Protocol):
    def encode(self, texts: list[str]) -> list[Ids]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are spelled out, and the bytes of a cut character become U+FFFD."""

    def spelling(self, id: int) -> str | None:
        """The token as a tokenizer's files write it."""


class TokenizersReference:
    """Either line of the library: 1.0, or the 0.2x that transformers needs, which raises bare Exceptions."""

    def __init__(self, content: bytes) -> None:
        import tokenizers

        self._is_older = tokenizers.__version__.startswith("0.")
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(content.decode())
            if self._is_older:
                loaded.no_padding()
                loaded.no_truncation()
                loaded.encode_special_tokens = True
                # The worker pool decides how many cores are used.
                os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
            else:
                tokenizers.set_max_threads(1)
                loaded = loaded.compile()
        except Exception as error:
            raise ValueError(error) from None
        self._loaded = loaded

    def vocab(self) -> dict[str, int]:
        return dict(self._loaded.get_vocab())

    def encode(self, texts: list[str]) -> list[Ids]:
        try:
            if self._is_older:
                encodings = self._loaded.encode_batch_fast(texts, add_special_tokens=False)
                return [np.array(encoding.ids, np.uint32) for encoding in encodings]
            encodings = self._loaded.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
            )
        except Exception as error:
            raise CorpusError(f"the tokenizers library cannot encode a document: {excerpt(str(error))}") from None
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]

    def encode_parsing(self, text: str) -> list[int]:
        """With the ids of the special tokens that it spells."""
        if self._is_older:
            return list(self._parsing.encode(text, add_special_tokens=False).ids)
        [encoding] = self._loaded.encode_batch([text], add_special_tokens=False, padding=None, truncation=None)
        return list(np.from_dlpack(encoding.ids_dlpack).tolist())

    @cached_property
    def _parsing(self) -> Any:
        """The older line has this as a setting, which other threads rely on."""
        return self._loaded.from_str(self._loaded.to_str())

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._loaded.decode(ids, skip_special_tokens=False))

    def spelling(self, id: int) -> str | None:
        token: str | None = self._loaded.id_to_token(id)
        return token


# Kept, since a large vocabulary takes a second and hundreds of megabytes, and is checked just before its use.
load_json = lru_cache(maxsize=1)(TokenizersReference)


class TiktokenReference:
    def __init__(self, tokenizer: Tokenizer) -> None:
        import tiktoken

        self._json = (tokenizer.folder / JSON_FILE).read_bytes()
        # We wrote this file. Its merges would take far longer to parse, and tiktoken needs none.
        vocab, _ = json.JSONDecoder().raw_decode(self._json.partition(b'"vocab":')[2].decode())
        self._special = {id: token for token, id in tokenizer.special_tokens.items()}
        self._encoding = tiktoken.Encoding(
            tokenizer.hash,
            pat_str=str(tokenizer.pattern),
            mergeable_ranks=ranks_of(vocab),
            special_tokens=tokenizer.special_tokens,
        )

    def encode(self, texts: list[str]) -> list[Ids]:
        return [self._encode_one(text) for text in texts]

    def _encode_one(self, text: str) -> Ids:
        try:
            return np.array(self._encoding.encode_ordinary(text), np.uint32)
        except BaseException as error:
            # Its regular expressions overflow on a million spaces, and Rust's panic is no Exception.
            if type(error).__name__ != "PanicException":
                raise
        return self._same_vocabulary.encode([text])[0]

    @cached_property
    def _same_vocabulary(self) -> TokenizersReference:
        try:
            return load_json(self._json)
        except ValueError as error:
            raise CorpusError(f"neither tiktoken nor the tokenizers library can encode a document: {error}") from None

    def decode(self, ids: Sequence[int]) -> str:
        return self._encoding.decode(ids)

    def spelling(self, id: int) -> str | None:
        with suppress(KeyError):
            return self._special.get(id) or spell(self._encoding.decode_single_token_bytes(id))
        return None


class SentencePieceReference:
    def __init__(self, tokenizer: Tokenizer) -> None:
        import sentencepiece

        self._processor = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer.folder / SENTENCEPIECE_FILE))

    def encode(self, texts: list[str]) -> list[Ids]:
        return [np.array(ids, np.uint32) for ids in self._processor.encode(texts, num_threads=1)]

    def decode(self, ids: Sequence[int]) -> str:
        text, start = "", 0
        for stop, id in enumerate(ids):
            # The library decodes these to nothing.
            if self._processor.is_control(id):
                text += self._processor.decode(list(ids[start:stop])) + self._processor.id_to_piece(id)
                start = stop + 1
        return text + str(self._processor.decode(list(ids[start:])))

    def spelling(self, id: int) -> str | None:
        return str(self._processor.id_to_piece(id))


class BytesReference:
    def encode(self, texts: list[str]) -> list[Ids]:
        return [np.frombuffer(text.encode(), np.uint8) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        parts = (BYTES_MARKERS[id].encode() if id in BYTES_MARKERS else bytes([id]) for id in ids)
        return b"".join(parts).decode(errors="replace")

    def spelling(self, id: int) -> str | None:
        return BYTES_MARKERS.get(id) or spell(bytes([id]))


# By `Tokenizer.library`. Each imports its own library, since a reader of builds need not have the others.
_REFERENCES: dict[str, Callable[[Tokenizer], Reference]] = {
    "tiktoken": TiktokenReference,
    "tokenizers": lambda tokenizer: load_json((tokenizer.folder / JSON_FILE).read_bytes()),
    "sentencepiece": SentencePieceReference,
    "bytes": lambda _: BytesReference(),
}


@lru_cache(maxsize=1)
def load_reference(tokenizer: Tokenizer) -> Reference:
    return _REFERENCES[tokenizer.library](tokenizer)


@lru_cache(maxsize=1)
def continuing_reference(tokenizer: Tokenizer) -> Reference | None:
    """For text after a special token, if that differs: Llama's and Mistral's put a space only before the first text."""
    steps = steps_of(tokenizer)
    if not (firsts := [step for step in steps.flattened if step.get("prepend_scheme") == "first"]):
        return None
    for step in firsts:
        step["prepend_scheme"] = "never"
    content = json.loads((tokenizer.folder / JSON_FILE).read_bytes())
    return TokenizersReference(json.dumps(content | {"pre_tokenizer": steps.pre_tokenizer}).encode())
