"""A split's stored selection, and the keys of all that is made from it."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from corpus_assets.formats.manifest import pair_name
from corpus_assets.hashing import key_of
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.splits.options import Rules
from corpus_assets.store.store import FORMAT_VERSION, Result, Store

if TYPE_CHECKING:
    from corpus_assets.splits.documents import Documents

SELECTION = "selection.npz"


@dataclass(frozen=True)
class Selection:
    corpus: str
    split: str
    rules: Rules
    shards: list[TokenizedShard]
    result: Result
    store: Store
    _loading: threading.Lock = field(default_factory=threading.Lock, compare=False)

    @property
    def documents(self) -> int:
        return int(self.result.facts["documents"])

    @property
    def tokens(self) -> int:
        return int(self.result.facts["tokens"])

    @property
    def may_lack_a_marker(self) -> bool:
        return self.tokens == self.rules.max_tokens and bool(self.shards[0].markers.after)

    @property
    def pair_keys(self) -> dict[str, str]:
        """The store key for each pair's prefix."""
        keys, is_numbered = self.result.facts["pairs"], self.rules.max_file_tokens is not None
        markers, eod_id = self.shards[0].markers, self.shards[0].eod_id
        # A pair's facts count the EOD ids in it. Usually the last marker, or else the first, says which id that is.
        if markers.count and eod_id != (markers.after[-1] if markers.after else markers.before[0]):
            keys = [key_of(key, eod_id) for key in keys]
        return {pair_name(self.split, number if is_numbered else None): key for number, key in enumerate(keys)}

    @property
    def merged_key(self) -> str:
        return key_of(self.pair_keys, self.origins_key)

    @cached_property
    def origins_key(self) -> str:
        names = [(shard.corpus, shard.file.name, shard.file.label) for shard in self.shards]
        return key_of(FORMAT_VERSION, self.result.key, names)

    def histogram_key(self, snapshot_every: int) -> str:
        labels = [shard.file.label for shard in self.shards]
        return key_of(FORMAT_VERSION, self.result.key, labels, self.corpus, self.split, snapshot_every)

    @property
    def rows(self) -> int | None:
        """Rows read, which a mixture does not have: it takes documents from splits, some more than once."""
        return None if "mixture" in self.result.facts else sum(shard.result.facts["rows"] for shard in self.shards)

    @property
    def dropped(self) -> dict[str, int]:
        dropped = Counter[str](self.result.facts["dropped"])
        for shard in () if self.rows is None else self.shards:
            dropped.update(shard.result.facts["dropped"])
        return dict(sorted(dropped.items()))

    def load(self) -> "Documents":
        with self._loading:
            return self._documents

    @cached_property
    def _documents(self) -> "Documents":
        from corpus_assets.splits.documents import load

        return load(self.result.checked(SELECTION), self.shards, self.store)
