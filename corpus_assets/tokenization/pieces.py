"""A SentencePiece BPE model as gigatoken is to load it.

SentencePiece joins the two neighbours that make the piece with the highest score, and the leftmost among equals.
A list of merges in order of score does the same, unless two pieces have one score. gigatoken's own conversion also
finds control pieces such as `<s>` in the text, which SentencePiece never does.
"""

from collections import Counter
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from corpus_assets.tokenization.byte_level import added_token, merges_of

SPACE = "▁"
_Piece = ModelProto.SentencePiece
# All of them go into one regular expression, and a model with so many would divert most documents.
_MOST_DIVERTING = 1000


def convert(file: bytes) -> tuple[dict[str, Any], list[str]]:
    """A tokenizer.json, and the strings that it may encode differently. A ValueError says why there is none."""
    model = ModelProto.FromString(file)
    _check_options(model)
    ids = {piece.piece: id for id, piece in enumerate(model.pieces)}
    scores = {piece.piece: piece.score for piece in model.pieces if piece.type == _Piece.NORMAL}
    whole = [piece.piece for piece in model.pieces if piece.type == _Piece.USER_DEFINED]
    if SPACE not in scores or any(" " in piece for piece in (*scores, *whole)):
        raise ValueError("gigatoken is not known to treat spaces as this model does")
    if len(ids) < len(model.pieces) or any(piece.startswith("<0x") for piece in scores):
        raise ValueError("gigatoken could take one of this model's pieces for another")
    merges = sorted(merges_of(scores), key=lambda pair: (-scores["".join(pair)], -len(pair[0]), -len(pair[1])))
    doubtful = _doubtful(scores, {"".join(pair) for pair in merges})
    normalizers: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": " "}, "content": SPACE}]
    if model.normalizer_spec.add_dummy_prefix:
        normalizers.insert(0, {"type": "Prepend", "prepend": SPACE})
        # gigatoken would put another prefix after each user-defined piece. A piece's first space may be the prefix.
        doubtful, whole = [piece.removeprefix(SPACE) for piece in (*doubtful, *whole)], []
    # A control piece of one character is found in the text after all.
    doubtful += [piece for piece in ids if len(piece) == 1 and piece not in scores and piece not in whole]
    if not all(doubtful) or len(doubtful) > _MOST_DIVERTING:
        raise ValueError("gigatoken would not match this model's pieces as SentencePiece does")
    vocab = {piece.piece: ids[piece.piece] for piece in model.pieces if piece.type in (_Piece.NORMAL, _Piece.BYTE)}
    content = {
        "model": {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": merges},
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "added_tokens": [added_token(piece.replace(SPACE, " "), ids[piece], special=False) for piece in whole],
    }
    # The strings above are spelled with real spaces, so they would miss a text that has the sign itself.
    return content, [SPACE, *(piece.replace(SPACE, " ") for piece in doubtful)]


def _check_options(model: Any) -> None:
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    if trainer.model_type != TrainerSpec.BPE or not trainer.byte_fallback:
        raise ValueError("gigatoken takes a SentencePiece model only if it is BPE with byte fallback")
    if normalizer.precompiled_charsmap or normalizer.remove_extra_whitespaces:
        raise ValueError("gigatoken is not known to normalize text as this model does")
    if trainer.treat_whitespace_as_suffix or not normalizer.escape_whitespaces:
        raise ValueError("gigatoken is not known to treat spaces as this model does")
    if any(piece.type == _Piece.UNUSED for piece in model.pieces):
        raise ValueError("gigatoken cannot take a model's unused pieces apart again")


def _doubtful(scores: dict[str, float], merged: set[str]) -> list[str]:
    """Pieces that tie with another, span two words, or hold a character that is no piece itself."""
    sharing = Counter(scores[piece] for piece in merged)
    tied = {piece for piece in merged if sharing[scores[piece]] > 1}
    if _are_harmless_runs(tied, scores):
        tied = set()
    unknown = set("".join(scores)) - scores.keys()
    return [piece for piece in scores if piece in tied or SPACE in piece.lstrip(SPACE) or not unknown.isdisjoint(piece)]


def _are_harmless_runs(tied: set[str], scores: dict[str, float]) -> bool:
    """Llama's and Mistral's runs of spaces all have the lowest score, and are in most documents.

    They grow from the left, a space at a time. If each length up to half the longest is a piece, no run lies left of
    a longer one that it could join. Then the leftmost merge is the one with the longest left part, which ranks first.
    """
    runs = {piece for piece in scores if SPACE * 2 in piece}
    return (
        tied == runs
        and all(not run.strip(SPACE) for run in runs)
        and len({scores[run] for run in runs}) == 1
        and all(SPACE * length in scores for length in range(1, (max(map(len, runs)) + 1) // 2 + 1))
    )
