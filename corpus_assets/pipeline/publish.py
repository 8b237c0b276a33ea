"""Links a build's parts into its folder, checks it, and moves `latest` to it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from corpus_assets.checks.checks import Check, FailedChecks
from corpus_assets.checks.damage import mend_builds
from corpus_assets.disk import link, replacing, sync
from corpus_assets.errors import CorpusError, refuse_newer
from corpus_assets.formats.manifest import (
    CHECKS,
    DONE,
    FORMAT_VERSION,
    MANIFEST,
    REPORT,
    Manifest,
    as_json,
    done_text,
    read_manifest,
)
from corpus_assets.hashing import hash_output
from corpus_assets.pipeline.dataset import Dataset, Parts, Plan
from corpus_assets.pipeline.shard_stage import describe_engine, raw_key
from corpus_assets.reports.plot_names import HISTOGRAM, snapshot_name
from corpus_assets.store.checksummed import write_sealed
from corpus_assets.store.fingerprints import fingerprint, remember, stamp_of
from corpus_assets.store.rehash import check_reused
from corpus_assets.store.store import Facts, Result, Store, files_under, move_into_place
from corpus_assets.workers.pool import Pool


def is_whole(store: Store, folder: Path, manifest: Manifest) -> bool:
    """Whether the folder holds this build, unharmed. Its tokens are read only if something has touched them."""
    try:
        return (
            json.loads((folder / MANIFEST).read_bytes()) == manifest
            and (folder / DONE).read_text() == done_text(manifest)
            and bool(_checks_in(json.loads((folder / CHECKS).read_bytes())))
            and all((folder / name).exists() for name in (REPORT, *_plots(manifest)))
            and all(
                fingerprint(store, folder / name, name, hash_output)[1] == output["hash"]
                for name, output in manifest["outputs"].items()
            )
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def find_published(pool: Pool, plan: Plan, parts: Parts, selections: list[Result]) -> Dataset | None:
    manifest = plan.manifest(parts)
    if not is_whole(plan.project.store, plan.folder, manifest):
        if (plan.folder / MANIFEST).exists():
            _refuse_newer_manifest(plan.folder)
        return None
    _finish(pool, plan, parts, selections)
    return Dataset(plan, parts, manifest, _checks_in(json.loads((plan.folder / CHECKS).read_bytes())), reused=True)


def publish(pool: Pool, plan: Plan, parts: Parts, selections: list[Result]) -> Dataset:
    from corpus_assets.checks.verify import check_new_build
    from corpus_assets.reports.page import render_page

    store, outputs, manifest = plan.project.store, plan.outputs(parts), plan.manifest(parts)
    check_reused(pool, outputs.values())
    plots = {
        f"plots/{split}.{name}": (result, name) for split, result in parts.histograms.items() for name in result.files
    }
    with store.scratch() as draft:
        for name, (result, stored) in (outputs | plots).items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            link(result.folder / stored, draft / name)
        scans = {
            prefix: pair.facts["scan"] for merged in parts.merged.values() for prefix, pair in merged.pairs.items()
        }
        checks = check_new_build(draft, manifest, scans, plan.project.config.folder, store)
        if any(check.is_fault for check in checks):
            for result in parts.results:
                store.discard(result.folder)
            raise FailedChecks(checks, store.root / "tokens")
        engines = sorted({describe_engine(shard.result.facts) for shard in plan.shards})
        record = {
            "format_version": FORMAT_VERSION,
            "folder": str(plan.folder),
            "config_folder": str(plan.project.config.folder),
            "engines": engines,
            "checks": [asdict(check) for check in checks],
        }
        page = render_page(manifest, checks, engines, plan.folder, draft)
        written = {
            MANIFEST: as_json(manifest),
            CHECKS: as_json(record),
            REPORT: page,
            DONE: done_text(manifest).encode(),
        }
        for name, content in written.items():
            (draft / name).write_bytes(content)
            sync(draft / name)
        _move_in(pool, plan, draft)
    for name, output in manifest["outputs"].items():
        remember(store, plan.folder / name, stamp_of(plan.folder / name), output["hash"])
    _finish(pool, plan, parts, selections)
    return Dataset(plan, parts, manifest, checks, reused=False)


def references_path(store_root: Path, corpus: str) -> Path:
    return store_root / "references" / corpus


def _checks_in(record: Facts) -> list[Check]:
    return [Check(**check) for check in record["checks"]]


def _plots(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest["splits"].items():
        snapshots = [snapshot_name(snapshot["documents"]) for snapshot in split["snapshots"]]
        yield from (f"plots/{name}.{plot}" for plot in (HISTOGRAM, *snapshots))


def _finish(pool: Pool, plan: Plan, parts: Parts, selections: list[Result]) -> None:
    _make_latest(plan, parts, selections)
    plan.project.claims.move_to_build(plan.corpus, plan.id)
    sound = {result.files[name][1]: plan.folder / path for path, (result, name) in plan.outputs(parts).items()}
    for message in mend_builds(plan.project.store, sound):
        pool.progress.say(message, warning=True)
    for folder in plan.folder.parent.iterdir():
        # An older build may be damaged, or of a newer format.
        with suppress(CorpusError, OSError, ValueError, KeyError, TypeError):
            _follow_move(folder, plan.project.config.folder)


def _follow_move(folder: Path, config_folder: Path) -> None:
    """The report's lines for trainers name the build's folder, so they are written again if it has moved."""
    record = json.loads((folder / CHECKS).read_bytes())
    # Version 0.1.0 recorded only where the config was.
    if record["folder"] == str(folder) if "folder" in record else record["config_folder"] == str(config_folder):
        return
    from corpus_assets.reports.page import render_page

    page = render_page(read_manifest(folder), _checks_in(record), record["engines"], folder, folder)
    record |= {"folder": str(folder), "config_folder": str(config_folder)}
    for name, content in ((REPORT, page), (CHECKS, as_json(record))):
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def _refuse_newer_manifest(folder: Path) -> None:
    with suppress(ValueError, KeyError, TypeError):
        refuse_newer(folder / MANIFEST, json.loads((folder / MANIFEST).read_bytes())["format_version"], FORMAT_VERSION)


def _move_in(pool: Pool, plan: Plan, draft: Path) -> None:
    with plan.project.store.lock(f"builds-{plan.corpus}", pool.check):
        if not plan.folder.exists():
            plan.folder.parent.mkdir(parents=True, exist_ok=True)
            move_into_place(draft, plan.folder)
            sync(plan.project.config.output)
            return
        # File by file, so that `latest` never dangles and a trainer's cache files stay.
        for name in files_under(draft):
            (plan.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(plan.folder / name)
            sync((plan.folder / name).parent)


def _make_latest(plan: Plan, parts: Parts, selections: list[Result]) -> None:
    store, target = plan.project.store, Path("builds", plan.id)
    references = references_path(store.root, plan.corpus)
    if plan.latest.is_symlink() and plan.latest.readlink() == target and references.exists():
        return
    if plan.latest.is_dir() and not plan.latest.is_symlink():
        raise CorpusError(f"{plan.latest} is a folder and should be a link; a copy may have followed it. Remove it.")
    results = [plan.recipe.tokenizer_result, *parts.results, *selections, *(shard.result for shard in plan.shards)]
    names = [f"{result.folder.parent.name}/{result.key}" for result in results]
    names += [f"raw/{raw_key(shard.content)}" for shard in plan.shards if not shard.file.is_local]
    with store.lock(f"builds-{plan.corpus}"):
        with replacing(references) as draft:
            write_sealed(draft, {"results": names})
        # `gc` goes by this time to tell the recent builds from the old.
        os.utime(plan.folder / DONE)
        with replacing(plan.latest) as draft:
            draft.symlink_to(target)
