import itertools
import os

import pytest
import sentencepiece

from support import references
from support.references import BERT, GPT2, ROBERTA, SMOL, T5, XLMR, model_file, model_folder
from support.workspace import (
    GOLDEN,
    ROOT,
    SHARED,
    TINY,
    flip_bit,
    needs_golden_files,
    pair_bytes,
    read_pair,
    sentences,
    write_pair,
)

RECORDED = ROOT / "tests/fixtures/megatron"
"""A pair that megatron-core wrote, with its texts and tokenizer. See record.py there."""
RECORDED_VOCAB = {"vocab": RECORDED / "vocab.json", "merges": RECORDED / "merges.txt"}


def preprocess(space, source, prefix, *flags, vocab=None, status=0):
    vocab = vocab or {"vocab": model_file(GPT2, "vocab.json"), "merges": model_file(GPT2, "merges.txt")}
    tokenizer = "--tokenizer-type", "GPT2BPETokenizer", "--merge-file", vocab["merges"], "--vocab", vocab["vocab"]
    return space.cli(
        "preprocess",
        "--input",
        source,
        "--output-prefix",
        prefix,
        "--dataset-impl",
        "mmap",
        *tokenizer,
        *flags,
        status=status,
    )


@needs_golden_files
def test_preprocess_gives_the_golden_pair(space):
    preprocess(space, SHARED / "openwebtext-1000.jsonl", "out/meg", "--append-eod", "--workers", 2, vocab=TINY)
    assert pair_bytes("out/meg_text_document") == pair_bytes(GOLDEN)


def test_preprocess_gives_the_pair_that_megatron_core_wrote(space):
    preprocess(space, RECORDED / "documents.jsonl", "out/meg", "--append-eod", "--workers", 2, vocab=RECORDED_VOCAB)
    assert pair_bytes("out/meg_text_document") == pair_bytes(RECORDED / "documents")


@pytest.mark.parametrize("cuts", [[0, 40], [0, 1, 27, 40]], ids=["one-file", "three-shards"])
def test_a_build_gives_the_pair_that_megatron_core_wrote(space, cuts):
    lines = (RECORDED / "documents.jsonl").read_bytes().splitlines(keepends=True)
    for start, stop in itertools.pairwise(cuts):
        space.write(f"in/{start}.jsonl", b"".join(lines[start:stop]))
    space.configure(tokenizer=RECORDED_VOCAB)
    space.cli("build")
    assert pair_bytes(space.latest / "train") == pair_bytes(RECORDED / "documents")


def test_the_pair_that_megatron_core_wrote_passes_verify(space):
    tokens = (RECORDED / "documents.bin").stat().st_size // 2
    printed = space.cli("verify", RECORDED / "documents", "--vocab-size", 300, "--eod-id", 299).out
    assert f"40 documents, {tokens:,} tokens" in printed


def test_merged_shards_equal_a_single_pass(space):
    texts = sentences(100)
    for name, part in {"full": texts, "b": texts[:34], "a": texts[34:67], "c": texts[67:]}.items():
        preprocess(space, space.write(f"{name}.jsonl", part), name, "--append-eod")
    space.cli("merge", "--datasets", *(f"{name}_text_document" for name in "bac"), "--output-prefix", "out/merged")
    assert pair_bytes("out/merged") == pair_bytes("full_text_document")
    assert read_pair("out/merged") == [[*references.gpt2().encode_ordinary(text), 50256] for text in texts]
    assert sorted(os.listdir("out")) == ["merged.bin", "merged.idx"]


def hello_and_nothing(space, tokenizer, *flags):
    source = space.write("a.jsonl", ["Hello world", ""])
    space.cli("preprocess", "--input", source, "--output-prefix", "p", "--tokenizer-model", tokenizer, *flags)
    return read_pair("p_text_document")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["HuggingFaceTokenizer", "PretrainedFromHF"])
@pytest.mark.parametrize(
    ("repo", "flags", "expected"),
    # From transformers' `tokenizer(text).input_ids`, which both of Megatron's types write.
    [
        (XLMR, ["--append-eod"], [[0, 35378, 8999, 2, 2], [0, 2, 2]]),
        (ROBERTA, [], [[0, 31414, 232, 2], [0, 2]]),
        (BERT, [], [[101, 7592, 2088, 102], [101, 102]]),
        (T5, ["--append-eod"], [[8774, 296, 1, 1], [1, 1]]),
        (SMOL, ["--append-eod"], [[19556, 905, 2]]),
    ],
)
def test_megatrons_hugging_face_types_write_the_template(space, kind, repo, flags, expected):
    assert hello_and_nothing(space, model_folder(repo), "--tokenizer-type", kind, *flags) == expected


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("tokenizer.json", "--tokenizer-type HuggingFaceTokenizer --tokenizer-hf-no-include-special-tokens", []),
        ("tokenizer.json", "--tokenizer-type HuggingFaceTokenizer --tokenizer-hf-include-special-tokens", [1]),
        ("tokenizer.json", "--tokenizer-hf-include-special-tokens", [1]),
        ("tokenizer.json", "", []),
        ("spiece.model", "--tokenizer-type SentencePieceTokenizer --tokenizer-hf-include-special-tokens", []),
    ],
)
def test_the_type_and_megatrons_flags_decide_on_the_template(space, name, flags, expected):
    assert hello_and_nothing(space, model_file(T5, name), *flags.split())[0] == [8774, 296, *expected]


def test_each_key_gets_a_pair_from_globs_up_to_a_count(space):
    for number in range(3):
        space.write(f"in/{number}.jsonl", [{"text": "Hello", "the title": " world"}])
    preprocess(space, "in/*.jsonl", "p", "--json-keys", "text", "the title", "--count", 2)
    assert (read_pair("p_text_document"), read_pair("p_the title_document")) == ([[15496]] * 2, [[995]] * 2)


@pytest.mark.parametrize(
    ("source", "flags", "status", "message"),
    [
        ("stas/openwebtext-10k", [], 1, "--input 'hf://datasets/stas/openwebtext-10k/**/*.parquet'"),
        ("gone.jsonl", [], 1, '"gone.jsonl" matches no file'),
        ("a.jsonl", ["--split-sentences"], 1, "does not support --split-sentences"),
        ("a.jsonl", ["--ftfy"], 1, "does not support --ftfy"),
        ("a.jsonl", ["--dataset-impl", "lazy"], 2, "--dataset-impl: invalid choice"),
        ("a.jsonl", ["--tokenizer-type", "BertWordPieceCase"], 2, "--tokenizer-type: invalid choice"),
        ("a.jsonl", [], 1, "a.jsonl, line 2: this is not valid JSON"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_earlier_output(space, source, flags, status, message):
    space.write("a.jsonl", '{"text": "a"}\noops\n')
    before = pair_bytes(write_pair("p_text_document", [[1]]))
    assert message in preprocess(space, source, "p", *flags, status=status).err
    assert (pair_bytes("p_text_document"), len(os.listdir())) == (before, 3)


def test_a_published_build_is_never_written_into(space):
    space.write("in/a.jsonl", ["a"])
    space.configure()
    space.build()
    output = "--output-prefix", "data/c/latest/train"
    assert (
        "lies in a published build" in space.cli("merge", "--datasets", write_pair("p", [[1]]), *output, status=1).err
    )
    space.cli("verify")


def test_merge_keeps_sentences_empty_documents_and_modes(space):
    write_pair("a", [[1], [2, 3]], "<i4", [0, 2, 2])
    write_pair("none", [], "<i4")
    write_pair("b", [[4], [5], [70_000]], "<i4", [0, 1, 3])
    write_pair("expected", [[1], [2, 3], [4], [5], [70_000]], "<i4", [0, 2, 2, 3, 5])
    for modes in ({}, {"a": b"\0\1", "b": b"\1\1\0", "expected": b"\0\1\1\1\0"}):
        for name, tail in modes.items():
            space.write(f"{name}.idx", pair_bytes(name)[1] + tail)
        space.cli("merge", "--datasets", "a", "none", "b", "--output-prefix", "merged")
        assert pair_bytes("merged") == pair_bytes("expected")


def test_merge_joins_masks_and_leaves_no_old_one(space):
    write_pair("chat", [[1, 2], [3]])
    write_pair("text", [[4, 5]])
    space.write("chat.mask", b"\0\1\0")
    space.cli("merge", "--datasets", "chat", "text", "chat", "--output-prefix", "all")
    assert (space.folder / "all.mask").read_bytes() == bytes([0, 1, 0, 1, 1, 0, 1, 0])
    space.cli("merge", "--datasets", "text", "--output-prefix", "all")
    assert not os.path.exists("all.mask")
    space.write("chat.mask", b"\0\1")
    failed = space.cli("merge", "--datasets", "chat", "--output-prefix", "all", status=1)
    assert "chat.mask does not have a byte for each token" in failed.err


@pytest.mark.parametrize(
    ("harm", "output", "message"),
    [
        (lambda: write_pair("b", [[1]], "<i4"), "out", "Only pairs of one dtype can be merged"),
        (lambda: os.truncate("b.bin", 4), "out", "b.bin has 4 bytes, but"),
        (lambda: flip_bit("b.idx", 34), "out", "sizes and offsets disagree at sequence 1"),
        (lambda: os.truncate("b.idx", 40), "out", "truncated or damaged"),
        (lambda: None, "b", "is also an input"),
    ],
)
def test_merge_refuses_what_would_give_a_wrong_pair(space, harm, output, message):
    for name in "ab":
        write_pair(name, [[1, 2], [3]])
    harm()
    assert message in space.cli("merge", "--datasets", "a", "b", "--output-prefix", output, status=1).err
    assert len(os.listdir()) == 4


def characters(space, source, *flags):
    line = "--tokenizer-type", "CharLevelTokenizer", "--append-eod", "--output-prefix", "p", *flags
    space.cli("preprocess", "--input", source, *line)
    return b"".join(map(bytes, read_pair("p_text_document"))).decode().replace("\0", " ")


def test_gpt_neoxs_comma_list_keeps_its_order(space):
    for name in ("a", "b", "c,d"):
        space.write(f"{name}.jsonl", [name, ""])
    assert characters(space, "b.jsonl,a.jsonl", "--jsonl-keys", "text", "--num-docs", 2, "--chunk-size", 25) == "b a "
    assert characters(space, "c,d.jsonl") == "c,d "


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("1", "0 1 3 44 5 6 7 "), ("3", "0 3 6 1 44 7 5 "), ("3 --keep-sequential-samples", "0 1 3 44 5 6 7 ")],
)
def test_partitions_deal_out_the_rows_of_all_files_and_empty_ones_take_their_turn(space, flags, expected):
    space.write("in/a.jsonl", ["0", "1", "", "3", "44"])
    space.write("in/b.jsonl", ["5", "6", "7"])
    assert characters(space, "in/*.jsonl", "--partitions", *flags.split()) == expected
    assert sorted(os.listdir()) == ["in", "p_text_document.bin", "p_text_document.idx"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("Llama2Tokenizer --tokenizer-model s.model", "<s> ▁ a b </s>|<s> </s>"),
        ("SPMTokenizer --vocab-file s.model", "▁ a b <|endoftext|>"),
    ],
)
def test_each_sentencepiece_type_has_its_own_markers(space, flags, expected):
    options = {"model_type": "char", "control_symbols": ["<|endoftext|>"], "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["ab"]), model_prefix="s", **options)
    line = f"--input {space.write('a.jsonl', ['ab', ''])} --output-prefix p --append-eod --tokenizer-type {flags}"
    space.cli("preprocess", *line.split())
    pieces = sentencepiece.SentencePieceProcessor(model_file="s.model").id_to_piece
    found = [pieces(ids) for ids in read_pair("p_text_document")]
    assert "|".join(map(" ".join, found)) == expected


@pytest.mark.parametrize(
    ("flag", "expected"), [("--vocab-file", [[19556, 905, 0]]), ("--tokenizer-model", [[19556, 905, 2]])]
)
def test_hftokenizer_ends_with_endoftext_for_gpt_neox_and_with_the_eos_for_deepspeed(space, flag, expected):
    words = "--tokenizer-type", "HFTokenizer", flag, model_folder(SMOL), "--append-eod"
    space.cli("preprocess", "--input", space.write("a.jsonl", ["Hello world", ""]), "--output-prefix", "p", *words)
    assert read_pair("p_text_document") == expected


def test_a_folder_is_merged_by_its_prefixes_as_text(space):
    space.write("parts/notes.txt", "")
    for id, name in enumerate(["w", "w-1", "w.0", "w10", "w2"]):
        write_pair(f"parts/{name}", [[id]])
    space.cli("merge", "--input", "parts", "--output-prefix", "all")
    assert read_pair("all") == [[0], [1], [2], [3], [4]]
    os.remove("parts/w2.idx")
    assert "w2.idx" in space.cli("merge", "--input", "parts", "--output-prefix", "all", status=1).err
    assert "not a folder with" in space.cli("merge", "--input", "gone", "--output-prefix", "all", status=1).err
