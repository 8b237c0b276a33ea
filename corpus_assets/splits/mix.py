"""Decides what a split of a mixture holds."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.config import Ingredient
from corpus_assets.errors import CorpusError
from corpus_assets.splits.documents import Documents, Reordered
from corpus_assets.splits.hash_sets import Hashes, HashSet, collect, first_occurrences
from corpus_assets.splits.options import Rules
from corpus_assets.splits.selecting import Chosen, cut_at, permutation, set_of
from corpus_assets.store.store import Facts, Store
from corpus_assets.workers.memory import refuse_oversized


@dataclass(frozen=True)
class _Draw:
    """What is taken from one source."""

    order: Array
    sizes: Array
    quota: int
    epoch_tokens: int

    @property
    def tokens(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))


def mix(
    ingredients: Sequence[Ingredient],
    sources: Sequence[Documents],
    rules: Rules,
    excluded: Sequence[Documents],
    store: Store,
) -> tuple[Chosen, list[Facts]]:
    """Also returns what was taken from each source."""
    assert rules.max_tokens
    quotas = _quotas([part.weight for part in ingredients], rules.max_tokens)
    drawn = sum(
        quota * source.documents // max(source.tokens, 1) for quota, source in zip(quotas, sources, strict=True)
    )
    refuse_oversized("mix", max(drawn, sum(source.documents for source in sources)))
    dropped: Counter[str] = Counter()
    unwanted, seen = set_of(excluded), np.zeros((0, 2), np.uint64)
    draws, first = [], 0
    for ingredient, source, quota in zip(ingredients, sources, quotas, strict=True):
        hashes = collect(source.batches(["hash"]), source.documents) if unwanted or rules.dedup else None
        kept = (
            np.arange(source.documents)
            if hashes is None
            else _kept(hashes, unwanted, seen if rules.dedup else None, dropped)
        )
        sizes = source.sizes()[kept]
        tokens = int(sizes.sum(dtype=np.int64))
        _refuse_shortage(ingredient, quota, tokens)
        sizes = np.tile(sizes, math.ceil(quota / tokens))
        sizes = sizes[: len(cut_at(sizes, quota))]
        used = np.resize(kept, len(sizes))
        order = source.order[used] if isinstance(source, Reordered) else used.astype(np.uint32)
        draws.append(_Draw(order + np.uint32(first), sizes, quota, tokens))
        first += sum(piece.documents for piece in source.pieces)
        if hashes is not None and rules.dedup:
            seen = np.concatenate((seen, hashes[used[: len(kept)]]))
    draws, last = _within_budget(draws)
    # A document's turn comes when the same share of the split has gone by as of its source's quota.
    times = np.concatenate([(np.cumsum(d.sizes, dtype=np.int64) - d.sizes / 2) / d.quota for d in draws])
    turns = np.argsort(times, kind="stable")
    if rules.shuffle is not None:
        turns = turns[permutation(len(turns), rules.shuffle)]
    if last is not None:
        # A cut document has lost its EOD, so it must not be followed by another.
        turns = np.append(turns[turns != last], last)
    pieces = itertools.chain.from_iterable(source.pieces for source in sources)
    documents = Reordered(
        [replace(piece, number=number) for number, piece in enumerate(pieces)],
        np.concatenate([draw.order for draw in draws])[turns],
        np.concatenate([draw.sizes for draw in draws])[turns],
        store,
    )
    taken = [{"documents": len(d.sizes), "tokens": d.tokens, "epochs": d.tokens / d.epoch_tokens} for d in draws]
    return Chosen(documents, +dropped), taken


def _within_budget(draws: list[_Draw]) -> tuple[list[_Draw], int | None]:
    """Each draw ends with the document that meets its quota. Drops those that overshoot most, and cuts at most one.

    Also returns the place of the cut one among all the draws' documents.
    """
    excess, fitted, cut = sum(draw.tokens - draw.quota for draw in draws), [*draws], None
    for number in sorted(range(len(draws)), key=lambda n: (draws[n].quota - draws[n].tokens) / draws[n].sizes[-1]):
        if not excess:
            break
        draw, sizes = draws[number], draws[number].sizes[:-1]
        if excess < int(draw.sizes[-1]):
            cut, sizes = number, cut_at(draw.sizes, draw.tokens - excess)
        fitted[number] = replace(draw, order=draw.order[: len(sizes)], sizes=sizes)
        excess -= draw.tokens - fitted[number].tokens
    return fitted, None if cut is None else sum(len(draw.sizes) for draw in fitted[: cut + 1]) - 1


def _quotas(weights: list[float], budget: int) -> list[int]:
    """Whole numbers in proportion to the weights, which sum to the budget."""
    exact = [Fraction(str(weight)) for weight in weights]
    edges = [round(budget * part / sum(exact)) for part in itertools.accumulate(exact)]
    return [stop - start for start, stop in itertools.pairwise([0, *edges])]


def _kept(hashes: Hashes, unwanted: HashSet | None, seen: Hashes | None, dropped: Counter[str]) -> Array:
    """The numbers of a source's documents that may be drawn. With dedup, `seen` is what earlier sources gave."""
    keep = unwanted.find(hashes) < 0 if unwanted else np.ones(len(hashes), bool)
    dropped["excluded"] += int((~keep).sum())
    if seen is not None:
        repeats = keep & ~first_occurrences(np.concatenate((seen, hashes)))[len(seen) :]
        dropped["duplicate"] += int(repeats.sum())
        keep &= ~repeats
    return np.flatnonzero(keep)


def _refuse_shortage(ingredient: Ingredient, quota: int, tokens: int) -> None:
    if not quota:
        raise CorpusError(f"the share of {ingredient.origin} is less than one token. Raise its weight or max_tokens.")
    if not tokens:
        raise CorpusError(f"{ingredient.origin} has no documents left to mix. Remove it, or loosen exclude and dedup.")
    if quota > tokens * Fraction(str(ingredient.max_epochs)):
        raise CorpusError(
            f"the share of {ingredient.origin} is {quota:,} tokens, but it has {tokens:,}. Lower its weight or "
            f"max_tokens, or allow repeats with max_epochs: {math.ceil(quota / tokens * 100) / 100}."
        )
