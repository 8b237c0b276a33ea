"""Where gigatoken's ids can differ from the reference's: which tokenizers it may take, and which documents.

gigatoken loads many a tokenizer.json while passing over settings that change the ids, so only what is known to agree
is let through.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus_assets.arrays import bytes_and_offsets, to_numpy
from corpus_assets.tokenization.byte_level import (
    DEEPSEEK_PATTERNS,
    PATTERNS,
    SAME_IN_BOTH_DIALECTS,
    SPELLING,
    pre_tokenizer,
)
from corpus_assets.tokenization.lines import is_older_line
from corpus_assets.tokenization.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, Tokenizer

# The letters, digits and marks that Unicode 17 added. gigatoken knows them; tiktoken and tokenizers do not.
_NEW_IN_UNICODE_17 = """
    88F C5C CDC 1ACF-1ADD 1AE0-1AEB A7CE-A7CF A7D2 A7D4 A7F1 10940-10959 10EC5-10EC7 10EFA-10EFB 11B60-11B67
    11DB0-11DDB 11DE0-11DE9 16EA0-16EB8 16EBB-16ED3 16FF2-16FF6 187F8-187FF 18D09-18D1E 18D80-18DF2 1E6C0-1E6F5
    1E6FE-1E6FF 2B73A-2B73F 2CEA2-2CEAD 323B0-33479
"""
# Unicode 17 also made this lower-case letter caseless, which only a pattern that knows cases can tell.
_RECASED = "\u0295"
# Its new symbols and punctuation, which only DeepSeek's patterns tell from unassigned characters.
_NEW_SYMBOLS = """
    20C1 2B96 FBC3-FBD2 FD90-FD91 FDC8-FDCE 10ED0-10ED8 1CCFA-1CCFC 1CEBA-1CED0 1CEE0-1CEF0 1F6D8 1F777-1F77A
    1F8D0-1F8D8 1FA54-1FA57 1FA8A 1FA8E 1FAC8 1FACD 1FAEA 1FAEF 1FBFA
"""
# The older line of `tokenizers` normalizes by Unicode 9. Later marks, and later scripts whose letters compose:
_NORMALIZED_SINCE_UNICODE_9 = """
    7FD 897-89F 8CA-8D3 9FE C3C D3B-D3C EBA 1715 1ABF-1ACE 1DF6-1DFA A82C 105C0-105F3 10D24-10D27 10D69-10D6D
    10EAB-10EAC 10EFD-10EFF 10F46-10F50 10F82-10F85 11070 1133B 11380-113E2 1145E 11839-1183A 11930-11943 119E0 11A34
    11A47 11A99 11D42-11D45 11D97 11F41-11F42 1611E-1612F 16D63-16D6A 1E08F 1E130-1E136 1E2AE 1E2EC-1E2EF 1E4EC-1E4EF
    1E5EE-1E5EF
"""
PLAIN_NORMALIZERS = (None, {"type": "NFC"}, {"type": "Sequence", "normalizers": []})
_NOT_IN_ALPHABET = re.compile(f"[^{re.escape(''.join(map(chr, SPELLING.values())))}]")
_BYTES_OF_UTF8 = [chr(SPELLING[byte]) for byte in range(0xF5) if byte not in (0xC0, 0xC1)]


class NotAccelerated(Exception):
    """Its message says why."""


def accelerate(tokenizer: Tokenizer) -> tuple[bytes, tuple[str, ...]]:
    """The tokenizer as gigatoken is to load it, and the strings that send a document to the reference."""
    if tokenizer.library == "sentencepiece":
        return _from_pieces((tokenizer.folder / SENTENCEPIECE_FILE).read_bytes())
    parts = msgspec.json.decode((tokenizer.folder / JSON_FILE).read_bytes(), type=dict[str, msgspec.Raw])
    content = {key: msgspec.json.decode(part) for key, part in parts.items() if key != "model"}
    # A model that was written from tiktoken's ranks needs no check, and so no parsing.
    model = parts["model"] if tokenizer.library == "tiktoken" else _checked_model(parts["model"])
    normalizer = content.get("normalizer")
    if normalizer not in PLAIN_NORMALIZERS or content.get("piece_normalizer"):
        raise NotAccelerated("gigatoken has no normalizer but NFC")
    regexes = _split_regexes(content.get("pre_tokenizer"), tokenizer.pattern)
    kept, diverting = _sort_added_tokens(content.get("added_tokens") or [], normalizes=normalizer == {"type": "NFC"})
    fast = {"model": model, "normalizer": normalizer, "pre_tokenizer": pre_tokenizer(*regexes), "added_tokens": kept}
    if any(r"\p{Ll}" in regex for regex in regexes):
        diverting.append(_RECASED)
    if regexes == DEEPSEEK_PATTERNS:
        diverting += _characters(_NEW_SYMBOLS)
    if normalizer == {"type": "NFC"} and is_older_line():
        diverting += _characters(_NORMALIZED_SINCE_UNICODE_9)
    return msgspec.json.encode(fast), tuple(diverting)


def _from_pieces(file: bytes) -> tuple[bytes, tuple[str, ...]]:
    # No other tokenizer needs protobuf.
    from corpus_assets.tokenization.pieces import convert

    try:
        content, diverting = convert(file)
    except ValueError as reason:
        raise NotAccelerated(str(reason)) from None
    return msgspec.json.encode(content), tuple(diverting)


def _checked_model(json: msgspec.Raw) -> dict[str, Any]:
    has_merges = "merges" in msgspec.json.decode(json, type=dict[str, msgspec.Raw])
    model: dict[str, Any] = msgspec.json.decode(json) if has_merges else {}
    if not has_merges or model.get("type", "BPE") != "BPE" or model.get("byte_fallback"):
        raise NotAccelerated("gigatoken takes a tokenizer.json only if it is byte-level BPE")
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise NotAccelerated("gigatoken ignores subword prefixes and suffixes")
    if not all(byte in model["vocab"] for byte in _BYTES_OF_UTF8):
        raise NotAccelerated("the vocabulary lacks a token for some bytes")
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    if len(set(merges)) < len(merges):
        raise NotAccelerated("a merge is listed twice, and gigatoken would take the other rank")
    # gigatoken reads an entry outside the byte alphabet as raw bytes, and could confuse it with an ordinary token.
    return model | {"vocab": {token: id for token, id in model["vocab"].items() if not _NOT_IN_ALPHABET.search(token)}}


def _split_regexes(given: dict[str, Any] | None, tiktoken_pattern: str | None) -> tuple[str, ...]:
    """The split patterns as gigatoken spells them; none for GPT-2's."""
    if tiktoken_pattern == PATTERNS["cl100k_base"]:
        return (f"{tiktoken_pattern}+",)
    *splits, last = (given or {}).get("pretokenizers") or [given or {}]
    if last.get("type") == "ByteLevel" and last.get("add_prefix_space") is False:
        uses_own_regex = last.get("use_regex", True)
        if uses_own_regex and not splits:
            return ()
        if not uses_own_regex and splits == pre_tokenizer(*DEEPSEEK_PATTERNS)["pretokenizers"][:-1]:
            return DEEPSEEK_PATTERNS
        for regex in SAME_IN_BOTH_DIALECTS:
            isolating = pre_tokenizer(regex)["pretokenizers"][0]
            # These patterns match all text, so dropping what lies between the matches drops nothing.
            if not uses_own_regex and splits in ([isolating], [isolating | {"behavior": "Removed", "invert": True}]):
                return (regex,)
    raise NotAccelerated("gigatoken is not known to split text as this pre-tokenizer does")


def _sort_added_tokens(added: list[dict[str, Any]], *, normalizes: bool) -> tuple[list[dict[str, Any]], list[str]]:
    """Those that gigatoken may match itself, and those that divert a document. Special tokens are plain text."""
    ordinary = [token for token in added if not token.get("special")]
    # GPT-NeoX's runs of spaces are in most documents. Nothing can hide or overlap them if no other token has a space.
    spaces = [
        token
        for token in ordinary
        if not token["content"].strip(" ") and not any(token.get(flag) for flag in ("single_word", "lstrip", "rstrip"))
    ]
    others = [token for token in added if token not in spaces]
    if len({token.get("normalized") for token in spaces}) > 1 or any(" " in token["content"] for token in others):
        spaces = []
    diverting = [token for token in ordinary if token not in spaces]
    if normalizes and any(token.get("normalized") and token["content"].strip(" ") for token in diverting):
        raise NotAccelerated("gigatoken matches added tokens before normalizing, not after")
    return spaces, [token["content"] for token in diverting]


def _characters(spans: str) -> Iterator[str]:
    for span in spans.split():
        first, _, last = span.partition("-")
        yield from map(chr, range(int(first, 16), int(last or first, 16) + 1))


def _utf8_prefixes() -> NDArray[np.bool_]:
    """Indexed by the low bits of the first three bytes of a character from U+0800 up."""
    table = np.zeros((32, 64, 64), bool)
    for character in _characters(_NEW_IN_UNICODE_17):
        lead, second, third = character.encode()[:3]
        table[lead & 31, second & 63, third & 63] = True
    return table


_STRETCH = 2048
# Three bytes tell a four-byte character only to within 64 neighbours, which diverts a few documents needlessly.
_NEW_PREFIXES = _utf8_prefixes()
_NEW_LEADS = np.concatenate((np.zeros(0xE0, bool), _NEW_PREFIXES.any(axis=(1, 2))))


def diverted(texts: pa.LargeBinaryArray, diverting: tuple[str, ...]) -> NDArray[np.int64]:
    """The documents that must go to the reference."""
    data, offsets = bytes_and_offsets(texts)
    found = np.zeros(0, np.int64)
    # Most text has few such characters, and the largest byte of a stretch is far quicker to find than their places.
    stretches = np.flatnonzero(np.maximum.reduceat(data, np.arange(0, len(data), _STRETCH)) >= 0xE0)
    if len(stretches):
        if len(stretches) * _STRETCH > len(data) // 16:
            at = np.flatnonzero(data >= 0xE0)
        else:
            at = np.minimum(stretches[:, None] * _STRETCH + np.arange(_STRETCH), len(data) - 1).ravel()
        at = at[_NEW_LEADS[data[at]]]
        at = at[_NEW_PREFIXES[data[at] & 31, data[at + 1] & 63, data[at + 2] & 63]]
        found = np.searchsorted(offsets, at, "right") - 1
    if diverting:
        # Arrow matches binary data as Latin-1, so each byte is spelled out.
        regex = "|".join("".join(f"\\x{byte:02x}" for byte in token.encode()) for token in diverting)
        found = np.append(found, np.flatnonzero(to_numpy(pc.match_substring_regex(texts, regex))))
    return np.unique(found) if len(found) else found
