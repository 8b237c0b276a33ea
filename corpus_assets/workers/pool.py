"""The worker pool.

A job is one file's worth of work; it runs on a thread here or on a cluster. It spreads its batches over the pool's
cores with `map`. Decoding, tokenizing and writing run without the GIL, so one process can feed several cores. Where
there are more cores and enough work, `spread` takes the heavy jobs to worker processes, each with a pool of its own.
"""

import fcntl
import itertools
import math
import queue
import random
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from corpus_assets.disk import lock_file, try_lock
from corpus_assets.workers.processes import Processes, without_pool
from corpus_assets.workers.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

# Files that may be downloading, or downloaded and waiting, beyond those being tokenized.
DOWNLOADS_AHEAD = 4
# More than this keep no disk busier.
MOST_DISK_JOBS = 16
# About a tenth of the work holds the GIL, and each further process costs its imports and its tokenizer.
CORES_PER_PROCESS = 8
# Of source files. With less, a core spends longer warming up than working.
BYTES_PER_CORE = 8 << 20


class Stopped(BaseException):
    """Unwinds a job when the build is over. Not an Exception, so that no retry catches it."""


class Pool:
    is_local = True
    most_side_by_side = 3
    uses_engine_threads = False

    def __init__(self, workers: int, progress: Progress, slots: Sequence[Path] = (), threads: int = 2) -> None:
        """Pools that have the same `slots` share that many cores between them."""
        self.threads = min(workers, threads)
        """The cores in use in this process, until `fit` finds work for more."""
        self.workers = workers
        self.progress = progress
        self.width = workers + DOWNLOADS_AHEAD
        """How many jobs are worth having under way."""
        self.disk_width = min(workers + 2, MOST_DISK_JOBS)
        self._file_turns = threading.Semaphore(max(2, min(workers, CORES_PER_PROCESS) // 2))
        self.write_turns = threading.Semaphore(workers + 1)
        self._slots = slots
        self._cores = ThreadPoolExecutor(max(self.threads, min(workers, CORES_PER_PROCESS)), "core")
        self._core_turns = threading.Semaphore(self.threads)
        processes = math.ceil(workers / CORES_PER_PROCESS)
        share = math.ceil(workers / processes)
        self._processes = Processes(processes, share, partial(_ProcessPool, share, slots))
        self._interpreters = Processes(CORES_PER_PROCESS, 1, object)
        """Each stands in for one of this process's threads, in `run_python`."""
        self._fitting = threading.Lock()
        self._is_busy = False
        self._jobs = ThreadPoolExecutor(self.width, "job")
        self._stopping = threading.Event()
        self._maps: set[object] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._jobs.shutdown()
        self._cores.shutdown()

    @property
    def has_processes(self) -> bool:
        return self._processes.is_allowed

    def fit(self, work_bytes: int) -> None:
        """Starts as many threads or processes as this much work can use."""
        cores = min(self.workers, work_bytes // BYTES_PER_CORE)
        with self._fitting:
            self._is_busy |= cores > 1 and self.is_local
            if cores > CORES_PER_PROCESS and self.is_local:
                self._processes.allow(cores)
            if (more := min(cores, CORES_PER_PROCESS) - self.threads) > 0:
                self.threads += more
                self._core_turns.release(more)

    def run_python(self, function: Callable[..., R], *arguments: Any) -> R:
        """For work on a core that holds the GIL throughout. If there is much, each core has a process for it."""
        if not self._is_busy:
            return function(*arguments)
        with self._fitting:
            self.check()
            self._interpreters.allow(self.threads)
            future: Future[R] = self._interpreters.submit(without_pool, function, *arguments)
        return self._from_process(future)

    def _from_process(self, future: Future[R]) -> R:
        try:
            return future.result()
        except (RuntimeError, CancelledError):
            # Stopping kills the processes, which is not the failure of their jobs.
            self.check()
            raise

    def file_turn(self) -> AbstractContextManager[object]:
        """Bounds the files that this process reads at once."""
        return nullcontext() if self.has_processes else self._file_turns

    def stop(self) -> None:
        self._stopping.set()
        with self._fitting:
            self._interpreters.close()
            self._processes.close()

    def check(self) -> None:
        if self._stopping.is_set():
            raise Stopped

    def submit(self, job: Callable[..., R], *arguments: Any) -> Future[R]:
        """Runs `job(pool, *arguments)`, with the pool of the machine that it lands on."""
        return self._jobs.submit(job, self, *arguments)

    def as_finished(self, job: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Future[R]]]:
        """Starts calls in order, `width` at a time. Yields each one's number and future when it is over."""
        finished: queue.SimpleQueue[Future[R]] = queue.SimpleQueue()
        running: dict[Future[R], int] = {}
        waiting = enumerate(calls)
        while True:
            for number, arguments in itertools.islice(waiting, self.width - len(running)):
                running[future := self.submit(job, *arguments)] = number
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future = finished.get(timeout=0.2)
            except queue.Empty:
                self._while_waiting()
            else:
                yield running.pop(future), future

    def _while_waiting(self) -> None:
        self.check()

    def run(self, job: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> list[R]:
        """The results in order. After a failure it starts no more, and raises once those under way are over."""
        failures: list[BaseException] = []
        results = {}
        for number, future in self.as_finished(job, itertools.takewhile(lambda _: not failures, calls)):
            if failure := future.exception():
                failures.append(failure)
            else:
                results[number] = future.result()
        if failures:
            raise failures[0]
        return [results[number] for number in range(len(results))]

    def spread(self, job: Callable[..., R], calls: Sequence[tuple[Any, ...]]) -> Iterator[R]:
        """For jobs that need much Python, and neither locks nor progress. Yields their results in order."""
        if self.has_processes:
            futures = [self._processes.submit(job, *arguments) for arguments in calls]
            try:
                yield from map(self._from_process, futures)
            finally:
                for future in futures:
                    future.cancel()
        elif len(calls) == 1:
            yield job(self, *calls[0])
        else:
            yield from self.run(job, calls)

    def apart(self, job: Callable[..., R], *arguments: Any) -> R:
        """Runs one such job, and waits for it."""
        [result] = self.spread(job, [arguments])
        return result

    def in_order(self, job: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """For jobs that mostly wait for the disk, and hold their data until its turn comes. They take no core."""
        pending: deque[Future[R]] = deque()
        try:
            for arguments in calls:
                pending.append(self.submit(job, *arguments))
                if len(pending) >= self.disk_width:
                    yield self.awaited(pending.popleft())
            while pending:
                yield self.awaited(pending.popleft())
        finally:
            # Jobs on a cluster may never end, and those here must not outlive the files that they write.
            if self.is_local:
                wait([future for future in pending if not future.cancel()])

    def awaited(self, future: Future[R]) -> R:
        while not future.done():
            wait([future], timeout=0.2)
            self._while_waiting()
        return future.result()

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`work` on each item, on the pool's cores, in order. Few are held at a time, so memory stays flat."""
        pending: deque[Future[R]] = deque()
        self._maps.add(token := object())
        try:
            for item in items:
                self.check()
                pending.append(self._cores.submit(self._on_core, work, item))
                while len(pending) > max(2, (self.threads + 2) // len(self._maps)):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            self._maps.discard(token)
            wait([future for future in pending if not future.cancel()])

    def side_by_side(self, tasks: Sequence[Callable[[], R]]) -> list[R]:
        """For tasks that mostly wait on jobs of their own, and so must not take a job's thread."""
        with ThreadPoolExecutor(self.most_side_by_side) as threads:
            futures = [threads.submit(task) for task in tasks]
            try:
                wait(futures, return_when=FIRST_EXCEPTION)
            except BaseException:
                self.stop()
                raise
            finally:
                threads.shutdown(cancel_futures=True)
        # Tasks start in order, so any that was cancelled comes after the one that failed.
        return [future.result() for future in futures]

    def compute(self, work: Callable[[], R]) -> R:
        """Runs one piece of work on a core, and waits for it."""
        return self._cores.submit(self._on_core, lambda _: work(), None).result()

    def _on_core(self, work: Callable[[T], R], item: T) -> R:
        self.check()
        with self._core_turns, self._slot():
            return work(item)

    @contextmanager
    def _slot(self) -> Iterator[None]:
        if not self._slots:
            yield
            return
        for path in random.sample(self._slots, len(self._slots)):
            with lock_file(path) as descriptor:
                if try_lock(descriptor):
                    yield
                    return
        # Slots are held for a batch at a time, so the wait is short.
        with lock_file(random.choice(self._slots)) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield


class _ProcessPool(Pool):
    uses_engine_threads = True

    def __init__(self, threads: int, slots: Sequence[Path]) -> None:
        super().__init__(threads, Progress(), slots, threads)
        self._is_busy = True


def slots_in(folder: Path, workers: int) -> list[Path]:
    return [folder / f"core-{socket.gethostname()}-{number}" for number in range(workers)]
