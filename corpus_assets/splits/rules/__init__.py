"""The rules that drop documents, for splits and mixtures alike. A rule is one module here and one entry below."""

from collections import Counter
from collections.abc import Sequence

from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.dedup import Dedup
from corpus_assets.splits.rules.exclude import Exclude
from corpus_assets.splits.rules.holdout import Holdout
from corpus_assets.splits.rules.lengths import TooLong, TooShort
from corpus_assets.splits.rules.marked import Contaminated, Listed
from corpus_assets.splits.rules.rule import Rule
from corpus_assets.splits.scratch import Scratch

# In the order in which they apply.
RULES: tuple[type[Rule], ...] = (Listed, TooShort, TooLong, Holdout, Exclude, Contaminated, Dedup)


def apply_rules(scratch: Scratch, rules: Sequence[Rule], documents: Documents, dropped: Counter[str]) -> Documents:
    for rule in rules:
        kept = documents.keeping(scratch, rule.keeps(documents))
        dropped[rule.reason] += documents.documents - kept.documents
        documents = kept
    return documents
