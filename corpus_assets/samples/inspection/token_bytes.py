"""What each token adds to decoded text, for the decoders where that does not depend on the tokens around it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from corpus_assets.tokenization.byte_level import ranks_of
from corpus_assets.tokenization.reference import Reference, load_reference
from corpus_assets.tokenization.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, Tokenizer

REPLACEMENT = "\ufffd"
_BYTE_TOKEN = re.compile("<0x([0-9A-Fa-f]{2})>")
_WORDPIECE_LOOSE = b" #"
_FALLBACK = ["Replace", "ByteFallback", "Fuse"]


def vocabulary_bytes(tokenizer: Tokenizer) -> tuple[list[bytes], bytes] | None:
    """The bytes of each id, and the loose bytes: those that the decoder adds or strips, which are left out of them.

    But for loose bytes, decoded text is its tokens' bytes end to end, with U+FFFD for those that are not UTF-8.
    None for a decoder of which that is not known.
    """
    loose, reference = _loose_bytes(tokenizer), load_reference(tokenizer)
    if loose is None:
        return None
    tokens = [b""] * tokenizer.vocab_size
    for id in range(tokenizer.vocab_size):
        # tiktoken's ids have gaps.
        with suppress(KeyError):
            tokens[id] = _restored(reference.decode([id]), reference, id).translate(None, loose)
    # WordPiece's cleanup makes this "don't", except at the start of a document.
    if loose == _WORDPIECE_LOOSE and any("do not" in (reference.spelling(id) or "") for id in range(len(tokens))):
        return None
    return tokens, loose


def token_texts(tokenizer: Tokenizer, ids: Iterable[int]) -> list[str]:
    """Each token as it reads in the middle of a text, with escapes for the bytes of a cut character."""
    reference = load_reference(tokenizer)

    def text_of(id: int) -> str:
        alone = reference.decode([id])
        # A decoder may strip a space from the first token, but not from the second.
        text = alone if REPLACEMENT in alone else reference.decode([id, id]).removeprefix(alone)
        return _restored(text, reference, id).decode(errors="backslashreplace")

    return [*map(text_of, ids)]


def _restored(text: str, reference: Reference, id: int) -> bytes:
    """The bytes of a token that decodes to `text`, also if they are only part of a character."""
    if REPLACEMENT in text and (spelling := reference.spelling(id)):
        if byte := _BYTE_TOKEN.fullmatch(spelling):
            return bytes.fromhex(byte[1])
        if not spelling.isascii():
            # It fails on a token that really holds U+FFFD.
            with suppress(UnicodeEncodeError):
                return next(iter(ranks_of({spelling: id})))
    return text.encode()


def _loose_bytes(tokenizer: Tokenizer) -> bytes | None:
    if tokenizer.library == "tokenizers":
        return _loose_in(json.loads((tokenizer.folder / JSON_FILE).read_bytes()).get("decoder"))
    if tokenizer.library == "sentencepiece":
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        model = ModelProto.FromString((tokenizer.folder / SENTENCEPIECE_FILE).read_bytes())
        return None if model.denormalizer_spec.precompiled_charsmap else b" "
    return b"" if tokenizer.library in ("tiktoken", "bytes") else None


def _loose_in(decoder: dict[str, Any] | None) -> bytes | None:
    if decoder is None:
        return b" "
    steps = decoder.get("decoders", [decoder])
    kinds = [step.get("type") for step in steps]
    if kinds == ["ByteLevel"]:
        return b""
    if kinds == ["Metaspace"]:
        return b" "
    if kinds == ["WordPiece"] and steps[0].get("prefix") == "##":
        return _WORDPIECE_LOOSE
    if kinds in (_FALLBACK, [*_FALLBACK, "Strip"]):
        is_llamas = steps[0]["pattern"] == {"String": "▁"} and all(step.get("content", " ") == " " for step in steps)
        return b" " if is_llamas else None
    return None
