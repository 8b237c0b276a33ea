"""The checks on a build or a bare pair. Publishing and `corpus-assets verify` run the same ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus_assets.checks.checks import Check, Findings, read_record
from corpus_assets.checks.damage import damaged_links
from corpus_assets.checks.inspection import inspect_pair, mask_problem
from corpus_assets.checks.reencode import SourceFinder, check_sources
from corpus_assets.display import counted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import (
    DONE,
    Manifest,
    PairEntry,
    Split,
    done_text,
    origins_name,
    read_manifest,
    summed,
    trained_tokens,
)
from corpus_assets.formats.markers import Markers
from corpus_assets.formats.megatron import Index, check_index, read_index
from corpus_assets.reports.notes import unended_turns
from corpus_assets.rows.transform import Transform
from corpus_assets.store.results import hash_output
from corpus_assets.store.store import STORE_NAME, Store


def verify_build(folder: Path, transforms: Sequence[Transform] = ()) -> list[Check]:
    manifest = read_manifest(folder)
    markers, eod_id = Markers.of(manifest), manifest["tokenizer"]["eod_id"]
    config_folder = Path.cwd()
    with suppress(OSError, ValueError, KeyError):
        config_folder = Path(read_record(folder).config_folder)
    finder = SourceFinder(config_folder, Store(folder.resolve().parent.parent.parent / STORE_NAME), transforms)
    checks = _check_build(
        folder,
        manifest,
        lambda index, pair: inspect_pair(index, markers, eod_id, pair["truncated"]),
        lambda name: hash_output(folder / name),
        lambda: check_sources(folder, manifest, finder, thorough=True),
    )
    return [_with_others_reached(check, folder, manifest) for check in checks]


def _with_others_reached(check: Check, folder: Path, manifest: Manifest) -> Check:
    if check.name != "hashes" or check.passed:
        return check
    shared = [path for name in manifest["outputs"] if (path := folder / name).is_file() and path.stat().st_nlink > 1]
    builds = {build for build, _, _ in damaged_links(folder.resolve().parent.parent.parent, shared)}
    if others := sorted(map(str, builds - {folder.resolve()})):
        return replace(check, detail=f"{check.detail}. These builds share the damage: {', '.join(others)}")
    return check


def check_new_build(
    folder: Path,
    manifest: Manifest,
    findings: dict[str, Findings],
    config_folder: Path,
    store: Store,
    transforms: Sequence[Transform] = (),
) -> list[Check]:
    """Each pair was inspected when it was merged, and the caller has checked the hashes of the files that it reused."""
    return _check_build(
        folder,
        manifest,
        lambda _, pair: findings[pair["prefix"]],
        lambda name: str(manifest["outputs"][name]["hash"]),
        lambda: check_sources(folder, manifest, SourceFinder(config_folder, store, transforms), thorough=False),
        is_published=False,
    )


def verify_pair(prefix: Path, vocab_size: int | None, eod_id: int | None, markers: Markers) -> list[Check]:
    try:
        check_index(index := read_index(prefix))
    except CorpusError as error:
        return [Check("index", False, str(error))]
    found = inspect_pair(index, markers, eod_id)
    sizes = f"{counted(index.boundaries.count - 1, 'document')}, {counted(index.tokens.count, 'token')}, {index.dtype}"
    vocabulary = _verdict(
        "vocabulary", _foreign_ids(prefix.name, found, vocab_size), f"the largest id is {found['largest_id']:,}"
    )
    if vocab_size is None and vocabulary.passed:
        vocabulary = Check("vocabulary", None, f"{vocabulary.detail}; give --vocab-size to check it")
    marked = _verdict("markers", _misplaced_markers(prefix.name, found, 0), "one EOD per document, in its place")
    return [
        Check("index", True, sizes),
        vocabulary,
        marked if markers.count else Check("markers", None, "give --eod-id to check them"),
    ]


def _check_build(
    folder: Path,
    manifest: Manifest,
    findings_of: Callable[[Index, PairEntry], Findings],
    hash_of: Callable[[str], str],
    sample_sources: Callable[[], Check],
    *,
    is_published: bool = True,
) -> list[Check]:
    problems: dict[str, list[str]] = {name: [] for name in ("index", "vocabulary", "markers", "counts", "hashes")}
    if masked := [split for split in manifest["splits"].values() if "trained_tokens" in split]:
        problems["masks"] = []
    vocab_size, hashes, in_text = manifest["tokenizer"]["vocab_size"], {}, 0
    for name, split in manifest["splits"].items():
        problems["counts"] += _unbalanced(folder, name, split)
        for pair in split["pairs"]:
            prefix = pair["prefix"]
            try:
                check_index(index := read_index(folder / prefix))
            except CorpusError as error:
                problems["index"].append(str(error))
                continue
            if index.dtype != manifest["dtype"]:
                problems["index"].append(f"{prefix}.idx says {index.dtype}, and the manifest {manifest['dtype']}")
            if (index.sizes.count, index.tokens.count) != (pair["documents"], pair["tokens"]):
                problems["counts"].append(
                    f"{prefix} holds {index.sizes.count:,} documents, {index.tokens.count:,} tokens"
                )
            found = findings_of(index, pair)
            hashes[f"{prefix}.bin"] = found["hash"]
            in_text += found["eod_in_text"]
            problems["vocabulary"] += _foreign_ids(prefix, found, vocab_size)
            problems["markers"] += _misplaced_markers(prefix, found, pair["eod_in_text"])
            if "trained_tokens" in split and (
                problem := mask_problem(index, pair["trained_tokens"], pair["truncated"])
            ):
                problems["masks"].append(problem)
    if is_published and (not (folder / DONE).exists() or (folder / DONE).read_bytes() != done_text(manifest).encode()):
        problems["counts"].append(f"{DONE} is missing or differs from the manifest")
    for name, output in manifest["outputs"].items():
        if not (folder / name).is_file():
            problems["hashes"].append(f"{name} is missing")
        elif (folder / name).stat().st_size != output["bytes"] or (hashes.get(name) or hash_of(name)) != output["hash"]:
            problems["hashes"].append(f"{name} has changed")
    pairs = sum(len(split["pairs"]) for split in manifest["splits"].values())
    marked = "every document has its markers" if Markers.of(manifest).count else "this recipe adds none"
    if any("markers" in source for source in manifest["sources"]):
        marked = "they differ by source, so only the sampled documents show them"
    if in_text:
        inside = (
            "the chat template or the text has the EOD id" if masked else "the tokenizer also made the EOD id from text"
        )
        marked += f"; {inside} {counted(in_text, 'time')}"
    totals = summed(masked)
    trained = f"{trained_tokens(totals):,} of {counted(totals['tokens'], 'token')} are trained on"
    details = {
        "index": counted(pairs, "pair"),
        "vocabulary": f"all ids are below {vocab_size:,}",
        "markers": marked,
        "masks": "; ".join([trained, *unended_turns(manifest)]),
        "counts": "rows, documents and tokens add up",
        "hashes": counted(len(manifest["outputs"]), "file"),
    }
    checks = [_verdict(name, problems[name], details[name]) for name in problems]
    if problems["index"]:
        unread = "not all pairs could be read"
        checks = [
            Check(c.name, None, unread) if c.passed and c.name in ("vocabulary", "markers", "masks") else c
            for c in checks
        ]
        return [*checks, Check("sources", None, unread), _overlap(manifest)]
    return [*checks, sample_sources(), _overlap(manifest)]


def _verdict(name: str, problems: list[str], detail: str) -> Check:
    return Check(name, not problems, "; ".join(problems[:10]) or detail)


def _foreign_ids(prefix: str, found: Findings, vocab_size: int | None) -> list[str]:
    outside = [id for id in (found["least_id"], found["largest_id"]) if id < 0 or (vocab_size and id >= vocab_size)]
    return [f"{prefix}.bin holds the id {id:,}, which is outside the vocabulary" for id in outside]


def _misplaced_markers(prefix: str, found: Findings, expected_in_text: int) -> list[str]:
    problems = []
    if found["unmarked"]:
        count = counted(found["unmarked"], "document")
        problems.append(
            f"{prefix} has {count} without a marker in its place, the first being number {found['first_unmarked']:,}"
        )
    if found["eod_in_text"] != expected_in_text:
        problems.append(
            f"{prefix} has {counted(found['eod_in_text'], 'EOD id')} inside documents, not {expected_in_text:,}"
        )
    return problems


def _unbalanced(folder: Path, name: str, split: Split) -> list[str]:
    sums = {
        "documents in its pairs": (sum(pair["documents"] for pair in split["pairs"]), split["documents"]),
        "tokens in its pairs": (sum(pair["tokens"] for pair in split["pairs"]), split["tokens"]),
        "tokens by source": (sum(split["tokens_by_source"].values()), split["tokens"]),
    }
    if "trained_tokens" in split:
        sums["trained tokens in its pairs"] = (
            sum(p["trained_tokens"] for p in split["pairs"]),
            split["trained_tokens"],
        )
    if split["rows_read"] is not None:
        sums["documents and dropped rows"] = (split["documents"] + sum(split["dropped"].values()), split["rows_read"])
    try:
        sums[f"rows in {origins_name(name)}"] = (
            pq.read_metadata(folder / origins_name(name)).num_rows,
            split["documents"],
        )
    except (OSError, pa.ArrowException):
        return [f"{origins_name(name)} cannot be read"]
    return [f"{name} has {found:,} {what}, not {wanted:,}" for what, (found, wanted) in sums.items() if found != wanted]


def _overlap(manifest: Manifest) -> Check:
    compared = {name: split for name, split in manifest["splits"].items() if "overlap" in split}
    findings = []
    for name, split in compared.items():
        if count := split["overlap"]["documents"]:
            others = " and ".join(other for other, shared in split["overlap"]["by_split"].items() if shared)
            example = split["overlap"]["examples"][0]
            findings.append(
                f"{count:,} of the {split['documents']:,} documents in {name} ({count / split['documents']:.2%}) "
                f"are also in {others}, such as {example['file']} row {example['row']:,}, which is "
                f'{example["also_in"]["file"]} row {example["also_in"]["row"]:,}. Add "exclude: [{name}]" to {others}'
            )
    if not compared:
        return Check("overlap", None, "there is no validation split")
    return _verdict("overlap", findings, f"no document of {' or '.join(compared)} is in another split")
