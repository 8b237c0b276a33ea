"""What surrounds the work of each asset: a builder, an observer of its progress, and the report of a failure."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg

from corpus_assets.assets.graph import Graph
from corpus_assets.assets.recording import Ledger
from corpus_assets.assets.resource import CorpusResource
from corpus_assets.assets.sources import verdict
from corpus_assets.display import printable, size, without_excerpts
from corpus_assets.errors import CorpusError, TransferError, explained
from corpus_assets.pipeline.builder import open_builder
from corpus_assets.workers.progress import Progress, Stage

# Each line is a write to Dagster's event log.
LOG_EVERY_SECONDS = 10


class _Log(Progress):
    def __init__(self, log: Any) -> None:
        super().__init__()
        self._log = log
        self._logged_at: dict[Stage, float] = {}

    def say(self, message: str, *, warning: bool = False) -> None:
        (self._log.warning if warning else self._log.info)(printable(without_excerpts(message)))

    def show(self, stage: Stage, done: int, expected: int) -> None:
        now = time.monotonic()
        if now - self._logged_at.setdefault(stage, now) >= LOG_EVERY_SECONDS:
            self._logged_at[stage] = now
            self.say(f"{stage}: {size(done)} of {size(expected)} ({done / expected:.0%})")


class _Observer(Progress):
    """Has each ancestor recorded as it finishes, and passes the rest on to be shown."""

    ledger: Ledger

    def __init__(self, display: Progress) -> None:
        super().__init__()
        self._display = display

    def say(self, message: str, *, warning: bool = False) -> None:
        self._display.say(message, warning=warning)

    def show(self, stage: Stage, done: int, expected: int) -> None:
        self._display.show(stage, done, expected)

    def tokenized(self, corpus: str, file: str) -> None:
        self.ledger.record_shards([(corpus, file)])

    def made(self) -> None:
        self.ledger.record_finished_splits()


@contextmanager
def running(context: dg.AssetExecutionContext, loaded: Graph, step: str) -> Iterator[Ledger]:
    resource: CorpusResource = getattr(context.resources, loaded.resource_key)
    observer = _Observer(loaded.options.progress or _Log(context.log))
    try:
        project = resource.project(context.run.tags)
        with open_builder(project, observer) as builder:
            observer.ledger = ledger = Ledger(context, builder, Graph(project, loaded.corpus, loaded.options), step)
            try:
                yield ledger
            except (CorpusError, OSError):
                # The first error is the one to show.
                with suppress(CorpusError, OSError):
                    ledger.record_shards([*builder.finder.shards])
                raise
    except (CorpusError, OSError) as error:
        failure = Failure(error)
        # A new file has no partition in the UI until a reload, so only this can show its failure on the graph.
        context.log_event(verdict(loaded, failure.description))
        try:
            raise failure from None
        finally:
            # Dagster records even a suppressed context.
            failure.__context__ = None


class Failure(dg.Failure):
    """The event log may live elsewhere, so it gets nothing that the message quotes of a document."""

    def __init__(self, error: CorpusError | OSError) -> None:
        self.whole = printable(explained(error), keep_lines=True)
        if (logged := without_excerpts(self.whole)) != self.whole:
            logged += " `corpus-assets build` shows the text that is left out here."
        super().__init__(logged, allow_retries=isinstance(error, TransferError))
