"""SentencePiece BPE on the fast engine, with small models in the shapes of Llama's and Gemma's."""

import functools
import io
import random

import pyarrow as pa
import pytest
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from corpus_assets.standalone.tokenizer import temporary_tokenizer
from corpus_assets.tokenization.encoder import Encoder

from support.hostile import FRAGMENTS, assert_same_ids, hostile
from support.workspace import read_pair

Piece = ModelProto.SentencePiece
LLAMA = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
}
WHOLE = ("\n", "\n\n", "\n\n\n", "▁▁", "▁▁▁", "▁▁▁▁▁", "\t", "<tool>", "<tool>b", "ab▁c")
GEMMA = {"add_dummy_prefix": False, "user_defined_symbols": WHOLE}
# With so few letters, merges overlap all the time.
LETTERS = [*"aabbc   é中\n", "<tool>", "   "]


def words(count, seed, letters=LETTERS):
    dice = random.Random(seed)
    return ["".join(dice.choices(letters, k=dice.randint(1, 30))) for _ in range(count)]


@functools.cache
def trained(**options):
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words(400, 0)),
        model_writer=file,
        vocab_size=420,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **LLAMA | {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()},
    )
    return file.getvalue()


def adding(*pieces, score=-1e9, type=Piece.NORMAL):
    return lambda model: model.pieces.extend(Piece(piece=piece, score=score, type=type) for piece in pieces)


def runs(*lengths, **options):
    return adding(*("▁" * length for length in lengths), **options)


def tie(model):
    for piece in model.pieces[300:304]:
        piece.score = -50


def check(tmp_path, options, edits, engine):
    model = ModelProto.FromString(trained(**options))
    for edit in edits:
        edit(model)
    (path := tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
    texts = [" " * count + end for count in range(70) for end in ("", "a")]
    if engine == "gigatoken":
        texts += hostile(300) + words(1500, 1) + words(500, 2, [*LETTERS * 4, *FRAGMENTS, "▁", "<unk>", "<0x41>", "§"])
    return assert_same_ids(str(path), sentencepiece.SentencePieceProcessor(model_file=str(path)).encode, texts, engine)


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ({}, []),
        ({}, [runs(*range(2, 17))]),
        ({}, [runs(*range(2, 15), 16)]),
        ({}, [runs(2, 3, 4, 6, 8, score=5)]),
        (GEMMA, []),
    ],
    ids=["plain", "llama", "mistral", "runs first", "gemma"],
)
def test_the_usual_models_leave_few_documents_to_sentencepiece(tmp_path, options, edits):
    encoded = check(tmp_path, options, edits, "gigatoken")
    assert encoded.diverted < len(encoded.lengths) / 5


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ({"user_defined_symbols": ("<tool>", "▁ab", "\n")}, []),
        ({"allow_whitespace_only_pieces": True}, []),
        ({"split_by_whitespace": False, "add_dummy_prefix": False}, []),
        ({}, [tie]),
        ({}, [runs(2, 4, 5, 9)]),
        ({}, [adding("a§", "§§", score=1)]),
        ({}, [adding("§", "cab中", type=Piece.CONTROL)]),
    ],
    ids=["user-defined", "trained runs", "across words", "ties", "runs with gaps", "unknown character", "control"],
)
def test_pieces_that_merges_cannot_express_still_give_sentencepieces_ids(tmp_path, options, edits):
    check(tmp_path, options, edits, "gigatoken")


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ({"byte_fallback": False}, []),
        ({"normalization_rule_name": "nmt_nfkc"}, []),
        ({"remove_extra_whitespaces": True}, []),
        ({"treat_whitespace_as_suffix": True}, []),
        ({}, [lambda model: setattr(model.normalizer_spec, "escape_whitespaces", False)]),
        ({}, [runs(2, type=Piece.UNUSED)]),
        ({}, [adding("a b")]),
        ({}, [adding("<0xab>")]),
    ],
)
def test_other_options_stay_with_sentencepiece(tmp_path, options, edits):
    check(tmp_path, options, edits, "sentencepiece")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, GEMMA], ids=["llama", "gemma"])
def test_a_document_that_gigatokens_threads_share_keeps_its_ids(tmp_path, options):
    (path := tmp_path / "tokenizer.model").write_bytes(trained(**options))
    text = "".join(words(120_000, 3))
    with temporary_tokenizer(str(path)) as tokenizer:
        encoded = Encoder(tokenizer, uses_own_threads=True).encode(pa.array([text.encode()], pa.large_binary()))
    assert encoded.ids.tolist() == sentencepiece.SentencePieceProcessor(model_file=str(path)).encode(text)


def test_a_build_takes_control_pieces_as_text(space):
    path, text = space.write("tokenizer.model", trained()), "ab </s><s> c"
    space.write("in/a.jsonl", [text])
    space.configure(tokenizer="tokenizer.model", bos=True)
    assert "tokenized with gigatoken." in space.cli("build").err
    [ids] = read_pair(space.latest / "train")
    assert ids == sentencepiece.SentencePieceProcessor(model_file=str(path)).encode(text, add_bos=True, add_eos=True)
    assert (ids.count(1), ids.count(2)) == (1, 1)
