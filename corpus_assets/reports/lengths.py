"""Document lengths as counts per distinct length. They merge by addition, and give exact percentiles."""

import math
from dataclasses import dataclass, field

import numpy as np

from corpus_assets.arrays import Array
from corpus_assets.formats.manifest import Context

PERCENTILES = (0, 1, 5, 10, 20, 25, 30, 40, 50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 99, 100)
CONTEXTS = tuple(2**power for power in range(9, 18))
MOST_SNAPSHOTS = 20


@dataclass(frozen=True)
class LengthCounts:
    lengths: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Distinct and rising."""
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, lengths: Array) -> "LengthCounts":
        return cls(*np.unique(lengths.astype(np.int64), return_counts=True))

    def __add__(self, other: "LengthCounts") -> "LengthCounts":
        lengths, places = np.unique(np.concatenate((self.lengths, other.lengths)), return_inverse=True)
        counts = np.zeros(len(lengths), np.int64)
        np.add.at(counts, places, np.concatenate((self.counts, other.counts)))
        return LengthCounts(lengths, counts)

    @property
    def documents(self) -> int:
        return int(self.counts.sum())

    def percentile(self, percent: float) -> int:
        """Equals `int(numpy.percentile(lengths, percent))`, down to how its interpolation rounds."""
        place = (self.documents - 1) * (percent / 100)
        ranks = [math.floor(place), min(math.floor(place) + 1, self.documents - 1)]
        low, high = self.lengths[np.searchsorted(np.cumsum(self.counts), ranks, "right")].tolist()
        share = place - ranks[0]
        return int(low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share))

    def percentiles(self) -> dict[str, int]:
        return {str(percent): self.percentile(percent) for percent in PERCENTILES}

    def contexts(self, tokens_with_markers: int) -> list[Context]:
        return [
            {
                "context": context,
                "share_that_fits": int(self.counts[self.lengths <= context].sum()) / self.documents,
                "tokens_lost_to_truncation": int((np.maximum(self.lengths - context, 0) * self.counts).sum()),
                # As Megatron packs them: a sample needs one more token, for its last label.
                "packed_samples": (tokens_with_markers - 1) // context,
            }
            for context in CONTEXTS
        ]


def snapshot_points(documents: int, every: int) -> range:
    """After how many documents to take each snapshot: every `every`, or a multiple of it if those would be too many."""
    stride = every * max(1, math.ceil(documents // every / MOST_SNAPSHOTS))
    return range(stride, documents + 1, stride)
