"""The fast path against the reference libraries, on text that is meant to tell them apart."""

import json
import unicodedata

import pyarrow as pa
import pytest
import sentencepiece
import tiktoken
from tiktoken_ext import openai_public

from corpus_assets.config import RankFile
from corpus_assets.tokenization.byte_level import DEEPSEEK_PATTERNS, PATTERNS, pre_tokenizer, ranks_json
from corpus_assets.tokenization.differences import diverted

from support import references
from support.hostile import ASSIGNED_PLANES, CHARACTERS, assert_same_ids, hostile
from support.references import GPT2, MINILM, NEOX, ROBERTA, SMOL, T5, XLMR, by_tokenizers, model_file


def test_gpt2_equals_tiktoken_on_hostile_text():
    texts = hostile(20_000)
    encoded = assert_same_ids("gpt2", references.gpt2().encode_ordinary, texts, "gigatoken")
    assert 0 < encoded.diverted < len(texts) / 2


def test_a_rare_new_character_among_plain_text_is_found_wherever_it_lies():
    for padding in range(2040, 2050):
        texts = ["x" * padding + "\u088f's", "plain " * 50_000, "", "\U000323b0"]
        assert diverted(pa.array(texts).cast(pa.large_binary()), ()).tolist() == [0, 3]


def test_gpt2_equals_tiktoken_on_all_of_unicode():
    # One character to a document where Unicode has any: a diverted character would hide its neighbours.
    texts = [f"a{c}'s {c}1" for c in ASSIGNED_PLANES] + [
        "'s".join(CHARACTERS[n : n + 64]) for n in range(0x30000, len(CHARACTERS), 64)
    ]
    encoded = assert_same_ids("gpt2", references.gpt2().encode_ordinary, texts, "gigatoken")
    assert encoded.diverted < 6000


@pytest.mark.parametrize("character", [" ", "\n", "a", "1", "é", "😀"])
@pytest.mark.parametrize("ending", ["x", "\u088f"], ids=["fast", "diverted"])
@pytest.mark.slow
def test_a_megabyte_of_one_character(character, ending):
    # tiktoken panics on such whitespace, and then `tokenizers` on the same vocabulary defines the ids.
    reference = by_tokenizers(model_file(GPT2)) if character.isspace() else references.gpt2().encode_ordinary
    assert_same_ids("gpt2", reference, [character * (1_100_000 // len(character.encode())) + ending], "gigatoken")


@pytest.mark.parametrize(
    ("repo", "engine"),
    [
        (GPT2, "gigatoken"),
        (NEOX, "gigatoken"),
        (ROBERTA, "gigatoken"),
        *((r, "tokenizers") for r in (SMOL, T5, XLMR, MINILM)),
    ],
)
def test_a_tokenizer_json_equals_the_tokenizers_library(repo, engine):
    texts = [*hostile(10_000 if engine == "gigatoken" else 500), "word " * 1000]
    assert_same_ids(str(model_file(repo)), by_tokenizers(model_file(repo)), texts, engine)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "qwen2", "o200k_base"])
def test_keeping_only_a_patterns_matches_loses_no_character(tmp_path, name):
    content = json.loads(model_file(GPT2).read_text())
    split_by(name, behavior="Removed", invert=True)(content)
    (path := tmp_path / "edited.json").write_text(json.dumps(content))
    assert_same_ids(str(path), by_tokenizers(path), [f"{c}a {c}{c}1\n{c}" for c in ASSIGNED_PLANES], "gigatoken")


def test_normalization_agrees_for_every_character_that_it_can_change():
    marked = [
        c for c in ASSIGNED_PLANES if unicodedata.category(c) in ("Cn", "Mn", "Mc") or unicodedata.decomposition(c)
    ]
    texts = [f"a{c}\u0323  a\u0301{c}{unicodedata.normalize('NFD', c)}" for c in marked]
    assert_same_ids(str(model_file(NEOX)), by_tokenizers(model_file(NEOX)), texts, "gigatoken")


def added(content, **flags):
    defaults = dict.fromkeys(("special", "single_word", "lstrip", "rstrip", "normalized"), False)
    return lambda json: json["added_tokens"].append(
        {"id": 50256 + len(json["added_tokens"]), "content": content} | defaults | flags
    )


def split_by(name, **changes):
    def edit(json):
        json["pre_tokenizer"] = pre_tokenizer(PATTERNS[name])
        json["pre_tokenizer"]["pretokenizers"][0].update(changes)

    return edit


def deepseek(json):
    json["pre_tokenizer"] = pre_tokenizer(*DEEPSEEK_PATTERNS)


def nfc(json):
    json["normalizer"] = {"type": "NFC"}


@pytest.mark.parametrize(
    ("edits", "engine"),
    [
        ([added("<tool>"), added("中文")], "gigatoken"),
        ([added("the", single_word=True), added("<tool>", lstrip=True, rstrip=True)], "gigatoken"),
        ([added("  "), added("   ", normalized=True)], "gigatoken"),
        ([added("  "), added("<tool> ", special=True)], "gigatoken"),
        ([nfc, added("\u0338")], "gigatoken"),
        ([nfc, added("K", normalized=True)], "tokenizers"),
        ([split_by("llama3"), lambda json: json["model"].update(ignore_merges=True)], "gigatoken"),
        ([split_by("qwen2"), nfc], "gigatoken"),
        ([split_by("o200k_base")], "gigatoken"),
        ([deepseek], "gigatoken"),
        ([split_by("cl100k_base")], "tokenizers"),
        ([split_by("llama3", behavior="Removed")], "tokenizers"),
        ([split_by("o200k_base", behavior="Removed", invert=True)], "gigatoken"),
        ([split_by("qwen2", behavior="Removed", invert=True)], "gigatoken"),
        ([lambda json: json["pre_tokenizer"].update(use_regex=False)], "tokenizers"),
        ([lambda json: json["pre_tokenizer"].update(add_prefix_space=True)], "tokenizers"),
        ([lambda json: json.update(normalizer={"type": "Lowercase"})], "tokenizers"),
        ([lambda json: json["model"]["merges"].append("h e")], "tokenizers"),
    ],
)
@pytest.mark.slow
def test_settings_that_gigatoken_passes_over_still_give_the_reference_ids(tmp_path, edits, engine):
    content = json.loads(model_file(GPT2).read_text())
    for edit in edits:
        edit(content)
    (path := tmp_path / "edited.json").write_text(json.dumps(content))
    assert_same_ids(str(path), by_tokenizers(path), hostile(3000), engine)


def test_the_named_patterns_are_tiktokens_own(monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    for ours, theirs in (("gpt2", "r50k_base"), ("cl100k_base", "cl100k_base"), ("o200k_base", "o200k_base")):
        assert PATTERNS[ours] == getattr(openai_public, theirs)()["pat_str"]


def pair_ranks():
    # With every pair of bytes a token, any difference in splitting shows. No merge leads to the last token.
    pairs = [bytes([a, b]) for a in range(192) for b in range(256) if not 128 <= b < 192]
    tokens = *(bytes([byte]) for byte in range(256)), *pairs, "中文".encode()
    return {token: rank for rank, token in enumerate(tokens)}


@pytest.mark.slow
@pytest.mark.parametrize("edit", [deepseek, split_by("qwen3.5"), split_by("tekken"), nfc])
def test_newer_patterns_and_nfc_agree_on_all_of_unicode(tmp_path, edit):
    edit(content := ranks_json(pair_ranks(), PATTERNS["gpt2"]))
    (path := tmp_path / "edited.json").write_text(json.dumps(content))
    # Ideographs and syllables come in blocks that are all alike.
    varied = [
        c for c in ASSIGNED_PLANES if ord(c) % 16 == 0 or not unicodedata.name(c, "").startswith(("CJK", "HANGUL"))
    ]
    texts = [f"A{c}Ab .{c}.1{c}1 {c}\n中{c}\u0334\u0345{c}{c}\u0307" for c in varied]
    assert_same_ids(str(path), by_tokenizers(path), texts + hostile(5000), "gigatoken")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in ("qwen3.5", "tekken"))) for name in PATTERNS]
    + [r"\s+|\S{1,3}"],
)
@pytest.mark.slow
def test_a_rank_file_equals_tiktoken(tmp_path, name):
    ranks = pair_ranks()
    (path := tmp_path / "pairs.tiktoken").write_bytes(references.rank_file(ranks))
    encoding = tiktoken.Encoding(name, pat_str=PATTERNS.get(name, name), mergeable_ranks=ranks, special_tokens={})
    texts = hostile(10_000) + [f"A{c}Ab .{c}'s" for c in ASSIGNED_PLANES] * (name == "o200k_base")
    setting = RankFile(ranks=str(path), pattern=name, special_tokens={})
    assert_same_ids(setting, encoding.encode_ordinary, texts, "gigatoken" if name in PATTERNS else "tiktoken")


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base"])
@pytest.mark.slow
def test_an_encoding_by_name_equals_tiktoken(tmp_path, monkeypatch, name):
    # These two follow from GPT-2's files. tiktoken checks the sha256 of what it finds in its cache.
    runs = {b" " * count: 50255 + count for count in range(2, 26) if name == "p50k_base"}
    references.seed_tiktoken_cache(tmp_path, monkeypatch, name, references.gpt2_ranks() | runs)
    assert_same_ids(name, tiktoken.get_encoding(name).encode_ordinary, hostile(5000), "gigatoken")


def test_a_sentencepiece_model_equals_its_library():
    path = str(model_file(T5, "spiece.model"))
    assert_same_ids(path, sentencepiece.SentencePieceProcessor(model_file=path).encode, hostile(500), "sentencepiece")
