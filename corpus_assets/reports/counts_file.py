"""The YAML file that `count --output-file` keeps: one entry per code."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from corpus_assets.disk import locked, replacing
from corpus_assets.errors import CorpusError
from corpus_assets.reports.labels import LabelTotals
from corpus_assets.yaml_files import read_for_editing

_CHUNK_NUMBER = re.compile(r"(?:\.chunk\.(\d+)|train_data_.*-0(\d+)-8)\.jsonl(?:\.\w+)?$")


def read_counts_file(path: Path) -> dict[Any, Any]:
    if not path.parent.is_dir():
        raise CorpusError(f"There is no folder {path.parent} for --output-file.")
    entries = read_for_editing(path.read_bytes(), f"{path} is not valid YAML") if path.exists() else None
    if not isinstance(entries, dict | None) or not all(isinstance(entry, dict) for entry in (entries or {}).values()):
        raise CorpusError(f"{path} does not hold token counts. Name another file.")
    return {} if entries is None else entries


def update_counts_file(path: Path, by_code: dict[str, list[tuple[str, LabelTotals]]]) -> None:
    path = Path(os.path.realpath(path))
    # Jobs that count side by side often share one file.
    with locked(path.with_name(f".{path.name}.lock")):
        entries = read_counts_file(path)
        entries.update({code: _entry(files) for code, files in by_code.items()})
        writer = YAML()
        # So that readers of YAML 1.1 too get a label such as `no`, for Norwegian, back as text.
        writer.version = (1, 1)
        with replacing(path) as draft:
            writer.dump(entries, draft)


def _entry(files: list[tuple[str, LabelTotals]]) -> dict[str, Any]:
    total, chunks = LabelTotals(), Counter[int | None]()
    for name, totals in files:
        total.update(totals)
        number = _CHUNK_NUMBER.search(name)
        chunks[int(number[1] or number[2]) if number else None] += totals.facts()["tokens"]
    facts = total.facts()
    return {
        "total_tokens": facts["tokens"],
        "total_bytes": facts["text_bytes"],
        "chunk_counts": dict(chunks),
        "token_count_per_source": {label: sums[1] for label, sums in total.by_label.items() if label is not None},
        "token_count_per_file": {name: totals.facts()["tokens"] for name, totals in files},
    }
