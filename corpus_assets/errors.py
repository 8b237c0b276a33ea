"""Errors whose message is meant for the user."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.display import redact

Flags = Mapping[str, str]
"""What a command without a config has in place of each key."""


@dataclass(frozen=True)
class Key:
    """A key of the config, in a message."""

    name: str
    value: str | None = None

    def worded(self, flags: Flags | None) -> str:
        setting = self.name if self.value is None else f"{self.name}: {self.value}"
        if flags and setting in flags:
            return flags[setting]
        if flags and self.name in flags:
            return flags[self.name] if self.value is None else f"{flags[self.name]} {self.value}"
        return setting


@dataclass(frozen=True)
class Place:
    """Where in the config the cause lies, at the start of a message."""

    config: str
    key: str

    def worded(self, flags: Flags | None) -> str:
        return f"{self.config}: corpora.{self.key}: " if flags is None else ""


class CorpusError(Exception):
    """Says where, what, and what to do. Commands print it without a traceback. Its arguments are its parts."""

    def __str__(self) -> str:
        return self.worded(None)

    def worded(self, flags: Flags | None) -> str:
        parts = (part.worded(flags) if isinstance(part, Key | Place) else str(part) for part in self.args)
        # Messages quote the config and other libraries, and either may hold a signed URL.
        return redact("".join(parts))


class TransferError(CorpusError):
    """A remote call failed in a way that may pass."""


class DamagedResult(CorpusError):
    """A stored result no longer has the bytes it was stored with. The builder discards it and makes it again."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder = folder

    def worded(self, flags: Flags | None) -> str:
        return f"{self.folder}: this stored result does not match its hash, even when made again. Check the disk."


def explained(error: BaseException, flags: Flags | None = None) -> str:
    """Each library words a full disk in its own way, and none says what to do."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{os.strerror(error.errno)}. Make room on the disk that the output goes to, then run again."
    return error.worded(flags) if isinstance(error, CorpusError) else redact(str(error))


def refuse_newer(what: Path | str, found: int, supported: int) -> None:
    if found > supported:
        raise CorpusError(
            f"{what}: format version {found} is newer than this corpus-assets reads ({supported}). "
            "Upgrade corpus-assets."
        )
