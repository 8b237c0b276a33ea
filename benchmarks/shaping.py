"""`where`, `text` and `transform`, against a plain cold build."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cores import _compare
from measuring import BUILD, Case, Row, configure, measure, remove, run
from setting import Setting

ALL = "length(id) > 0"
JOINED = "id || chr(10) || text"
TRANSFORM = "clean.py:without_comments"
CODE = """
def without_comments(row):
    return "\\n".join(line for line in row["text"].split("\\n") if not line.lstrip().startswith("#"))
"""
# The most that each may take, as a multiple of the plain build's time.
CASES: dict[str, tuple[dict[str, Any], float | None]] = {
    "A `where` that keeps all": ({"where": ALL}, 1.15),
    "A `text` that joins two fields": ({"text": JOINED}, 1.15),
    "Both": ({"where": ALL, "text": JOINED}, 1.15),
    "A `where` that keeps a tenth": ({"where": "hash(id) % 10 = 0"}, 0.5),
    "A `transform` that looks at each line": ({"transform": TRANSFORM}, None),
}


def _cold(files: Path, **corpus: Any) -> Case:
    return Case(BUILD, lambda: (remove("data"), configure(files, **corpus)))


def rows(setting: Setting) -> Iterator[Row]:
    Path("clean.py").write_text(CODE)
    run(_cold(setting.made("tiny")))
    for layout, name in (("parquet", "Parquet"), ("jsonl", "JSONL")):
        files = setting.corpora / "code" / layout
        cases = {"plain": _cold(files)} | {work: _cold(files, **corpus) for work, (corpus, _) in CASES.items()}
        runs = measure(cases, setting.repeats)
        for work, (_, most) in CASES.items():
            ratio, cost = runs[work].seconds / runs["plain"].seconds, runs[work].cpu_seconds / runs["plain"].cpu_seconds
            measured = f"{ratio:.2f}× the time, {cost:.2f}× the CPU time"
            yield Row(f"{work}, {name}", measured, f"{most}×" if most else "", ratio < most if most else None)


def floors(setting: Setting) -> Iterator[Row]:
    Path("clean.py").write_text(CODE)
    files = setting.made("copies", "code")
    yield _compare(setting, "With `where` and `text`", BUILD, files, 16, corpus={"where": ALL, "text": JOINED})
    yield _compare(setting, "With a `transform`", BUILD, files, 16, corpus={"transform": TRANSFORM})
