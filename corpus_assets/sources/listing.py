"""Turns a split's globs into its files, in the order that fixes the order of its documents."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError, Key
from corpus_assets.sources.files import Listing, SourceFile, format_of, has_wildcard, known_endings, scheme_of
from corpus_assets.sources.local import list_local
from corpus_assets.sources.patterns import ignorer, is_hidden_from
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.redaction import public_url, refuse_unparsable
from corpus_assets.sources.schemes import scheme_for
from corpus_assets.sources.sidecars import is_sidecar

_WEB_ARCHIVE = re.compile(r"\.(warc|wet|wat|arc|wacz)(\.(gz|zst|xz|bz2))?\Z", re.IGNORECASE)


def list_files(
    globs: Iterable[tuple[str, str | None]],
    ignore: Sequence[str],
    folder: Path,
    output: Path | None,
    pins: Pins,
    declared: str | None = None,
) -> list[SourceFile]:
    """Each glob comes with the label that it gives its files, if any. `declared` is the config's `format`."""
    is_ignored = ignorer(ignore)
    listed: dict[object, SourceFile] = {}
    matched: list[SourceFile] = []
    for glob, label in globs:
        shown = public_url(glob)
        found, is_folder = _list_url(glob, pins) if scheme_of(glob) else list_local(glob, folder, output, is_ignored)
        if not found:
            raise CorpusError(f'"{shown}" matches no file. Correct the path or glob.{_where_it_looked(glob, folder)}')
        matched += found
        candidates = [file for file in found if not (file.name.endswith("/") or is_ignored(file))]
        files = _data_among(candidates, shown, is_folder, declared)
        if len(candidates) == len(found) and not files:
            raise CorpusError(f'"{shown}" holds no data files. Correct the path.')
        for file in sorted(files, key=lambda file: _natural_order(file.name)):
            _refuse_unreadable(file.name, declared)
            if (identity := identity_of(file)) in listed:
                raise CorpusError(
                    f"{file.name} is listed twice, first as {listed[identity].name}. Narrow the globs, or ignore one."
                )
            listed[identity] = replace(file, label=label, declared=declared) if declared or label is not None else file
    _refuse_unread([file.name for file in matched if file.name.endswith("/") and not is_ignored(file)], matched)
    if not listed:
        raise CorpusError("every file is ignored. Loosen the globs to ignore.")
    return list(listed.values())


def identity_of(file: SourceFile) -> object:
    """The same for a file and every link to it."""
    if not file.is_local:
        return file.name
    status = os.stat(file.location)
    return status.st_dev, status.st_ino


def _refuse_unreadable(name: str, declared: str | None) -> None:
    if _WEB_ARCHIVE.search(name):
        raise CorpusError(
            f"{name}: this is a web archive, and corpus-assets does not extract text from crawls. "
            "Write the text to JSONL or Parquet first, with a tool such as datatrove."
        )
    if format_of(name, declared):
        return
    if not format_of(name, declared or "text"):
        raise CorpusError(f"{name}: Parquet and Arrow files cannot be read through compression. Decompress it.")
    raise CorpusError(
        f"{name}: its ending names no format that can be read ({known_endings()}). If it is one of these, set ",
        Key("format"),
        ". If it is not data, leave it out with ",
        Key("ignore"),
        ".",
    )


def _where_it_looked(glob: str, folder: Path) -> str:
    if scheme_of(glob) == "hf":
        return " If it is newer than the pinned revision, run `build --refresh`."
    return "" if scheme_of(glob) or os.path.isabs(glob) else f" Relative paths start at {folder}."


def _natural_order(name: str) -> tuple[list[list[int | str]], str]:
    parts = [re.split(r"([0-9]+)", part) for part in name.split("/")]
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(part)] for part in parts], name


def _data_among(files: list[SourceFile], shown: str, is_folder: bool, declared: str | None) -> list[SourceFile]:
    # A glob that spells out how a name starts, such as `**/README*`, asks for those very files.
    if not (is_folder or has_wildcard(shown.rstrip("/").rpartition("/")[2][:1])):
        return files
    has_arrow = any(file.name.endswith(".arrow") for file in files)
    shards = [file for file in files if not is_sidecar(file.name, among_text=declared == "text", among_arrow=has_arrow)]
    # Scripts that lie beside nothing were meant as data.
    shards = shards or [file for file in files if not is_sidecar(file.name, among_text=True, among_arrow=has_arrow)]
    layouts = {file.name: found.layout for file in shards if is_folder and (found := format_of(file.name, declared))}
    # Text files may be notes on the others, and the others may have been unpacked from the archives.
    for layout, kind in (("text", "text files"), ("tar", "archives")):
        names = [name for name in layouts if layouts[name] == layout]
        if 0 < len(names) < len(shards):
            raise CorpusError(
                f'"{shown}" holds both {kind} ({quoted(names, 3)}) and others, so it is unclear which are data. '
                "Use globs such as FOLDER/*.jsonl, or ignore some."
            )
    return shards


def _refuse_unread(folders: list[str], matched: list[SourceFile]) -> None:
    """Spark writes a folder under the name of a file."""
    if folders:
        names = (file.name.rstrip("/") for file in matched)
        read = {name[: slash.end()] for name in names for slash in re.finditer("/", name)}
        if unread := set(folders) - read:
            raise CorpusError(
                f"{min(unread)[:-1]} is a folder, so this glob would leave its data out. List it, or use **."
            )


def _list_url(pattern: str, pins: Pins) -> Listing:
    scheme = scheme_for(pattern)
    refuse_unparsable(pattern)
    if scheme.address is None:
        return scheme.client().list_url(pattern, None)
    key, glob, revision = scheme.address(pattern, pins)

    def as_pin() -> dict[str, Any]:
        files, is_folder = scheme.client().list_url(pattern, revision)
        return {"folder": is_folder, "files": {file.name: f"{file.size} {file.content}" for file in files}}

    # Version 0.1.0 pinned the asterisks that the Hub shows for a gated repo's hashes.
    pin = pins.get(key, as_pin, is_usable=lambda pin: not any(facts.endswith("*") for facts in pin["files"].values()))
    if pin["folder"]:
        glob = f"{glob.rstrip('/')}/**"
    # Credentials are never pinned: they come from the config each time.
    user = re.match(r"\w+://([^/]*@)", pattern)
    files = []
    for name, facts in pin["files"].items():
        size, content = facts.split(" ")
        location = pattern if name == key and not revision else name.replace("://", f"://{user[1] if user else ''}", 1)
        if not is_hidden_from(glob, name):
            files.append(SourceFile(name, location, int(size), content, revision))
    return Listing(files, pin["folder"])
