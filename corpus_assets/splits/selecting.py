"""Decides what a split holds: the rules first, then its order and its cap."""

from collections import Counter
from collections.abc import Sequence

from corpus_assets.formats.manifest import Drawn
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.splits.criteria import Criteria
from corpus_assets.splits.documents import Documents, InOrder
from corpus_assets.splits.mix import mix
from corpus_assets.splits.ordering import shuffled_and_capped
from corpus_assets.splits.rules import RULES, apply_rules
from corpus_assets.store.store import Store


def select(
    criteria: Criteria,
    shards: Sequence[TokenizedShard],
    sources: Sequence[Documents],
    excluded: Sequence[Documents],
    store: Store,
) -> tuple[Documents, dict[str, int], list[Drawn]]:
    """Also returns the drops by reason, and what a mixture drew from each source."""
    rules = [rule for rule in (kind(criteria, excluded) for kind in RULES) if rule.applies()]
    dropped = Counter[str]()
    if sources:
        mixed, drawn = mix(criteria.options, sources, rules, dropped, store)
        return mixed, dict(+dropped), drawn
    kept = apply_rules(rules, InOrder([Piece.whole(number, shard) for number, shard in enumerate(shards)]), dropped)
    rules.clear()
    documents = shuffled_and_capped(kept, criteria, store)
    dropped["past_cap"] = kept.documents - documents.documents
    return documents, dict(+dropped), []
