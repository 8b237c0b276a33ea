"""The store: results under keys that say what determines their bytes. It decides what is done.

    OUTPUT/_store/format.json
                  KIND/KEY/      one result: its files, and result.json with their sizes, their hashes and its facts
                  tmp/           results in the making; each appears by one rename, once it is on the disk
                  damaged/       files of discarded results that builds still share
                  locks/

Locks only save repeated work. If two processes do make one result, one rename wins and the other's is dropped.
"""

import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets.disk import lock_file, locked, protect, replacing, sync, try_lock
from corpus_assets.errors import CorpusError, refuse_newer
from corpus_assets.hashing import hash_file
from corpus_assets.store.checksummed import read_checksummed, write_checksummed
from corpus_assets.store.results import Facts, Result
from corpus_assets.store.stage import Draft, Results, Stage
from corpus_assets.workers.pool import Pool

FORMAT_VERSION = 1
STORE_NAME = "_store"
RECORD = "result.json"
_HOUSEKEEPING = ("tmp", "damaged", "locks", "fingerprints", "references", "claims")


@dataclass(frozen=True)
class Store:
    root: Path
    is_read_only: bool = False
    """Then what must be made in order to look, such as a prepared tokenizer, goes to a temporary folder."""

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="corpus-assets-")

    @cached_property
    def _writable(self) -> "Store":
        if not self.is_read_only:
            return self
        store = Store(Path(self._temporary.name))
        store.create()
        return store

    @property
    def damaged(self) -> Path:
        return self.root / "damaged"

    def check_format(self) -> None:
        path = self.root / "format.json"
        try:
            refuse_newer(self.root, json.loads(path.read_bytes())["format_version"], FORMAT_VERSION)
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError):
            raise CorpusError(f"{path} is damaged. Delete it; the results beside it are checked one by one.") from None

    def create(self) -> None:
        self.check_format()
        if self.is_read_only:
            return
        for name in _HOUSEKEEPING:
            (self.root / name).mkdir(parents=True, exist_ok=True)
        if not (self.root / "format.json").exists():
            with replacing(self.root / "format.json") as draft:
                draft.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
            sync(self.root.parent)

    @property
    def users_lock(self) -> Path:
        """Shared by all who use the store. Whoever holds it alone may delete."""
        return self.root / "locks" / "users"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.create()
        if self.is_read_only:
            yield
            return
        with lock_file(self.users_lock) as descriptor:
            if try_lock(descriptor):
                for leftover in (self.root / "tmp").iterdir():
                    shutil.rmtree(leftover, ignore_errors=True)
        with locked(self.users_lock, shared=True):
            yield

    def folder(self, stage: Stage[Any]) -> Path:
        return self.root.joinpath(stage.kind, stage.key)

    def folders(self) -> list[Path]:
        """Of all results, whole or not."""
        return [path for path in self.root.glob(f"*/{'[0-9a-f]' * 32}") if path.parent.name not in _HOUSEKEEPING]

    def get(self, stage: Stage[Facts]) -> Result[Facts] | None:
        """None unless the result is whole. Its bytes are checked later, by whoever reads them."""
        folder = self.folder(stage)
        record = read_checksummed(folder / RECORD)
        if record is None:
            return None
        refuse_newer(folder, record["format_version"], FORMAT_VERSION)
        try:
            is_whole = all(os.stat(f"{folder}/{name}").st_size == size for name, (size, _) in record["files"].items())
        except FileNotFoundError:
            return None
        return Result(folder, record["facts"], record["files"], record["seconds"], reused=True) if is_whole else None

    def ensure(self, stage: Stage[Facts], pool: Pool, inputs: Results | None = None) -> Result[Facts]:
        if found := self.get(stage):
            return found
        store = self._writable
        with store.lock(f"{stage.kind}-{stage.key}", pool.check):
            return store.get(stage) or store._make(stage, pool, inputs or Results())

    def amend(self, result: Result[Facts]) -> Result[Facts]:
        """Stores the result's facts in place of those it had."""
        if not self.is_read_only:
            with self.scratch() as scratch:
                _write_record(scratch, result)
                (scratch / RECORD).replace(result.folder / RECORD)
        return result

    @contextmanager
    def lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        with locked(self._writable.root.joinpath("locks", name), waiting=waiting):
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Not mkdtemp, whose folders only their owner may enter: these become results and builds.
        folder = self._writable.root.joinpath("tmp", secrets.token_hex(12))
        folder.mkdir()
        try:
            yield folder
        finally:
            if folder.exists():
                shutil.rmtree(folder, ignore_errors=True)

    def discard(self, folder: Path) -> None:
        """Removes a folder in one step, so that no one finds half of it."""
        if folder.exists() and not self.is_read_only:
            with self.scratch() as scratch, suppress(FileNotFoundError):
                discarded = folder.rename(scratch / "discarded")
                for path in (discarded / name for name in files_under(discarded)):
                    if path.stat().st_nlink > 1:
                        path.rename(self.damaged / secrets.token_hex(12))

    def _make(self, stage: Stage[Facts], pool: Pool, inputs: Results) -> Result[Facts]:
        folder = self.folder(stage)
        with self.scratch() as scratch:
            draft = Draft(scratch, inputs)
            facts = stage.make(pool, draft)
            files = {}
            for name in files_under(scratch):
                if name not in draft.hashes:
                    draft.hashes[name] = hash_file(scratch / name)
                    sync(scratch / name)
                protect(scratch / name)
                files[name] = ((scratch / name).stat().st_size, draft.hashes[name])
            result = Result(folder, facts, files, time.monotonic() - draft.started, reused=False)
            _write_record(scratch, result)
            if found := self.get(stage):
                return found
            self.discard(folder)
            move_into_place(scratch, folder)
        return result


def _write_record(folder: Path, result: Result[Any]) -> None:
    record = {"format_version": FORMAT_VERSION, "files": result.files, "seconds": result.seconds, "facts": result.facts}
    write_checksummed(folder / RECORD, record)
    sync(folder / RECORD)


def is_writable(root: Path) -> bool:
    return os.access(next(path for path in (root / "locks", root, *root.parents) if path.exists()), os.W_OK)


def files_under(folder: Path) -> list[str]:
    skip = len(str(folder)) + 1
    return sorted(f"{parent}/{name}"[skip:] for parent, _, names in os.walk(folder) for name in names)


def move_into_place(draft: Path, target: Path) -> None:
    """The draft's files must be on the disk already."""
    for parent, _, _ in os.walk(draft):
        sync(Path(parent))
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        sync(target.parent.parent)
    draft.rename(target)
    sync(target.parent)
