"""Worker processes, for machines with more cores than one interpreter can feed."""

import math
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from corpus_assets.errors import CorpusError
from corpus_assets.machine import tune_interpreter

R = TypeVar("R")

PARENT_POLL_SECONDS = 0.2
_pool: Any = None
"""Of this worker."""


class Processes:
    """Each is an executor of its own, so that it starts only when a job finds the others busy."""

    def __init__(self, most: int, threads: int, make_pool: Callable[[], Any]) -> None:
        """Each runs one job at a time, on the pool that `make_pool` gives it."""
        self._most, self._threads, self._make_pool = most, threads, make_pool
        self._all: list[Any] = []
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()
        self._waiters = ThreadPoolExecutor(most, "process")

    @property
    def is_allowed(self) -> bool:
        return bool(self._all)

    def allow(self, cores: int) -> None:
        while len(self._all) < self._most and len(self._all) * self._threads < cores:
            self._all.append(self._executor())
            self._idle.put(len(self._all) - 1)

    def submit(self, job: Callable[..., R], *arguments: Any) -> Future[R]:
        return self._waiters.submit(self._on_idle_process, job, arguments)

    def close(self) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        for executor in self._all:
            executor.shutdown(kill_workers=True)

    def _executor(self) -> Any:
        # Small jobs start no process, and need not load this.
        import loky

        environment = {
            # gigatoken's own threads never take the GIL. It has under two thirds of the work, and each holds a cache.
            "RAYON_NUM_THREADS": str(math.ceil(self._threads * 0.6)),
            # loky would take the caches for a leak, and start the process again.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
        }
        return loky.ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(), self._make_pool), env=environment)

    def _on_idle_process(self, job: Callable[..., R], arguments: tuple[Any, ...]) -> R:
        number = self._idle.get()
        try:
            result: R = self._all[number].submit(_run, job, arguments).result()
        except BrokenExecutor:
            self._all[number] = self._executor()
            raise CorpusError(
                "A worker process was killed, most likely for lack of memory. Run again with fewer workers."
            ) from None
        finally:
            self._idle.put(number)
        return result


def _start(parent: int, make_pool: Callable[[], Any]) -> None:
    global _pool
    # Ctrl-C reaches the whole process group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    tune_interpreter()
    _pool = make_pool()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


def _run(job: Callable[..., R], arguments: tuple[Any, ...]) -> R:
    return job(_pool, *arguments)


def without_pool(_: object, function: Callable[..., R], *arguments: Any) -> R:
    """Makes a job of a plain function."""
    return function(*arguments)
