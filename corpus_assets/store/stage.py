"""The description of a stage. Building, `status`, `gc` and the assets know a stage by this alone."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self

from corpus_assets.store.results import Facts, Result
from corpus_assets.workers.pool import Pool


class Stage(ABC, Generic[Facts]):
    """One piece of work whose result is stored. Its fields are what it is made from.

    A rerun that finds everything done loads only these descriptions, so `make` imports the code that does the work.
    """

    kind: ClassVar[str]
    """Its folder in the store."""
    writes_tokens: ClassVar[bool] = False
    """Such stages mostly wait for the disk, so they run beside the others."""

    @property
    def version(self) -> int:
        """Raise it when the same inputs give other bytes or facts. Only this stage and those after it are redone."""
        return 1

    @property
    @abstractmethod
    def key(self) -> str:
        """Covers the version and all that decides the result, and no path. A new option joins it only where used."""

    @property
    def inputs(self) -> Sequence["Stage[Any]"]:
        """What must be made first, beyond the results that its fields hold."""
        return ()

    @abstractmethod
    def make(self, pool: Pool, draft: "Draft") -> Facts: ...

    def published(self, result: Result[Any]) -> dict[str, str]:
        """For each file that it gives to a build, the name there and the name in the result."""
        return {}

    @classmethod
    @contextmanager
    def together(cls, pool: Pool, stages: Sequence[Self]) -> Iterator[Sequence[Self]]:
        """Does the work that several stages of one step share, and yields them ready to be made."""
        yield stages

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.key}"


class Results(dict[str, Result[Any]]):
    """By the name of their stage."""

    def of(self, stage: Stage[Facts]) -> Result[Facts]:
        return self[stage.name]


@dataclass
class Draft:
    """A result in the making."""

    folder: Path
    inputs: Results
    hashes: dict[str, str] = field(default_factory=dict)
    """Files that were hashed and synced as they were written."""
    started: float = field(default_factory=time.monotonic)

    def restart_clock(self) -> None:
        self.started = time.monotonic()


def check_reused(pool: Pool, files: Iterable[tuple[Result[Any], str]]) -> None:
    """Checks large stored files against their hashes. Those that this run made were checked then."""
    pool.run(_check, [(result, name) for result, name in files if result.reused])


def _check(pool: Pool, result: Result[Any], name: str) -> None:
    result.checked(name, for_reading=False)
