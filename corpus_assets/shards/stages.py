"""The stages of a shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from corpus_assets.hashing import key_of
from corpus_assets.readers.options import folder_values
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import CountFacts, ShardFacts, TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.stage import Draft, Stage
from corpus_assets.workers.pool import Pool

RAW = "data"
PARTIAL = "partial"
"""The store's folder for unfinished downloads, which outlive their drafts."""


@dataclass(frozen=True)
class Download(Stage[dict[str, None]]):
    kind = "raw"
    file: SourceFile

    @property
    def key(self) -> str:
        # The bytes are the server's, so no version of ours changes them.
        return key_of(self.file.content)

    def make(self, pool: Pool, draft: Draft) -> dict[str, None]:
        from corpus_assets.sources.fetching import fetch

        received = 0

        def advance(count: int) -> None:
            nonlocal received
            pool.check()
            received += count
            pool.progress.reach("download", self.file.name, min(received, self.file.size))

        store = draft.folder.parents[1]
        fetch(self.file, draft.folder / RAW, advance, store / PARTIAL / self.key)
        return {}


@dataclass(frozen=True)
class Tokenize(Stage[ShardFacts]):
    kind = "tokens"
    encoding: Encoding
    file: SourceFile
    content: str
    """The file's hash."""

    @cached_property
    def key(self) -> str:
        encoding, reading, file = self.encoding, self.encoding.reading, self.file
        # Skipping bad records and the size limit only decide whether a file fails, so changing them redoes nothing.
        markers = encoding.markers.before, encoding.markers.after
        common = key_of(self.version, encoding.tokenizer_key, markers, reading.fields, encoding.keep_empty)
        optional = {
            "separator": reading.separator if file.format.layout in ("text", "tar") else None,
            "members": file.declared if file.format.layout == "tar" else None,
            "id": file.folder_value(reading.id_field),
            "label": file.folder_value(reading.source_field),
            "where": reading.where,
            "text": reading.text,
            "transform": reading.transform and reading.transform.key,
            "chat": reading.chat and reading.chat.key,
            "parse_special_tokens": encoding.parses_specials or None,
            "folders": folder_values(file) if reading.is_shaped else None,
        }
        return key_of(common, self.content, file.format, *(item for item in optional.items() if item[1] is not None))

    @property
    def inputs(self) -> list[Download]:
        return [] if self.file.is_local else [Download(self.file)]

    def make(self, pool: Pool, draft: Draft) -> ShardFacts:
        from corpus_assets.shards.tokenize import tokenize_file

        path = Path(self.file.location) if self.file.is_local else draft.inputs.of(Download(self.file)).checked(RAW)
        return tokenize_file(pool, self.encoding, self.file, path, draft)


@dataclass(frozen=True)
class Count(Stage[CountFacts]):
    kind = "counts"
    shards: Sequence[TokenizedShard]

    @cached_property
    def key(self) -> str:
        return key_of(self.version, [(shard.key, shard.file.label) for shard in self.shards])

    def make(self, pool: Pool, draft: Draft) -> CountFacts:
        from corpus_assets.shards.counting import count_shards

        return next(pool.spread(count_shards, [(self.shards,)]))
