"""How full the packs are, and `pack` against TRL's packer."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import BASELINES, BUILD, CORES, STAGE, Case, Row, configure, measure, remove, require, run
from setting import Setting

LENGTH = 8192
DOCUMENTS = 1_000_000


def _built(files: Path, split: dict[str, Any], **corpus: Any) -> dict[str, Any]:
    configure(files, split=split, export="parquet", **corpus)
    run(Case(BUILD))
    return dict(json.loads(Path("data/c/latest/manifest.json").read_text())["splits"]["train"])


def packing(setting: Setting) -> Iterator[Row]:
    fill = _built(setting.corpora / "prose" / "parquet", {"shuffle": 1}, pack=LENGTH)["packing"]["fill"]
    yield Row(f"Packs of {LENGTH:,} on prose", f"{fill:.2%} full", "99%", fill > 0.99)
    files, split = setting.made("lines", "prose"), {"max_documents": DOCUMENTS}
    require(_built(files, split)["documents"] == DOCUMENTS, "a million documents")
    unpacked = Path("data/c/latest/parquet/train").resolve()
    packed = _built(files, split, pack=LENGTH)["packing"]
    export = Case([*STAGE, "export", "parquet"], lambda: remove("data/_store/exports"), times_itself=True)
    ours = measure({"ours": export}, setting.repeats)["ours"]
    work = f"Reading, packing and writing {DOCUMENTS:,} documents"
    yield Row(work, f"{ours.seconds:.2f} s, {ours.megabytes:,.0f} MB, {packed['fill']:.2%} full")
    if setting.datatrove_python:
        trl = Case([setting.datatrove_python, BASELINES / "trl_pack.py", unpacked, LENGTH, CORES])
        runs = [run(trl).output.splitlines()[-1].split() for _ in range(setting.repeats)]
        seconds = statistics.median(float(seconds) for seconds, _ in runs)
        fill = packed["tokens"] / int(runs[0][1]) / LENGTH
        measured = f"{ours.seconds / seconds:.2f}× the time (TRL: {seconds:.2f} s, {fill:.2%} full)"
        yield Row("The same against TRL's `pack_dataset`, in memory", measured, "1×", ours.seconds <= seconds)
