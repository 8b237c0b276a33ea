"""Files on this machine. They are read where they are."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import CHECKS, DONE, MANIFEST, ORIGINS, TOKENIZER_FOLDER
from corpus_assets.sources.files import Listing, SourceFile, format_of, has_wildcard
from corpus_assets.sources.patterns import Glob

# Links can make exponentially many routes to a folder. Each route is walked, since `ignore` may leave out all but one.
MOST_ROUTES = 16

Visit = tuple[int, int, Glob]
"""A folder's device and inode, which are the same by every route, and what is sought in it."""


def list_local(pattern: str, folder: Path, output: Path | None, is_ignored: Callable[[SourceFile], bool]) -> Listing:
    parts = Path(os.path.expanduser(pattern)).parts
    # What exists is taken literally, so that brackets in a real name are not read as a glob.
    literal = max(n for n in range(len(parts) + 1) if not n or os.path.lexists(folder.joinpath(*parts[:n])))
    written, wild = Path(*parts[:literal]), parts[literal:]
    root = folder / written
    is_folder = not wild and root.is_dir()
    walk = _Walk(output, is_ignored)
    if is_folder or has_wildcard("/".join(wild)):
        walk.visit(str(written), str(root), Glob.of(wild or ["**"]))
    elif not wild:
        walk.visit(str(written), str(root), Glob(frozenset([()])))
    return Listing(walk.files, is_folder)


class _Walk:
    """Unlike `glob`, it passes over nothing that it fails to read."""

    def __init__(self, output: Path | None, is_ignored: Callable[[SourceFile], bool]) -> None:
        self.files: list[SourceFile] = []
        self._output, self._is_ignored = output, is_ignored
        self._route: dict[Visit, str] = {}
        self._visits: Counter[Visit] = Counter()
        self._fruitless: set[Visit] = set()

    def visit(self, name: str, location: str, glob: Glob) -> None:
        try:
            status = os.stat(location)
            if not stat.S_ISDIR(status.st_mode):
                if glob.is_matched and stat.S_ISREG(status.st_mode):
                    self._add(name, location, status.st_size)
                elif glob.is_matched and format_of(name):
                    self._refuse(name, location, "this is not a regular file. Save its data to one")
                return
            if glob.is_matched and format_of(name):
                self._add(f"{name}/", f"{location}/", 0)
            visit = status.st_dev, status.st_ino, glob.below
            if glob.goes_deeper and visit not in self._fruitless:
                self._enter(name, location, glob, visit)
        except PermissionError:
            self._refuse(name, location, "this cannot be read. Check its permissions and its folder's")
        except OSError as error:
            if not os.path.islink(location):
                self._refuse(name, location, f"{error.strerror}. Check its disk")
            elif not self._is_our_latest(location):
                self._refuse(name, location, f"{error.strerror}. Mend or remove this link")

    def _enter(self, name: str, location: str, glob: Glob, visit: Visit) -> None:
        self._visits[visit] += 1
        with os.scandir(location) as scan:
            entries = {entry.name: entry for entry in scan}
        if visit in self._route:
            self._refuse(name, location, f'a link leads from here back to "{self._route[visit]}". Remove that link')
        elif self._visits[visit] > MOST_ROUTES:
            self._refuse(name, location, f"links reach this folder in over {MOST_ROUTES} ways. Remove some")
        elif not entries and os.path.islink(location):
            self._refuse(name, location, "this link leads to an empty folder. Mount its disk, or remove it")
        elif self._route and _is_store_or_build(location, set(entries)):
            # A glob that reaches over an output folder must not feed builds back in.
            self._fruitless.add(visit)
        else:
            found, self._route[visit] = len(self.files), name
            start = "" if name == "." else os.path.join(name, "")
            for child, entry in sorted(entries.items()):
                left = glob.after(child)
                if left.is_matched or (left.goes_deeper and (entry.is_symlink() or entry.is_dir())):
                    self.visit(start + child, entry.path, left)
            del self._route[visit]
            if len(self.files) == found:
                self._fruitless.add(visit)

    def _add(self, name: str, location: str, size: int) -> None:
        self.files.append(SourceFile(name.encode(errors="backslashreplace").decode(), location, size))

    def _refuse(self, name: str, location: str, problem: str) -> None:
        if not any(self._is_ignored(SourceFile(name + end, location + end, 0)) for end in ("", "/")):
            raise CorpusError(f'{name}: {problem}. To go on without it, add it to "ignore".')

    def _is_our_latest(self, link: str) -> bool:
        """Its build may have been deleted, and the next one mends it."""
        is_in_corpus = Path(os.path.normpath(link)).parent.parent == self._output
        return is_in_corpus and bool(re.fullmatch(r"builds/[0-9a-f]{16}", os.readlink(link)))


def _is_store_or_build(folder: str, names: set[str]) -> bool:
    """No one file decides, since a damaged store or build is still not data."""
    if names >= {"tokens", "locks", "fingerprints"} or names >= {"tokens", "tokenizers", "format.json"}:
        return True
    if names.isdisjoint((MANIFEST, CHECKS, DONE)):
        return False
    has_origins = any(name.endswith(f".{ORIGINS}") for name in names)
    has_tokenizer = os.path.exists(os.path.join(folder, TOKENIZER_FOLDER, "description.json"))
    return has_tokenizer or (has_origins and CHECKS in names)
