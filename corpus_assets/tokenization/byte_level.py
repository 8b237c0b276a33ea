"""Byte-level BPE in the form of `tokenizer.json`, and the split patterns that the fast engine knows."""

from collections.abc import Collection
from typing import Any

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
# GPT-2's alphabet: every byte as a visible character.
SPELLING = {byte: byte for byte in _VISIBLE} | {byte: 256 + n for n, byte in enumerate(_HIDDEN)}
_UNSPELLING = {character: byte for byte, character in SPELLING.items()}

_CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
# These must equal, to the character, the patterns that the encodings' makers publish.
PATTERNS = {
    "gpt2": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
    "cl100k_base": rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}+| ?[^\s\p{{L}}\p{{N}}]++[\r\n]*+|"
    r"\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    "o200k_base": f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?|"
    rf"\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    "llama3": rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "qwen2": rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "qwen3.5": rf"{_CONTRACTIONS}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "tekken": f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|"
    rf"\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
}
# DeepSeek V3 and its successors split by each in turn. The line breaks in the last are real ones.
DEEPSEEK_PATTERNS = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)
# In a tokenizer.json a pattern is in Oniguruma's dialect, where cl100k's `{1,3}+` and `$` mean something else.
SAME_IN_BOTH_DIALECTS = tuple(PATTERNS[name] for name in ("o200k_base", "llama3", "qwen2", "qwen3.5", "tekken"))


def spell(token: bytes) -> str:
    return token.decode("latin-1").translate(SPELLING)


def ranks_of(vocab: dict[str, int]) -> dict[bytes, int]:
    return {token.translate(_UNSPELLING).encode("latin-1"): rank for token, rank in vocab.items()}


def pre_tokenizer(*regexes: str | dict[str, str]) -> dict[str, Any]:
    """Splits by each in turn. Without any, by GPT-2's pattern, which is built in."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": not regexes}
    splits = [
        {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False} for regex in regexes
    ]
    return {"type": "Sequence", "pretokenizers": [*splits, byte_level]} if regexes else byte_level


def bpe_json(vocab: dict[str, int], merges: list[list[str]]) -> dict[str, Any]:
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": pre_tokenizer(),
        "post_processor": None,
        "decoder": pre_tokenizer(),
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }


def added_token(content: str, id: int, *, special: bool) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": id, "content": content, "special": special} | flags


def merges_of(vocab: Collection[str]) -> list[list[str]]:
    """Every way to make a token of two others."""
    return [
        [token[:cut], token[cut:]]
        for token in vocab
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]


def ranks_json(ranks: dict[bytes, int], pattern: str) -> dict[str, Any]:
    """tiktoken takes a piece whole if it is a token, and else joins any two parts that make the lowest rank."""
    vocab = {spell(token): rank for token, rank in sorted(ranks.items(), key=lambda item: item[1])}
    content = bpe_json(vocab, merges_of(vocab))
    content["model"]["ignore_merges"] = True
    if pattern != PATTERNS["gpt2"]:
        is_portable = pattern in SAME_IN_BOTH_DIALECTS
        content["pre_tokenizer"] = pre_tokenizer(
            pattern if is_portable else {"pattern": pattern, "syntax": "fancy_regex"}
        )
    return content
