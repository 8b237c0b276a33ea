"""Refuses work on all of a split's documents at once when it would not fit."""

from contextlib import suppress
from pathlib import Path

import psutil

from corpus_assets.display import size
from corpus_assets.errors import CorpusError

# Peak bytes per document, through to the end of the merge. docs/cluster.md quotes them.
BYTES_PER_DOCUMENT = {"dedup": 28, "shuffle": 48, "mix": 80, "exclude": 40}
# Places in a reordered split are 32-bit numbers.
MOST_REORDERED_DOCUMENTS = 2**32 - 1


def refuse_oversized(what: str, documents: int) -> None:
    needed, free = documents * BYTES_PER_DOCUMENT[what], _free_memory()
    if needed > free:
        raise CorpusError(
            f"{what} over {documents:,} documents needs {size(needed)} of memory, "
            f"and {size(free)} is free. Use a larger machine or smaller splits; the tokenized shards are kept."
        )
    if what in ("shuffle", "mix") and documents > MOST_REORDERED_DOCUMENTS:
        raise CorpusError(f"{what} takes at most {MOST_REORDERED_DOCUMENTS:,} documents. Use smaller splits.")


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    # A container or a batch job has a limit of its own, which psutil does not see.
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        for parent in (group, *group.parents):
            with suppress(OSError, ValueError):
                free = min(free, int(Path(f"/sys/fs/cgroup{parent}/memory.max").read_text()))
    return free
