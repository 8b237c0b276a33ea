"""Tells when gigatoken's caches have grown too large.

They keep every distinct word for ever and cannot say how much that takes, so the whole process is watched.
"""

import psutil

# The allowances are for each instance. Ordinary text uses one up after about a gigabyte.
# A cache is mostly one table, which doubles. From 64 MB on the allocator maps it by itself, and there it shows.
MAPPED_ALLOWANCE = 30_000_000
# For words too long for that table. It leaves room for the batches.
RESIDENT_ALLOWANCE = 300_000_000
# Asking the allocator takes a millisecond, so it is asked only when the process has changed by this much.
_STEP = 16_000_000
# musl says nothing of its heap.
_HAS_HEAP = hasattr(psutil, "heap_info")


class CacheWatch:
    """Not for two threads at once."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._resident = self._mapped = self._asked_at = self._least_resident = self._least_mapped = 0
        self.restart()

    def restart(self) -> None:
        """For when a cache has been dropped."""
        # What the allocator kept of it would otherwise raise the mark each time.
        if _HAS_HEAP:
            psutil.heap_trim()
        self._look()
        self._least_resident, self._least_mapped = self._resident, self._mapped

    def is_over(self, instances: int, text_bytes: int) -> bool:
        """The ids of a batch, at up to four bytes for each of its `text_bytes`, may be mapped too."""
        self._look()
        return (
            self._resident - self._least_resident > instances * RESIDENT_ALLOWANCE
            or self._mapped - self._least_mapped > instances * (MAPPED_ALLOWANCE + 4 * text_bytes)
        )

    def _look(self) -> None:
        self._resident = self._process.memory_info().rss
        if _HAS_HEAP and abs(self._resident - self._asked_at) > _STEP:
            self._mapped, self._asked_at = psutil.heap_info().mmap_used, self._resident
        self._least_resident = min(self._least_resident, self._resident)
        self._least_mapped = min(self._least_mapped, self._mapped)
