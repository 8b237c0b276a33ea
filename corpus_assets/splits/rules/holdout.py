"""`holdout`: each side keeps the documents whose hash falls in its band."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Mask
from corpus_assets.shards.tables import hashes_of
from corpus_assets.splits.documents import Documents
from corpus_assets.splits.rules.rule import Rule


class Holdout(Rule):
    reason = "holdout"

    def applies(self) -> bool:
        return self.criteria.band is not None

    def keeps(self, documents: Documents) -> Iterator[Mask]:
        return self._judged(documents, ["hash"], partial(_is_between, *self.criteria.band or (0, 1)))


def _is_between(low: float, high: float, batch: pa.RecordBatch) -> Mask:
    # 53 bits, which a float holds exactly.
    draws = (hashes_of(batch)[:, 1] >> np.uint64(11)) / 2.0**53
    return (low <= draws) & (draws < high)
