"""What a build tells whoever is watching."""

import threading
from collections import Counter
from typing import Literal

Stage = Literal["download", "tokenize", "merge", "upload", "search", "compare"]


class Progress:
    """Counts bytes per stage and shows nothing. Subclasses override `say` and `show`, which any thread may call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expected: Counter[Stage] = Counter()
        self._done: Counter[Stage] = Counter()
        self._positions: dict[tuple[Stage, str], int] = {}

    def say(self, message: str, *, warning: bool = False) -> None:
        pass

    def show(self, stage: Stage, done: int, expected: int) -> None:
        pass

    def tokenized(self, corpus: str, file: str) -> None:
        """A file's tokens are in the store. Only the thread that asked for them calls this."""

    def made(self) -> None:
        """The stages of one step, for one shard or split, are in the store."""

    def expect(self, stage: Stage, count: int) -> None:
        with self._lock:
            self._expected[stage] += count
        if count:
            self.show(stage, self._done[stage], self._expected[stage])

    def reach(self, stage: Stage, item: str, position: int) -> None:
        with self._lock:
            self._done[stage] += position - self._positions.get((stage, item), 0)
            self._positions[stage, item] = position
        if self._expected[stage]:
            self.show(stage, min(self._done[stage], self._expected[stage]), self._expected[stage])
