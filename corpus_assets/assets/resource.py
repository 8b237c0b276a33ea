"""The resource through which assets reach the store."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from corpus_assets.config import Config
from corpus_assets.display import printable, size
from corpus_assets.errors import CorpusError, TransferError, explained
from corpus_assets.pipeline.builder import Builder, open_builder
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import Dataset
from corpus_assets.workers.progress import Progress, Stage

# Each line is a write to Dagster's event log.
LOG_EVERY_SECONDS = 10


class LoggedProgress(Progress):
    def __init__(self, log: Any) -> None:
        super().__init__()
        self._log = log
        self._logged_at: dict[Stage, float] = {}

    def say(self, message: str, *, warning: bool = False) -> None:
        (self._log.warning if warning else self._log.info)(printable(message))

    def show(self, stage: Stage, done: int, expected: int) -> None:
        now = time.monotonic()
        if now - self._logged_at.setdefault(stage, now) >= LOG_EVERY_SECONDS:
            self._logged_at[stage] = now
            self.say(f"{stage}: {size(done)} of {size(expected)} ({done / expected:.0%})")


class Builds:
    """`corpus-assets build` passes its own progress, and reads the outcome from `dataset` or `failure`."""

    def __init__(self, load_config: Callable[[], Config], progress: Progress | None = None) -> None:
        self._load_config, self._progress = load_config, progress
        self.dataset: Dataset | None = None
        self.failure: Exception | None = None

    def project(self) -> Project:
        """Read afresh each time, since a code server outlives edits to the config and the arrival of files."""
        return Project(self._load_config())

    @contextmanager
    def open(self, context: dg.AssetExecutionContext) -> Iterator[Builder]:
        try:
            with open_builder(self.project(), self._progress or LoggedProgress(context.log)) as builder:
                yield builder
        except (CorpusError, OSError) as error:
            self.failure = error
            message = printable(explained(error), keep_lines=True)
            raise dg.Failure(message, allow_retries=isinstance(error, TransferError)) from None
