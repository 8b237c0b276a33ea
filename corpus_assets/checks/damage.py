"""Builds share files through hard links, so damage to one file reaches every build that has it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from corpus_assets.disk import link, replacing
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import read_manifest
from corpus_assets.store.results import hash_output
from corpus_assets.store.store import Store, files_under


def damaged_links(output: Path, suspects: Iterable[Path]) -> Iterator[tuple[Path, Path, str]]:
    """Each build that has one of these files with other bytes than it should: the build, the file, the right hash."""
    hashes = {path.stat().st_ino: hash_output(path) for path in suspects}
    for build in sorted(output.glob("*/builds/*")) if hashes else ():
        for name in files_under(build):
            if found := hashes.get((build / name).lstat().st_ino):
                with suppress(CorpusError, KeyError):
                    if (expected := read_manifest(build)["outputs"][name]["hash"]) != found:
                        yield build, build / name, expected


def mend_builds(store: Store, sound: Mapping[str, Path]) -> Iterator[str]:
    """Follows up the files that the store has set aside, given sound ones by hash. Says what became of each build."""
    with store.lock("mending"):
        suspects = [*store.damaged.iterdir()]
        for build, path, expected in damaged_links(store.root.parent, suspects):
            if expected in sound:
                with replacing(path) as draft:
                    link(sound[expected], draft)
                yield f"{path} shared a damaged file, and is mended."
            else:
                yield f"{path} shares a damaged file. Do not train on {build}: delete it, or build its recipe again."
        for path in suspects:
            path.unlink()
