import base64
import json
import shutil
import sys

import pytest

from corpus_assets.tokenization import differences
from corpus_assets.tokenization.byte_level import PATTERNS

from support import references
from support.references import GPT2, MINILM, NEOX, SMOL, T5, XLMR, by_tokenizers, model_file, model_folder
from support.workspace import read_pair


def built(space, texts, **options):
    space.write("in/a.jsonl", texts)
    space.configure(**options)
    space.build()
    return read_pair(space.latest / "train")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repo", "eod", "dtype"),
    [(GPT2, 50256, "uint16"), (NEOX, 0, "uint16"), (SMOL, 2, "uint16"), (T5, 1, "uint16"), (XLMR, 2, "int32")],
)
def test_the_eod_comes_from_the_tokenizers_files_and_is_added_once(space, repo, eod, dtype):
    texts = ["Hello <|endoftext|> world", "Привет 数据"]
    assert built(space, texts, tokenizer=model_folder(repo)) == [
        [*by_tokenizers(model_file(repo))(t), eod] for t in texts
    ]
    assert space.manifest()["dtype"] == dtype


def test_a_tokenizer_without_an_eod_asks_for_one_and_ignores_its_own_truncation(space):
    space.write("in/a.jsonl", ["word"])
    space.configure(tokenizer=model_folder(MINILM))
    assert "names no end-of-document token. Set eod_token" in space.failure()
    space.configure(tokenizer=model_folder(MINILM), eod_token="[END]")
    assert 'eod_token "[END]" is not in this tokenizer' in space.failure()
    documents = built(space, ["word " * 300, " ", "word"], tokenizer=model_folder(MINILM), eod_token="[SEP]")
    assert documents == [[2773] * 300 + [102], [2773, 102]]
    assert space.manifest()["splits"]["train"]["dropped"] == {"no_tokens": 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [97, 256]),
        ({"eod": "before"}, [256, 97]),
        ({"eod": "none"}, [97]),
        ({"bos": True}, [257, 97, 256]),
        ({"bos": True, "eod": "before"}, [256, 257, 97]),
        ({"bos": True, "eod": "none", "bos_token": 1}, [1, 97]),
        ({"eod_token": 0}, [97, 0]),
    ],
)
def test_markers(space, options, expected):
    assert built(space, ["a", "a"], **options) == [expected, expected]
    assert space.manifest()["splits"]["train"]["length_percentiles"]["100"] == 1


def test_a_bos_that_the_tokenizer_lacks_is_asked_for(space):
    space.write("in/a.jsonl", ["a"])
    space.configure(tokenizer=str(model_file(T5, "spiece.model")), bos=True)
    assert "names no BOS token. Set bos_token" in space.failure()


def test_an_eod_that_the_reference_makes_from_text_is_reported_and_no_fault(space):
    assert built(space, ["a</s>b"], tokenizer=model_folder(T5))[0].count(1) == 2
    assert "made the EOD id from text 1 time" in space.cli("verify").out


@pytest.mark.parametrize(("largest", "dtype"), [(65_498, "uint16"), (65_499, "int32")])
def test_the_dtype_follows_megatrons_rule(space, largest, dtype):
    space.write("bytes.tiktoken", references.rank_file({bytes([byte]): byte for byte in range(256)}))
    tokenizer = {"ranks": "bytes.tiktoken", "pattern": "gpt2", "special_tokens": {"<|endoftext|>": largest}}
    assert built(space, ["a"], tokenizer=tokenizer) == [[97, largest]]
    assert space.manifest()["dtype"] == dtype


def test_a_rank_file_is_never_guessed_at(space):
    space.write("in/a.jsonl", ["a"])
    space.write("llama/tokenizer.model", references.rank_file(references.gpt2_ranks()))
    for setting in ("llama", "llama/tokenizer.model"):
        space.configure(tokenizer=setting)
        assert "is a tiktoken rank file, which holds neither a split pattern nor special tokens" in space.failure()
    space.configure(tokenizer={"ranks": "llama/tokenizer.model", "pattern": "lama3", "special_tokens": {}})
    assert "pattern: it must match all text" in space.failure()


def test_vocab_and_merges_saved_on_windows_equal_gpt2(space):
    space.write("merges.txt", b"\xef\xbb\xbf" + model_file(GPT2, "merges.txt").read_bytes().replace(b"\n", b"\r\n"))
    tokenizer = {"vocab": str(model_file(GPT2, "vocab.json")), "merges": "merges.txt"}
    text = "# the <|endoftext|> gazed"
    assert built(space, [text], tokenizer=tokenizer) == [[*references.gpt2().encode_ordinary(text), 50256]]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("gtp2", 'corpora.c.tokenizer: "gtp2" is not a file or folder, a Hub repo'),
        ("models/tokenizer.json", "corpora.c.tokenizer: there is no file"),
        ("in", 'holds none of "tokenizer.json"'),
        ("in/a.jsonl", "is not a tokenizer.json, a SentencePiece model or a tiktoken rank file"),
        ("random.json", "has BPE dropout, so its ids are random"),
        ("vocab.json", "For a vocabulary, use {vocab: FILE, merges: FILE}"),
    ],
)
def test_a_wrong_tokenizer_is_explained(space, setting, message):
    space.write("in/a.jsonl", ["a"])
    space.write("random.json", json.dumps({"model": {"dropout": 0.1}}))
    space.write("vocab.json", json.dumps({"model": 7}))
    space.configure(tokenizer=setting)
    assert message in space.failure()


def test_the_run_says_which_engine_it_used_and_why(space):
    space.write("in/a.jsonl", ["a"])
    space.configure(tokenizer=model_folder(SMOL))
    assert "tokenized with tokenizers, because the vocabulary lacks a token" in space.cli("build").err
    space.configure(tokenizer="gpt2")
    assert "tokenized with gigatoken." in space.cli("build").err


def test_a_changed_tokenizer_redoes_everything_and_a_moved_one_nothing(space):
    space.write("in/b.jsonl", ["the other"])
    shutil.copy(model_file(GPT2), "one.json")
    built(space, ["the"], tokenizer="one.json")
    shutil.move("one.json", "two.json")
    space.configure(tokenizer="two.json")
    assert space.tokenized() == []
    space.write("two.json", model_file(NEOX).read_bytes())
    assert space.tokenized() == ["in/a.jsonl", "in/b.jsonl"]


@pytest.mark.parametrize("repeats", [1, 10_000], ids=["short", "long"])
def test_a_difference_that_is_not_on_the_list_fails_the_shard(space, monkeypatch, repeats):
    monkeypatch.setattr(differences, "_NEW_LEADS", differences._NEW_LEADS & False)
    space.write("in/a.jsonl", ["\u088f's" * repeats])
    space.configure(tokenizer="gpt2")
    assert "in/a.jsonl, line 1: gigatoken and the reference gave different ids" in space.failure()
    assert [*space.store.glob("tokens/*")] == []


ENCODE_DISTINCT_WORDS = """
import resource, numpy, pyarrow
from corpus_assets.standalone.tokenizer import temporary_tokenizer
from corpus_assets.tokenization.encoder import Encoder
with temporary_tokenizer("gpt2") as tokenizer:
    encoder, dice = Encoder(tokenizer), numpy.random.default_rng(0)
    for _ in range(40):
        letters = dice.integers(97, 123, (500, 4000), numpy.uint8)
        letters[:, ::10] = 32
        encoder.encode(pyarrow.array([row.tobytes() for row in letters], pyarrow.large_binary()))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_the_fast_engines_memory_is_bounded(space):
    # Eight million distinct words, which an unbounded cache keeps in over a gigabyte.
    assert int(space.command("python", "-c", ENCODE_DISTINCT_WORDS)) < 750_000


def tekken(**config):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b"12", b"abc"]
    vocab = [{"rank": rank, "token_bytes": base64.b64encode(token).decode()} for rank, token in enumerate(tokens)]
    sizes = {"default_vocab_size": 288, "default_num_special_tokens": 30}
    return {"config": {"pattern": PATTERNS["tekken"]} | sizes | config, "vocab": vocab}


@pytest.mark.parametrize("setting", ["model", "model/tekken.json"])
def test_tekkens_ids_follow_its_special_tokens_and_stop_at_its_size(space, setting):
    space.write("model/tekken.json", json.dumps(tekken()))
    space.write("model/config.json", json.dumps({"model_type": "mistral"}))
    assert built(space, ["abc12"], tokenizer=setting, bos=True) == [[1, 286, 129, 79, 80, 2]]
    space.configure(tokenizer=setting, add_special_tokens=True)
    assert "no tokenizer.json to say which special tokens it adds" in space.failure()


def test_a_newer_tekken_names_its_special_tokens_and_a_damaged_one_is_refused(space):
    special = [{"rank": rank, "token_str": token} for rank, token in enumerate(["<unk>", "<s>", "[X]", "</s>"])]
    space.write("tekken.json", json.dumps(tekken() | {"special_tokens": special}))
    assert built(space, ["a"], tokenizer="tekken.json") == [[127, 3]]
    space.write("tekken.json", json.dumps(tekken(default_vocab_size=999)))
    assert "tekken.json is not a whole tekken.json" in space.failure()


def test_files_for_transformers_change_no_key_and_no_published_build(space):
    def config():
        return json.loads((space.latest / "tokenizer/tokenizer_config.json").read_text())

    space.write("tok/tokenizer.json", model_file(GPT2).read_bytes())
    space.write("tok/tokenizer_config.json", json.dumps({"chat_template": "old", "pad_token": {"content": "!"}}))
    built(space, ["a"], tokenizer="tok")
    assert config().items() >= {"eos_token": "<|endoftext|>", "chat_template": "old", "pad_token": "!"}.items()
    space.write("tok/chat_template.jinja", "new")
    space.write("tok/tekken.json", "{}")
    assert space.build().reused
    assert len([*(space.store / "tokenizers").iterdir()]) == 1
    assert config()["chat_template"] == "old"
    built(space, ["b"], tokenizer="tok")
    assert config()["chat_template"] == "new"


@pytest.mark.slow
def test_a_builds_own_folder_serves_as_a_tokenizer(space):
    space.write("t5.model", model_file(T5, "spiece.model").read_bytes())
    first = built(space, ["Hello"], tokenizer="t5.model")
    assert built(space, ["Hello"], tokenizer=str(space.latest.resolve() / "tokenizer")) == first
