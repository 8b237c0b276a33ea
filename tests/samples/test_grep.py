"""`grep` against decoding every document with the tokenizer's own library, on any run of ids at all."""

import io
import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sentencepiece
import tokenizers

from corpus_assets.config import parse_tokenizer
from corpus_assets.samples import grep, open_build
from corpus_assets.samples.inspection import search
from corpus_assets.samples.inspection.sieve import sieve_for
from corpus_assets.standalone.tokenizer import temporary_tokenizer
from corpus_assets.tokenization.byte_level import added_token, bpe_json, spell

from support import references
from support.hostile import hostile
from support.workspace import sentences, write_pair

# Few letters, so that near misses are common.
LETTERS = [*"aabb  #.'é中😀▁\n\ufffd", "n't", "do not"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in sorted({*"".join(LETTERS).encode()})]
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
WORDPIECE = {"type": "WordPiece", "prefix": "##", "cleanup": True}
FALLBACK = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}]
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


def words(dice, count, longest):
    return ["".join(dice.choices(LETTERS, k=dice.randint(1, longest))) for _ in range(count)]


def json_decoder(path):
    loaded = tokenizers.Tokenizer.from_file(str(path))
    loaded = loaded if tokenizers.__version__.startswith("0.") else loaded.compile()
    return lambda ids: loaded.decode(ids, skip_special_tokens=False)


def from_json(path, content):
    vocab = content["model"]["vocab"]
    added = [token for token in ("<é>", "a  b", "Ġ中", "▁#") if token not in vocab]
    content["added_tokens"] = [added_token(token, len(vocab) + n, special=n % 2 == 0) for n, token in enumerate(added)]
    path.write_text(json.dumps(content))
    return str(path), json_decoder(path), range(len(vocab) + len(added))


def byte_level(folder, dice):
    data = "".join(words(dice, 100, 9)).encode()
    cuts = [data[at : at + dice.randint(1, 7)] for at in dice.choices(range(len(data)), k=150)]
    tokens = dict.fromkeys(map(spell, [*cuts, *(bytes([byte]) for byte in range(256))]))
    setting, decode, ids = from_json(folder / "tokenizer.json", bpe_json({t: n for n, t in enumerate(tokens)}, []))
    return setting, decode, [id for id in ids if id < len(set(cuts)) or id >= len(tokens)]


def with_decoder(decoder, more=()):
    def make(folder, dice):
        pieces = [word.replace(" ", "▁") for word in words(dice, 80, 3)]
        tokens = dict.fromkeys([*pieces, *(f"##{piece}" for piece in pieces[:30]), "▁", "##", *BYTE_TOKENS, *more])
        content = bpe_json({token: n for n, token in enumerate(tokens)}, [])
        return from_json(folder / "tokenizer.json", content | {"pre_tokenizer": None, "decoder": decoder})

    return make


def pieces(denormalize=False, **options):
    def make(folder, dice):
        file, rules = io.BytesIO(), folder / "rules.tsv"
        rules.write_text("61 62\t7A\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(words(dice, 200, 12)),
            model_writer=file,
            vocab_size=330,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **options | ({"denormalization_rule_tsv": str(rules)} if denormalize else {}),
        )
        (folder / "tokenizer.model").write_bytes(file.getvalue())
        model = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
        usable = [id for id in range(len(model)) if not model.is_byte(id) or model.id_to_piece(id) in BYTE_TOKENS]
        return str(folder / "tokenizer.model"), model.decode, [id for id in usable if not model.is_control(id)]

    return make


def raw_bytes(_folder, _dice):
    return "bytes", lambda ids: bytes(ids).decode(errors="replace"), sorted({*"".join(LETTERS).encode()})


def ranks(folder, dice):
    tokens = [*dict.fromkeys([*(bytes([n]) for n in range(256)), *(w.encode()[:5] for w in words(dice, 90, 4))])]
    (folder / "ranks").write_bytes(references.rank_file({token: n for n, token in enumerate(tokens)}))
    by_id = dict(enumerate(tokens)) | {999: b"<|a b|>"}
    setting = {"ranks": "ranks", "pattern": "gpt2", "special_tokens": {"<|a b|>": 999}}
    ids = [id for id in by_id if id > 255 or id in "".join(LETTERS).encode()]
    return setting, lambda ids: b"".join(map(by_id.get, ids)).decode(errors="replace"), ids


SIEVED = {
    "bytes": raw_bytes,
    "tiktoken": ranks,
    "byte level": byte_level,
    "sentencepiece bpe": pieces(model_type="bpe", byte_fallback=True, normalization_rule_name="identity"),
    "sentencepiece unigram": pieces(treat_whitespace_as_suffix=True, user_defined_symbols=["a▁b"]),
    "metaspace": with_decoder(METASPACE),
    "llama": with_decoder({"type": "Sequence", "decoders": [*FALLBACK, STRIP]}),
    "gemma": with_decoder({"type": "Sequence", "decoders": FALLBACK}),
    "wordpiece": with_decoder(WORDPIECE, ["do", "not", "'", "'s", "n't", "a ."]),
    "no decoder": with_decoder(None),
}
DECODED = {
    "denormalizer": pieces(denormalize=True),
    "wordpiece that rewrites": with_decoder(WORDPIECE, ["do not"]),
    "replacing across tokens": with_decoder(
        {"type": "Sequence", "decoders": [{"type": "Fuse"}, FALLBACK[0] | {"pattern": {"String": "ab"}}]}
    ),
}


def forged_build(folder, setting, documents):
    """A build that holds any ids, in two pairs, with a marker on either side of each document."""
    with temporary_tokenizer(setting if isinstance(setting, str) else parse_tokenizer(json.dumps(setting))) as prepared:
        shutil.copytree(prepared.folder, folder / "tokenizer")
    marker, pairs = documents[0][0], []
    for n, part in enumerate((documents[:7], documents[7:])):
        write_pair(folder / f"train.{n}", [[marker, *ids, marker] for ids in part], "<i4")
        pairs.append({"prefix": f"train.{n}", "documents": len(part), "tokens": sum(len(ids) + 2 for ids in part)})
    origin = {"corpus": "c", "file": "f", "row": 0, "id": None, "source": None, "truncated": False}
    origins = pa.Table.from_pylist([origin | {"length": len(ids)} for ids in documents])
    pq.write_table(origins, folder / "train.documents.parquet")
    markers = {"before": [marker], "after": [marker]}
    manifest = {
        "format_version": 1,
        "markers": markers,
        "sources": [{"corpus": "c"}],
        "splits": {"train": {"pairs": pairs}},
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return open_build(folder)


def assert_finds_what_decoding_does(build, texts, dice, count):
    for _ in range(count):
        # Some of these reach from one document into the next.
        whole = "".join(texts[(first := dice.randrange(len(texts))) : first + 2])
        at = dice.randrange(len(whole) + 1)
        wanted = whole[at : at + dice.choice([1, 2, 3, 5, 8, 20, 90, 700])] or "a"
        wanted = wanted.replace(" ", dice.choice([" ", " ", " ", " ", "", "  "])) or " "
        expected = [number for number, text in enumerate(texts) if wanted in text]
        assert [document.number for document in grep(build, "train", wanted)] == expected, wanted


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", [*SIEVED, *DECODED])
def test_grep_finds_exactly_the_documents_whose_decoded_text_holds_the_string(space, monkeypatch, kind, seed):
    dice = random.Random(seed)
    monkeypatch.setattr(search, "BLOCK_TOKENS", 211)
    setting, decode, ids = (SIEVED | DECODED)[kind](space.folder, dice)
    documents = [dice.choices(ids, k=size) for size in (300, *dice.choices([1, 2, 5, 30], k=30))]
    build = forged_build(space.folder / "build", setting, documents)
    assert (sieve_for(build.tokenizer, "ab") is not None) == (kind in SIEVED)
    assert_finds_what_decoding_does(build, [*map(decode, documents)], dice, 150 if seed else 12)


@pytest.mark.slow
@pytest.mark.parametrize("repo", [references.NEOX, references.T5, references.BERT])
def test_so_it_does_in_builds_with_published_tokenizers(space, repo):
    space.write("in/a.jsonl", texts := [*hostile(150), *sentences(150)])
    space.configure(tokenizer=str(references.model_file(repo)), eod="none")
    space.build()
    encode, decode = references.by_tokenizers(references.model_file(repo)), json_decoder(references.model_file(repo))
    decoded = [decode(encode(texts[origin["row"]])) for origin in space.origins()]
    assert_finds_what_decoding_does(open_build(space.latest), decoded, random.Random(0), 30)


@pytest.mark.parametrize("text", ["xy", "wxyz", "stuvwxyz0123"])
def test_a_text_is_found_wherever_blocks_cut_it(space, monkeypatch, text):
    monkeypatch.setattr(search, "BLOCK_TOKENS", 8)
    build = forged_build(space.folder / "build", "bytes", [[*text.ljust(15, ".").rjust(17, ".").encode()]] * 16)
    assert len([*grep(build, "train", text)]) == 16


def test_a_sentence_is_found_without_decoding_the_other_documents(space):
    documents = [[*text.encode()] for text in sentences(300)]
    build = forged_build(space.folder / "build", "bytes", documents)
    assert (
        len(
            sieve_for(build.tokenizer, "0.299 " + bytes(documents[299]).decode()[6:20]).places(
                build.pair("train.1").tokens
            )
        )
        == 1
    )
