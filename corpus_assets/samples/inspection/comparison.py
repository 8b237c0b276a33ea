"""How one build differs from another. docs/inspecting.md describes each field."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NotRequired, TypedDict, get_args

from corpus_assets.arrays import Array
from corpus_assets.display import shortened
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import Manifest, Output
from corpus_assets.samples.inspection.documents import read_documents, reading
from corpus_assets.samples.pairs import Build
from corpus_assets.workers.progress import Progress

By = Literal["tokens", "origin", "text"]
_Pass = By | Literal["mask"]
# About what one core and a plain disk do.
_BYTES_PER_SECOND, _DOCUMENTS_PER_SECOND = 1e9, 3e6
_EXCERPT = 200
_SAME = {
    "tokens": "Documents are the same if they have the same token ids, without markers.",
    "origin": "Documents are the same if they come from the same row of a file with the same content; "
    "their text is not compared.",
    "text": "Documents are the same if they decode to the same text.",
}


class Change(TypedDict):
    old: Any
    new: Any


class SplitDifference(TypedDict):
    added: int
    removed: int
    kept: int
    same_order: bool | None
    tokens: Change
    tokens_by_source: dict[str, Change]
    examples: dict[str, list[dict[str, Any]]]
    trained_tokens: NotRequired[Change]
    mask_changed: NotRequired[int]


class Difference(TypedDict):
    old: str
    new: str
    by: By
    compared: str
    recipe: dict[str, Change]
    files: dict[str, list[str]]
    splits: dict[str, SplitDifference]


def diff(
    old: Build, new: Build, *, by: By | None = None, examples: int = 3, progress: Progress | None = None
) -> Difference:
    """By default, documents are compared by their tokens, or by their origin if the tokenizers differ."""
    before, after = old.manifest, new.manifest
    by = by or ("tokens" if _share_tokenizer(before, after) else "origin")
    if by not in get_args(By):
        raise CorpusError(f"Documents are compared by tokens, origin or text, and not by {by!r}.")
    if by == "tokens" and not _share_tokenizer(before, after):
        raise CorpusError("These builds have different tokenizers, so ids do not compare. Compare by origin or text.")
    progress = progress or Progress()
    progress.expect("compare", _costs(old, new, by)[0])
    return {
        "old": str(old.folder),
        "new": str(new.folder),
        "by": by,
        "compared": _statement(before, after, by),
        "recipe": _changes(_settings(before), _settings(after)),
        "files": changed_files(before, after),
        "splits": {split: _split(old, new, split, by, examples, progress) for split in _splits(old, new)},
    }


def affordable_way(old: Build, new: Build, seconds: float) -> By | None:
    """The best way to compare them that is expected to take no longer."""
    ways: list[By] = ["tokens", "origin"] if _share_tokenizer(old.manifest, new.manifest) else ["origin"]
    for by in ways:
        size, documents = _costs(old, new, by)
        if size / _BYTES_PER_SECOND + documents / _DOCUMENTS_PER_SECOND <= seconds:
            return by
    return None


def _costs(old: Build, new: Build, by: By) -> tuple[int, int]:
    """The bytes and the documents that `diff` goes through."""
    reads = [
        (_size(build, split, way), _facts(build, split)["documents"])
        for split in _splits(old, new)
        for way in _passes(old, new, split, by)
        for build in (old, new)
    ]
    return sum(size for size, _ in reads), sum(documents for _, documents in reads)


def _share_tokenizer(old: Manifest, new: Manifest) -> bool:
    return old["tokenizer"]["hash"] == new["tokenizer"]["hash"]


def changed_files(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    before, after = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for hashes, manifest in ((before, old), (after, new)):
        for source in manifest["sources"]:
            hashes[source["file"]].add(source["hash"])
    return {
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "changed": sorted(file for file in before.keys() & after.keys() if before[file] != after[file]),
    }


def _statement(old: Manifest, new: Manifest, by: By) -> str:
    differing = {
        "tokenizers": not _share_tokenizer(old, new),
        "markers": old["markers"] != new["markers"],
        "dtypes": old["dtype"] != new["dtype"],
    }
    statement = "".join(f"The {name} differ. " for name, differs in differing.items() if differs) + _SAME[by]
    if by == "origin" and changed_files(old, new)["changed"]:
        statement += " So all documents of a changed file count as removed and added."
    return statement


def _settings(manifest: Manifest) -> dict[str, Any]:
    """The recipe, and the content of what it only names."""
    benchmarks = [found for split in manifest["splits"].values() for found in split.get("contamination", ())]
    lists = [manifest["drop"]] if "drop" in manifest else []
    resolved = {
        "tokenizer": {key: manifest["tokenizer"].get(key) for key in ("revision", "hash")},
        "dtype": manifest["dtype"],
        "markers": manifest["markers"],
        "transform": sorted({source["transform"] for source in manifest["sources"] if "transform" in source}),
        "chat_template": {
            f"{corpus}.{name}": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
            for corpus, chat in manifest.get("chats", {}).items()
            for name, text in chat["templates"].items()
        },
        "drop": {file["file"]: file["hash"] for found in lists for file in found["files"]},
        "decontaminate": {file["file"]: file["hash"] for found in benchmarks for file in found["files"]},
    }
    return dict(_flat({**manifest["recipe"], "mixed": manifest["mixed_recipes"], "resolved": resolved}))


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Change]:
    return {key: {"old": old.get(key), "new": new.get(key)} for key in old | new if old.get(key) != new.get(key)}


def _split(old: Build, new: Build, split: str, by: By, examples: int, progress: Progress) -> SplitDifference:
    # It needs xxhash, which a reader of builds need not have.
    from corpus_assets.samples.inspection.multisets import Matching, match

    before, after = (_facts(build, split) for build in (old, new))
    matchings = []
    for way in _passes(old, new, split, by):
        old_keys, new_keys = (_keys(build, split, way, progress) for build in (old, new))
        matchings.append(match(old_keys, new_keys, before["documents"] + after["documents"], examples))
    matchings = matchings or [Matching.of_equals(after["documents"], examples)]
    found = matchings[0]
    by_source = before["tokens_by_source"], after["tokens_by_source"]
    difference: SplitDifference = {
        "added": after["documents"] - found.kept,
        "removed": before["documents"] - found.kept,
        "kept": found.kept,
        "same_order": found.same_order,
        "tokens": {"old": before["tokens"], "new": after["tokens"]},
        "tokens_by_source": {
            label: {"old": by_source[0].get(label, 0), "new": by_source[1].get(label, 0)}
            for label in by_source[0] | by_source[1]
        },
        "examples": {
            name: _examples(old if name == "removed" else new, split, numbers)
            for name, numbers in found.examples.items()
        },
    }
    if _has_masks(old, new, split):
        trained = [sum(pair.get("trained_tokens", pair["tokens"]) for pair in f["pairs"]) for f in (before, after)]
        difference["trained_tokens"] = {"old": trained[0], "new": trained[1]}
        if by == "tokens":
            difference["mask_changed"] = found.kept - matchings[-1].kept
    return difference


def _splits(old: Build, new: Build) -> list[str]:
    return [*dict.fromkeys(old.splits + new.splits)]


def _facts(build: Build, split: str) -> Mapping[str, Any]:
    return build.manifest["splits"].get(split) or {"documents": 0, "tokens": 0, "tokens_by_source": {}, "pairs": []}


def _has_masks(old: Build, new: Build, split: str) -> bool:
    return any("trained_tokens" in pair for build in (old, new) for pair in _facts(build, split)["pairs"])


def _files(build: Build, split: str, endings: tuple[str, ...] = (".bin", ".idx", ".mask", ".parquet")) -> list[Output]:
    outputs = build.manifest["outputs"]
    return [outputs[name] for name in outputs if name.startswith(f"{split}.") and name.endswith(endings)]


def _passes(old: Build, new: Build, split: str, by: By) -> list[_Pass]:
    """None are needed for a split that is the same, byte for byte."""
    if _share_tokenizer(old.manifest, new.manifest) and _files(old, split) == _files(new, split):
        return []
    return [by, "mask"] if by == "tokens" and _has_masks(old, new, split) else [by]


def _size(build: Build, split: str, way: _Pass) -> int:
    endings = {"origin": (".parquet",), "mask": (".bin", ".idx", ".mask")}.get(way, (".bin", ".idx"))
    return sum(file["bytes"] for file in _files(build, split, endings))


def _keys(build: Build, split: str, way: _Pass, progress: Progress) -> Iterator[Array]:
    from corpus_assets.samples.inspection.keys import origin_keys, text_keys, token_keys

    if way in ("tokens", "mask"):
        parts = token_keys(build, split, with_mask=way == "mask")
    else:
        parts = (origin_keys if way == "origin" else text_keys)(build, split)
    size, documents, done = _size(build, split, way), _facts(build, split)["documents"], 0
    with reading(build):
        for keys in parts if documents else ():
            yield keys
            done += len(keys)
            progress.reach("compare", f"{build.folder / split} {way}", size * done // documents)


def _examples(build: Build, split: str, numbers: list[int]) -> list[dict[str, Any]]:
    documents = read_documents(build, split, numbers) if numbers else ()
    return [document.place | {"text": shortened(document.text, _EXCERPT)} for document in documents]
