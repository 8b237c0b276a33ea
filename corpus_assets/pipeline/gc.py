"""Removes what nothing needs any more."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.config import Config
from corpus_assets.disk import locked
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import DONE, MANIFEST, read_manifest
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.inventory import Inventory
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.publish import references_path
from corpus_assets.shards.stages import PARTIAL, Download, Tokenize
from corpus_assets.store.checksummed import read_checksummed
from corpus_assets.store.claims import Claims
from corpus_assets.store.fingerprints import known_hash
from corpus_assets.store.store import RECORD, Store, files_under
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress


@dataclass(frozen=True)
class Garbage:
    paths: dict[str, list[Path]]
    """By kind: "result", "leftover" and "build"."""
    size: int
    """The bytes that removing them frees. A file that a remaining build links to frees none."""
    spared: dict[Path | None, int]
    """For each other config that uses the store, how many results and builds stay for its sake."""


def collect_garbage(
    config: Config, keep_builds: int | None, forget: Sequence[Path], waiting: Callable[[], None], *, dry_run: bool
) -> Garbage:
    """It only reads and deletes, so that it works on a full disk."""
    project = Project(config, is_read_only=True)
    store = project.store
    if not store.users_lock.parent.is_dir():
        return Garbage({}, 0, {})
    store.check_format()
    # Builds share this lock, so none is running while it is held alone.
    with nullcontext() if dry_run else locked(store.users_lock, waiting=waiting):
        forgotten = [Claims.of(store, Path(os.path.abspath(path))) for path in forget]
        for path, claims in zip(forget, forgotten, strict=True):
            if not claims.folder.exists():
                raise CorpusError(f"Nothing was removed: {path} has never used {store.root}.")
        garbage, wanted = _find(project, keep_builds, forgotten)
        if not dry_run:
            _remove(store, garbage.paths)
            for claims in forgotten:
                shutil.rmtree(claims.folder)
            for claimed, claim in project.claims.claimed().items():
                if claimed not in wanted and not config.is_demo:
                    claim.unlink()
        return garbage


def _find(project: Project, keep_builds: int | None, forgotten: list[Claims]) -> tuple[Garbage, set[Path]]:
    """Also returns what this config needs."""
    store, config = project.store, project.config
    with Pool(config.workers, Progress()) as pool:
        finder = Finder(project, pool)
        wanted = {path for corpus in config.corpora for path in _current(finder, corpus)}
    needed = wanted | {store.root / name for name in _published(project)}
    results = [path for path in store.folders() if path not in needed and path.parent.name != PARTIAL]
    if config.is_demo and any(path.parent.name in (Download.kind, Tokenize.kind) for path in results):
        raise CorpusError(
            f"Nothing was removed: there is no corpora.yaml here, and {store.root} holds shards that are not the "
            "demo's. Name their config with --config."
        )
    builds = [build for build in _old_builds(project, keep_builds) if build not in wanted]
    others = [claims for claims in Claims.all(store) if claims not in (project.claims, *forgotten)]
    spared = {claims.config: claims.claimed().keys() & {*results, *builds} for claims in others}
    kept, holding_sources = set().union(*spared.values()), _source_folders(project)
    leftovers = [
        *_leftovers(project),
        *_partial_downloads(store, wanted.union(*(claims.claimed() for claims in others))),
    ]
    paths = {
        kind: sorted(path for path in found if path not in kept and path.resolve() not in holding_sources)
        for kind, found in (("result", results), ("leftover", leftovers), ("build", builds))
    }
    freed = _freed([path for found in paths.values() for path in found])
    return Garbage(paths, freed, {owner: len(theirs) for owner, theirs in spared.items() if theirs}), wanted


def _published(project: Project) -> Iterator[str]:
    """What each `latest` was made from, also for corpora that another config describes."""
    for latest in project.config.output.glob("*/latest"):
        if (latest / MANIFEST).exists():
            read_manifest(latest)
            yield from (read_checksummed(references_path(project.store, latest.parent.name)) or {}).get("results", ())


def _current(finder: Finder, corpus: str) -> Iterator[Path]:
    """What the config would use now, such as the shards of a backfill that is not yet published."""
    try:
        inventory = Inventory(finder, corpus)
        yield from map(finder.store.folder, (finder.project.tokenizer_stage(corpus), *inventory.stages()))
    except CorpusError as error:
        raise CorpusError(f"Nothing was removed, because it is unclear what {corpus} needs. {error}") from None
    if inventory.is_planned:
        yield inventory.plan.folder


def _leftovers(project: Project) -> Iterator[Path]:
    store = project.store
    yield from store.root.glob("tmp/*")
    for pattern in ("*/.latest.*.tmp", "_store/.*.tmp", "_store/references/.*.tmp", "_store/locks/.probe-*"):
        yield from project.config.output.glob(pattern)
    for path in store.root.glob("fingerprints/*"):
        memo = read_checksummed(path)
        if not (memo and os.path.exists(memo["path"]) and known_hash(store, memo["path"])):
            yield path


def _partial_downloads(store: Store, wanted: set[Path]) -> Iterator[Path]:
    """Those that no build would go on with."""
    for path in store.root.glob(f"{PARTIAL}/*"):
        download = store.root / Download.kind / path.name
        if download not in wanted or download.exists():
            yield path


def _old_builds(project: Project, keep: int | None) -> Iterator[Path]:
    for corpus in project.config.corpora if keep is not None else ():
        folder = project.config.output / corpus
        builds = sorted((path.parent for path in folder.glob(f"builds/*/{MANIFEST}")), key=_published_at, reverse=True)
        # The sort is stable, and puts the build that `latest` names first.
        yield from sorted(builds, key=lambda build: build.resolve() != (folder / "latest").resolve())[keep:]


def _published_at(build: Path) -> int:
    """A build that a killed `gc` left without its marker counts as the oldest."""
    return (build / DONE).stat().st_mtime_ns if (build / DONE).exists() else -1


def _source_folders(project: Project) -> set[Path]:
    """Every source file that lies within the output folder, and every folder above it."""
    output, found = project.config.output.resolve(), set()
    for corpus in map(project.corpus, project.config.corpora):
        paths = [Path(file.location) for file in corpus.every_file if file.is_local]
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
    for path in (path for found in paths.values() for path in found):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            continue
        # These go first, so that no one takes half a folder for a whole one.
        for name in (RECORD, DONE):
            (path / name).unlink(missing_ok=True)
        shutil.rmtree(path)
    for path in store.damaged.glob("*"):
        if path.stat().st_nlink == 1:
            path.unlink()
    for lock in (store.root / "locks").iterdir():
        # Listing a corpus takes the pins' lock without sharing the users'.
        if lock.name not in (store.users_lock.name, "pins"):
            lock.unlink()
