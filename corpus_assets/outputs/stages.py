"""The stages that follow from the selections."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict

from corpus_assets.checks.checks import PairFacts
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.manifest import ORIGINS, PAIR, PLOTS, Lengths, Overlap, Packing, origins_name, pair_name
from corpus_assets.hashing import key_of
from corpus_assets.splits.selection import Selection
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, Stage
from corpus_assets.workers.pool import Pool

if TYPE_CHECKING:
    from corpus_assets.splits.documents import Documents
    from corpus_assets.splits.sections import Section


@dataclass(frozen=True)
class Histogram(Stage[Lengths]):
    kind = "histograms"
    selection: Selection

    @cached_property
    def key(self) -> str:
        selection = self.selection
        labels, every = [shard.file.label for shard in selection.shards], selection.config.snapshot_every
        return key_of(self.version, selection.result.key, labels, selection.corpus, selection.split, every)

    def make(self, pool: Pool, draft: Draft) -> Lengths:
        from corpus_assets.outputs.statistics import describe_split

        return describe_split(pool, self.selection, draft.folder)

    def published(self, result: Result[Any]) -> dict[str, str]:
        return {f"{PLOTS}/{self.selection.split}.{name}": name for name in result.files}


@dataclass(frozen=True)
class Origins(Stage[dict[str, None]]):
    kind = "origins"
    selection: Selection

    @cached_property
    def key(self) -> str:
        names = [(shard.corpus, shard.file.name, shard.file.label) for shard in self.selection.shards]
        return key_of(self.version, self.selection.result.key, names)

    def make(self, pool: Pool, draft: Draft) -> dict[str, None]:
        from corpus_assets.outputs.origins import trace_origins

        trace_origins(pool, self.selection, draft.folder / ORIGINS)
        return {}

    def published(self, result: Result[Any]) -> dict[str, str]:
        return {origins_name(self.selection.split): ORIGINS}


@dataclass(frozen=True)
class Pair(Stage[PairFacts]):
    kind = "pairs"
    writes_tokens = True
    selection: Selection
    number: int
    contents: "tuple[Documents, Sequence[Section]] | None" = None
    """Filled in by `together`."""

    @classmethod
    def all_of(cls, selection: Selection) -> list[Self]:
        return [cls(selection, number) for number in range(len(selection.result.facts["pairs"]))]

    @property
    def prefix(self) -> str:
        return pair_name(self.selection.split, self.number if self.selection.options.max_file_tokens else None)

    @cached_property
    def key(self) -> str:
        documents, encoding = self.selection.result.facts["pairs"][self.number], self.selection.encoding
        markers, eod_id = encoding.markers, encoding.tokenizer.eod_id
        # The facts count the EOD ids. Usually the last marker, or else the first, says which id that is.
        is_implied = not markers.count or eod_id == (markers.after[-1] if markers.after else markers.before[0])
        key = documents if is_implied and self.version == 1 else key_of(self.version, documents, eod_id)
        # Beside conversations, the same plain documents may have a mask, and other markers are checked.
        return key_of(key, self.selection.has_masks, markers.entry) if encoding.reading.chat else key

    @classmethod
    @contextmanager
    def together(cls, pool: Pool, stages: Sequence[Self]) -> Iterator[Sequence[Self]]:
        """One pass over the shards reorders the documents for all of a split's pairs."""
        from corpus_assets.splits.scratch import open_scratch

        selection = stages[0].selection
        documents = selection.load()
        pairs: Sequence[Documents] = documents.pairs(selection.options.max_file_tokens)
        width = selection.encoding.width + 1 if selection.has_masks else selection.encoding.width
        pool.progress.expect("merge", sum(pairs[stage.number].tokens for stage in stages) * width)
        with open_scratch(pool, selection.store) as scratch:
            sections = documents.sections_by_pair(scratch, selection.options.max_file_tokens)
            yield [replace(stage, contents=(pairs[stage.number], sections[stage.number])) for stage in stages]

    def make(self, pool: Pool, draft: Draft) -> PairFacts:
        from corpus_assets.outputs.pairs import write_mask, write_pair

        assert self.contents
        facts = write_pair(pool, *self.contents, self.selection.encoding, draft)
        if self.selection.has_masks:
            facts["trained_tokens"] = write_mask(pool, self.contents[1], draft.folder)
        return facts

    def published(self, result: Result[Any]) -> dict[str, str]:
        endings = (".bin", ".idx", ".mask") if self.selection.has_masks else (".bin", ".idx")
        return {f"{self.prefix}{ending}": f"{PAIR}{ending}" for ending in endings}


class ExportFacts(TypedDict):
    documents: int
    tokens: int
    packing: NotRequired[Packing]


@dataclass(frozen=True)
class Export(Stage[ExportFacts]):
    kind = "exports"
    writes_tokens = True
    selection: Selection
    layout: str

    @property
    def version(self) -> int:
        return EXPORTS[self.layout].version(self.selection.encoding.tokenization)

    @cached_property
    def key(self) -> str:
        selection = self.selection
        merged = key_of({pair.prefix: pair.key for pair in Pair.all_of(selection)}, Origins(selection).key)
        pack = selection.config.pack
        packing = [pack.length, pack.long] if pack and EXPORTS[self.layout].packs else []
        return key_of(self.version, self.layout, selection.corpus, merged, selection.encoding.tokenizer_name, *packing)

    @property
    def inputs(self) -> list[Stage[Any]]:
        return [*Pair.all_of(self.selection), Origins(self.selection)]

    def make(self, pool: Pool, draft: Draft) -> ExportFacts:
        from corpus_assets.outputs.export import write_export

        *pairs, origins = map(draft.inputs.of, self.inputs)
        if packing := write_export(pool, self.layout, self.selection, pairs, origins, draft):
            return {"documents": packing["documents"], "tokens": packing["tokens"], "packing": packing}
        return {"documents": self.selection.documents, "tokens": self.selection.tokens}

    def published(self, result: Result[Any]) -> dict[str, str]:
        return {f"{self.layout}/{name}": name for name in result.files}


@dataclass(frozen=True)
class Overlaps(Stage[dict[str, Overlap]]):
    kind = "overlaps"
    selections: Mapping[str, Selection]

    @cached_property
    def key(self) -> str:
        return key_of(self.version, [(split, Origins(selection).key) for split, selection in self.selections.items()])

    def make(self, pool: Pool, draft: Draft) -> dict[str, Overlap]:
        from corpus_assets.outputs.overlap import find_overlaps

        return find_overlaps(pool, self.selections)
