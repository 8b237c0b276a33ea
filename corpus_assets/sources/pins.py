"""`corpora.lock`: for each corpus, the revisions and remote listings that its builds use."""

import fcntl
import json
import os
import time
from collections import ChainMap
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from corpus_assets.disk import locked, replacing
from corpus_assets.errors import CorpusError, refuse_newer
from corpus_assets.hashing import key_of

FORMAT_VERSION = 1
USUAL_CONFIG = "corpora.yaml"
# Longer than a round of scheduled runs can take.
KEEP_COPIES_SECONDS = 30 * 86_400


class NotPinned(Exception):
    """Something has no pin yet, and the lock file is not open for writing."""


class Pins:
    """One corpus's pins, and which of them were asked for."""

    def __init__(self, existing: dict[str, Any], *, may_add: bool) -> None:
        self._existing = existing
        self._may_add = may_add
        self.used: dict[str, Any] = {}

    def get(self, key: str, make: Callable[[], Any], is_usable: Callable[[Any], bool] = lambda _: True) -> Any:
        if key not in self.used:
            is_pinned = key in self._existing and is_usable(self._existing[key])
            if not (is_pinned or self._may_add):
                raise NotPinned
            self.used[key] = self._existing[key] if is_pinned else make()
        return self.used[key]


class LockFile:
    """The configs in a folder share it. Each has an entry of its own for a corpus, and changes no other.

    The entry is `CORPUS` for corpora.yaml, and `CONFIG:CORPUS` for the rest. A config that lacks a pin takes it from
    another's entry for the corpus, so that copying or renaming a config moves nothing.
    """

    def __init__(self, path: Path, guard: Callable[[], Path] | None, config: str) -> None:
        """`guard` gives the file to lock while pinning. Without one, new pins are used and not saved."""
        self._path = path
        self._guard = guard
        self._config = config

    def resolve(self, corpus: str, use: Callable[[Pins], Any], *, refresh: bool) -> Any:
        """Runs `use` on one consistent set of pins, adding and saving any that it lacks. Only a refresh drops any."""
        entry = corpus if self._config == USUAL_CONFIG else f"{self._config}:{corpus}"
        if not refresh:
            entries = self._entries(corpus)
            own = entries.pop(self._config, {})
            # Pins that another config could move must be copied. Those of a config that is gone stay as they are.
            settled = [pins for config, pins in entries.items() if not self._path.with_name(config).exists()]
            try:
                return use(Pins(dict(ChainMap(own, *settled)), may_add=False))
            except NotPinned:
                pass
        with locked(self._guard()) if self._guard else nullcontext():
            entries = self._entries(corpus)
            own = entries.pop(self._config, {})
            pins = Pins({} if refresh else dict(ChainMap(own, *entries.values())), may_add=True)
            resolved = use(pins)
            if self._guard and (kept := pins.used if refresh else own | pins.used) != own:
                self._save(entry, kept)
            return resolved

    def _entries(self, corpus: str) -> dict[str, dict[str, Any]]:
        """By config. The usual one comes first, since version 0.1.0 kept every config's pins there."""
        entries = sorted((entry.rpartition(":"), pins) for entry, pins in self._read().items())
        return {config or USUAL_CONFIG: pins for (config, _, name), pins in entries if name == corpus}

    def _save(self, entry: str, pins: dict[str, Any]) -> None:
        # The guard lies in the output folder, and another config may have another.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            content = {"format_version": FORMAT_VERSION, "corpora": self._read() | {entry: pins}}
            with replacing(self._path) as draft:
                draft.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
        finally:
            os.close(folder)

    def _read(self) -> dict[str, Any]:
        try:
            content = json.loads(self._path.read_bytes())
            refuse_newer(self._path, content["format_version"], FORMAT_VERSION)
            return dict(content["corpora"])
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            raise CorpusError(
                f"{self._path} cannot be read; it may hold a merge conflict. Restore it, or delete it to pin afresh."
            ) from None


def copy_lock(lock: Path, folder: Path) -> str:
    """Returns the copy's name, which follows from its content. Old copies go."""
    content = lock.read_text()
    name = f"{key_of(content)}.lock"
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / name) as draft:
        draft.write_text(content)
    for copy in folder.glob("*.lock"):
        with suppress(FileNotFoundError):
            if copy.stat().st_mtime < time.time() - KEEP_COPIES_SECONDS:
                copy.unlink()
    return name
