"""Decides what a split of a mixture holds."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, from_numpy, to_numpy
from corpus_assets.config import Ingredient, SplitConfig
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import Drawn
from corpus_assets.shards.tables import Piece
from corpus_assets.splits import runs
from corpus_assets.splits.documents import Documents, InOrder, Reordered
from corpus_assets.splits.ordering import shuffled, sorted_runs
from corpus_assets.splits.rules import apply_rules
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.runs import Run
from corpus_assets.splits.scratch import Scratch
from corpus_assets.splits.sections import Section, with_firsts


@dataclass(frozen=True)
class _Draw:
    """What is taken from one source."""

    taken: Reordered
    quota: int
    epoch_tokens: int

    @property
    def excess(self) -> int:
        return self.taken.tokens - self.quota

    @property
    def last(self) -> Run:
        """Its last document."""
        run = next(run for run in reversed(self.taken.parts) if run.documents)
        return run.slice(run.documents - 1, run.documents, run.sizes())

    def without_last(self) -> "_Draw":
        return replace(self, taken=self.taken.capped(self.taken.documents - 1))


def mix(
    scratch: Scratch,
    options: SplitConfig,
    seed: int | None,
    sources: Sequence[Documents],
    rules: Sequence[Rule],
    dropped: Counter[str],
) -> tuple[Reordered, list[Drawn]]:
    """Also returns what was drawn from each source."""
    weights = [part.weight for part in options.mix if part.weight]
    quotas = _quotas(weights, options.max_tokens) if options.max_tokens else None
    pieces: list[Piece] = []
    draws = []
    for number, (ingredient, source) in enumerate(zip(options.mix, sources, strict=True)):
        kept = apply_rules(scratch, rules, source, dropped)
        quota = quotas[number] if quotas else kept.tokens
        _refuse_shortage(ingredient, quota, kept.tokens)
        epoch, base = kept.capped(tokens=quota, cuts=False), InOrder(pieces).documents
        repeated = [replace(run, base=base) for run in _repeated(scratch, epoch, math.ceil(quota / kept.tokens))]
        draws.append(_Draw(Reordered(repeated, []).capped(tokens=quota, cuts=False), quota, kept.tokens))
        pieces += kept.pieces
        for rule in rules:
            rule.note_taken(epoch)
    pieces = [replace(piece, number=number) for number, piece in enumerate(pieces)]
    draws, cut = _within_budget(draws)
    drawn = [
        Drawn(documents=d.taken.documents, tokens=d.taken.tokens, epochs=d.taken.tokens / d.epoch_tokens) for d in draws
    ]
    last = []
    if cut is not None:
        # A cut document has lost its EOD, so it must not be followed by another.
        last, draws[cut] = [draws[cut].last], draws[cut].without_last()
    if seed is None:
        ordered: Sequence[Run] = _interleaved(scratch, draws)
    else:
        taken = Reordered([run for draw in draws for run in draw.taken.parts], pieces)
        ordered = shuffled(scratch, taken, seed, is_distinct=False).parts
    return Reordered([*ordered, *last], pieces), drawn


def _repeated(scratch: Scratch, epoch: Documents, times: int) -> list[Run]:
    """At least `times` over."""
    if isinstance(epoch, Reordered):
        listed = [run for run in epoch.parts if run.documents]
    else:
        calls = ((*placed, scratch.path()) for placed in with_firsts(epoch.sections(scratch, ())))
        listed = [*scratch.each(_listed, calls)]
    # A small source must not make a job of each of its epochs.
    if (together := min(times, runs.SECTION_DOCUMENTS // epoch.documents)) > 1:
        order, sizes = (np.tile(np.concatenate([*map(read, listed)]), together) for read in (Run.order, Run.sizes))
        return [Run.write(scratch.path(), order, sizes)] * math.ceil(times / together)
    return listed * times


def _listed(section: Section, first: int, path: Path) -> Run:
    sizes = np.concatenate([to_numpy(batch["size"]) for batch in section.batches(())])
    return Run.write(path, np.arange(first, first + len(sizes)), sizes)


def _interleaved(scratch: Scratch, draws: list[_Draw]) -> list[Run]:
    """A document's turn comes when the same share of the split has gone by as of its source's quota."""
    starts = [
        (run, start, draw.quota)
        for draw in draws
        for run, start in zip(
            draw.taken.parts, itertools.accumulate((run.tokens for run in draw.taken.parts), initial=0), strict=False
        )
        if run.documents
    ]
    # Cutting each run's time by the number of sources keeps a bucket to about one run's documents.
    shares = np.arange(len(draws)) / len(draws)
    times = np.sort([(start + run.tokens * share) / quota for run, start, quota in starts for share in shares])
    edges = times[len(draws) :: len(draws)]
    return sorted_runs(scratch, [partial(_timed, *call) for call in starts], edges, _by_time)


def _timed(run: Run, start: int, quota: int) -> Iterator[pa.RecordBatch]:
    sizes = run.sizes()
    times = (start + np.cumsum(sizes, dtype=np.int64) - sizes / 2) / quota
    yield pa.record_batch({"key": from_numpy(times), "document": from_numpy(run.order()), "size": from_numpy(sizes)})


def _by_time(times: Array, documents: Array) -> Array:
    return np.argsort(times, kind="stable")


def _within_budget(draws: list[_Draw]) -> tuple[list[_Draw], int | None]:
    """Each draw ends with the document that meets its quota. Drops those that overshoot most, and cuts at most one.

    Also returns which draw ends with the cut one.
    """
    excess, fitted = sum(draw.excess for draw in draws), [*draws]
    for number in sorted(range(len(draws)), key=lambda n: -draws[n].excess / draws[n].last.tokens):
        draw = draws[number]
        if not excess:
            break
        if excess < draw.last.tokens:
            fitted[number] = replace(draw, taken=draw.taken.capped(tokens=draw.taken.tokens - excess))
            return fitted, number
        fitted[number], excess = draw.without_last(), excess - draw.last.tokens
    return fitted, None


def _quotas(weights: list[float], budget: int) -> list[int]:
    """Whole numbers in proportion to the weights, which sum to the budget."""
    exact = [Fraction(str(weight)) for weight in weights]
    edges = [round(budget * part / sum(exact)) for part in itertools.accumulate(exact)]
    return [stop - start for start, stop in itertools.pairwise([0, *edges])]


def _refuse_shortage(ingredient: Ingredient, quota: int, tokens: int) -> None:
    if not tokens:
        raise CorpusError(f"{ingredient.origin} has no documents left to mix. Remove it, or loosen exclude and dedup.")
    if not quota:
        raise CorpusError(f"the share of {ingredient.origin} is less than one token. Raise its weight or max_tokens.")
    if quota > tokens * Fraction(str(ingredient.max_epochs)):
        raise CorpusError(
            f"the share of {ingredient.origin} is {quota:,} tokens, but it has {tokens:,}. Lower its weight or "
            f"max_tokens, or allow repeats with max_epochs: {math.ceil(quota / tokens * 100) / 100}."
        )
