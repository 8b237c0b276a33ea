"""The `tokenizers` library has two lines: 1.0, and the 0.2x that transformers needs. Some ids differ between them."""

from functools import cache

from corpus_assets.tokenization.byte_level import DEEPSEEK_PATTERNS, SAME_IN_BOTH_DIALECTS
from corpus_assets.tokenization.tokenizer import Tokenizer, steps_of

# The steps that tests/peers shows to agree. NFC, its kin and BERT's do not: 0.2x has older Unicode tables for them.
_AGREEING_STEPS = {"Sequence", "ByteLevel", "Digits", "Metaspace", "WhitespaceSplit", "Precompiled", "Prepend"}
_AGREEING_PATTERNS = [{"String": " "}, *({"Regex": regex} for regex in (*SAME_IN_BOTH_DIALECTS, *DEEPSEEK_PATTERNS))]


@cache
def is_older_line() -> bool:
    import tokenizers

    return bool(tokenizers.__version__.startswith("0."))


def line_in_key(tokenizer: Tokenizer) -> str | None:
    """Names the older line, if it is installed and may give this tokenizer other ids than 1.0 does."""
    if tokenizer.library != "tokenizers" or not is_older_line():
        return None
    content = steps_of(tokenizer)
    steps = content.flattened
    steps_agree = all(step["type"] in _AGREEING_STEPS or step.get("pattern") in _AGREEING_PATTERNS for step in steps)
    # Where a word ends is a matter of Unicode tables too.
    needs_words = any(token.single_word and not token.special for token in content.added_tokens or ())
    return None if steps_agree and not needs_words else "tokenizers 0.2x"
