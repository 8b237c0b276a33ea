"""`manifest.json`, and the names of the files in a build. docs/builds.md describes each field."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from corpus_assets.errors import CorpusError, refuse_newer

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CHECKS = "checks.json"
REPORT = "report.html"
DONE = "DONE"
TOKENIZER_FOLDER = "tokenizer"
PLOTS = "plots"
# What a pair and a table of origins are called in the store, where they belong to no split.
PAIR = "tokens"
ORIGINS = "documents.parquet"


class Amounts(TypedDict):
    documents: int
    tokens: int
    text_bytes: int
    trained_tokens: NotRequired[int]
    """Only where there are masks."""


class Totals(Amounts):
    by_source: dict[str, Amounts]


class Context(TypedDict):
    context: int
    share_that_fits: float
    tokens_lost_to_truncation: int
    packed_samples: int


class Snapshot(TypedDict):
    documents: int
    length_percentiles: dict[str, int]


class Lengths(Totals):
    length_percentiles: dict[str, int]
    contexts: list[Context]
    snapshots: list[Snapshot]


class PairEntry(TypedDict):
    prefix: str
    documents: int
    tokens: int
    truncated: list[int]
    eod_in_text: int
    trained_tokens: NotRequired[int]
    """The ones in `PREFIX.mask`. Only a pair that has this has that file."""


class Match(TypedDict):
    split: str
    file: str
    row: int


class OverlapExample(TypedDict):
    file: str
    row: int
    also_in: Match


class Overlap(TypedDict):
    documents: int
    by_split: dict[str, int]
    examples: list[OverlapExample]


class Drawn(TypedDict):
    documents: int
    tokens: int
    epochs: float


Ingredient = TypedDict(
    "Ingredient", {"from": str, "weight": float | None, "documents": int, "tokens": int, "epochs": float}
)


class InputFile(TypedDict):
    file: str
    hash: str


class Benchmark(TypedDict):
    name: str
    files: list[InputFile]
    items: int
    unchecked: int


class ItemExcerpt(TypedDict):
    file: str
    row: int
    field: str
    text: str


class Excerpts(TypedDict):
    row: int
    text: str
    item: ItemExcerpt


class ContaminationExample(Excerpts):
    file: str


class Contamination(Benchmark):
    documents: int
    examples: list[ContaminationExample]


class ListEntry(TypedDict):
    file: str
    row: int
    value: str


class ListReport(TypedDict):
    files: list[InputFile]
    field: str
    entries: int
    unmatched: int
    unmatched_examples: list[ListEntry]


class Packing(TypedDict):
    length: int
    packs: int
    fill: float
    documents: int
    tokens: int
    documents_split: int
    documents_cut: int
    tokens_cut: int
    documents_too_long: int
    tokens_too_long: int
    documents_untrained: int
    tokens_untrained: int


class Split(Lengths):
    rows_read: int | None
    dropped: dict[str, int]
    tokens_by_source: dict[str, int]
    pairs: list[PairEntry]
    overlap: NotRequired[Overlap]
    contamination: NotRequired[list[Contamination]]
    mixture: NotRequired[list[Ingredient]]
    packing: NotRequired[Packing]


class BadRecord(TypedDict):
    row: int
    where: str
    cause: str


class Source(Amounts):
    corpus: str
    file: str
    bytes: int
    revision: str | None
    hash: str
    rows: int
    dropped: dict[str, int]
    surrogates_replaced: int
    bad_records: list[BadRecord]
    transform: NotRequired[str]
    """The key of its code and settings."""
    unended: NotRequired[int]
    """Conversations whose last trained turn has neither a special token nor a marker at its end."""
    markers: NotRequired["MarkerIds"]
    """Where they are not the build's, as in a mixture of conversations and plain text."""


class Output(TypedDict):
    bytes: int
    hash: str


class TokenizerEntry(TypedDict):
    name: str
    revision: str | None
    """Only a Hub repo has one."""
    hash: str
    library: str
    vocab_size: int
    eod_id: int | None
    bos_id: int | None


MarkerIds = dict[Literal["before", "after"], list[int]]


class Tokens(TypedDict):
    tokenizer: TokenizerEntry
    dtype: str
    markers: MarkerIds


class ChatEntry(TypedDict):
    fields: dict[str, str]
    """The row's field for each part of a conversation."""
    train_on: str
    date: str
    variables: dict[str, Any]
    templates: dict[str, str]
    """The text of "default", and perhaps of "tool_use"."""


class Heading(Tokens):
    corpus: str
    recipe: dict[str, Any]
    mixed_recipes: dict[str, dict[str, Any]]


class Manifest(Heading):
    format_version: int
    id: str
    splits: dict[str, Split]
    outputs: dict[str, Output]
    sources: list[Source]
    drop: NotRequired[ListReport]
    chats: NotRequired[dict[str, ChatEntry]]
    """For each corpus of conversations."""


def summed(parts: Collection[Amounts]) -> Amounts:
    amounts: Amounts = {
        "documents": sum(part["documents"] for part in parts),
        "tokens": sum(part["tokens"] for part in parts),
        "text_bytes": sum(part["text_bytes"] for part in parts),
    }
    if any("trained_tokens" in part for part in parts):
        amounts["trained_tokens"] = sum(map(trained_tokens, parts))
    return amounts


def trained_tokens(amounts: Amounts) -> int:
    """Without masks, all are."""
    return amounts.get("trained_tokens", amounts["tokens"])


def shows_text(heading: Heading) -> bool:
    """Whether the report and the manifest may quote documents. A mixture heeds every corpus that it draws on."""
    recipes = heading["recipe"], *heading["mixed_recipes"].values()
    return all(recipe.get("report_examples", True) for recipe in recipes)


def origins_name(split: str) -> str:
    return f"{split}.documents.parquet"


def pair_name(split: str, number: int | None) -> str:
    """`number` is None for a split that is always one pair."""
    return split if number is None else f"{split}.{number:05}"


def is_in_build(prefix: Path) -> bool:
    """Other tools write a manifest.json too, so the split's table of origins must be there as well."""
    return all((prefix.parent / name).exists() for name in (MANIFEST, origins_name(prefix.name.partition(".")[0])))


def is_within_build(path: Path) -> bool:
    return any(all((folder / name).exists() for name in (MANIFEST, CHECKS, DONE)) for folder in path.resolve().parents)


def done_text(manifest: Manifest) -> str:
    return "".join(f"{name}={split['tokens']}\n" for name, split in manifest["splits"].items())


def as_json(content: Mapping[str, object]) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        refuse_newer(path, manifest["format_version"], FORMAT_VERSION)
    except (FileNotFoundError, NotADirectoryError):
        hint = " Add /latest." if (folder / "latest").exists() else ""
        raise CorpusError(f"{folder} is not a build: it has no {MANIFEST}.{hint}") from None
    except (ValueError, KeyError, TypeError):
        raise CorpusError(f"{path} is damaged. Build the corpus again.") from None
    return manifest
