"""gigatoken instances for several threads, in bounded memory."""

import threading
from typing import Any

import awkward
import gigatoken
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_assets.arrays import bytes_and_offsets
from corpus_assets.tokenization.cache_watch import CacheWatch
from corpus_assets.tokenization.differences import NotAccelerated


class FastEngine:
    def __init__(self, json: bytes, *, uses_own_threads: bool) -> None:
        """With gigatoken's own threads, callers share one instance. That takes less memory and a tenth more time."""
        self._json, self._is_shared = json, uses_own_threads
        self._lock = threading.Lock()
        try:
            self._idle = [self._load()]
        except (RuntimeError, ValueError) as error:
            raise NotAccelerated(f"gigatoken cannot load it ({str(error).splitlines()[0]})") from None
        self._busy = self._most_busy = self._generation = self._largest_batch = 0
        self._watch = CacheWatch()
        # The first call imports parts of NumPy, which fails if two threads do it at once.
        self.encode(pa.nulls(0, pa.large_binary()))

    def encode(self, texts: pa.LargeBinaryArray) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """All ids, and where each text's start."""
        with self._lock:
            if self._is_shared:
                self._idle = self._idle or [self._load()]
                self._idle.append(self._idle[0])
            instance, generation = self._idle.pop() if self._idle else None, self._generation
            self._busy += 1
            self._most_busy = max(self._most_busy, self._busy)
        instance = instance or self._load()
        data, offsets = bytes_and_offsets(texts)
        ragged = awkward.contents.ListOffsetArray(awkward.index.Index64(offsets), awkward.contents.NumpyArray(data))
        encoded = instance.encode_batch(awkward.Array(ragged), parallel=self._is_shared).layout
        if not self._put_back(instance, generation, len(data)):
            del instance
            with self._lock:
                self._watch.restart()
        return encoded.content.data, encoded.offsets.data.astype(np.int64, copy=False)

    def _load(self) -> Any:
        return gigatoken.Tokenizer.from_json(self._json)

    def _put_back(self, instance: Any, generation: int, text_bytes: int) -> bool:
        """Returns whether the instance is kept."""
        with self._lock:
            self._busy -= 1
            self._largest_batch = max(self._largest_batch, text_bytes)
            if generation != self._generation:
                return False
            if self._watch.is_over(self._most_busy, self._largest_batch):
                self._idle, self._generation, self._largest_batch = [], generation + 1, 0
                return False
            if not self._is_shared:
                self._idle.append(instance)
            return True
