"""Finds how many of a split's files fill its cap.

Until a selection has counted them, the shards' own totals bound what a split keeps of them. Selections are made only
where that bound meets the cap: in growing steps, then by halving. Where they are made follows from the shards alone, so
every run and `status` find those of the first in the store.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.sources.files import Format, SourceFile
from corpus_assets.splits.criteria import Criteria
from corpus_assets.splits.selection import Selection

# How many downloads may start beyond the last file that is certain to be needed.
MOST_IN_VAIN = 2
# Plain JSONL gives at most a token per byte. Nothing bounds what a compressed byte, or a Parquet file's, may give.
_BOUNDED = Format("jsonl", None)
_LEAST_LINE_BYTES = 8
_USUAL_LINE_BYTES = 1000
_UNBOUNDED_BYTES = 1 << 80


class Supply(Protocol):
    """Where shards come from. Only `shards` may fail, and only what it returns becomes part of a build."""

    def shards(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]: ...

    def start(self, corpus: str, file: SourceFile, *, may_download: bool) -> bool:
        """Begins on a file that may not be needed. False if it cannot now."""

    def peek(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        """A shard that is stored, or was started and turns out well."""


class _Prefix(NamedTuple):
    """What a split keeps, or at most keeps, of its first files."""

    files: int = 0
    documents: int = 0
    tokens: int = 0

    def plus(self, files: int, part: TokenizedShard | Selection) -> "_Prefix":
        return _Prefix(self.files + files, self.documents + part.documents, self.tokens + part.tokens)


class CapSearch:
    def __init__(
        self,
        supply: Supply,
        corpus: str,
        files: Sequence[SourceFile],
        criteria: Criteria,
        select: Callable[[list[TokenizedShard]], Selection],
        stored: Callable[[list[TokenizedShard]], Selection | None],
        *,
        makes_text: bool = False,
    ) -> None:
        """With `makes_text`, no file's size bounds its tokens: `text` or `transform` may give any amount."""
        self._bounded = None if makes_text else _BOUNDED
        self._supply, self._corpus, self._files, self._criteria = supply, corpus, files, criteria
        self._select, self._stored = select, stored
        self._bytes = [0, *accumulate(file.size for file in files)]
        self._room = [0, *accumulate(f.size if f.format == self._bounded else _UNBOUNDED_BYTES for f in files)]
        self._shards: list[TokenizedShard] = []
        self._needed = self._started = 0
        self._full = len(files) + 1
        """So many files are known to fill the cap."""
        self._densest = 1.0

    def run(self, within: int) -> int | None:
        """None if it takes more than the first `within` files."""
        earlier = short = _Prefix()
        enough, step = None, 1
        while least := self._least(short, within):
            if least == enough or not self._criteria.may_drop:
                break
            if enough:
                trial = (least + enough) // 2
            else:
                trial = max(least, min(short.files + step, self._likely(earlier, short)))
                step *= 2
            if counted := self._short_of_cap(short, trial):
                earlier, short = short, counted
            else:
                enough = trial
        return least

    def _least(self, bound: _Prefix, within: int) -> int | None:
        """The fewest files that could fill the cap. All of them are needed, so a fault in one is an error."""
        while bound.files < within:
            if bound.files >= self._needed:
                self._need(bound, within)
            bound = bound.plus(1, self._shards[bound.files])
            if self._fills(bound):
                return bound.files
        return None

    def _need(self, bound: _Prefix, within: int) -> None:
        """Takes the file that follows `bound`, which falls short, and starts on those after it."""
        # A run that finds every needed shard in the store starts nothing.
        if bound.files >= len(self._shards) and (bound.files < self._started or not self._peek(bound.files)):
            certain = self._filling(bound, self._room, 1 / _LEAST_LINE_BYTES, self._densest)
            likely = self._likely(_Prefix(), bound) if bound.tokens else self._guess(bound, certain)
            self._start(min(likely, within), certain)
        taken = self._supply.shards(self._corpus, self._files[self._needed : bound.files + 1])
        self._shards[self._needed : bound.files + 1] = taken
        self._needed = bound.files + 1
        # A tokenizer that expands its text can give more than a token per byte.
        densities = [shard.tokens / (shard.file.size or 1) for shard in taken if shard.file.format == self._bounded]
        self._densest = max([self._densest, *densities])

    def _start(self, wanted: int, certain: int) -> None:
        self._started = max(self._started, len(self._shards))
        while self._started < wanted:
            may_download = self._started < certain + MOST_IN_VAIN
            if not self._supply.start(self._corpus, self._files[self._started], may_download=may_download):
                return
            self._started += 1

    def _short_of_cap(self, short: _Prefix, trial: int) -> _Prefix | None:
        """What the split keeps of `trial` files. None if they fill it."""
        so_far = short
        while trial < self._full and not self._gather(trial):
            # A fault, or the limit on downloads, is in the way. Only the files before it can tell if it matters.
            so_far = self._count(so_far, len(self._shards))
            if self._fills(so_far):
                self._full = so_far.files
            else:
                self._least(so_far, trial)
        if trial >= self._full:
            return None
        counted = self._count(short, trial)
        return None if self._fills(counted) else counted

    def _gather(self, count: int) -> bool:
        """Gets what shards it can. True once it has `count`, or knows that fewer fill the cap."""
        self._add_shards(count, start=False)
        # Files past the cap may be faulty or collected since, so an earlier run's answer must do without them.
        for fewer in range(self._needed, len(self._shards) + 1) if len(self._shards) < count else ():
            if (found := self._stored(self._shards[:fewer])) and self._fills(found):
                self._full = fewer
                return True
        self._add_shards(count, start=True)
        return len(self._shards) >= count

    def _add_shards(self, count: int, *, start: bool) -> None:
        while len(self._shards) < count:
            if start:
                self._start(count, self._needed)
            if not (shard := self._peek(len(self._shards))):
                return
            self._shards.append(shard)

    def _peek(self, number: int) -> TokenizedShard | None:
        return self._supply.peek(self._corpus, self._files[number])

    def _count(self, known: _Prefix, count: int) -> _Prefix:
        # Only dedup makes what is kept of one shard depend on the others.
        if self._criteria.options.dedup:
            known = _Prefix()
        return known.plus(count - known.files, self._select(self._shards[known.files : count]))

    def _likely(self, earlier: _Prefix, later: _Prefix) -> int:
        """How many files fill the cap, if the rest give as much per byte as those between these two did."""
        size = self._bytes[later.files] - self._bytes[earlier.files] or 1
        documents, tokens = later.documents - earlier.documents, later.tokens - earlier.tokens
        return self._filling(later, self._bytes, documents / size, tokens / size)

    def _guess(self, bound: _Prefix, certain: int) -> int:
        """Stands in for an estimate. Local files hide no waiting, and would only take cores from one that is enough."""
        if not self._files[bound.files].is_local:
            return certain + MOST_IN_VAIN
        return max(certain, min(certain + MOST_IN_VAIN, self._filling(bound, self._bytes, 1 / _USUAL_LINE_BYTES, 1)))

    def _filling(self, start: _Prefix, ends: list[int], documents_per_byte: float, tokens_per_byte: float) -> int:
        def fills(end: int) -> bool:
            size = end - ends[start.files]
            documents, tokens = int(size * documents_per_byte), int(size * tokens_per_byte)
            return self._criteria.is_reached(start.documents + documents, start.tokens + tokens)

        return bisect_left(ends, True, start.files, len(self._files), key=fills)

    def _fills(self, amount: _Prefix | Selection) -> bool:
        return self._criteria.is_reached(amount.documents, amount.tokens)
