"""What a disk says of its room, and whether to believe it."""

import os
from contextlib import suppress
from pathlib import Path

_ELASTIC = ("zfs", "btrfs", "bcachefs", "fuse")


def free_bytes(folder: Path) -> int | None:
    """None if the file system does not say."""
    found = os.statvfs(next(path for path in (folder, *folder.parents) if path.exists()))
    # Root may use the reserve.
    return found.f_frsize * (found.f_bavail if os.geteuid() else found.f_bfree) if found.f_blocks else None


def is_elastic(folder: Path) -> bool:
    """Whether its file system may compress, or make its figures up."""
    with suppress(OSError, ValueError):
        mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_text(errors="replace").splitlines()]
        kinds = {Path(place.replace(r"\040", " ")): kind for place, kind in mounts}
        real = folder.resolve()
        return next((kinds[path] for path in (real, *real.parents) if path in kinds), "").startswith(_ELASTIC)
    return False
