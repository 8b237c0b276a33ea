"""The libraries that define the right ids."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from corpus_assets.errors import CorpusError
from corpus_assets.tokenization.byte_level import ranks_of
from corpus_assets.tokenization.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, Tokenizer

if TYPE_CHECKING:
    import tokenizers

Ids = NDArray[Any]


class Reference(Protocol):
    def encode(self, texts: list[str]) -> list[Ids]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are spelled out, and the bytes of a cut character become U+FFFD."""


@lru_cache(maxsize=1)
def compiled(json: bytes) -> "tokenizers.CompiledTokenizer":
    """Kept, since a large vocabulary takes a second and hundreds of megabytes, and is checked just before its use."""
    import tokenizers

    # The worker pool decides how many cores are used.
    tokenizers.set_max_threads(1)
    return tokenizers.Tokenizer.from_str(json.decode()).compile()


class TokenizersReference:
    def __init__(self, json: bytes) -> None:
        self._compiled = compiled(json)

    def encode(self, texts: list[str]) -> list[Ids]:
        try:
            encodings = self._compiled.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
            )
        except ValueError as error:
            raise CorpusError(f"the tokenizers library cannot encode a document: {error}") from None
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]

    def decode(self, ids: Sequence[int]) -> str:
        return self._compiled.decode(ids, skip_special_tokens=False)


class TiktokenReference:
    def __init__(self, tokenizer: Tokenizer) -> None:
        import msgspec
        import tiktoken

        class Model(msgspec.Struct):
            vocab: dict[str, int]

        self._json = (tokenizer.folder / JSON_FILE).read_bytes()
        model = msgspec.json.decode(self._json, type=dict[str, msgspec.Raw])["model"]
        self._encoding = tiktoken.Encoding(
            tokenizer.hash,
            pat_str=str(tokenizer.pattern),
            mergeable_ranks=ranks_of(msgspec.json.decode(model, type=Model).vocab),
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
        return TokenizersReference(self._json)

    def decode(self, ids: Sequence[int]) -> str:
        return self._encoding.decode(ids)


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


class BytesReference:
    def encode(self, texts: list[str]) -> list[Ids]:
        return [np.frombuffer(text.encode(), np.uint8) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        markers = {256: b"<|eod|>", 257: b"<|bos|>"}
        return b"".join(markers.get(id) or bytes([id]) for id in ids).decode(errors="replace")


# By `Tokenizer.library`. Each imports its own library, since a reader of builds need not have the others.
_REFERENCES: dict[str, Callable[[Tokenizer], Reference]] = {
    "tiktoken": TiktokenReference,
    "tokenizers": lambda tokenizer: TokenizersReference((tokenizer.folder / JSON_FILE).read_bytes()),
    "sentencepiece": SentencePieceReference,
    "bytes": lambda _: BytesReference(),
}


@lru_cache(maxsize=1)
def load_reference(tokenizer: Tokenizer) -> Reference:
    return _REFERENCES[tokenizer.library](tokenizer)
