"""Sends a build to `URL/CORPUS/builds/ID`, and then points `URL/CORPUS/latest` at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corpus_assets.display import counted, size
from corpus_assets.errors import CorpusError, TransferError
from corpus_assets.formats.manifest import DONE, MANIFEST, Output, done_text, read_manifest
from corpus_assets.shipping.contents import (
    BUILDS,
    RECEIPT,
    Received,
    is_extra,
    output_of,
    parse_manifest,
    parse_receipt,
    receipt_json,
)
from corpus_assets.shipping.place import Place, open_place, transfers
from corpus_assets.sources.files import SourceFile, scheme_of
from corpus_assets.store.results import hash_output
from corpus_assets.store.store import files_under
from corpus_assets.workers.progress import Progress


@dataclass(frozen=True)
class Pushed:
    url: str
    """Of the build."""
    files: int
    sent: int
    sent_bytes: int
    copied: int
    """Made at the destination, from a file with the same bytes."""

    @property
    def summary(self) -> str:
        kept = self.files - self.sent - self.copied
        return (
            f"Pushed to {self.url}\n  {counted(self.files, 'file')}: {self.sent:,} sent ({size(self.sent_bytes)}), "
            f"{self.copied:,} copied there, {kept:,} there already"
        )


def push(build: Path, url: str, progress: Progress) -> Pushed:
    # Resolved now, so that a `latest` that moves does not mix two builds.
    build = build.resolve()
    read_manifest(build)
    manifest = parse_manifest((build / MANIFEST).read_bytes(), str(build / MANIFEST))
    if not (build / DONE).is_file():
        raise CorpusError(f"{build} is not finished: it has no {DONE}. Build or pull it again.")
    extras = [name for name in files_under(build) if is_extra(name) and name not in manifest["outputs"]]
    files = manifest["outputs"] | {name: output_of((build / name).read_bytes()) for name in extras}
    with transfers(progress) as pool:
        root, target = open_place(url, pool), f"{BUILDS}/{manifest['id']}"
        corpus = root / manifest["corpus"]
        place = corpus / target
        if not scheme_of(url) and Path(place.url).resolve().is_relative_to(build):
            raise CorpusError(f"{url} is where this build lies already. Name another place.")
        root.create()
        there = place.files()
        pushed = _bring_up_to_date(place, there, build, files)
        if place.read(there.get(DONE)) != (done := done_text(manifest).encode()):
            place.write(DONE, done)
        if corpus.latest() != target:
            root.describe(manifest)
            corpus.set_latest(target)
    return pushed


def _bring_up_to_date(
    place: Place, there: Mapping[str, SourceFile], build: Path, files: Mapping[str, Output]
) -> Pushed:
    def received(name: str) -> Received | None:
        if name not in there:
            return None
        return {"bytes": files[name]["bytes"], "hash": files[name]["hash"], "tag": str(there[name].content)}

    def wrong_among(names: Sequence[str]) -> list[str]:
        held = place.each(lambda n: n in there and place.holds(there[n], build / n, files[n]["hash"]), names)
        return [name for name, is_held in zip(names, held, strict=True) if not is_held]

    receipt = parse_receipt(place.read(there.get(RECEIPT)), f"{place.url}/{RECEIPT}") or {}
    unknown = [name for name in files if name not in there or receipt.get(name) != received(name)]
    _refuse_damage(place, build, {name: files[name]["hash"] for name in unknown})
    wanted = wrong_among(unknown)
    first_with = {files[name]["hash"]: name for name in files.keys() - wanted}
    hashes, twins = {}, {}
    for name in wanted:
        if (first := first_with.setdefault(files[name]["hash"], name)) == name:
            hashes[name] = files[name]["hash"]
        else:
            twins[name] = first
    if wanted:
        place.send(build, hashes, twins)
        there = place.files()
        if wrong := wrong_among(wanted):
            raise TransferError(f"{place.url}/{wrong[0]} is not there as it was sent. Push again.")
    if unknown:
        place.write(RECEIPT, receipt_json({name: entry for name in files if (entry := received(name))}))
    return Pushed(place.url, len(files), len(hashes), sum(files[name]["bytes"] for name in hashes), len(twins))


def _refuse_damage(place: Place, build: Path, hashes: Mapping[str, str]) -> None:
    """From here on, copies are compared with these files."""
    wrong = [name for name in hashes if not (build / name).is_file()]
    if not wrong:
        # Links to one file are read once.
        names = [*{((build / name).stat().st_ino, hash): name for name, hash in hashes.items()}.values()]
        found = place.each(lambda name: hash_output(build / name), names)
        wrong = [name for name, hash in zip(names, found, strict=True) if hash != hashes[name]]
    if wrong:
        raise CorpusError(f"{build / wrong[0]} is missing or does not match the manifest. Build or pull it again.")
