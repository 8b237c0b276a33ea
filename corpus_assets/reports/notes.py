"""What a build decided or fell short of, in the words that the terminal, the report and Dagster all use."""

from pathlib import Path

from corpus_assets.display import counted, quoted
from corpus_assets.formats.manifest import TOKENIZER_FOLDER, Manifest
from corpus_assets.tokenization.tokenizer import SENTENCEPIECE_FILE, Tokenizer, steps_of


def describe_eod(manifest: Manifest, folder: Path) -> str:
    """An instruct model's files often name its end-of-turn token, which only the spelling gives away."""
    id = manifest["tokenizer"]["eod_id"]
    recipes = {manifest["corpus"]: manifest["recipe"]} | manifest["mixed_recipes"]
    # A mixture's own recipe has no `eod`, and an EOD id among the markers may be there as a BOS.
    places = {name: recipe["eod"] for name, recipe in recipes.items() if "eod" in recipe}
    place = next((place for place in places.values() if place != "none"), None)
    if place is None or id is None:
        return "none, besides what the chat template writes" if "chats" in manifest else "none"
    marked = [name for name in places if places[name] == place]
    # Beside conversations, a source may have another EOD than the build's tokenizer.
    if own := next((s["markers"] for s in manifest["sources"] if s["corpus"] in marked and "markers" in s), None):
        id = own["after"][-1] if place == "after" else own["before"][0]
    spelling = _spelling(Tokenizer.open(folder / TOKENIZER_FOLDER), id)
    token = f"id {id}" if spelling is None else f"{quoted([spelling])} (id {id})"
    return f"{token}, {place} each document" + (f" of {', '.join(marked)}" if len(marked) < len(places) else "")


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


def unended_turns(manifest: Manifest) -> list[str]:
    count = sum(source.get("unended", 0) for source in manifest["sources"])
    note = (
        f"in {counted(count, 'conversation')} no special token ends the last trained turn, so a model cannot learn to "
        "stop there. Use a template that writes one, with its own tokenizer, or set eod: after"
    )
    return [note] if count else []


def _spelling(tokenizer: Tokenizer, id: int) -> str | None:
    """Reads only the special tokens, since loading a whole vocabulary takes longer than a rerun does."""
    if tokenizer.library == "sentencepiece":
        import sentencepiece

        model = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer.folder / SENTENCEPIECE_FILE))
        return str(model.id_to_piece(id))
    special = tokenizer.special_tokens | {token.content: token.id for token in steps_of(tokenizer).added_tokens or ()}
    return next((token for token, found in special.items() if found == id), None)
