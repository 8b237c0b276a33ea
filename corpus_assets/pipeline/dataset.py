"""What a build is made of, its ID, and its manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets.checks.checks import Check
from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError
from corpus_assets.formats import manifest
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.exports.export import Tokenization
from corpus_assets.formats.manifest import ORIGINS, PAIR, TOKENIZER_FOLDER, Manifest, documents_name
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.project import Project
from corpus_assets.shards.encoding import Recipe
from corpus_assets.shards.shard import TokenizedShard, absent_fields
from corpus_assets.sources.redaction import public_url
from corpus_assets.splits.selection import Selection
from corpus_assets.store.store import FORMAT_VERSION, Facts, Result

# These say how and when to build, and change no byte of the build.
_OPERATIONAL = {"keep_raw", "schedule", "max_document_bytes"}


def export_key(selection: Selection, layout: str, recipe: Recipe) -> str:
    versions = _later_versions([layout], recipe)
    return key_of(FORMAT_VERSION, layout, selection.corpus, selection.merged_key, recipe.tokenizer_name, *versions)


def tokenization_of(recipe: Recipe) -> Tokenization:
    return Tokenization.of(_describe_tokens(recipe))


def _later_versions(layouts: Sequence[str], recipe: Recipe) -> list[tuple[str, int]]:
    """A first version is left out, so that what was stored before exports had versions keeps its key."""
    versions = [(layout, EXPORTS[layout].version(tokenization_of(recipe))) for layout in layouts]
    return [(layout, version) for layout, version in versions if version > 1]


@dataclass(frozen=True)
class Merged:
    pairs: dict[str, Result]
    """By prefix."""
    origins: Result

    @property
    def reused(self) -> bool:
        return all(pair.reused for pair in self.pairs.values())


@dataclass(frozen=True)
class Parts:
    merged: dict[str, Merged]
    histograms: dict[str, Result]
    exports: dict[tuple[str, str], Result]
    """By layout and split."""
    overlaps: Result

    @property
    def results(self) -> list[Result]:
        merged = [result for split in self.merged.values() for result in (*split.pairs.values(), split.origins)]
        return [*merged, *self.histograms.values(), *self.exports.values(), self.overlaps]


@dataclass(frozen=True)
class Plan:
    """A build as far as it is known from its selections."""

    project: Project
    corpus: str
    selections: dict[str, Selection]

    @property
    def config(self) -> CorpusConfig:
        return self.project.config.corpus(self.corpus)

    @property
    def recipe(self) -> Recipe:
        return self.project.recipe(self.corpus)

    @property
    def overlaps_key(self) -> str:
        return key_of(FORMAT_VERSION, [(split, selection.origins_key) for split, selection in self.selections.items()])

    @cached_property
    def shards(self) -> list[TokenizedShard]:
        unique = {(s.corpus, s.file.name): s for selection in self.selections.values() for s in selection.shards}
        return [*unique.values()]

    @cached_property
    def id(self) -> str:
        # Everything else in the manifest follows from these.
        sources = [(shard.content, shard.file.revision) for shard in self.shards]
        versions = _later_versions(self.config.export, self.recipe)
        return key_of(manifest.FORMAT_VERSION, self.overlaps_key, sources, self._heading, *versions)[:16]

    @property
    def folder(self) -> Path:
        return self.project.config.output / self.corpus / "builds" / self.id

    @property
    def latest(self) -> Path:
        return self.project.config.output / self.corpus / "latest"

    def refuse_absent_fields(self) -> None:
        for name in self.project.sources_of(self.corpus):
            shards = [shard for shard in self.shards if shard.corpus == name]
            for key, problem in absent_fields(self.project.config.corpus(name), shards).items():
                raise CorpusError(f"corpora.{name}.{key}: {problem}. Name a field that exists, or remove this key.")

    def outputs(self, parts: Parts) -> dict[str, tuple[Result, str]]:
        """For each file of the build that the manifest has a hash for, the stored file that it is a link to."""
        outputs: dict[str, tuple[Result, str]] = {}
        for split, merged in parts.merged.items():
            for prefix, pair in merged.pairs.items():
                outputs |= {f"{prefix}{ending}": (pair, f"{PAIR}{ending}") for ending in (".bin", ".idx")}
            outputs[documents_name(split)] = (merged.origins, ORIGINS)
        folders = [(layout, export) for (layout, _), export in parts.exports.items()]
        for folder, result in (*folders, (TOKENIZER_FOLDER, self.recipe.tokenizer_result)):
            outputs |= {f"{folder}/{name}": (result, name) for name in result.files}
        return outputs

    def manifest(self, parts: Parts) -> Manifest:
        """It holds no time, path or engine, so every machine writes the same."""
        return {
            "format_version": manifest.FORMAT_VERSION,
            "id": self.id,
            **self._heading,
            "splits": {split: self._describe(split, parts) for split in self.selections},
            "outputs": {
                name: dict(zip(("bytes", "hash"), result.files[stored], strict=True))
                for name, (result, stored) in self.outputs(parts).items()
            },
            "sources": [_describe_source(shard) for shard in self.shards],
        }

    @cached_property
    def _heading(self) -> Facts:
        corpora = self.project.config.corpora
        mixed = [name for name, _ in self.project.upstream(self.corpus, *self.config.splits)]
        return {
            "corpus": self.corpus,
            "recipe": _public_recipe(self.config),
            "mixed_recipes": {name: _public_recipe(corpora[name]) for name in mixed if name != self.corpus},
            **_describe_tokens(self.recipe),
        }

    def _describe(self, split: str, parts: Parts) -> Facts:
        selection, described = self.selections[split], parts.histograms[split].facts
        facts = {key: described[key] for key in ("documents", "tokens", "text_bytes")} | {
            "rows_read": selection.rows,
            "dropped": selection.dropped,
            "tokens_by_source": {label: totals["tokens"] for label, totals in described["by_source"].items()},
            **{key: described[key] for key in ("by_source", "length_percentiles", "contexts", "snapshots")},
            "pairs": [
                {"prefix": prefix}
                | {key: pair.facts[key] for key in ("documents", "tokens", "truncated")}
                | {"eod_in_text": pair.facts["scan"]["eod_in_text"]}
                for prefix, pair in parts.merged[split].pairs.items()
            ],
        }
        if split in parts.overlaps.facts:
            facts["overlap"] = parts.overlaps.facts[split]
        if taken := selection.result.facts.get("mixture"):
            ingredients = zip(self.config.splits[split].mix, taken, strict=True)
            facts["mixture"] = [{"from": part.origin, "weight": part.weight} | amounts for part, amounts in ingredients]
        return facts


@dataclass(frozen=True)
class Dataset:
    plan: Plan
    parts: Parts
    manifest: Manifest
    checks: list[Check]
    reused: bool


def _public_recipe(config: CorpusConfig) -> dict[str, Any]:
    given = {"splits", "export", "snapshot_every"} if config.is_mixture else None
    recipe = config.model_dump(mode="json", by_alias=True, include=given, exclude=_OPERATIONAL, exclude_none=True)
    for name, split in config.splits.items():
        recipe["splits"][name] = written = split.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        for entry in written.get("files", ()):
            entry["glob"] = public_url(entry["glob"])
        if split.ignore:
            written["ignore"] = [public_url(pattern) for pattern in split.ignore]
    return recipe


def _describe_tokens(recipe: Recipe) -> Facts:
    tokenizer = recipe.tokenizer
    return {
        "tokenizer": {
            "name": recipe.tokenizer_name,
            "revision": recipe.tokenizer_revision,
            "hash": tokenizer.hash,
            "library": tokenizer.library,
            "vocab_size": tokenizer.vocab_size,
            "eod_id": tokenizer.eod_id,
            "bos_id": tokenizer.bos_id,
        },
        "dtype": recipe.dtype,
        "markers": {"before": [*recipe.markers.before], "after": [*recipe.markers.after]},
    }


def _describe_source(shard: TokenizedShard) -> Facts:
    facts, file = shard.result.facts, shard.file
    return {
        "corpus": shard.corpus,
        "file": file.name,
        "bytes": file.size,
        "revision": file.revision,
        "hash": shard.content,
        **{key: facts[key] for key in ("rows", "documents", "tokens", "text_bytes", "dropped", "surrogates_replaced")},
        "bad_records": [{"row": row, "where": file.where(row), "cause": cause} for row, cause in facts["bad_records"]],
    }
