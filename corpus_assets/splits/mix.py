"""Decides what a split of a mixture holds."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.config import Ingredient, SplitConfig
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import Drawn
from corpus_assets.shards.tables import Piece
from corpus_assets.splits.documents import Documents, Reordered
from corpus_assets.splits.ordering import cut_at, permutation
from corpus_assets.splits.rules import apply_rules
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.store.store import Store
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
    options: SplitConfig, sources: Sequence[Documents], rules: Sequence[Rule], dropped: Counter[str], store: Store
) -> tuple[Reordered, list[Drawn]]:
    """Also returns what was drawn from each source."""
    assert options.max_tokens
    quotas = _quotas([part.weight for part in options.mix], options.max_tokens)
    wanted = sum(quota * source.documents // source.tokens for quota, source in zip(quotas, sources, strict=True))
    refuse_oversized("mix", max(wanted, sum(source.documents for source in sources)))
    pieces: list[Piece] = []
    draws = []
    for ingredient, source, quota in zip(options.mix, sources, quotas, strict=True):
        kept = apply_rules(rules, source, dropped)
        _refuse_shortage(ingredient, quota, kept.tokens)
        sizes = np.tile(kept.sizes(), math.ceil(quota / kept.tokens))
        sizes = sizes[: len(cut_at(sizes, quota))]
        order = kept.order if isinstance(kept, Reordered) else np.arange(kept.documents, dtype=np.uint32)
        first = np.uint32(sum(piece.documents for piece in pieces))
        draws.append(_Draw(np.resize(order, len(sizes)) + first, sizes, quota, kept.tokens))
        pieces += kept.pieces
        for rule in rules:
            rule.note_taken(Reordered(kept.pieces, order[: len(sizes)], sizes[: kept.documents], store))
    draws, last = _within_budget(draws)
    # A document's turn comes when the same share of the split has gone by as of its source's quota.
    times = np.concatenate([(np.cumsum(d.sizes, dtype=np.int64) - d.sizes / 2) / d.quota for d in draws])
    turns = np.argsort(times, kind="stable")
    if options.shuffle is not None:
        turns = turns[permutation(len(turns), options.shuffle)]
    if last is not None:
        # A cut document has lost its EOD, so it must not be followed by another.
        turns = np.append(turns[turns != last], last)
    documents = Reordered(
        [replace(piece, number=number) for number, piece in enumerate(pieces)],
        np.concatenate([draw.order for draw in draws])[turns],
        np.concatenate([draw.sizes for draw in draws])[turns],
        store,
    )
    return documents, [
        {"documents": len(d.sizes), "tokens": d.tokens, "epochs": d.tokens / d.epoch_tokens} for d in draws
    ]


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
