"""Opens the files that matching reads: lists, benchmarks, and shards that were tokenized before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from corpus_assets.readers.batches import Batch, Tally
from corpus_assets.readers.options import ReadOptions
from corpus_assets.shards.batching import Reading, map_batches
from corpus_assets.shards.jobs import reading_lock
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.stages import RAW, Download
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import changed, fingerprint, refuse_change
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool

R = TypeVar("R")


@contextmanager
def at_hand(pool: Pool, store: Store, file: SourceFile, content: str, *, keeps: bool = True) -> Iterator[Path]:
    """The file with this hash. Unless it `keeps`, a download that had to be made is deleted again."""
    if file.is_local:
        stamp, found = fingerprint(store, path := Path(file.location), file.name)
        if found != content:
            raise changed(file.name)
        yield path
        refuse_change(path, stamp, file.name)
        return
    with store.lock(reading_lock(Download(file)), pool.check):
        raw = store.ensure(Download(file), pool)
        yield raw.checked(RAW)
        if not (keeps or raw.reused):
            store.discard(raw.folder)


def reread(
    pool: Pool, store: Store, shard: TokenizedShard, options: ReadOptions, work: Callable[[Batch], R]
) -> Iterator[R]:
    with at_hand(pool, store, shard.file, shard.content, keeps=False) as path:
        yield from map_batches(pool, Reading(path, shard.file, options), work, Tally())
