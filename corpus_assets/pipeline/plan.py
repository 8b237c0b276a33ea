"""A build as far as it is known from its selections: its stages, its ID and its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets.config import MIXTURE_KEYS, CorpusConfig
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.manifest import FORMAT_VERSION, Heading
from corpus_assets.hashing import key_of
from corpus_assets.matching.stages import Unmatched
from corpus_assets.outputs.stages import Overlaps
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import SHARD_STEPS, split_steps
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TokenizedShard, absent_fields, special_text
from corpus_assets.sources.redaction import public_url
from corpus_assets.splits.selection import Selection
from corpus_assets.store.stage import Stage

# These say how and when to build, and change no byte of the build.
_OPERATIONAL = {"keep_raw", "schedule", "push_to", "max_document_bytes"}
# So few say nothing of what a corpus is. The build's summary still counts them.
FEW_DOCUMENTS = 4


@dataclass(frozen=True)
class Plan:
    project: Project
    corpus: str
    selections: dict[str, Selection]

    @property
    def config(self) -> CorpusConfig:
        return self.project.config.corpus(self.corpus)

    @property
    def encoding(self) -> Encoding:
        return self.project.encoding(self.corpus)

    @cached_property
    def shards(self) -> list[TokenizedShard]:
        unique = {(s.corpus, s.file.name): s for selection in self.selections.values() for s in selection.shards}
        return [*unique.values()]

    @cached_property
    def overlaps(self) -> Overlaps:
        return Overlaps(self.selections)

    @cached_property
    def unmatched(self) -> list[Unmatched]:
        """One, if the corpus has a list."""
        listings = [s.criteria.listing for s in self.selections.values() if s.criteria.listing]
        return [Unmatched(self.corpus, listing, self.shards) for listing in listings[:1]]

    @cached_property
    def _split_steps(self) -> list[Sequence[Stage[Any]]]:
        steps = [step.stages(selection) for step in split_steps(self.config) for selection in self.selections.values()]
        return [self.unmatched, *steps, [self.overlaps]]

    def steps(self, tokenized: Mapping[tuple[str, str], TokenizedShard]) -> list[Sequence[Stage[Any]]]:
        """The stages of each step, for every split and for every partition that has some of these shards."""
        steps = [*self._split_steps]
        for name in self.project.sources_of(self.corpus):
            for partition in self.project.corpus(name).partitions.values():
                if shards := [tokenized[name, file.name] for file in partition.files if (name, file.name) in tokenized]:
                    steps += [step.stages(shards) for step in SHARD_STEPS]
        return steps

    @cached_property
    def id(self) -> str:
        # Everything else in the manifest follows from these.
        sources = [(shard.content, shard.file.revision) for shard in self.shards]
        revised = [stage.name for stages in self._split_steps for stage in stages if stage.version > 1]
        return key_of(FORMAT_VERSION, self.overlaps.key, sources, self.heading, *revised)[:16]

    @property
    def folder(self) -> Path:
        return self.project.config.output / self.corpus / "builds" / self.id

    @property
    def latest(self) -> Path:
        return self.project.latest(self.corpus)

    @cached_property
    def heading(self) -> Heading:
        corpora = self.project.config.corpora
        mixed = [name for name, _ in self.project.upstream(self.corpus, *self.config.splits)]
        return {
            "corpus": self.corpus,
            "recipe": recipe_of(self.config),
            "mixed_recipes": {name: recipe_of(corpora[name]) for name in mixed if name != self.corpus},
            **self.encoding.description,
        }

    def refuse_doubtful_config(self) -> None:
        """For mistakes that only the shards can show."""
        for name in self.project.sources_of(self.corpus):
            config, shards = self.project.config.corpus(name), [shard for shard in self.shards if shard.corpus == name]
            for key, problem in absent_fields(config, shards).items():
                raise CorpusError(f"corpora.{name}.{key}: {problem}. Name a field that exists, or remove this key.")
            spelling, documents = special_text(shards)
            if config.parse_special_tokens is None and spelling > max(documents / 2, FEW_DOCUMENTS):
                raise CorpusError(
                    f"corpora.{name}: {spelling:,} of {documents:,} documents spell a special token. "
                    "Which is meant? Set ",
                    Key("parse_special_tokens", "true"),
                    " to give each its own id, as for text that was rendered with a chat template, or ",
                    Key("parse_special_tokens", "false"),
                    " to keep it as text.",
                )


def recipe_of(config: CorpusConfig) -> dict[str, Any]:
    """A corpus's config as a build records it. A new key's default is None, so that it changes no other build's ID."""
    given = MIXTURE_KEYS if config.is_mixture else None
    recipe = config.model_dump(mode="json", by_alias=True, include=given, exclude=_OPERATIONAL, exclude_none=True)
    for name, split in config.splits.items():
        recipe["splits"][name] = written = split.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        for entry in (*written.get("files", ()), *written.get("decontaminate", {}).get("files", ())):
            entry["glob"] = public_url(entry["glob"])
        if split.ignore:
            written["ignore"] = [public_url(pattern) for pattern in split.ignore]
    # Saying no only answers the question, and changes no token.
    if not config.parse_special_tokens:
        recipe.pop("parse_special_tokens", None)
    if config.report_examples:
        del recipe["report_examples"]
    if config.drop:
        recipe["drop"]["listed_in"] = [public_url(pattern) for pattern in config.drop.listed_in]
    return recipe
