"""A corpus as it stands now: its files, their partitions, and which splits draw on which."""

import re
from dataclasses import dataclass
from functools import cached_property

from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import key_of
from corpus_assets.sources.files import SourceFile
from corpus_assets.sources.listing import identity_of
from corpus_assets.tokenization.locating import Located

# Dagster spends about 10 ms on each partition of each asset, and computes staleness only across fewer than 100.
MOST_SINGLE_FILE_PARTITIONS = 256
GROUPED_PARTITIONS = 64


@dataclass
class Partition:
    key: str
    split: str
    files: list[SourceFile]
    last: int = 0
    """Where its last file stands among those of the split."""


@dataclass(frozen=True)
class Corpus:
    name: str
    config: CorpusConfig
    files: dict[str, list[SourceFile]]
    """For each split that lists files."""
    tokenizer: Located | None
    lists: list[SourceFile]
    """Of `drop`."""
    benchmarks: dict[str, list[SourceFile]]
    """For each split with `decontaminate`."""

    @property
    def every_file(self) -> list[SourceFile]:
        return [file for files in (*self.files.values(), self.lists, *self.benchmarks.values()) for file in files]

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        partitions: dict[str, Partition] = {}
        for split, files in self.files.items():
            is_grouped = len(files) > MOST_SINGLE_FILE_PARTITIONS
            for number, file in enumerate(files):
                key = f"{split}-{_group_of(file) if is_grouped else _short_name(file)}"
                partitions.setdefault(key, Partition(key, split, [])).files.append(file)
                partitions[key].last = number
        is_any_grouped = any(len(files) > MOST_SINGLE_FILE_PARTITIONS for files in self.files.values())
        return dict(sorted(partitions.items())) if is_any_grouped else partitions

    def partition(self, key: str) -> Partition:
        if key not in self.partitions:
            raise CorpusError(
                f'{self.name} has no shard "{key}"; its file may have been deleted. '
                "Reload the definitions, or run `corpus-assets status`, to list the shards."
            )
        return self.partitions[key]

    def readers(self, split: str) -> list[str]:
        """The splits that take documents from the files of `split`."""
        return [split, *self.config.holdouts(split)]


def _short_name(file: SourceFile) -> str:
    # The hash is always there: a key that gained one only on a clash would change when another file arrived.
    stem = re.sub(r"(?i)\.[a-z]+(\.(gz|gzip|zst|zstd))?$", "", file.name.rpartition("/")[2])
    words = re.sub(r"\W+", "_", stem)
    return f"{words[-32:]}-{key_of(file.name)[:6]}"


def _group_of(file: SourceFile) -> str:
    return f"group{int(key_of(file.name), 16) % GROUPED_PARTITIONS:02}"


def refuse_shared_files(files: dict[str, list[SourceFile]]) -> None:
    owners: dict[object, str] = {}
    for split in files if len(files) > 1 else ():
        for file in files[split]:
            owner = owners.setdefault(identity_of(file), split)
            if owner != split:
                raise CorpusError(f'{file.name} is in both "{owner}" and "{split}". Add it to "ignore" in one of them.')
