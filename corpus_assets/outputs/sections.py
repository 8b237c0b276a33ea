"""Fills one `.bin` with several jobs, each writing its own range, and reads it back to see that they did."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from corpus_assets.bulk_io import BulkWriter
from corpus_assets.checks.inspection import Scan, scan_pair
from corpus_assets.errors import CorpusError
from corpus_assets.formats.markers import Markers
from corpus_assets.formats.megatron import bin_path, check_index, read_index
from corpus_assets.workers.pool import Pool

S = TypeVar("S")
R = TypeVar("R")
_NO_MARKERS = Markers()


@dataclass(frozen=True)
class Written(Generic[R]):
    stops: list[int]
    hashes: list[str]
    """Of what each job meant to write."""
    results: list[R]

    def read_back(
        self,
        pool: Pool,
        prefix: Path,
        markers: Markers = _NO_MARKERS,
        eod_id: int | None = None,
        truncated: Sequence[int] = (),
    ) -> Scan:
        [scan] = pool.run(_scan, [(prefix, markers, eod_id, truncated, self.stops)])
        if scan.section_hashes != self.hashes:
            raise CorpusError(f"{bin_path(prefix)} did not read back as it was written. Check the disk or file system.")
        scan.section_hashes = []
        return scan


def write_sections(
    pool: Pool, path: Path, write: Callable[[Pool, S, BulkWriter], R], sections: Sequence[S], sizes: list[int]
) -> Written[R]:
    starts = [0, *itertools.accumulate(sizes)]
    path.touch()
    os.truncate(path, starts[-1])
    outcomes = pool.run(
        _write, ((write, section, path, start) for section, start in zip(sections, starts, strict=False))
    )
    # Jobs on a cluster cannot report it themselves.
    for start, size in zip(starts, sizes, strict=False):
        pool.progress.reach("merge", f"{path}@{start}", size)
    return Written(starts[1:], [hash for hash, _ in outcomes], [result for _, result in outcomes])


def _write(pool: Pool, write: Callable[[Pool, S, BulkWriter], R], section: S, path: Path, start: int) -> tuple[str, R]:
    # Mostly a wait for the disk, so it takes no core, only a turn that bounds the buffers in use.
    with pool.write_turns, BulkWriter(path, start) as writer:
        result = write(pool, section, writer)
    pool.progress.reach("merge", f"{path}@{start}", writer.position - start)
    return writer.hash, result


def _scan(pool: Pool, prefix: Path, *arguments: Any) -> Scan:
    check_index(index := read_index(prefix))
    return scan_pair(index, *arguments, going_on=pool.check)  # type: ignore[misc]
