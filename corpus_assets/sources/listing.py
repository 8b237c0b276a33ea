"""Turns a split's globs into its files, in the order that fixes the order of its documents."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import KNOWN_ENDINGS, SourceFile, format_of, scheme_of
from corpus_assets.sources.hub_address import parse_hub_url
from corpus_assets.sources.local import list_local
from corpus_assets.sources.patterns import ignorer
from corpus_assets.sources.pins import Pins
from corpus_assets.sources.redaction import public_url
from corpus_assets.sources.stdlib import list_stdlib

Listing = tuple[list[SourceFile], bool]

# What Spark, the Hub and `datasets` leave beside the shards in a folder.
_BESIDE_SHARDS = re.compile(
    r"(readme|license|licence|notice)(\.md|\.txt)?|dataset_infos?\.json|"
    r"_(success|(common_)?metadata|(started|committed)_.*)|.*\.crc",
    re.IGNORECASE,
)
_BESIDE_ARROW = re.compile(r"(dataset_dict|state)\.json|cache-\w+\.arrow")


def list_files(
    globs: Iterable[tuple[str, str | None]], ignore: Sequence[str], folder: Path, output: Path | None, pins: Pins
) -> list[SourceFile]:
    """Each glob comes with the label that it gives its files, if any."""
    is_ignored = ignorer(ignore)
    # A link such as `current -> v2` beside its target would otherwise bring every file in twice.
    real_folder = functools.cache(os.path.realpath)
    listed: dict[str, SourceFile] = {}
    for glob, label in globs:
        shown = public_url(glob)
        found, is_folder = _list(glob, folder, output, pins)
        if not found:
            start = "" if scheme_of(shown) or os.path.isabs(shown) else f" Relative paths start at {folder}."
            start += " If it is newer than the pinned revision, run `build --refresh`." * (scheme_of(shown) == "hf")
            raise CorpusError(f'"{shown}" matches no file. Correct the path or glob.{start}')
        files = [file for file in found if not is_ignored(file)]
        if is_folder:
            files = _shards_of_folder(shown, files)
        if not files and not any(map(is_ignored, found)):
            raise CorpusError(f'"{shown}" holds no data files. Correct the path.')
        for file in sorted(files, key=lambda file: _natural_order(file.name)):
            if format_of(file.name) is None:
                raise CorpusError(
                    f"{file.name}: its ending names no format that can be read ({KNOWN_ENDINGS}). "
                    "Convert it to JSONL or Parquet, rename it, or ignore it."
                )
            parent, name = os.path.split(file.location)
            identity = os.path.join(real_folder(parent), name) if file.is_local else file.name
            if identity in listed:
                raise CorpusError(f"{file.name} is listed twice, first as {listed[identity].name}. Narrow the globs.")
            listed[identity] = file if label is None else replace(file, label=label)
    if not listed:
        raise CorpusError("every file is ignored. Loosen the globs to ignore.")
    return list(listed.values())


def _natural_order(name: str) -> tuple[list[list[int | str]], str]:
    parts = [re.split(r"([0-9]+)", part) for part in name.split("/")]
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(part)] for part in parts], name


def _shards_of_folder(shown: str, files: list[SourceFile]) -> list[SourceFile]:
    def is_text(file: SourceFile) -> bool:
        return (found := format_of(file.name)) is not None and found.layout == "text"

    # A local glob has left out hidden files already.
    files = [file for file in files if file.is_local or "/." not in file.name.removeprefix(shown.rstrip("/"))]
    has_arrow = any(file.name.endswith(".arrow") for file in files)
    shards = [
        file
        for file in files
        for name in [file.name.rpartition("/")[2]]
        if not (_BESIDE_SHARDS.fullmatch(name) or (has_arrow and _BESIDE_ARROW.fullmatch(name)))
    ]
    if all(is_text(file) for file in shards):
        return [file for file in files if is_text(file)]
    if notes := [file.name for file in shards if is_text(file)]:
        raise CorpusError(
            f'"{shown}" holds both text files ({quoted(notes, 3)}) and others, so it is unclear which are data. '
            "Use globs such as FOLDER/*.jsonl, or ignore some."
        )
    return shards


def _list(pattern: str, folder: Path, output: Path | None, pins: Pins) -> Listing:
    match scheme_of(pattern):
        case None:
            return list_local(pattern, folder, output)
        case "stdlib":
            return list_stdlib(pattern), False
        case "hf":
            address = parse_hub_url(pattern)
            commit = pins.commit("dataset", address.repo, address.revision)

            def from_hub() -> Listing:
                from corpus_assets.sources.hub import list_hub

                return list_hub(address, commit)

            return _pinned(f"hf://datasets/{address.repo}@{commit}/{address.path}", pattern, commit, pins, from_hub)
        case "s3" | "gs" | "http" | "https":

            def from_store() -> Listing:
                from corpus_assets.sources.objects import list_objects

                return list_objects(pattern)

            return _pinned(public_url(pattern), pattern, None, pins, from_store)
        case other:
            raise CorpusError(f"{other}:// is not supported. Use a path, hf://, s3://, gs://, http:// or https://.")


def _pinned(key: str, pattern: str, revision: str | None, pins: Pins, make: Callable[[], Listing]) -> Listing:
    def as_pin() -> dict[str, Any]:
        files, is_folder = make()
        return {"folder": is_folder, "files": {file.name: f"{file.size} {file.content}" for file in files}}

    pin = pins.get(key, as_pin)
    # Credentials are never pinned: they come from the config each time.
    user = re.match(r"\w+://([^/]*@)", pattern)
    files = []
    for name, facts in pin["files"].items():
        size, content = facts.split(" ")
        location = pattern if name == key and not revision else name.replace("://", f"://{user[1] if user else ''}", 1)
        files.append(SourceFile(name, location, int(size), content, revision))
    return files, pin["folder"]
