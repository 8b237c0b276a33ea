"""`decontaminate` against a plain build, and against datatrove's n-gram filter."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cores
import pyarrow.parquet as pq
from measuring import BASELINES, BUILD, Case, Row, configure, measure, remove, require, run
from setting import Setting

ITEMS, ITEM_WORDS = 100_000, 40
PLANTED = 100


def write_items(shard: Path) -> dict[str, Any]:
    """The corpus's own words in another order, and a few passages as they stand. Returns the split's option."""
    dice = random.Random(0)
    with pq.ParquetFile(shard) as file:
        texts = [text.split() for text in next(file.iter_batches(2000, columns=["text"]))["text"].to_pylist()]
    words = [word for text in texts for word in text if word.isalpha()]
    items = [text[len(text) // 2 :][:ITEM_WORDS] for text in texts if len(text) > 200][:PLANTED]
    items += [dice.choices(words, k=ITEM_WORDS) for _ in range(ITEMS - len(items))]
    Path("items.jsonl").write_text("".join(json.dumps({"text": " ".join(item)}) + "\n" for item in items))
    return {"decontaminate": {"files": "items.jsonl"}}


def _cold(files: Path, split: dict[str, Any]) -> Case:
    return Case(BUILD, lambda: (remove("data"), configure(files, split=split)))


def decontaminating(setting: Setting) -> Iterator[Row]:
    peaks = {}
    for name in ("prose", "code"):
        files = setting.corpora / name / "parquet"
        split = write_items(shard := min(files.glob("*.parquet")))
        runs = measure({"plain": _cold(files, {}), "ours": _cold(files, split)}, setting.repeats)
        manifest = json.loads(Path("data/c/latest/manifest.json").read_text())
        require(manifest["splits"]["train"]["dropped"]["contaminated"] >= PLANTED // 2, "the planted passages")
        ratio, peaks[name] = runs["ours"].seconds / runs["plain"].seconds, runs["ours"].megabytes
        work = f"`decontaminate` of {name} with {ITEMS:,} items"
        yield Row(f"{work}, against a plain cold build", f"{ratio:.2f}× the time", "2.5×", ratio <= 2.5)
        if setting.datatrove_python and name == "prose":
            output = run(
                Case([setting.datatrove_python, BASELINES / "datatrove_ngrams.py", "items.jsonl", shard])
            ).output
            theirs = float(output.splitlines()[-1])
            added = runs["ours"].cpu_seconds - runs["plain"].cpu_seconds
            ours = sum(source["text_bytes"] for source in manifest["sources"]) / added
            measured = f"{ours / theirs:.0f}× ({ours / 1e6:.0f} against {theirs / 1e6:.2f} MB per CPU second)"
            yield Row(f"{work}, against datatrove's n-gram filter", measured, "20×", ours >= 20 * theirs)
    large = run(_cold(setting.made("copies", "code"), split)).megabytes
    measured = f"{large:,.0f} MB against {peaks['code']:,.0f} MB"
    yield Row("Its memory on eight times the code", measured, "1.25×", large <= 1.25 * peaks["code"])


def floor(setting: Setting) -> Iterator[Row]:
    split = write_items(min(setting.code.glob("*.parquet")))
    yield cores._compare(setting, "With `decontaminate`", BUILD, setting.made("copies", "code"), 16, **split)
