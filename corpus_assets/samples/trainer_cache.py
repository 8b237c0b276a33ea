"""Compares our order with the index files that a trainer cached. It only reads."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpus_assets.samples.order import PairOrder, split_fractions
from corpus_assets.samples.training import TrainingSamples

# Window starts follow from the two shuffles and the sizes, so a spread of them shows whether the sizes have changed.
_CHECKED_STARTS = 200


@dataclass(frozen=True)
class Comparison:
    files: str
    agrees: bool | None
    """None if the files were made with other settings."""


def compare_with_cache(samples: TrainingSamples, start: int, stop: int, folder: Path | None) -> list[Comparison]:
    """`folder` is the run's `--data-cache-path`."""
    comparisons = []
    for number, order in enumerate(samples.components):
        prefix = order.pair.prefix
        name = f"{samples.part}_{number}" if samples.flavor == "neox" and samples.split is None else samples.part
        legacy = [path for path in prefix.parent.iterdir() if path.name.startswith(f"{prefix.name}_{name}_indexmap_")]
        core = [*_descriptions(folder or prefix / "cache" / "GPTDataset_indices", f"GPTDataset-{samples.part}")]
        core = [(stem, given) for stem, given in core if not folder or _is_same_path(given, prefix)]
        if samples.flavor != "core":
            stem = f"{prefix}_{name}_indexmap_{order.requested}ns_{order.seq_length}sl_{order.seed}s_"
            packings = ("", "packedpi_", "packedpi_ac_") if samples.flavor == "neox" else ("",)
            stems = [stem + packing for packing in packings if Path(f"{stem}{packing}doc_idx.npy").exists()]
            stems += _hashed_stems(samples, order, folder or prefix.parent / "index-cache")
            names = ("doc_idx", "sample_idx", "shuffle_idx")
        else:
            stems = [stem for stem, given in core if _describes(given, samples, order)]
            names = ("document_index", "sample_index", "shuffle_index")
        comparisons += [Comparison(f"{stem}*.npy", _agrees(order, [f"{stem}{n}.npy" for n in names])) for stem in stems]
        if not stems and (legacy or core):
            comparisons.append(Comparison(str(min(legacy)) if legacy else f"{core[0][0]}description.txt", None))
    for stem, given in _descriptions(folder, f"BlendedDataset-{samples.part}") if folder else ():
        parts = given.get("datasets", ())
        if given.get("size") in (len(samples), samples.requested) and len(parts) == len(samples.components):
            pairs = zip(parts, samples.components, strict=True)
            if all(
                _describes(part, samples, order) and _is_same_path(part, order.pair.prefix) for part, order in pairs
            ):
                comparisons.append(Comparison(f"{stem}*.npy", _blend_agrees(samples, start, stop, stem)))
    return comparisons


def _hashed_stems(samples: TrainingSamples, order: PairOrder, folder: Path) -> Iterator[str]:
    """Microsoft's Megatron-DeepSpeed names its files by a hash, and lists their settings in a `.dsc`."""
    settings = {
        f"Dataset name {samples.part}",
        f"Number of samples {order.requested}",
        f"Sequence length {order.seq_length}",
        f"Random seed {order.seed}",
    }
    for path in sorted(folder.glob("*.dsc")):
        lines = path.read_text(errors="replace").splitlines()
        paths = [line.removeprefix("Data prefix ") for line in lines if line.startswith("Data prefix ")]
        is_ours = (
            lines[:1] == ["GPT Dataset"] and paths and _is_same_path({"dataset_path": paths[0]}, order.pair.prefix)
        )
        if is_ours and settings <= set(lines):
            yield f"{path.with_suffix('')}_"


def _descriptions(folder: Path, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(folder.glob(f"*-{kind}-description.txt")):
        with suppress(ValueError):
            yield str(path).removesuffix("description.txt"), json.loads(path.read_bytes())


def _is_same_path(given: dict[str, Any], prefix: Path) -> bool:
    theirs = Path(given.get("dataset_path") or "")
    # The trainer may have had another working folder, or seen the data under another mount.
    return theirs.resolve() == prefix.resolve() if Path(f"{theirs}.idx").exists() else theirs.name == prefix.name


def _describes(given: dict[str, Any], samples: TrainingSamples, order: PairOrder) -> bool:
    theirs = [given.get(key) for key in ("num_samples", "random_seed", "sequence_length")]
    splits = [split and split_fractions(split) for split in (given.get("split"), samples.split)]
    return theirs == [order.requested, order.seed, order.seq_length] and splits[0] == splits[1]


def _agrees(order: PairOrder, paths: list[str]) -> bool:
    try:
        sequences, starts, windows = (np.load(path, mmap_mode="r") for path in paths)
    except (OSError, ValueError, EOFError):
        return False
    if not (np.array_equal(sequences, order.shuffles[0]) and np.array_equal(windows, order.shuffles[1])):
        return False
    checked = np.unique(np.linspace(1, len(order), _CHECKED_STARTS, dtype=np.int64)).tolist()
    return len(starts) == len(order) + 1 and all(
        tuple(starts[window]) == order.window_start(window) for window in checked
    )


def _blend_agrees(samples: TrainingSamples, start: int, stop: int, stem: str) -> bool:
    try:
        theirs = [
            np.load(f"{stem}{n}.npy", mmap_mode="r")[start:stop].tolist()
            for n in ("dataset_index", "dataset_sample_index")
        ]
    except (OSError, ValueError, EOFError):
        return False
    return [*zip(*theirs, strict=False)] == samples.locate(start, stop)
