"""What a stage made: a folder of files, and facts about them."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from corpus_assets.errors import DamagedResult
from corpus_assets.hashing import hash_file

Facts = TypeVar("Facts", covariant=True)

# A file this large that nothing is about to read again need not pass through the page cache.
LARGE_BYTES = 64 << 20


@dataclass(frozen=True)
class Result(Generic[Facts]):
    folder: Path
    facts: Facts
    files: dict[str, tuple[int, str]]
    """Each file's size and hash."""
    seconds: float
    reused: bool
    _checked: set[str] = field(default_factory=set, compare=False)

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def checked(self, name: str, *, for_reading: bool = True) -> Path:
        """The file's path, once its bytes are known to be those that were stored."""
        path = self.folder / name
        if not self.reused or name in self._checked:
            return path
        with suppress(FileNotFoundError):
            if (hash_file if for_reading else hash_output)(path) == self.files[name][1]:
                self._checked.add(name)
                return path
        raise DamagedResult(self.folder)


def hash_output(path: Path) -> str:
    if path.stat().st_size < LARGE_BYTES:
        return hash_file(path)
    from corpus_assets.bulk_io import hash_uncached

    return hash_uncached(path)
