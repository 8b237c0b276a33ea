"""The pairs and weights that a run's flags name."""

import json
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.errors import CorpusError
from corpus_assets.samples.order import PARTS


@dataclass(frozen=True)
class DataPaths:
    prefixes: list[str]
    weights: list[float] | None
    is_per_part: bool


def data_paths(arguments: Namespace) -> DataPaths:
    has_lists = any(getattr(arguments, f"{part}_data_path") for part in PARTS)
    is_per_part = bool(has_lists or arguments.per_split_data_args_path)
    if is_per_part and (arguments.data_path or arguments.data_args_path or arguments.split):
        raise CorpusError("--train-data-path and its kin replace --data-path and --split. Give one kind.")
    file = arguments.data_args_path or arguments.per_split_data_args_path
    if file and (has_lists or arguments.data_path):
        raise CorpusError(f"The data is named both in {file} and on the line. Give one of them.")
    if file:
        words = _listed_in(file, arguments.part if is_per_part else None)
    elif not (words := getattr(arguments, f"{arguments.part}_data_path") if is_per_part else arguments.data_path):
        raise CorpusError(f"Give {f'--{arguments.part}-data-path' if is_per_part else '--data-path'}.")
    if not any(map(_is_weight, words)):
        return DataPaths(words, None, is_per_part)
    if len(words) % 2 or not all(map(_is_weight, words[::2])):
        raise CorpusError("Put a weight before every prefix, or before none.")
    return DataPaths(words[1::2], [float(word) for word in words[::2]], is_per_part)


def _listed_in(file: Path, part: str | None) -> list[str]:
    try:
        listed = json.loads(file.read_bytes())[part] if part else file.read_text()
        words: list[str] = listed.split() if isinstance(listed, str) else [*map(str, listed)]
    except (ValueError, LookupError, TypeError):
        words = []
    if not words:
        place = f', in JSON under "{part}"' if part else ""
        raise CorpusError(f"{file} names no data. It should hold what --data-path takes{place}.")
    return words


def _is_weight(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return not Path(f"{word}.idx").exists()
