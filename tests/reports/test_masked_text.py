import itertools
import random

import sentencepiece

from corpus_assets.reports.masked_text import decode_runs
from corpus_assets.tokenization.reference import BytesReference, TokenizersReference

from support.references import T5, model_file


def test_a_character_is_trained_if_any_of_its_tokens_is():
    dice, text = random.Random(0), "a é数😀😀 b"
    for _ in range(300):
        marks = [[dice.random() < 0.3 for _ in character.encode()] for character in text]
        runs = decode_runs(BytesReference().decode, list(text.encode()), [m for some in marks for m in some])
        assert [(c, run.is_trained) for run in runs for c in run.text] == [*zip(text, map(any, marks), strict=True)]
        assert all(run.is_trained != after.is_trained for run, after in itertools.pairwise(runs))


def test_a_run_keeps_the_leading_space_that_its_decoder_strips():
    model = sentencepiece.SentencePieceProcessor(model_file=str(model_file(T5, "spiece.model")))
    runs = decode_runs(model.decode, model.encode("one two three"), [0, 1, 0])
    assert runs == [("one", False), (" two", True), (" three", False)]


def test_an_edge_inside_a_row_of_fallback_bytes_spares_the_characters_before_it():
    vocab = ",".join(f'"<0x{byte:02X}>":{byte}' for byte in range(256))
    model = f'{{"type":"BPE","byte_fallback":true,"vocab":{{{vocab}}},"merges":[]}}'
    content = f'{{"version":"1.0","added_tokens":[],"decoder":{{"type":"ByteFallback"}},"model":{model}}}'
    runs = decode_runs(TokenizersReference(content.encode()).decode, list("数据库".encode()), [0] * 4 + [1] + [0] * 4)
    assert runs == [("数", False), ("据", True), ("库", False)]
