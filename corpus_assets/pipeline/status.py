"""What is done, stale or missing, stage by stage."""

from collections import Counter
from typing import Any

from corpus_assets.formats.manifest import MANIFEST, read_manifest
from corpus_assets.pipeline.builder import Builder
from corpus_assets.pipeline.corpus import Partition
from corpus_assets.pipeline.dataset import Plan, export_key
from corpus_assets.pipeline.publish import is_whole
from corpus_assets.pipeline.survey import Survey
from corpus_assets.shards.shard import counts_key

Status = dict[str, Any]
SHARD_STAGES = ("raw_shard", "tokenized_shard", "token_counts")


def corpus_status(builder: Builder, name: str) -> Status:
    """What the latest build had and the store now lacks is "stale"; what no build had is "missing"."""
    project, survey = builder.project, builder.survey(name)
    latest = project.config.output / name / "latest"
    previous = read_manifest(latest) if (latest / MANIFEST).exists() else {"sources": [], "splits": {}}
    built_from = {source["file"]: source["hash"] for source in previous["sources"]}
    shards = [
        _shard(builder, survey, name, partition, built_from) for partition in project.corpus(name).partitions.values()
    ]
    splits = {split: _split(builder, survey, name, split, previous) for split in project.config.corpus(name).splits}
    plan = Plan(project, name, survey.selections) if len(survey.selections) == len(splits) else None
    if plan:
        plan.refuse_absent_fields()
    is_current = plan is not None and latest.resolve() == plan.folder.resolve()
    is_published = plan is not None and is_current and is_whole(project.store, plan.folder, previous)
    dataset = "done" if is_published else "stale" if previous["splits"] else "missing"
    stages = {stage: Counter(shard[stage] for shard in shards) for stage in SHARD_STAGES if shards}
    for states in splits.values():
        for stage, state in states.items():
            stages.setdefault(stage, Counter())[state] += 1
    downloads = {f.content: f.size for _, f in survey.missing if not (f.is_local or builder.shards.downloaded(f))}
    undecided = [
        file
        for corpus in project.sources_of(name)
        for files in project.corpus(corpus).files.values()
        for file in files
        if (corpus, file.name) in survey.undecided and not file.is_local
    ]
    return {
        "dataset": dataset,
        "latest": str(latest.resolve()) if previous["splits"] else None,
        "to_build": [shard["key"] for shard in shards if shard["tokenized_shard"] in ("stale", "missing")],
        "download_bytes": sum(downloads.values()),
        "undecided_download_bytes": sum(file.size for file in undecided),
        "stages": {stage: dict(states) for stage, states in stages.items()} | {"dataset": {dataset: 1}},
        "splits": splits,
        "shards": shards,
    }


def _shard(builder: Builder, survey: Survey, name: str, partition: Partition, built_from: dict[str, str]) -> Status:
    needed = [file for file in partition.files if (name, file.name) in survey.needed]
    facts = {"key": partition.key, "split": partition.split, "files": [file.name for file in partition.files]}
    if not needed:
        is_undecided = any((name, file.name) in survey.undecided for file in partition.files)
        return facts | dict.fromkeys(SHARD_STAGES, "undecided" if is_undecided else "not_needed")
    shards = [shard for file in needed if (shard := builder.shards.find(name, file))]
    lacking = "stale" if any(file.name in built_from for file in needed) else "missing"
    if len(shards) == len(needed):
        counts = "done" if builder.store.get("counts", counts_key(shards)) else lacking
        return facts | dict(zip(SHARD_STAGES, ("done", "done", counts), strict=True))
    raw = "done"
    for file in (file for file in needed if not builder.shards.find(name, file)):
        is_changed = file.name in built_from and built_from[file.name] != builder.shards.known_content(file)
        if is_changed if file.is_local else not builder.shards.downloaded(file):
            raw = "stale" if is_changed else "missing"
    return facts | dict(zip(SHARD_STAGES, (raw, lacking, lacking), strict=True))


def _split(builder: Builder, survey: Survey, name: str, split: str, previous: Status) -> dict[str, str]:
    config, selection = builder.project.config.corpus(name), survey.selections.get(split)
    stages = ["length_histogram", "merged_index", *(f"export_{layout}" for layout in config.export)]
    lacking = "stale" if split in previous["splits"] else "missing"
    if selection is None:
        return dict.fromkeys(stages, lacking)
    results = [
        [("histograms", selection.histogram_key(config.snapshot_every))],
        [("origins", selection.origins_key), *(("pairs", key) for key in selection.pair_keys.values())],
        *([("exports", export_key(selection, layout, builder.project.recipe(name)))] for layout in config.export),
    ]
    return {
        stage: "done" if all(builder.store.get(*result) for result in needs) else lacking
        for stage, needs in zip(stages, results, strict=True)
    }
