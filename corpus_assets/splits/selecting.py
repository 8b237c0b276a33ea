"""Decides what a split holds: the rules first, then its order and its cap."""

from collections import Counter
from collections.abc import Sequence

from corpus_assets.formats.manifest import Drawn
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.tables import Piece
from corpus_assets.splits.criteria import Criteria, Hits
from corpus_assets.splits.documents import Documents, InOrder
from corpus_assets.splits.mix import mix
from corpus_assets.splits.ordering import shuffled
from corpus_assets.splits.rules import RULES, apply_rules
from corpus_assets.splits.rules.marked import Contaminated
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.scratch import Scratch


def select(
    scratch: Scratch,
    criteria: Criteria,
    seed: int | None,
    shards: Sequence[TokenizedShard],
    sources: Sequence[Documents],
    excluded: Sequence[Documents],
) -> tuple[Documents, dict[str, int], list[Drawn], list[Hits]]:
    """Also returns the drops by reason, what a mixture drew from each source, and the hits by benchmark."""
    rules = [rule for rule in (kind(scratch, criteria, excluded) for kind in RULES) if rule.applies()]
    options, dropped = criteria.options, Counter[str]()
    if sources:
        mixed, drawn = mix(scratch, options, seed, sources, rules, dropped)
        return mixed, dict(+dropped), drawn, _hits(rules)
    kept = apply_rules(scratch, rules, InOrder([Piece.whole(*numbered) for numbered in enumerate(shards)]), dropped)
    if seed is not None:
        kept = shuffled(scratch, kept, seed, is_distinct=options.dedup)
    documents = kept.capped(options.max_documents, options.max_tokens)
    dropped["past_cap"] = kept.documents - documents.documents
    return documents, dict(+dropped), [], _hits(rules)


def _hits(rules: Sequence[Rule]) -> list[Hits]:
    return [hits for rule in rules if isinstance(rule, Contaminated) for hits in rule.hits()]
