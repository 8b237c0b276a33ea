"""Durable writes and file locks."""

import errno
import fcntl
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_POLL_SECONDS = 0.05


def sync_descriptor(descriptor: int) -> None:
    # On macOS, fsync leaves the bytes in the drive's own cache.
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Network file systems have only fsync.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def sync(path: Path) -> None:
    """Puts a file's bytes, or a folder's entries, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a name to write under. If the block succeeds, that file takes the place of `path` in one step."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield draft
        if durable and not draft.is_symlink():
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def lock_file(path: Path) -> Iterator[int]:
    """A descriptor to lock. Closing it frees the lock, and so does the death of the process."""
    # NFS grants shared locks only to readers and exclusive locks only to writers.
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, *, shared: bool = False, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds a lock. It polls, so that `waiting` can give up by raising."""
    with lock_file(path) as descriptor:
        while not try_lock(descriptor, shared=shared):
            waiting()
            time.sleep(LOCK_POLL_SECONDS)
        yield


def protect(path: Path) -> None:
    """Builds share stored files, so an edit to one would reach them all."""
    mode = stat.S_IMODE(path.stat().st_mode)
    # Another user's file, or a file system without modes.
    with suppress(PermissionError):
        if mode & 0o222:
            path.chmod(mode & ~0o222)


def link(stored: Path, target: Path) -> None:
    try:
        os.link(stored, target)
    except PermissionError:
        # Linux lets only its owner link to a file that is read-only.
        shutil.copyfile(stored, target)
        sync(target)
    protect(target)
