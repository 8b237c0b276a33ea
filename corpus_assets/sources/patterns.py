"""Globs applied to names: the same rules for every kind of source, and for `ignore`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import SourceFile, format_of, has_wildcard, scheme_of
from corpus_assets.sources.redaction import public_url

# `_temporary` is where Spark and Hadoop keep the output of attempts that are unfinished or have failed.
_HIDDEN = re.compile(r"(?:^|/)(?:\.|_temporary(?:/|$))")


@dataclass(frozen=True)
class Glob:
    """What is left of a glob at some path. After `**` that can be several things at once."""

    tails: frozenset[tuple[str, ...]]

    @classmethod
    def of(cls, parts: Sequence[str]) -> Self:
        return cls(frozenset(_with_skips((*parts, "*") if parts[-1] == "**" else tuple(parts))))

    def after(self, name: str) -> "Glob":
        tails: list[tuple[str, ...]] = []
        for tail in self.tails:
            if tail and _part_matches(tail[0], name):
                tails += _with_skips(tail if tail[0] == "**" else tail[1:])
        return Glob(frozenset(tails))

    @property
    def is_matched(self) -> bool:
        return () in self.tails

    @property
    def below(self) -> "Glob":
        return Glob(self.tails - {()})

    @property
    def goes_deeper(self) -> bool:
        return any(self.tails)

    @property
    def takes_any_depth(self) -> bool:
        return any(tail[:1] == ("**",) for tail in self.tails)


def _with_skips(tail: tuple[str, ...]) -> list[tuple[str, ...]]:
    """`**` may also stand for no folder at all."""
    return [tail, *_with_skips(tail[1:])] if tail[:1] == ("**",) else [tail]


def _part_matches(part: str, name: str) -> bool:
    return part == name or (fnmatchcase(name, part) and not (has_wildcard(part[:1]) and _HIDDEN.match(name)))


def is_hidden_from(pattern: str, path: str) -> bool:
    """Whether the pattern would reach the path only by taking a hidden name for a wildcard."""
    if not _HIDDEN.search(path):
        return False
    glob = Glob.of(pattern.split("/"))
    for name in path.rstrip("/").split("/"):
        glob = glob.after(name)
    return not glob.is_matched


def walk(
    root: str,
    pattern: str,
    entries: Callable[[str, Glob], Iterable[str]],
    is_folder: Callable[[str], bool] = lambda path: path.endswith("/"),
) -> list[str]:
    """The remote files that match a pattern below `root`, and with a final slash the folders named like such files.

    `entries` gives the paths in a folder, or at any depth below it. Only folders that may hold a match are asked for,
    and each once. fsspec's own walk is of no use here: it passes over a folder that it fails to list.
    """
    glob_regex(pattern)
    visited = set()

    def below(folder: str, glob: Glob) -> Iterator[str]:
        visited.add(folder)
        for path in entries(folder, glob):
            names, left = path.removeprefix(folder).rstrip("/").split("/"), glob
            for depth, name in enumerate(names, 1):
                left = left.after(name)
                if not left.goes_deeper or depth == len(names):
                    break
            reached = folder + "/".join(names[:depth])
            if not left.tails or not name:
                continue
            if depth == len(names) and not is_folder(path):
                if left.is_matched:
                    yield path
            elif left.goes_deeper:
                if f"{reached}/" not in visited:
                    yield from below(f"{reached}/", left)
            elif format_of(name):
                yield f"{reached}/"

    parts = pattern.split("/")
    literal = next(n for n, part in enumerate(parts) if has_wildcard(part))
    start = root + "".join(f"{part}/" for part in parts[:literal])
    return list(dict.fromkeys(below(start, Glob.of(parts[literal:]))))


def glob_regex(pattern: str) -> str:
    # Only remote globs and `ignore` need fsspec, which is slow to import.
    from fsspec.utils import glob_translate

    try:
        return str(glob_translate(pattern))
    except ValueError:
        raise CorpusError(f'"{pattern}": ** must stand alone between slashes, as in **/*.jsonl.') from None


def ignorer(patterns: Sequence[str]) -> Callable[[SourceFile], bool]:
    """A pattern ignores the files whose path ends with it, and a path without wildcards also the folder it names."""
    regexes = []
    # Names hold no credentials, so a URL that has some must count without them too.
    for written in {*patterns, *map(public_url, patterns)}:
        pattern = written if scheme_of(written) else os.path.normpath(os.path.expanduser(written))
        start = "^" if pattern.startswith("/") else "(?:^|/)"
        # `*val*` must not take a folder called "retrieval" with it, so wildcards reach folders only by `/**`.
        regex = re.compile(rf"{start}(?:{glob_regex(pattern)}|{re.escape(pattern.rstrip('/'))}(?:/|\Z))")
        regexes.append((pattern.startswith("/"), regex))
    return lambda file: any(regex.search(file.location if absolute else file.name) for absolute, regex in regexes)
