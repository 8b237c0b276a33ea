"""Progress on standard error: bars in a terminal, and only the messages elsewhere."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corpus_assets.cli.terminal import note
from corpus_assets.display import printable
from corpus_assets.workers.progress import Progress, Stage


class _Messages(Progress):
    def say(self, message: str, *, warning: bool = False) -> None:
        note(f"warning: {message}" if warning else message)


class _Bars(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
            refresh_per_second=4,
            transient=True,
            # rich would send it all to standard error, also what is meant for a file or a pipe.
            redirect_stdout=sys.stdout.isatty(),
        )
        self._tasks: dict[Stage, progress.TaskID] = {}
        self._adding = threading.Lock()

    def say(self, message: str, *, warning: bool = False) -> None:
        self.bars.console.print(printable(message), style="yellow" if warning else None)

    def show(self, stage: Stage, done: int, expected: int) -> None:
        with self._adding:
            if stage not in self._tasks:
                self._tasks[stage] = self.bars.add_task(stage)
        self.bars.update(self._tasks[stage], completed=done, total=expected)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Messages()
        return
    shown = _Bars()
    with shown.bars:
        yield shown
