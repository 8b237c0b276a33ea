"""A tokenized shard: `tokens.bin`, with markers, and `documents.arrow`, with a row of facts per document."""

from collections.abc import Sequence
from dataclasses import dataclass

from corpus_assets.config import CorpusConfig
from corpus_assets.display import quoted
from corpus_assets.formats.markers import Markers
from corpus_assets.hashing import key_of
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.store import FORMAT_VERSION, Result

TOKENS = "tokens.bin"
TABLE = "documents.arrow"


@dataclass(frozen=True)
class TokenizedShard:
    corpus: str
    file: SourceFile
    content: str
    """The file's hash."""
    result: Result
    markers: Markers
    dtype: str
    eod_id: int | None

    @property
    def key(self) -> str:
        """Version 0.1.0 read no maps, and what it made from the same file must not pass for what is made from this."""
        return key_of(self.result.key, "from_map") if self.result.facts["from_map"] else self.result.key

    @property
    def documents(self) -> int:
        return int(self.result.facts["documents"])

    @property
    def tokens(self) -> int:
        return int(self.result.facts["tokens"])


def counts_key(shards: list[TokenizedShard]) -> str:
    return key_of(FORMAT_VERSION, [(shard.key, shard.file.label) for shard in shards])


def absent_fields(config: CorpusConfig, shards: Sequence[TokenizedShard]) -> dict[str, str]:
    """For each key of the config that names a field which no document has, a message that says so."""
    unlabelled = [shard for shard in shards if shard.file.label is None]
    found = {}
    for key, count, relevant in (("id_field", "ids", shards), ("source_field", "labels", unlabelled)):
        if key in config.model_fields_set and relevant and not any(shard.result.facts[count] for shard in relevant):
            found[key] = f"no document has a value for {quoted([getattr(config, key)])}"
            if fields := relevant[0].result.facts["fields"]:
                found[key] += f"; {relevant[0].file.name} has {quoted(fields)}"
    return found
