"""Which config uses which shards and builds, so that one config's `gc` spares those of the others.

_store/claims/CONFIG/config        the config's path, from the output folder
                     KIND.KEY      an empty file for each download and shard that it has used
                     builds.C.ID   and for its current build of each corpus
"""

import os
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.hashing import key_of
from corpus_assets.store.checksummed import read_checksummed, write_checksummed
from corpus_assets.store.store import Store

FORMAT_VERSION = 1
_OWNER = "config"


@dataclass(frozen=True)
class Claims:
    store: Store
    folder: Path

    @classmethod
    def of(cls, store: Store, config: Path) -> "Claims":
        return cls(store, store.root / "claims" / key_of(_relative(store, config)))

    @classmethod
    def all(cls, store: Store) -> list["Claims"]:
        return [cls(store, folder) for folder in sorted(store.root.glob("claims/*"))]

    @property
    def config(self) -> Path | None:
        owner = read_checksummed(self.folder / _OWNER)
        return Path(os.path.normpath(self.store.root.parent / owner["path"])) if owner else None

    def open(self, config: Path) -> None:
        if not self.store.is_read_only and self.config is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            owner = {"format_version": FORMAT_VERSION, "path": _relative(self.store, config)}
            write_checksummed(self.folder / _OWNER, owner)

    def add(self, kind: str, key: str) -> None:
        if not (self.store.is_read_only or os.path.exists(path := f"{self.folder}/{kind}.{key}")):
            Path(path).touch()

    def move_to_build(self, corpus: str, build: str) -> None:
        self.add("builds", f"{corpus}.{build}")
        for path in self.folder.glob(f"builds.{corpus}.*"):
            if path.suffix != f".{build}":
                path.unlink(missing_ok=True)

    def claimed(self) -> dict[Path, Path]:
        """For each result or build, the file that claims it."""
        found = {}
        for path in self.folder.glob("*.*"):
            kind, *names = path.name.split(".")
            if kind == "builds":
                found[self.store.root.parent / names[0] / kind / names[1]] = path
            else:
                found[self.store.root / kind / names[0]] = path
        return found


def _relative(store: Store, config: Path) -> str:
    """So that a project can move."""
    return os.path.relpath(config, store.root.parent)
