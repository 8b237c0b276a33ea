"""gpt-neox takes its settings from YAML files. This turns those that decide the samples into `sample`'s flags."""

import itertools
from pathlib import Path
from typing import Any

from corpus_assets.cli.sampling.trainer_flags import refusal
from corpus_assets.errors import CorpusError
from corpus_assets.samples.order import PARTS
from corpus_assets.yaml_files import read_typed

_SAME_NAME = (
    *("data_path", "split", "seed", "seq_length", "train_iters", "eval_iters", "eval_interval"),
    *("tokenizer_type", "vocab_file", "merge_file"),
)
_DEFAULTS = {"eval_iters": 100, "eval_interval": 1000, "tokenizer_type": "GPT2BPETokenizer"}
# With any other value, these change the samples in ways that are not reproduced.
_ONLY = {"pack_impl": "packed", "dataset_impl": "gpt2", "train_epochs": None}


def as_flags(words: list[str]) -> tuple[list[str], list[str]]:
    """Takes the words after `deepy.py`, and returns its configs as flags, and the words that are left."""
    names, rest, folder, remaining = [], [], Path(), iter(words[1:])
    for word in remaining:
        if word in ("-d", "--conf_dir"):
            folder = Path(next(remaining, ""))
        elif word in ("-H", "--hostfile", "--wandb_group", "--wandb_team", "--wandb_run_name"):
            next(remaining, None)
        elif word.startswith("-"):
            rest = [word, *remaining]
        else:
            names.append(word if word.endswith((".yml", ".yaml", ".json")) else f"{word}.yml")
    if not names:
        raise CorpusError("Name the run's config files right after deepy.py and its script, before any other flags.")
    return _flags(_merged([folder / name for name in names])), rest


def _merged(paths: list[Path]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in paths:
        if not path.is_file():
            raise CorpusError(f"There is no config file {path}. Run this from the folder that the run started in.")
        if not isinstance(content := read_typed(path.read_bytes(), str(path)), dict):
            raise CorpusError(f"{path} is not a gpt-neox config, which maps settings to values.")
        for key, value in content.items():
            if (name := str(key).replace("-", "_")) in settings:
                raise CorpusError(f"{path} sets {name} again, which gpt-neox refuses. Name only the run's configs.")
            settings[name] = value
    return _DEFAULTS | {name: value for name, value in settings.items() if value is not None}


def _flags(settings: dict[str, Any]) -> list[str]:
    for key, value in _ONLY.items():
        if settings.get(key, value) != value:
            raise refusal(f"{key}: {settings[key]}")
    if isinstance(curriculum := settings.get("curriculum_learning"), dict) and curriculum.get("enabled"):
        raise refusal("curriculum_learning")
    flags = []
    for part in PARTS:
        if paths := settings.get(f"{part}_data_paths"):
            weights = settings.get(f"{part}_data_weights") or [1] * len(paths)
            if not (isinstance(paths, list) and isinstance(weights, list) and len(paths) == len(weights)):
                raise CorpusError(f"{part}_data_paths and {part}_data_weights must be lists of one length.")
            if settings.get("weight_by_num_documents") and len(paths) > 1:
                raise refusal("weight_by_num_documents")
            flags += [f"--{part}-data-path", *map(str, itertools.chain(*zip(weights, paths, strict=True)))]
    unused = ("split", "data_path") if flags else ()
    flags += [f"--{key.replace('_', '-')}={settings[key]}" for key in _SAME_NAME if key in settings.keys() - unused]
    # Without this key the batch follows from the number of GPUs, which only the run's log has.
    if "train_batch_size" in settings:
        flags.append(f"--global-batch-size={settings['train_batch_size']}")
    return flags
