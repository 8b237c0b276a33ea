"""Fills one `.bin` with several jobs, each writing its own range. Threads and clusters do it alike."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from corpus_assets.bulk_io import BulkWriter, read_ahead, read_range
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import labelled
from corpus_assets.workers.pool import Pool

R = TypeVar("R")


def write_sections(
    pool: Pool, path: Path, write: Callable[..., R], calls: Sequence[tuple[Any, ...]], sizes: list[int]
) -> Iterator[tuple[str, R]]:
    """Runs `write(pool, writer, *call)` for each. Yields in order the hash of what it wrote, and its result."""
    starts = [0, *itertools.accumulate(sizes)]
    path.touch()
    os.truncate(path, starts[-1])
    jobs = ((write, path, start, *call) for start, call in zip(starts, calls, strict=False))
    for outcome, stop in zip(pool.in_order(_write, jobs), starts[1:], strict=True):
        pool.progress.reach("merge", str(path), stop)
        yield outcome


def _write(pool: Pool, write: Callable[..., R], path: Path, start: int, *call: Any) -> tuple[str, R]:
    with BulkWriter(path, start) as writer:
        result = write(pool, writer, *call)
    return writer.hash, result


def read_back(pool: Pool, path: Path, sizes: list[int], hashes: list[str]) -> str:
    """Between machines only reading shows that each section arrived. Returns the hash of the whole file."""
    whole = xxhash.xxh3_128()
    for (start, stop), expected in zip(itertools.pairwise([0, *itertools.accumulate(sizes)]), hashes, strict=True):
        section = xxhash.xxh3_128()
        for block in read_ahead(read_range(path, start, stop)):
            pool.check()
            section.update(block.data)
            whole.update(block.data)
        if labelled(section) != expected:
            raise CorpusError(f"{path} did not read back as it was written. Check the disk or file system.")
    return labelled(whole)
