"""The stages behind `drop` and `decontaminate`.

    list ───────▶ DropList ───┬─▶ Listed ─▶ Unmatched
    shard's file ─▶ Values ───┘
    benchmarks ─▶ Benchmarks ─┬─▶ Contaminated
    its file, or its Texts ───┘

`Values` and `Texts` hold what the tokens lack. They depend on no list or benchmark, so editing one downloads no shard.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from corpus_assets.config import Decontaminate
from corpus_assets.display import found_names, quoted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import ListReport
from corpus_assets.hashing import key_of
from corpus_assets.matching.facts import HITS, BenchmarkFacts, Hashed, Rows
from corpus_assets.reports.tables import drop_note
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.stages import Download
from corpus_assets.store.results import Facts, Result
from corpus_assets.store.stage import Draft, Results, Stage
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool


@dataclass(frozen=True)
class _FromFiles(Stage[Facts]):
    store: Store
    files: Sequence[Hashed]

    @property
    def inputs(self) -> list[Stage[Any]]:
        return [Download(file) for file, _ in self.files if not file.is_local]

    def _key_with(self, *options: object) -> str:
        # The reports name the files.
        files = [(file.name, file.label, file.format, content) for file, content in self.files]
        return key_of(self.version, files, *options)


@dataclass(frozen=True)
class _FromShard(Stage[Rows]):
    store: Store
    shard: TokenizedShard


@dataclass(frozen=True)
class DropList(_FromFiles[Rows]):
    """The sorted hashes of a list's entries."""

    kind = "lists"
    field: str

    @cached_property
    def key(self) -> str:
        return self._key_with(self.field)

    def make(self, pool: Pool, draft: Draft) -> Rows:
        from corpus_assets.matching.lists import index_list

        return {"rows": index_list(pool, self.store, self.files, self.field, draft.folder)}


@dataclass(frozen=True)
class Values(_FromShard):
    """For each row, the hash of a field that is not stored with the tokens."""

    kind = "values"
    field: str

    @cached_property
    def key(self) -> str:
        return key_of(self.version, self.shard.key, self.field, self.shard.file.folder_value(self.field))

    def make(self, pool: Pool, draft: Draft) -> Rows:
        from corpus_assets.matching.lists import write_values

        return {"rows": write_values(pool, self.store, self.shard, self.field, draft.folder)}


def values_of(store: Store, shard: TokenizedShard, field: str) -> list[Values]:
    return [] if field == shard.encoding.reading.id_field else [Values(store, shard, field)]


@dataclass(frozen=True)
class Listed(_FromShard):
    """A shard's listed rows, each with its entry. Its facts count the rows that have the field at all."""

    kind = "listed"
    listing: DropList

    @cached_property
    def key(self) -> str:
        return key_of(self.version, self.shard.key, [stage.key for stage in self.inputs])

    @property
    def inputs(self) -> list[Stage[Any]]:
        return [self.listing, *values_of(self.store, self.shard, self.listing.field)]

    def make(self, pool: Pool, draft: Draft) -> Rows:
        from corpus_assets.matching.lists import find_listed

        listing, *values = map(draft.inputs.of, self.inputs)
        return {"rows": find_listed(pool, self.shard, listing, values[0] if values else None, draft.folder)}


@dataclass(frozen=True)
class Unmatched(Stage[ListReport]):
    kind = "unmatched"
    corpus: str
    listing: DropList
    shards: Sequence[TokenizedShard]

    @cached_property
    def key(self) -> str:
        return key_of(self.version, [stage.key for stage in self.listed])

    @property
    def listed(self) -> list[Listed]:
        return [Listed(self.listing.store, shard, self.listing) for shard in self.shards]

    def make(self, pool: Pool, draft: Draft) -> ListReport:
        from corpus_assets.matching.lists import report_unmatched

        listing, first = self.listing, self.shards[0]
        store, listed = listing.store, ensure_all(pool, listing, self.listed)
        if not any(result.facts["rows"] for result in listed):
            raise CorpusError(
                f"corpora.{self.corpus}.drop: no document has a value for {quoted([listing.field])}; "
                f"{first.file.name} has {found_names(first.result.facts['fields']) or 'no fields'}. "
                "Set drop.field to the field that the list holds."
            )
        report = report_unmatched(pool, store, listing.files, listing.field, store.ensure(listing, pool), listed)
        if report["unmatched"] or not report["entries"]:
            pool.progress.say(f"{self.corpus}: {drop_note(report)}", warning=True)
        return report


@dataclass(frozen=True)
class Benchmarks(_FromFiles[BenchmarkFacts]):
    """An index of the runs of words in the benchmarks."""

    kind = "benchmarks"
    options: Decontaminate

    @cached_property
    def key(self) -> str:
        # Python's tables say what a letter is.
        return self._key_with(self.options.model_dump(exclude={"files"}), unicodedata.unidata_version)

    def make(self, pool: Pool, draft: Draft) -> BenchmarkFacts:
        from corpus_assets.matching.benchmarks import index_benchmarks

        return index_benchmarks(pool, self.store, self.files, self.options, draft.folder)


@dataclass(frozen=True)
class Texts(_FromShard):
    """The documents whose tokens do not spell their text. With most tokenizers there are none."""

    kind = "texts"

    @cached_property
    def key(self) -> str:
        return key_of(self.version, self.shard.key)

    def make(self, pool: Pool, draft: Draft) -> Rows:
        from corpus_assets.matching.texts import write_texts

        return {"rows": write_texts(pool, self.store, self.shard, draft.folder)}


@dataclass(frozen=True)
class Contaminated(_FromShard):
    """A shard's contaminated rows: for each and for each benchmark, the first run that they share."""

    kind = "contaminated"
    benchmarks: Benchmarks

    @cached_property
    def key(self) -> str:
        return key_of(self.version, self.benchmarks.key, self.shard.key)

    @cached_property
    def texts(self) -> Texts | None:
        """None if the file is at hand and needs no Python, since reading it is then quicker than spelling tokens."""
        file = self.shard.file
        is_quicker = not self.shard.encoding.reading.transform and (file.is_local or self.store.get(Download(file)))
        return None if is_quicker else Texts(self.store, self.shard)

    @property
    def inputs(self) -> list[Stage[Any]]:
        return [self.benchmarks, self.texts] if self.texts else [self.benchmarks]

    def make(self, pool: Pool, draft: Draft) -> Rows:
        import numpy as np

        from corpus_assets.matching.searching import search_file, search_tokens

        benchmarks = draft.inputs.of(self.benchmarks)
        if self.texts:
            hits = search_tokens(pool, self.shard, benchmarks, draft.inputs.of(self.texts))
        else:
            hits = search_file(pool, self.store, self.shard, benchmarks)
        np.save(draft.folder / HITS, hits)
        return {"rows": len(hits)}


def with_inputs(stages: Sequence[Stage[Any]]) -> list[Stage[Any]]:
    """And all that they are made from, each once."""
    found: dict[str, Stage[Any]] = {}
    waiting = [*stages]
    while waiting:
        if (stage := waiting.pop()).name not in found:
            found[stage.name] = stage
            waiting += stage.inputs
    return [*found.values()]


def ensure_all(pool: Pool, shared: Stage[Any], stages: Sequence[Listed | Contaminated]) -> list[Result[Rows]]:
    """As a job for each shard. `shared` is the first input of them all, and is checked once."""
    store = stages[0].store
    found = {stage.key: result for stage in stages if (result := store.get(stage))}
    if missing := {stage.key: stage for stage in stages if stage.key not in found}:
        result = store.ensure(shared, pool)
        for name in result.files:
            result.checked(name)
        pool.fit(sum(stage.shard.result.facts["text_bytes"] for stage in missing.values()))
        found.update(zip(missing, pool.run(_ensure, [(stage, result) for stage in missing.values()]), strict=True))
    return [found[stage.key] for stage in stages]


def _ensure(pool: Pool, stage: Listed | Contaminated, shared: Result[Any]) -> Result[Rows]:
    first, *others = stage.inputs
    with pool.file_turn():
        inputs = Results({first.name: shared} | {other.name: stage.store.ensure(other, pool) for other in others})
        return stage.store.ensure(stage, pool, inputs)
