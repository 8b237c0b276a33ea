"""Makes a folder a copy of a pushed build. Files gather in a hidden folder, and move in once all are checked."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from corpus_assets.disk import link, locked, protect, replacing, sync, write_durably
from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import DONE, MANIFEST, Manifest, Output, done_text
from corpus_assets.hashing import key_of
from corpus_assets.shipping.contents import (
    BUILDS,
    LATEST,
    NAME,
    RECEIPT,
    is_extra,
    output_of,
    parse_manifest,
    parse_receipt,
)
from corpus_assets.shipping.place import Place, damaged, open_place, transfers
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.results import hash_output
from corpus_assets.workers.progress import Progress

_STAGING, _LOCK = ".pulling", ".pulling.lock"
# All that a folder may hold before its manifest is in place.
_EARLY = re.compile(rf"{re.escape(_STAGING)}|{re.escape(_LOCK)}|\.{re.escape(MANIFEST)}\.\w+\.tmp|lost\+found")


@dataclass(frozen=True)
class Pulled:
    manifest: Manifest
    files: int
    fetched: int
    fetched_bytes: int


def pull(url: str, folder: Path, progress: Progress) -> Pulled:
    with transfers(progress) as pool:
        place, id = _followed(open_place(url, pool))
        manifest, files = _contents(place)
        if id not in (None, manifest["id"]):
            raise damaged(f"{place.url}/{MANIFEST}")
        _refuse_other_data(folder, manifest)
        folder.mkdir(parents=True, exist_ok=True)
        # The ranks of a run may all pull at once.
        with locked(folder / _LOCK):
            _refuse_other_data(folder, manifest)
            fetched = _fill(place, files, folder)
            write_durably(folder / DONE, done_text(manifest).encode())
            shutil.rmtree(folder / _STAGING, ignore_errors=True)
            # Those who come later find every file in place, so they need not take turns.
            (folder / _LOCK).unlink(missing_ok=True)
    return Pulled(manifest, len(files), len(fetched), sum(file.size for file in fetched))


def _followed(place: Place) -> tuple[Place, str | None]:
    """The build's own place, and its ID if `latest` gave it."""
    parent, _, name = place.url.rpartition("/")
    # With no such file it may be a folder, if a copy has followed the link.
    if name != LATEST or not (target := place.at(parent).latest()):
        return place, None
    if not (found := re.fullmatch(f"{BUILDS}/({NAME})", target)):
        raise CorpusError(
            f"{place.url} names {quoted([target])} in place of {BUILDS}/ID. Name the build, or push again."
        )
    return place.at(parent) / target, found[1]


def _contents(place: Place) -> tuple[Manifest, dict[str, SourceFile]]:
    """Each file's `content` is the hash that it must have, where that is known."""
    there = place.files()
    if DONE not in there or MANIFEST not in there:
        raise CorpusError(
            f"{place.url} is not a finished build. Name URL/CORPUS/{LATEST} or URL/CORPUS/{BUILDS}/ID; "
            "if its push was cut short, push again."
        )
    content = place.read(there[MANIFEST])
    manifest = parse_manifest(content, there[MANIFEST].name)
    if place.read(there[DONE]) != done_text(manifest).encode():
        raise damaged(there[DONE].name)
    expected: dict[str, Output] = {MANIFEST: output_of(content)}
    # A build that another tool copied has no receipt.
    files = {name: file for name, file in there.items() if is_extra(name) and RECEIPT not in there}
    if RECEIPT in there:
        if not (receipt := parse_receipt(place.read(there[RECEIPT]), there[RECEIPT].name)):
            raise damaged(there[RECEIPT].name)
        expected |= {name: entry for name, entry in receipt.items() if is_extra(name)}
    if expected[MANIFEST]["hash"] != output_of(content)["hash"]:
        raise damaged(there[MANIFEST].name)
    for name, output in (manifest["outputs"] | expected).items():
        if name not in there or there[name].size != output["bytes"]:
            raise damaged(f"{place.url}/{name}")
        files[name] = replace(there[name], content=output["hash"])
    return manifest, files


def _refuse_other_data(folder: Path, manifest: Manifest) -> None:
    if not folder.exists() or (folder.is_dir() and all(_EARLY.fullmatch(path.name) for path in folder.iterdir())):
        return
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / MANIFEST).read_bytes())["id"] == manifest["id"]:
            return
    raise CorpusError(f"{folder} holds something other than the build {manifest['id']}. Name a new or empty folder.")


def _fill(place: Place, files: Mapping[str, SourceFile], folder: Path) -> list[SourceFile]:
    """Returns the files that had to be fetched. Those with the same bytes are fetched once, and linked."""
    names_by_content = defaultdict(list)
    for name, file in files.items():
        names_by_content[str(file.content)].append(name)
    wrong: dict[str, Path] = {}
    fetched = []

    def gather(content: str) -> None:
        names, staged = names_by_content[content], folder / _STAGING / key_of(content)
        sound = [name for name in names if _has(folder / name, content)]
        if len(sound) < len(names):
            wrong.update({name: folder / sound[0] if sound else staged for name in names if name not in sound})
        file, position = files[names[0]], 0

        def advance(count: int) -> None:
            nonlocal position
            place.pool.check()
            place.pool.progress.reach("download", content, position := position + count)

        if not sound and not _has(staged, content):
            staged.parent.mkdir(exist_ok=True)
            place.fetch(file, staged, advance)
            protect(staged)
            sync(staged)
            fetched.append(file)
        advance(file.size - position)

    place.pool.progress.expect("download", sum(files[names[0]].size for names in names_by_content.values()))
    place.each(gather, [*names_by_content])
    # The manifest goes first: it shows a later pull that the folder is this build's.
    for name in sorted(wrong, key=lambda name: name != MANIFEST):
        (folder / DONE).unlink(missing_ok=True)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as draft:
            link(wrong[name], draft)
    return fetched


def _has(path: Path, content: str) -> bool:
    return path.is_file() and hash_output(path) == content
