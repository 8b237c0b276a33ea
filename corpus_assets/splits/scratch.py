"""Work on more documents than fit in memory: jobs on the pool, which meet in temporary files."""

import itertools
import math
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from corpus_assets.store.store import Store
from corpus_assets.workers.pool import CORES_PER_PROCESS, Pool

R = TypeVar("R")


@dataclass(frozen=True)
class Scratch:
    pool: Pool
    store: Store
    folder: Path

    def path(self) -> Path:
        return self.folder / secrets.token_hex(8)

    def each(self, work: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """`work(*call)` for each, as jobs. The results come in order, and only a few are held at a time."""
        pool, waiting = self.pool, iter(calls)
        if not pool.has_processes:
            for results in pool.in_order(_job, ((work, [call]) for call in waiting)):
                yield from results
        # A process takes one job at a time, so each has calls for several of its cores.
        while wave := [*itertools.islice(waiting, pool.workers)]:
            step = math.ceil(len(wave) * CORES_PER_PROCESS / pool.workers)
            for results in pool.spread(_job, [(work, wave[at : at + step]) for at in range(0, len(wave), step)]):
                yield from results

    @contextmanager
    def inner(self) -> Iterator["Scratch"]:
        """For files that can go sooner."""
        with open_scratch(self.pool, self.store) as scratch:
            yield scratch


@contextmanager
def open_scratch(pool: Pool, store: Store) -> Iterator[Scratch]:
    with store.scratch() as folder:
        yield Scratch(pool, store, folder)


def _job(pool: Pool, work: Callable[..., R], calls: list[tuple[Any, ...]]) -> list[R]:
    return [*pool.map(lambda call: work(*call), calls)]
