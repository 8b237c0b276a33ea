"""Links a build's parts into its folder, checks it, and moves `latest` to it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpus_assets.checks.checks import Check, Record, read_record
from corpus_assets.checks.damage import mend_builds
from corpus_assets.disk import replacing, sync
from corpus_assets.errors import CorpusError, refuse_newer
from corpus_assets.formats.manifest import (
    DONE,
    FORMAT_VERSION,
    MANIFEST,
    PLOTS,
    REPORT,
    TOKENIZER_FOLDER,
    Manifest,
    done_text,
    read_manifest,
)
from corpus_assets.pipeline.manifest import describe_build
from corpus_assets.pipeline.plan import Plan
from corpus_assets.reports.plot_names import HISTOGRAM, snapshot_name
from corpus_assets.store.checksummed import write_checksummed
from corpus_assets.store.fingerprints import fingerprint, remember, stamp_of
from corpus_assets.store.results import hash_output
from corpus_assets.store.stage import Results, Stage
from corpus_assets.store.store import Store, files_under, move_into_place
from corpus_assets.workers.pool import Pool


@dataclass(frozen=True)
class Dataset:
    plan: Plan
    results: Results
    manifest: Manifest
    checks: list[Check]
    reused: bool


def publish(pool: Pool, plan: Plan, stages: Sequence[Stage[Any]], results: Results) -> Dataset:
    store, tokenizer = plan.project.store, plan.encoding.tokenizer_result
    files = {
        name: (results.of(stage), stored)
        for stage in stages
        for name, stored in stage.published(results.of(stage)).items()
    }
    files |= {f"{TOKENIZER_FOLDER}/{name}": (tokenizer, name) for name in tokenizer.files}
    manifest = describe_build(plan, results, files)
    is_there = is_whole(store, plan.folder, manifest)
    if not is_there:
        from corpus_assets.pipeline.assembly import assemble

        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            found = json.loads((plan.folder / MANIFEST).read_bytes())["format_version"]
            refuse_newer(plan.folder / MANIFEST, found, FORMAT_VERSION)
        with store.scratch() as draft:
            assemble(pool, plan, manifest, files, results, draft)
            _move_in(pool, plan, draft)
        for name, output in manifest["outputs"].items():
            remember(store, plan.folder / name, stamp_of(plan.folder / name), output["hash"])
    _make_latest(plan, stages)
    plan.project.claims.move_to_build(plan.corpus, plan.id)
    sound = {output["hash"]: plan.folder / name for name, output in manifest["outputs"].items()}
    for message in mend_builds(store, sound):
        pool.progress.say(message, warning=True)
    for folder in plan.folder.parent.iterdir():
        # An older build may be damaged, or of a newer format.
        with suppress(CorpusError, OSError, ValueError, LookupError, TypeError, OverflowError):
            _follow_move(folder, plan.project.config.folder)
    return Dataset(plan, results, manifest, read_record(plan.folder).checks, reused=is_there)


def is_whole(store: Store, folder: Path, manifest: Manifest) -> bool:
    """Whether the folder holds this build, unharmed. Its tokens are read only if something has touched them."""
    try:
        return (
            json.loads((folder / MANIFEST).read_bytes()) == manifest
            and (folder / DONE).read_text() == done_text(manifest)
            and bool(read_record(folder).checks)
            and all((folder / name).exists() for name in (REPORT, *_plots(manifest)))
            and all(
                fingerprint(store, folder / name, name, hash_output)[1] == output["hash"]
                for name, output in manifest["outputs"].items()
            )
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def references_path(store: Store, corpus: str) -> Path:
    """Lists the results that the corpus's `latest` was made from."""
    return store.root / "references" / corpus


def _plots(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest["splits"].items():
        snapshots = [snapshot_name(snapshot["documents"]) for snapshot in split["snapshots"]]
        yield from (f"{PLOTS}/{name}.{plot}" for plot in (HISTOGRAM, *snapshots))


def _move_in(pool: Pool, plan: Plan, draft: Path) -> None:
    with plan.project.store.lock(f"builds-{plan.corpus}", pool.check):
        if not plan.folder.exists():
            move_into_place(draft, plan.folder)
            sync(plan.project.config.output)
            return
        # File by file, so that `latest` never dangles and a trainer's cache files stay.
        for name in files_under(draft):
            (plan.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(plan.folder / name)
            sync((plan.folder / name).parent)


def _make_latest(plan: Plan, stages: Sequence[Stage[Any]]) -> None:
    store, target = plan.project.store, Path("builds", plan.id)
    references = references_path(store, plan.corpus)
    if plan.latest.is_symlink() and plan.latest.readlink() == target and references.exists():
        return
    if plan.latest.is_dir() and not plan.latest.is_symlink():
        raise CorpusError(f"{plan.latest} is a folder and should be a link; a copy may have followed it. Remove it.")
    used = [plan.project.tokenizer_stage(plan.corpus), *stages]
    with store.lock(f"builds-{plan.corpus}"):
        with replacing(references) as draft:
            write_checksummed(draft, {"results": [each.name for stage in used for each in (stage, *stage.inputs)]})
        # `gc` goes by this time to tell the recent builds from the old.
        os.utime(plan.folder / DONE)
        with replacing(plan.latest) as draft:
            draft.symlink_to(target)


def _follow_move(folder: Path, config_folder: Path) -> None:
    """The report's lines for trainers name the build's folder, so they are written again if it has moved."""
    record = read_record(folder)
    # Version 0.1.0 recorded only where the config was.
    if record.folder == str(folder) if record.folder else record.config_folder == str(config_folder):
        return
    from corpus_assets.pipeline.assembly import write_report

    moved = Record(str(folder), str(config_folder), record.engines, record.checks)
    write_report(read_manifest(folder), moved, folder)
