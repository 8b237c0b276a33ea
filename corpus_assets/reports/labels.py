"""Totals by source label."""

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, to_numpy
from corpus_assets.formats.manifest import Amounts, Totals, summed

UNLABELLED = "(none)"
# A field that holds URLs must not make memory and the manifest grow with the corpus. Later labels are counted as one.
MOST_DISTINCT_LABELS = 20_000
LATER_LABELS = "(others)"


class LabelTotals:
    def __init__(self) -> None:
        self.by_label: dict[str | None, list[int]] = {}

    def add(self, labels: pa.StringArray, *columns: Array) -> None:
        """The columns are tokens, bytes of text and, where there are masks, trained tokens."""
        coded = labels.dictionary_encode(null_encoding="encode")
        codes = to_numpy(coded.indices)
        # The weights are summed as floats, which is exact for anything that fits in one batch.
        sums = [np.bincount(codes, weights).astype(np.int64).tolist() for weights in (None, *columns)]
        for label, *amounts in zip(coded.dictionary.to_pylist(), *sums, strict=True):
            self._add(label, amounts)

    def update(self, other: "LabelTotals") -> None:
        for label, amounts in other.by_label.items():
            self._add(label, amounts)

    def blank(self) -> "LabelTotals":
        """With the same labels, for counting later documents elsewhere."""
        blank = LabelTotals()
        blank.by_label = {label: [0] * len(amounts) for label, amounts in self.by_label.items()}
        return blank

    @property
    def is_full(self) -> bool:
        return len(self.by_label) >= MOST_DISTINCT_LABELS

    def facts(self) -> Totals:
        parts: dict[str, list[Amounts]] = {}
        for label, (documents, tokens, text_bytes, *trained) in self.by_label.items():
            amounts = Amounts(documents=documents, tokens=tokens, text_bytes=text_bytes)
            if trained:
                amounts["trained_tokens"] = trained[0]
            parts.setdefault(UNLABELLED if label is None else label, []).append(amounts)
        by_source = {label: summed(parts[label]) for label in sorted(parts)}
        return {**summed(by_source.values()), "by_source": by_source}

    def _add(self, label: str | None, amounts: list[int]) -> None:
        if label not in self.by_label and label is not None and self.is_full:
            label = LATER_LABELS
        before = self.by_label.get(label, [0] * len(amounts))
        self.by_label[label] = [a + b for a, b in zip(before, amounts, strict=True)]
