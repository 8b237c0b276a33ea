"""Large machines, as far as a small one can tell: the least time that a command could take on any number of cores."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil
from building import bare_case
from measuring import BIN, BUILD, Row, cold, configure, materialize, measure, remove, require, run
from setting import Setting

from corpus_assets.config import RECIPES

MANY = 64


class Floor(NamedTuple):
    cpu_seconds: float
    seconds: float
    """The busiest thread's CPU time, or the busiest process's time under the GIL."""
    gigabytes: float
    """Resident, in all processes."""


def _floor(setting: Setting, words: list[Any]) -> Floor:
    command = [sys.executable, setting.ceiling, "--json", BIN / words[0], *words[1:]]
    with open("out", "w") as out, open("log", "w") as log:
        process, peak = psutil.Popen([*map(str, command)], stdout=out, stderr=log), 0
        while psutil.wait_procs([process], 0.2)[1]:
            try:
                peak = max(peak, sum(child.memory_info().rss for child in process.children(recursive=True)))
            except psutil.NoSuchProcess:
                continue
    found = json.loads(Path("out").read_text() or sys.exit(Path("log").read_text()))
    return Floor(found["cpu"], max(found["gil"], found["thread"]), peak / 1e9)


def _with_workers(words: list[Any], files: Path, workers: int, settings: dict[str, Any]) -> list[Any]:
    remove("data", "home", "p_text_document.bin")
    Path("home").mkdir()
    configure(files, **settings)
    Path("corpora.yaml").write_text(json.dumps(json.loads(Path("corpora.yaml").read_text()) | {"workers": workers}))
    return [*words, "--workers", workers] if words[1] in ("count", "preprocess") else words


def _result() -> str:
    if (manifest := Path("data/c/latest/manifest.json")).exists():
        return manifest.read_text()
    return next(line for line in Path("log").read_text().splitlines() if line.startswith(("  Tokens ", "Wrote")))


def _compare(
    setting: Setting, work: str, words: list[Any], files: Path, share: int, corpus: Any = None, **split: Any
) -> Row:
    settings = {"split": split} | (corpus or {})
    two, expected = _floor(setting, _with_workers(words, files, 2, settings)), _result()
    many = _floor(setting, _with_workers(words, files, MANY, settings))
    require(_result() == expected, work)
    ratio, cost = two.cpu_seconds / many.seconds, many.cpu_seconds / two.cpu_seconds
    measured = f"{many.seconds:.1f} s, 1/{ratio:.0f} of {two.cpu_seconds:.0f} s; {cost:.2f}× the CPU time, "
    measured += f"{many.gigabytes:.1f} GB"
    if share == 32:
        return Row(work, measured, "1/32, 1.5×, 6 GB", ratio >= share and cost <= 1.5 and many.gigabytes <= 6)
    return Row(work, measured, f"1/{share}", ratio >= share)


def build(setting: Setting) -> Iterator[Row]:
    yield _compare(setting, "`build`", BUILD, setting.made("copies", "code"), 32)
    seconds = {}
    for workers in (2, MANY):
        remove("data")
        Path("corpora.yaml").write_text(f"{(RECIPES / 'demo.yaml').read_text()}workers: {workers}\n")
        seconds[workers] = _floor(setting, BUILD).cpu_seconds
    ratio = seconds[MANY] / seconds[2]
    yield Row("The demo's CPU time, against two workers", f"{ratio:.2f}×", "1.2×", ratio <= 1.2)


def interfaces(setting: Setting) -> Iterator[Row]:
    files = setting.made("copies", "code")
    count = ["corpus-assets", "count", files, "--tokenizer", "gpt2"]
    preprocess = ["corpus-assets", "preprocess", "--input", files, "--tokenizer", "gpt2", "--output-prefix", "p"]
    yield _compare(setting, "`dagster asset materialize`", materialize(), files, 16)
    with patch.dict(os.environ, DAGSTER_HOME=str(Path("home").absolute())):
        yield _compare(setting, "The same, recorded in `DAGSTER_HOME`", materialize(), files, 16)
    yield _compare(setting, "`count`", count, files, 16)
    yield _compare(setting, "`preprocess`", preprocess, files, 16)


def shapes(setting: Setting) -> Iterator[Row]:
    yield _compare(
        setting, "With `dedup` and `shuffle`", BUILD, setting.made("copies", "code"), 16, dedup=True, shuffle=1
    )
    for work, name, corpus in (
        ("zstd JSONL", "zstd_copies", "code"),
        ("A document per line", "line_copies", "prose"),
        ("One Parquet file", "one_parquet", "code"),
        ("One JSONL file", "one_jsonl", "code"),
    ):
        yield _compare(setting, work, BUILD, files := setting.made(name, corpus), 16)
        shutil.rmtree(files)


def two_cores(setting: Setting) -> Iterator[Row]:
    files = setting.made("copies", "code")
    run(cold(BUILD, setting.made("tiny")))
    runs = measure({"bare": bare_case(setting, files), "ours": cold(BUILD, files)}, setting.repeats)
    ours, theirs = runs["ours"].seconds, runs["bare"].seconds
    measured = f"{theirs / ours:.2f}× ({ours:.0f} s against {theirs:.0f} s), {runs['ours'].megabytes:,.0f} MB"
    yield Row("`build` of 9.5 GB against bare gigatoken, whole commands", measured, "1.3×", theirs / ours >= 1.3)
