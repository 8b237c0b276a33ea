"""`drop` and `decontaminate`. A stage for each shard marks its rows, and these rules drop those that are still in."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from corpus_assets.arrays import Array, Mask, to_numpy
from corpus_assets.formats.manifest import Excerpts
from corpus_assets.matching import stages
from corpus_assets.matching.facts import HITS, Rows
from corpus_assets.matching.searching import excerpts
from corpus_assets.matching.texts import text_at
from corpus_assets.splits.criteria import Hits
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.sections import Section
from corpus_assets.store.results import Result

EXAMPLES_PER_BENCHMARK = 3
_COLUMNS = ("shard", "row")
Marks = list[tuple[int, Array, Array]]
"""For each shard: its number, the hits in documents that were dropped, and how often each of those was."""


class Listed(Rule):
    reason = "listed"

    def applies(self) -> bool:
        return self.criteria.listing is not None

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        listing = self.criteria.listing
        assert listing
        marking = [stages.Listed(listing.store, piece.shard, listing) for piece in documents.pieces]
        return (keep for keep, _ in _unmarked(self, documents, stages.ensure_all(self.scratch.pool, listing, marking)))


@dataclass
class Contaminated(Rule):
    reason = "contaminated"
    _marking: list[stages.Contaminated] = field(default_factory=list)
    _documents: Counter[int] = field(default_factory=Counter)
    _examples: dict[int, dict[tuple[int, int], np.void]] = field(default_factory=dict)

    def applies(self) -> bool:
        return self.criteria.benchmarks is not None

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        benchmarks, pool = self.criteria.benchmarks, self.scratch.pool
        assert benchmarks
        marking = [stages.Contaminated(benchmarks.store, piece.shard, benchmarks) for piece in documents.pieces]
        before = len(self._marking)
        self._marking += marking
        return self._counting(_unmarked(self, documents, stages.ensure_all(pool, benchmarks, marking)), before)

    def _counting(self, judged: Iterator[tuple[Mask, Marks]], before: int) -> Iterator[Mask]:
        for keep, marks in judged:
            for number, hits, times in marks:
                for benchmark in np.unique(hits["benchmark"]).tolist():
                    theirs = hits[hits["benchmark"] == benchmark]
                    self._documents[benchmark] += int(times[hits["benchmark"] == benchmark].sum())
                    # Documents may come in any order, so the examples are the first by shard and row.
                    firsts = {(before + number, int(hit["row"])): hit for hit in theirs[:EXAMPLES_PER_BENCHMARK]}
                    firsts |= self._examples.get(benchmark, {})
                    self._examples[benchmark] = {at: firsts[at] for at in sorted(firsts)[:EXAMPLES_PER_BENCHMARK]}
            yield keep

    def hits(self) -> list[Hits]:
        """For each benchmark, among all the documents that it was asked about."""
        stage, pool = self.criteria.benchmarks, self.scratch.pool
        assert stage
        index = stage.store.ensure(stage, pool)

        def example(marking: stages.Contaminated, hit: np.void) -> Excerpts:
            kept = marking.store.ensure(marking.texts, pool) if marking.texts else None
            return excerpts(text_at(pool, marking.store, marking.shard, int(hit["row"]), kept), index, hit)

        return [
            Hits(
                benchmark=benchmark,
                documents=self._documents[number],
                examples=[
                    (shard, example(self._marking[shard], hit))
                    for (shard, _), hit in self._examples.get(number, {}).items()
                ],
            )
            for number, benchmark in enumerate(index.facts["benchmarks"])
        ]


def _unmarked(rule: Rule, documents: Documents, results: Sequence[Result[Rows]]) -> Iterator[tuple[Mask, Marks]]:
    paths = [result.checked(HITS) for result in results]
    sections = documents.sections(rule.scratch, _COLUMNS)
    return rule.scratch.each(_judge, ((section, paths) for section in sections))


def _judge(section: Section, paths: Sequence[Path]) -> tuple[Mask, Marks]:
    batches = [*section.batches(_COLUMNS)]
    shards, rows = (np.concatenate([to_numpy(batch[name]) for batch in batches]) for name in _COLUMNS)
    keep, marks, order = np.ones(len(rows), bool), [], np.argsort(shards, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
        number = int(shards[places[0]])
        hits = np.load(paths[number], mmap_mode="r")
        low, high = bisect_left(hits["row"], rows[places].min()), bisect_right(hits["row"], rows[places].max())
        hits = np.array(hits[low:high])
        keep[places] = ~np.isin(rows[places], hits["row"])
        # A mixture may hold a document several times.
        dropped = np.sort(rows[places][~keep[places]])
        times = np.searchsorted(dropped, hits["row"], "right") - np.searchsorted(dropped, hits["row"])
        marks.append((number, hits[times > 0], times[times > 0]))
    return keep, marks
