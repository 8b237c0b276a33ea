"""What a build decided or fell short of, in the words that the terminal, the report and Dagster all use."""

from pathlib import Path

import msgspec

from corpus_assets.display import quoted
from corpus_assets.formats.manifest import TOKENIZER_FOLDER, Manifest
from corpus_assets.tokenization.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, Tokenizer


class _AddedToken(msgspec.Struct):
    id: int
    content: str


class _TokenizerJson(msgspec.Struct):
    added_tokens: list[_AddedToken] | None = None


def describe_eod(manifest: Manifest, folder: Path) -> str:
    """An instruct model's files often name its end-of-turn token, which only the spelling gives away."""
    id = manifest["tokenizer"]["eod_id"]
    recipes = manifest["recipe"], *manifest["mixed_recipes"].values()
    # A mixture's own recipe has no `eod`, and an EOD id among the markers may be there as a BOS.
    place = next(recipe["eod"] for recipe in recipes if "eod" in recipe)
    if place == "none" or id is None:
        return "none"
    spelling = _spelling(Tokenizer.open(folder / TOKENIZER_FOLDER), id)
    token = f"id {id}" if spelling is None else f"{quoted([spelling])} (id {id})"
    return f"{token}, {place} each document"


def describe_engine(engine: str, why_not_fast: str | None) -> str:
    return f"{engine}, because {why_not_fast}" if why_not_fast else engine


def unreached_caps(manifest: Manifest) -> list[str]:
    """A split with two caps stops at the first, so it falls short only if it reaches neither."""
    notes = []
    for name, split in manifest["splits"].items():
        options = manifest["recipe"]["splits"][name]
        found = {"tokens": split["tokens"], "documents": split["documents"]}
        caps = {unit: options[f"max_{unit}"] for unit in found if f"max_{unit}" in options}
        if all(found[unit] < cap for unit, cap in caps.items()):
            notes += [
                f"{name} did not reach max_{unit}: it has {found[unit]:,} of {cap:,}. Add files, or lower the cap."
                for unit, cap in caps.items()
            ]
    return notes


def _spelling(tokenizer: Tokenizer, id: int) -> str | None:
    """Reads only the special tokens, since loading a whole vocabulary takes longer than a rerun does."""
    if tokenizer.library == "sentencepiece":
        import sentencepiece

        model = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer.folder / SENTENCEPIECE_FILE))
        return str(model.id_to_piece(id))
    special = tokenizer.special_tokens
    if tokenizer.library == "tokenizers":
        content = msgspec.json.decode((tokenizer.folder / JSON_FILE).read_bytes(), type=_TokenizerJson)
        special = {token.content: token.id for token in content.added_tokens or ()}
    return next((token for token, found in special.items() if found == id), None)
