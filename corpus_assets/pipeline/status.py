"""What is done, stale or missing, step by step. docs/ci.md describes the JSON."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from corpus_assets.config import load_config
from corpus_assets.estimating.facts import Estimate, Goal
from corpus_assets.formats.manifest import MANIFEST, Manifest, read_manifest
from corpus_assets.pipeline.builder import open_finder
from corpus_assets.pipeline.corpus import Partition
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.inventory import Inventory
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import is_whole
from corpus_assets.pipeline.steps import BY_SHARD, RAW_SHARD, SHARD_STEPS, TOKENIZE, split_steps
from corpus_assets.store.stage import Stage


class Status(TypedDict):
    dataset: str
    latest: str | None
    to_build: list[str]
    download_bytes: int
    undecided_download_bytes: int
    stages: dict[str, dict[str, int]]
    splits: dict[str, dict[str, str]]
    shards: list[dict[str, Any]]
    """Each has "key", "split", "files" and its state in each step."""
    estimate: NotRequired[Estimate]


def estimate(corpus: str, config: str | os.PathLike[str] | None = None) -> Estimate:
    """What building a corpus would give and take. It stores nothing. See docs/estimates.md."""
    project = Project(load_config(None if config is None else Path(config)), is_read_only=True)
    with open_finder(project) as finder:
        return _estimate(Inventory(finder, corpus))


def _estimate(inventory: Inventory) -> Estimate:
    from corpus_assets.estimating.forecast import forecast

    inventory.project.refuse_wrong_exports(inventory.plan.corpus)
    return forecast(inventory, Goal.whole(inventory.config, inventory.plan.corpus))


def corpus_status(finder: Finder, name: str, *, with_estimate: bool = False) -> Status:
    """What the latest build had and the store now lacks is "stale"; what no build had is "missing"."""
    project, inventory = finder.project, Inventory(finder, name)
    plan = inventory.plan
    previous = latest_manifest(project, name)
    built_from = {source["file"]: source["hash"] for source in previous["sources"]} if previous else {}
    shards: list[dict[str, Any]] = [
        {"key": partition.key, "split": partition.split, "files": [file.name for file in partition.files]}
        | _shard_states(inventory, name, partition, built_from)
        for partition in project.corpus(name).partitions.values()
    ]
    splits = {}
    for split in plan.config.splits:
        selection, lacking = (
            plan.selections.get(split),
            "stale" if previous and split in previous["splits"] else "missing",
        )
        splits[split] = {
            step.name: "done" if selection and _are_done(finder, step.stages(selection)) else lacking
            for step in split_steps(plan.config)
        }
    dataset = "done" if is_published(inventory, previous) else "stale" if previous else "missing"
    counts = {step: Counter(shard[step] for shard in shards) for step in BY_SHARD if shards}
    counts |= {step.name: Counter(states[step.name] for states in splits.values()) for step in split_steps(plan.config)}
    downloads = {file.content: file.size for file in inventory.missing if not (file.is_local or finder.download(file))}
    status: Status = {
        "dataset": dataset,
        "latest": str(plan.latest.resolve()) if previous else None,
        "to_build": [shard["key"] for shard in shards if shard[TOKENIZE.name] in ("stale", "missing")],
        "download_bytes": sum(downloads.values()),
        "undecided_download_bytes": sum(file.size for file in inventory.undecided.values() if not file.is_local),
        "stages": {step: dict(states) for step, states in counts.items()} | {"dataset": {dataset: 1}},
        "splits": splits,
        "shards": shards,
    }
    if with_estimate:
        status["estimate"] = _estimate(inventory)
    return status


def latest_manifest(project: Project, name: str) -> Manifest | None:
    latest = project.latest(name)
    return read_manifest(latest) if (latest / MANIFEST).exists() else None


def is_published(inventory: Inventory, previous: Manifest | None) -> bool:
    """Whether `latest` is the build that the files and the config call for, and unharmed."""
    plan = inventory.plan
    if not inventory.is_planned:
        return False
    plan.refuse_doubtful_config()
    if previous is None or plan.latest.resolve() != plan.folder.resolve():
        return False
    return is_whole(inventory.store, plan.folder, previous)


def _shard_states(inventory: Inventory, name: str, partition: Partition, built_from: dict[str, str]) -> dict[str, str]:
    finder = inventory.finder
    needed = [file for file in partition.files if (name, file.name) in inventory.needed]
    if not needed:
        is_undecided = any((name, file.name) in inventory.undecided for file in partition.files)
        return dict.fromkeys(BY_SHARD, "undecided" if is_undecided else "not_needed")
    shards = [shard for file in needed if (shard := finder.shard(name, file))]
    lacking = "stale" if any(file.name in built_from for file in needed) else "missing"
    if len(shards) == len(needed):
        return {step.name: "done" if _are_done(finder, step.stages(shards)) else lacking for step in SHARD_STEPS}
    states = dict.fromkeys(BY_SHARD, lacking) | {RAW_SHARD.name: "done"}
    for file in (file for file in needed if not finder.shard(name, file)):
        is_changed = file.name in built_from and built_from[file.name] != finder.content(file)
        if is_changed if file.is_local else not finder.download(file):
            states[RAW_SHARD.name] = "stale" if is_changed else "missing"
    return states


def _are_done(finder: Finder, stages: Sequence[Stage[Any]]) -> bool:
    return all(map(finder.result, stages))
