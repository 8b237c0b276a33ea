"""Times whole commands."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BIN = Path(sys.executable).parent
BASELINES = Path(__file__).parent / "baselines"
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str
    least_seconds: float


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = ""
    met: bool | None = None
    bar: tuple[str, float] | None = None
    """A label and seconds, for the plot."""


@dataclass(frozen=True)
class Case:
    words: list[Any]
    before: Callable[[], object] = lambda: None
    environment: dict[str, str] = field(default_factory=dict)
    once: bool = False
    """For commands that take minutes."""
    times_itself: bool = False
    """It prints the seconds that count."""


def run(case: Case) -> Run:
    case.before()
    # So that no command pays for the writes of the one before.
    os.sync()
    words = (
        [str(BIN / case.words[0]), *map(str, case.words[1:])]
        if (BIN / case.words[0]).exists()
        else [*map(str, case.words)]
    )
    started = time.perf_counter()
    process = subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | case.environment
    )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{shlex.join(words)} failed:\n{output[-3000:]}")
    seconds = float(output) if case.times_itself else seconds
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output, seconds)


def measure(cases: dict[Any, Case], repeats: int) -> dict[Any, Run]:
    """Median times and the highest memory. The cases take turns, so that a slow spell hits them alike."""
    runs: dict[Any, list[Run]] = {name: [] for name in cases}
    for repeat in range(repeats):
        for name, case in cases.items():
            if not (case.once and repeat):
                runs[name].append(run(case))
    return {
        name: Run(
            statistics.median(r.seconds for r in found),
            statistics.median(r.cpu_seconds for r in found),
            max(r.megabytes for r in found),
            found[-1].output,
            min(r.seconds for r in found),
        )
        for name, found in runs.items()
    }


def remove(*paths: Path | str) -> None:
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def evict(path: Path | str) -> None:
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def configure(files: Path | str, tokenizer: str = "gpt2", split: dict[str, Any] | None = None, **corpus: Any) -> None:
    splits = {"train": {"files": str(files)} | (split or {})}
    Path("corpora.yaml").write_text(json.dumps({"corpora": {"c": {"tokenizer": tokenizer, "splits": splits} | corpus}}))


def materialize(selection: str = "c/dataset", *more: str) -> list[str]:
    return ["dagster", "asset", "materialize", "-m", "corpus_assets.definitions", "--select", selection, *more]


BUILD = ["corpus-assets", "build"]
STAGE = ["python", Path(__file__).with_name("stage.py")]


def cold(words: list[Any], files: Path | str, tokenizer: str = "gpt2") -> Case:
    return Case(words, lambda: (remove("data"), configure(files, tokenizer)))


def require(condition: bool, what: str) -> None:
    if not condition:
        sys.exit(f"Outputs differ: {what}")
