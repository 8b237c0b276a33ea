"""Fills one `.bin` with several jobs, each writing its own range. Threads and clusters do it alike."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from corpus_assets.arrays import Array
from corpus_assets.bulk_io import BulkWriter, read_ahead, read_range
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import labelled
from corpus_assets.workers.pool import Pool

R = TypeVar("R")


def write_sections(
    pool: Pool, path: Path, write: Callable[..., R], calls: Sequence[tuple[Any, ...]], sizes: list[int]
) -> tuple[list[str], list[R]]:
    """Runs `write(pool, writer, *call)` for each. Returns the hash of what each meant to write, and its result."""
    starts = [0, *itertools.accumulate(sizes)]
    path.touch()
    os.truncate(path, starts[-1])
    outcomes = pool.run(_write, [(write, path, start, *call) for start, call in zip(starts, calls, strict=False)])
    # Jobs on a cluster cannot report it themselves.
    for start, size in zip(starts, sizes, strict=False):
        pool.progress.reach("merge", f"{path}@{start}", size)
    return [hash for hash, _ in outcomes], [result for _, result in outcomes]


def _write(pool: Pool, write: Callable[..., R], path: Path, start: int, *call: Any) -> tuple[str, R]:
    # Mostly a wait for the disk, so it takes no core, only a turn that bounds the buffers in use.
    with pool.write_turns, BulkWriter(path, start) as writer:
        result = write(pool, writer, *call)
    pool.progress.reach("merge", f"{path}@{start}", writer.position - start)
    return writer.hash, result


def hash_read_back(pool: Pool, path: Path, sizes: list[int], hashes: list[str]) -> str:
    """The hash of the whole file, which no one job saw. Reading it also shows that each section arrived."""
    return hashes[0] if len(hashes) == 1 else pool.run(_read_back, [(path, sizes, hashes)])[0]


def _read_back(pool: Pool, path: Path, sizes: list[int], hashes: list[str]) -> str:
    def checked_blocks() -> Iterator[Array]:
        for (start, stop), expected in zip(itertools.pairwise([0, *itertools.accumulate(sizes)]), hashes, strict=True):
            section = xxhash.xxh3_128()
            for block in read_ahead(read_range(path, start, stop)):
                section.update(block.data)
                yield block
            if labelled(section) != expected:
                raise CorpusError(f"{path} did not read back as it was written. Check the disk or file system.")

    whole = xxhash.xxh3_128()
    for block in read_ahead(checked_blocks()):
        pool.check()
        whole.update(block.data)
    return labelled(whole)
