"""Sends the pool's jobs to a `dask.distributed` cluster. Jobs carry paths and return facts; tokens stay on the disk."""

import functools
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from corpus_assets.disk import replacing
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import hash_file, key_of
from corpus_assets.sources.files import SourceFile
from corpus_assets.sources.redaction import public_url
from corpus_assets.workers.pool import Pool, slots_in
from corpus_assets.workers.progress import Progress

R = TypeVar("R")

CONNECT_SECONDS = 10
CLOSE_SECONDS = 2
# A scheduler whose machine has gone closes no connection; it only stops answering.
ANSWER_SECONDS = 120
WATCH_SECONDS = 1
# Workers that a batch system starts, or replaces, take a while to appear.
NO_WORKER_SECONDS = 3600
_DECIDING_PACKAGES = ("corpus-assets", "gigatoken", "tiktoken", "tokenizers", "sentencepiece", "pyarrow", "duckdb")


class ClusterPool(Pool):
    """Connects when the first job is submitted, so a run that finds everything done needs no cluster."""

    is_local = False
    most_side_by_side = 32

    def __init__(self, address: str, shared: Path, workers: int, progress: Progress, slots: Sequence[Path]) -> None:
        super().__init__(workers, progress, slots)
        self._address = address
        self._where = f"The cluster at {public_url(address)}"
        self._probe = shared / f".probe-{secrets.token_hex(8)}"
        self._lock = threading.RLock()
        self._client: Any = None
        self._executor: Any = None
        self._setup: dict[str, str] = {}
        self._known_workers: set[str] = set()
        self._watched_at = 0.0
        self._empty_since: float | None = None
        self._is_lost = False
        # The scheduler holds back what the workers cannot take yet, and workers may join at any time.
        self.width = self.disk_width = 4096

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._probe.unlink(missing_ok=True)
        if self._client:
            with suppress(TimeoutError):
                self._client.close(timeout=CLOSE_SECONDS)

    def submit(self, job: Callable[..., R], *arguments: Any) -> Future[R]:
        with self._lock:
            if self._executor is None:
                self._connect()
        with self._asking_scheduler():
            sent = self._executor.submit(_on_worker, _Call(job, arguments), self._probe, self._setup)
        outcome: Future[R] = Future()
        files = [argument.name for argument in arguments if isinstance(argument, SourceFile)]
        sent.add_done_callback(functools.partial(_pass_on, outcome, files[0] if files else self._where))
        return outcome

    def as_finished(self, job: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Future[R]]]:
        for number, future in super().as_finished(job, calls):
            # Dask cancels every job when it loses the scheduler. That is no one job's failure.
            if future.cancelled():
                raise self._lost()
            yield number, future

    def awaited(self, future: Future[R]) -> R:
        try:
            return super().awaited(future)
        except CancelledError:
            raise self._lost() from None

    def _lost(self) -> CorpusError:
        self._is_lost = True
        return CorpusError(f"{self._where} has lost its scheduler. Start it, then run again; finished work is kept.")

    @contextmanager
    def _asking_scheduler(self) -> Iterator[None]:
        if self._is_lost or self._client.status != "running":
            raise self._lost()
        try:
            yield
        except (OSError, CancelledError):
            raise self._lost() from None

    def _while_waiting(self) -> None:
        self.check()
        with self._lock:
            if time.monotonic() - self._watched_at < WATCH_SECONDS:
                return
            with self._asking_scheduler():
                workers = set(self._client.nthreads(callback_timeout=ANSWER_SECONDS))
            self._watched_at = time.monotonic()
            for gone in sorted(self._known_workers - workers):
                self.progress.say(f"Worker {gone} is gone. Its unfinished jobs go to another.", warning=True)
            self._known_workers = workers
            if workers:
                self._empty_since = None
            elif self._empty_since is None:
                self._empty_since = self._watched_at
                waiting = f"Waiting up to {NO_WORKER_SECONDS // 60} minutes for one."
                self.progress.say(f"{self._where} has no workers. {waiting}", warning=True)
            elif self._watched_at - self._empty_since > NO_WORKER_SECONDS:
                raise CorpusError(f"{self._where} has no workers. Start some, then run again; finished work is kept.")

    def _wait_for_a_worker(self) -> None:
        with self._asking_scheduler():
            if self._client.nthreads(callback_timeout=ANSWER_SECONDS):
                return
            # An adaptive cluster starts workers only once it has a task.
            demand = self._client.submit(int, pure=False)
        while not demand.done():
            self._while_waiting()
            time.sleep(0.1)

    def _connect(self) -> None:
        try:
            import distributed
        except ImportError:
            raise CorpusError('"cluster" needs Dask. Run: pip install "distributed>=2025.9"') from None
        # These log tracebacks for a lost scheduler, which `_lost` puts in words.
        for name in ("distributed.client", "distributed.batched", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = self._client or distributed.Client(
                self._address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise CorpusError(f"{self._where} cannot be reached ({error}). Check its address.") from None
        self._wait_for_a_worker()
        with replacing(self._probe) as draft:
            draft.touch()
        self._setup = _setup()
        with self._asking_scheduler():
            replies = self._client.run(_objection, self._probe, self._setup, on_error="return")
        if objections := [
            f"Worker {worker} {f'cannot run corpus-assets: {reply}' if isinstance(reply, Exception) else reply}."
            for worker, reply in sorted(replies.items())
            if reply
        ]:
            raise CorpusError("\n".join(objections))
        self.progress.say(f"{self._where} has {counted(len(replies), 'worker')}.")
        self._known_workers = set(replies)
        self._executor = self._client.get_executor(pure=False)


def open_pool(workers: int, progress: Progress, cluster: str | None, shared: Path, slots: Path | None = None) -> Pool:
    """`shared` is a folder that a cluster's workers must be able to see."""
    cores = slots_in(slots, workers) if slots else []
    return ClusterPool(cluster, shared, workers, progress, cores) if cluster else Pool(workers, progress, cores)


def _pass_on(outcome: Future[R], what: str, sent: Future[R]) -> None:
    from distributed import KilledWorker

    if sent.cancelled():
        outcome.cancel()
    elif isinstance(failure := sent.exception(), KilledWorker):
        problem = f"each worker that took this job died, the last being {failure.last_worker.address}"
        outcome.set_exception(CorpusError(f"{what}: {problem}. Its log says why; it may need more memory."))
    elif failure:
        outcome.set_exception(failure)
    else:
        outcome.set_result(sent.result())


class _Call:
    """Hides the arguments from Dask, which would search them for tasks and print them when one fails."""

    def __init__(self, job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.job, self.arguments = job, arguments


@functools.cache
def _setup() -> dict[str, str]:
    from importlib.metadata import version

    # Two installs from a checkout can differ under one version number.
    code = key_of([hash_file(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])
    return {name: version(name) for name in _DECIDING_PACKAGES} | {"corpus-assets code": code[:8]}


def _objection(probe: Path, setup: dict[str, str]) -> str | None:
    if others := [
        f"{name} {found}, not {setup.get(name)}" for name, found in _setup().items() if found != setup.get(name)
    ]:
        return f"runs another version: {'; '.join(others)}. Install the same on every machine"
    if not probe.exists():
        return f"cannot see {probe.parent}. Mount the output folder at the same path on every machine"
    return None


_making_pool = threading.Lock()
_pool_with = functools.cache(lambda threads: Pool(threads, Progress(), threads=threads))


def _on_worker(call: _Call, probe: Path, setup: dict[str, str]) -> Any:
    from distributed import get_worker

    worker = get_worker()
    # Again, for workers that joined after the start.
    if objection := _objection(probe, setup):
        raise CorpusError(f"Worker {worker.address} {objection}.")
    with _making_pool:
        pool = _pool_with(worker.state.nthreads)
    return call.job(pool, *call.arguments)
