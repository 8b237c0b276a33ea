"""Errors whose message is meant for the user."""

import errno
import os
from pathlib import Path

from corpus_assets.display import redact


class CorpusError(Exception):
    """Says where, what, and what to do. Commands print it without a traceback."""

    def __str__(self) -> str:
        # Messages quote the config and other libraries, and either may hold a signed URL.
        return redact(super().__str__())


class TransferError(CorpusError):
    """A remote call failed in a way that may pass."""


class DamagedResult(CorpusError):
    """A stored result no longer has the bytes it was stored with. The builder discards it and makes it again."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder = folder

    def __str__(self) -> str:
        return f"{self.folder}: this stored result does not match its hash, even when made again. Check the disk."


def explained(error: BaseException) -> str:
    """Each library words a full disk in its own way, and none says what to do."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{os.strerror(error.errno)}. Make room on the disk that the output goes to, then run again."
    return redact(str(error))


def refuse_newer(what: Path, found: int, supported: int) -> None:
    if found > supported:
        raise CorpusError(
            f"{what}: format version {found} is newer than this corpus-assets reads ({supported}). "
            "Upgrade corpus-assets."
        )
