"""Sends the pool's jobs to a `dask.distributed` cluster. Jobs carry paths and return facts; tokens stay on the disk."""

import functools
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from corpus_assets.build.pool import Pool
from corpus_assets.build.progress import Progress
from corpus_assets.disk import replacing
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import hash_file, key_of
from corpus_assets.sources.redaction import public_url

R = TypeVar("R")

CONNECT_SECONDS = 10
# Workers that a batch system starts take a while to appear.
FIRST_WORKER_SECONDS = 3600
_DECIDING_PACKAGES = ("corpus-assets", "gigatoken", "tiktoken", "tokenizers", "sentencepiece", "pyarrow")


class ClusterPool(Pool):
    """Connects when the first job is submitted, so a run that finds everything done needs no cluster."""

    is_local = False

    def __init__(self, address: str, shared: Path, workers: int, progress: Progress, slots: Path | None) -> None:
        super().__init__(workers, progress, slots)
        self._address = address
        self._probe = shared / f".probe-{secrets.token_hex(8)}"
        self._connecting = threading.Lock()
        self._client: Any = None
        self._executor: Any = None
        self._setup: dict[str, str] = {}
        # The scheduler holds back what the workers cannot take yet, and workers may join at any time.
        self.width = self.tiny_width = 4096

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._client:
            self._client.close()
        self._probe.unlink(missing_ok=True)

    def submit(self, job: Callable[..., R], *arguments: Any) -> Future[R]:
        with self._connecting:
            if self._executor is None:
                self._connect()
        future: Future[R] = self._executor.submit(_on_worker, _Call(job, arguments), self._probe, self._setup)
        return future

    def _connect(self) -> None:
        try:
            import distributed
        except ImportError:
            raise CorpusError('"cluster" needs Dask. In the checkout, run: pip install -e ".[cluster]"') from None
        where = f"The cluster at {public_url(self._address)}"
        try:
            self._client = self._client or distributed.Client(
                self._address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise CorpusError(f"{where} cannot be reached ({error}). Check its address.") from None
        if not self._client.nthreads():
            self.progress.say(f"{where} has no workers yet. Waiting for the first.")
            try:
                self._client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            except TimeoutError:
                raise CorpusError(f"{where} has no workers. Start some, then run again.") from None
        with replacing(self._probe) as draft:
            draft.touch()
        self._setup = _setup()
        replies = self._client.run(_objection, self._probe, self._setup, on_error="return")
        if objections := [
            f"Worker {worker} {f'cannot run corpus-assets: {reply}' if isinstance(reply, Exception) else reply}."
            for worker, reply in sorted(replies.items())
            if reply
        ]:
            raise CorpusError("\n".join(objections))
        self.progress.say(f"{where} has {counted(len(replies), 'worker')}.")
        self._executor = self._client.get_executor(pure=False)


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
_pool_with = functools.cache(lambda threads: Pool(threads, Progress()))


def _on_worker(call: _Call, probe: Path, setup: dict[str, str]) -> Any:
    from distributed import get_worker

    worker = get_worker()
    # Again, for workers that joined after the start.
    if objection := _objection(probe, setup):
        raise CorpusError(f"Worker {worker.address} {objection}.")
    with _making_pool:
        pool = _pool_with(worker.state.nthreads)
    return call.job(pool, *call.arguments)
