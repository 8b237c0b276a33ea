"""How a corpus's files differ from those of its latest build."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from corpus_assets.assets.code_versions import code_versions
from corpus_assets.formats.manifest import Manifest
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.builder import open_finder
from corpus_assets.pipeline.inventory import Inventory
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.status import is_published, latest_manifest
from corpus_assets.store.fingerprints import stamp_of

UNCHANGED = "Nothing has changed since the latest build."


@dataclass(frozen=True)
class Changes:
    build: str | None
    """The latest build's ID, if `status` would call it done."""
    summary: str
    files: list[tuple[str, str]] = field(default_factory=list)
    """Each name with what happened to it."""


def inputs_stamp(project: Project, name: str) -> str:
    """Changes when the settings or a file may have. It opens no shard."""
    parts: list[object] = [code_versions(project, name)]
    for corpus in map(project.corpus, project.corpora_behind(name)):
        files = corpus.every_file
        parts.append([(file.name, file.revision, file.content or stamp_of(file.location)) for file in files])
        parts.append(corpus.tokenizer and corpus.tokenizer.commit)
    return key_of(parts)


def build_stamp(project: Project, name: str) -> str:
    """Changes when `latest` moves, or something in it is touched."""
    stamps = []
    for folder, _, names in os.walk(project.latest(name).resolve()):
        with suppress(FileNotFoundError):
            stamps += [(folder, file, stamp_of(Path(folder, file))) for file in names]
    return key_of(sorted(stamps))


def find_changes(project: Project, name: str) -> Changes:
    if (previous := latest_manifest(project, name)) is None:
        return Changes(None, "There is no build yet.")
    with open_finder(project) as finder:
        inventory = Inventory(finder, name)
        if is_published(inventory, previous):
            return Changes(previous["id"], UNCHANGED)
        files = _changed_files(inventory, name, previous)
    if not files:
        return Changes(
            None,
            "The shards are as they were. A setting, list, benchmark or pin has changed, or the store or build has.",
        )
    named = ", ".join(f"{file} ({change})" for file, change in files[:3])
    more = f" and {len(files) - 3:,} more" if files[3:] else ""
    return Changes(None, f"Since the latest build: {named}{more}.", files)


def _changed_files(inventory: Inventory, name: str, previous: Manifest) -> list[tuple[str, str]]:
    finder, project = inventory.finder, inventory.project
    built = {(source["corpus"], source["file"]): source["hash"] for source in previous["sources"]}
    listed = {
        (corpus, file.name): file
        for corpus in project.sources_of(name)
        for files in project.corpus(corpus).files.values()
        for file in files
    }
    finder.hash(listed[key] for key in built.keys() & listed.keys())
    changes = [(key[1], "deleted") for key in built.keys() - listed.keys()]
    changes += [(key[1], "edited") for key in built.keys() & listed.keys() if finder.content(listed[key]) != built[key]]
    for (corpus, _), file in inventory.needed.items():
        # A mixture also needs the files that its sources exclude, and its manifest does not list those.
        if (corpus, file.name) not in built and (corpus == name or not finder.shard(corpus, file)):
            changes.append((file.name, "added"))
    return sorted(changes)
