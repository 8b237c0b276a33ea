"""A folder on a file system. A build that is pushed there lies as it would in an output folder."""

import os
from glob import iglob
from pathlib import Path

from corpus_assets.disk import protect, replacing, sync, write_durably
from corpus_assets.hashing import hash_file, key_of
from corpus_assets.shipping.contents import LATEST
from corpus_assets.shipping.place import Place
from corpus_assets.sources.fetching import fetch
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import stamp_of
from corpus_assets.workers.pool import Pool


class Folder(Place):
    def __init__(self, url: str, pool: Pool) -> None:
        super().__init__(os.path.abspath(os.path.expanduser(url)), pool)

    def files(self, glob: str = "**") -> dict[str, SourceFile]:
        return {name: file for name in iglob(glob, root_dir=self.url, recursive=True) if (file := self.file(name))}

    def file(self, name: str) -> SourceFile | None:
        if not (path := Path(self.url, name)).is_file():
            return None
        return SourceFile(str(path), str(path), path.stat().st_size, f"etag:{key_of(stamp_of(path))}")

    def latest(self) -> str:
        path = Path(self.url, LATEST)
        return str(path.readlink()) if path.is_symlink() else super().latest()

    def create(self) -> None:
        self.call(lambda: os.makedirs(self.url, exist_ok=True))

    def upload(self, path: Path, name: str, hash: str) -> None:
        target, position = self._target(name), 0

        def advance(count: int) -> None:
            nonlocal position
            self.reach(name, position := position + count)

        source = SourceFile(str(path), str(path), path.stat().st_size, hash)
        fetch(source, target, advance, target.with_name(f".{target.name}.partial"))
        protect(target)
        sync(target)
        sync(target.parent)

    def copy(self, existing: str, name: str) -> None:
        path = Path(self.url, existing)
        try:
            with replacing(self._target(name)) as draft:
                os.link(path, draft)
        except OSError:
            # A mounted bucket has no links, hard or symbolic.
            self.upload(path, name, hash_file(path))

    def write(self, name: str, content: bytes) -> None:
        write_durably(self._target(name), content)

    def set_latest(self, target: str) -> None:
        try:
            with replacing(self._target(LATEST)) as draft:
                draft.symlink_to(target)
        except OSError:
            super().set_latest(target)

    def _target(self, name: str) -> Path:
        path = Path(self.url, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


PLACE = Folder
