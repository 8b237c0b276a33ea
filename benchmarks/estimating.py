"""`status --estimate`, against the build that follows it."""

import json
from collections.abc import Iterator
from pathlib import Path

from measuring import BUILD, Row, cold, measure, run
from setting import Setting

ESTIMATE = ["corpus-assets", "status", "--estimate", "--json"]
SORTED = {
    "kind.jsonl": "one JSONL file, sorted by kind",
    "kind.parquet": "one Parquet file, sorted by kind",
    "length.jsonl": "one JSONL file, sorted by length",
    "length.parquet": "one Parquet file, sorted by length",
    "part*.jsonl.zst": "24 zstd files, sorted by kind",
    "kind.jsonl.zst": "one zstd file, sorted by kind",
}


def _row(setting: Setting, work: str, files: Path, *, has_target: bool = True) -> Row:
    took = measure({"estimate": cold(ESTIMATE, files)}, setting.repeats)["estimate"]
    found, built = json.loads(took.output)["corpora"]["c"]["estimate"], run(cold(BUILD, files))
    tokens = json.loads(Path("data/c/latest/manifest.json").read_text())["splits"]["train"]["tokens"]
    disk = sum({path.stat().st_ino: path.stat().st_size for path in Path("data").rglob("*")}.values())
    errors = found["tokens"] / tokens - 1, found["disk_bytes"] / disk - 1
    measured = (
        f"tokens {errors[0]:+.1%}, disk {errors[1]:+.1%}, in {took.seconds:.1f} s; "
        f"it foresaw {found['seconds'] / built.seconds:.1f}× the build's time"
    )
    is_met = max(map(abs, errors)) < 0.1 and took.seconds < 3
    return Row(f"Estimate of {work}", measured, *(("10%, 3 s", is_met) if has_target else ()))


def estimates(setting: Setting) -> Iterator[Row]:
    for corpus in ("code", "prose", "multilingual"):
        for layout, name in (("parquet", "Parquet"), ("jsonl", "JSONL")):
            yield _row(setting, f"`{corpus}`, {name}", setting.corpora / corpus / layout)
    for name, work in SORTED.items():
        yield _row(setting, f"all three in {work}", setting.made("by_kind", "code") / name, has_target=False)
