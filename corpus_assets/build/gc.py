"""Removes what nothing needs any more."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.build.builder import Builder
from corpus_assets.build.dataset import Plan, export_key
from corpus_assets.build.fingerprints import known_hash
from corpus_assets.build.pool import Pool
from corpus_assets.build.progress import Progress
from corpus_assets.build.project import Project
from corpus_assets.build.publish import references_path
from corpus_assets.build.sealed import read_sealed
from corpus_assets.build.shard import counts_key
from corpus_assets.build.shard_stage import raw_key
from corpus_assets.build.store import KINDS, Store, files_under
from corpus_assets.disk import locked
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import DONE, MANIFEST, read_manifest


@dataclass(frozen=True)
class Garbage:
    paths: dict[str, list[Path]]
    """By kind: "result", "leftover" and "build"."""
    size: int
    """The bytes that removing them frees. A file that a remaining build links to frees none."""


def collect_garbage(
    project: Project, keep_builds: int | None, waiting: Callable[[], None], *, dry_run: bool
) -> Garbage:
    store = project.store
    if not store.root.is_dir():
        return Garbage({}, 0)
    store.create()
    # Builds share this lock, so none is running while it is held alone.
    with locked(store.users_lock, waiting=waiting), Pool(project.config.workers, Progress()) as pool:
        builder = Builder(project, pool)
        wanted = {
            *_published(project),
            *(name for corpus in project.config.corpora for name in _current(builder, corpus)),
        }
        results = [
            path for kind in KINDS for path in (store.root / kind).iterdir() if f"{kind}/{path.name}" not in wanted
        ]
        if project.config.is_demo and any(path.parent.name in ("raw", "tokens") for path in results):
            raise CorpusError(
                f"Nothing was removed: there is no corpora.yaml here, and {store.root} holds shards that are not the "
                "demo's. Name their config with --config."
            )
        paths = {"result": results, "leftover": [*_leftovers(project)], "build": [*_old_builds(project, keep_builds)]}
        holding_sources = _source_folders(project)
        paths = {kind: sorted(p for p in found if p.resolve() not in holding_sources) for kind, found in paths.items()}
        garbage = Garbage(paths, _freed([path for found in paths.values() for path in found]))
        if not dry_run:
            _remove(store, paths)
        return garbage


def _published(project: Project) -> Iterator[str]:
    """What each `latest` was made from, also for corpora that another config describes."""
    for latest in project.config.output.glob("*/latest"):
        if (latest / MANIFEST).exists():
            read_manifest(latest)
            yield from (read_sealed(references_path(project.store.root, latest.parent.name)) or {}).get("results", ())


def _current(builder: Builder, corpus: str) -> Iterator[str]:
    """What the config would use now, such as the shards of a backfill that is not yet published."""
    project = builder.project
    try:
        survey, recipe, config = builder.survey(corpus), project.recipe(corpus), project.config.corpus(corpus)
    except CorpusError as error:
        raise CorpusError(f"Nothing was removed, because it is unclear what {corpus} needs. {error}") from None
    yield f"tokenizers/{recipe.tokenizer_result.key}"
    for partition in project.corpus(corpus).partitions.values():
        files = [
            f for f in partition.files if (corpus, f.name) in survey.needed or (corpus, f.name) in survey.undecided
        ]
        shards = [shard for file in files if (shard := builder.shards.find(corpus, file))]
        yield from (f"tokens/{shard.result.key}" for shard in shards)
        yield from (f"raw/{raw_key(file.content)}" for file in files if not file.is_local)
        yield f"counts/{counts_key(shards)}"
    yield from (f"selections/{key}" for key in survey.stage.results)
    for selection in survey.selections.values():
        yield from (f"histograms/{selection.histogram_key(config.snapshot_every)}", f"origins/{selection.origins_key}")
        yield from (f"pairs/{key}" for key in selection.pair_keys.values())
        yield from (f"exports/{export_key(selection, layout, recipe)}" for layout in config.export)
    yield f"overlaps/{Plan(project, corpus, survey.selections).overlaps_key}"


def _leftovers(project: Project) -> Iterator[Path]:
    store = project.store
    yield from (store.root / "tmp").iterdir()
    for pattern in ("*/.latest.*.tmp", "_store/.*.tmp", "_store/references/.*.tmp", "_store/locks/.probe-*"):
        yield from project.config.output.glob(pattern)
    for path in (store.root / "fingerprints").iterdir():
        memo = read_sealed(path)
        if not (memo and os.path.exists(memo["path"]) and known_hash(store, memo["path"])):
            yield path


def _old_builds(project: Project, keep: int | None) -> Iterator[Path]:
    for corpus in project.config.corpora if keep is not None else ():
        folder = project.config.output / corpus
        builds = [
            done.parent for done in sorted(folder.glob(f"builds/*/{DONE}"), key=lambda done: -done.stat().st_mtime_ns)
        ]
        # The sort is stable, and puts the build that `latest` names first.
        yield from sorted(builds, key=lambda build: build.resolve() != (folder / "latest").resolve())[keep:]


def _source_folders(project: Project) -> set[Path]:
    """Every source file that lies within the output folder, and every folder above it."""
    output, found = project.config.output.resolve(), set()
    for corpus in map(project.corpus, project.config.corpora):
        paths = [Path(file.location) for files in corpus.files.values() for file in files if file.is_local]
        for path in map(Path.resolve, (*paths, *(corpus.tokenizer.files.values() if corpus.tokenizer else ()))):
            if path.is_relative_to(output):
                found |= {path, *path.parents}
    return found


def _freed(paths: list[Path]) -> int:
    files = [file for path in paths for file in ([path / name for name in files_under(path)] or [path])]
    statuses = [file.lstat() for file in files]
    links = Counter(status.st_ino for status in statuses)
    return sum({s.st_ino: s.st_size for s in statuses if links[s.st_ino] >= s.st_nlink}.values())


def _remove(store: Store, paths: dict[str, list[Path]]) -> None:
    for kind, found in paths.items():
        for path in found:
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            elif kind == "leftover":
                shutil.rmtree(path)
            else:
                store.discard(path)
    for lock in (store.root / "locks").iterdir():
        # Listing a corpus takes the pins' lock without sharing the users'.
        if lock.name not in (store.users_lock.name, "pins"):
            lock.unlink()
