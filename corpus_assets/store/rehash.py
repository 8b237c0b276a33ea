"""Checks large stored files against their hashes, on the pool."""

from collections.abc import Iterable

from corpus_assets.store.store import Result
from corpus_assets.workers.pool import Pool


def check_reused(pool: Pool, files: Iterable[tuple[Result, str]]) -> None:
    """Files that this run made were checked then."""
    pool.run(_check, [(result, name) for result, name in files if result.reused])


def _check(pool: Pool, result: Result, name: str) -> None:
    result.checked(name, for_reading=False)
