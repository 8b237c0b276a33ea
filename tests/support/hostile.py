"""Text that is meant to tell tokenizers apart."""

import random

import pyarrow as pa

from corpus_assets.standalone.tokenizer import temporary_tokenizer
from corpus_assets.tokenization.encoder import Encoder

CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
ASSIGNED_PLANES = [c for c in CHARACTERS if ord(c) < 0x34000 or 0xE0000 <= ord(c) < 0xE0200]
FRAGMENTS = [
    *("<|endoftext|>", "<|padding|>", "<|im_start|>", "</s>", "<s>", "<mask>", "[CLS]", "<tool>", "the<tool> "),
    *("'s", "'S", "'ll", "'LL", "'ſ", "'", "/", ".", "!\n", "a", "Ab", "AB", "the", "1", "1234567", "٣", "K", "\u212a"),
    *(
        " ",
        "  ",
        " " * 27,
        "\t",
        "\n",
        "\r\n",
        "\n \n",
        "\x00",
        "\x0b",
        "\x1c",
        "\x85",
        "\xa0",
        "\u2000",
        "\u2028",
        "\ufeff",
    ),
    *(
        "e\u0301",
        "\u0323\u0301",
        "\u0338",
        "한",
        "\u1112\u1161\u11ab",
        "中文",
        "😀",
        "\u088f",
        "\u0295",
        "\u1acf",
        "\U000323b0",
    ),
]


def hostile(count, seed=0):
    dice = random.Random(seed)

    def fragment():
        return dice.choice(dice.choices([FRAGMENTS, CHARACTERS[:0x3000], CHARACTERS], [20, 2, 1])[0])

    return ["".join(fragment() for _ in range(dice.randint(0, 14))) for _ in range(count)]


def assert_same_ids(setting, reference, texts, engine):
    with temporary_tokenizer(setting) as tokenizer:
        encoder = Encoder(tokenizer)
        encoded = encoder.encode(pa.array(texts).cast(pa.large_binary()))
    assert encoder.engine == engine
    assert (encoder.why_not_fast is None) == (engine == "gigatoken")
    wrong = [text[:80] for n, text in enumerate(texts) if encoded.of(n).tolist() != reference(text)]
    assert wrong[:5] == []
    return encoded
