"""What a shipped build consists of.

    URL/CORPUS/builds/ID/...          the build's files
                         pushed.json  the receipt: each file's size and hash, and the tag that its copy then had
                         DONE         written once all of those are there and checked
    URL/CORPUS/latest                 "builds/ID", written last

The receipt gives a pull the hashes that the manifest lacks, and spares a repeated push from reading the files again.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypedDict

import msgspec

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError, refuse_newer
from corpus_assets.formats.manifest import (
    CHECKS,
    FORMAT_VERSION,
    MANIFEST,
    PLOTS,
    REPORT,
    TOKENIZER_FOLDER,
    Manifest,
    Output,
    as_json,
    done_text,
)
from corpus_assets.hashing import hash_bytes
from corpus_assets.reports.trainers import trainer_lines

LATEST = "latest"
BUILDS = "builds"
RECEIPT = "pushed.json"
RECEIPT_VERSION = 1
NAME = r"\w[\w.-]*"


class _Checked(TypedDict):
    bytes: Annotated[int, msgspec.Meta(ge=0)]
    hash: Annotated[str, msgspec.Meta(pattern=r"^xxh128:[0-9a-f]{32}\Z")]


class Received(_Checked):
    tag: str


def is_extra(name: str) -> bool:
    """Whether a file that the manifest does not list belongs to the build. A trainer's cache files do not."""
    return name in (MANIFEST, CHECKS, REPORT) or bool(re.fullmatch(f"({TOKENIZER_FOLDER}|{PLOTS})/{NAME}", name))


def output_of(content: bytes) -> Output:
    return {"bytes": len(content), "hash": hash_bytes(content)}


def parse_manifest(content: bytes, where: str) -> Manifest:
    """It may be anyone's, so whatever becomes a path is checked."""
    try:
        manifest: Manifest = json.loads(content)
        refuse_newer(where, manifest["format_version"], FORMAT_VERSION)
        pairs = [pair["prefix"] for split in manifest["splits"].values() for pair in split["pairs"]]
        _refuse_other_names([manifest["corpus"], manifest["id"], *manifest["splits"], *pairs], NAME, where)
        _refuse_other_names(msgspec.convert(manifest["outputs"], dict[str, _Checked]), f"{NAME}(/{NAME})*", where)
        # Better to fail now than after the transfer.
        done_text(manifest), trainer_lines(manifest, Path())
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CorpusError(f"{where} is damaged, or is from a newer corpus-assets. Build or push it again.") from None
    return manifest


def _refuse_other_names(names: Iterable[str], regex: str, where: str) -> None:
    if wrong := [name for name in names if not re.fullmatch(regex, name)]:
        raise CorpusError(
            f"{where} names {quoted(wrong, 3)}, which no build would. It was not followed; check its source."
        )


def receipt_json(files: dict[str, Received]) -> bytes:
    return as_json({"format_version": RECEIPT_VERSION, "files": files})


def parse_receipt(content: bytes, where: str) -> dict[str, Received] | None:
    """None if it is damaged."""
    try:
        receipt = json.loads(content)
        refuse_newer(where, receipt["format_version"], RECEIPT_VERSION)
        return msgspec.convert(receipt["files"], dict[str, Received])
    except (ValueError, KeyError, TypeError):
        return None
