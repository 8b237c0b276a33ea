"""A tokenized shard: `tokens.bin`, with markers, and `documents.arrow`, with a row of facts per document.

A large file that several processes read has further parts: `tokens.1.bin`, `documents.1.arrow` and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired

from corpus_assets.config import CorpusConfig
from corpus_assets.display import counted, found_names, quoted
from corpus_assets.formats.manifest import Amounts, Totals
from corpus_assets.hashing import key_of
from corpus_assets.readers.options import folder_values
from corpus_assets.reports.notes import describe_engine
from corpus_assets.shards.encoding import Encoding
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.results import Result

TOKENS = "tokens.bin"
TABLE = "documents.arrow"


def part_name(name: str, number: int) -> str:
    return name.replace(".", f".{number}.") if number else name


class ShardFacts(Amounts):
    rows: int
    dropped: dict[str, int]
    surrogates_replaced: int
    bad_records: list[tuple[int, str]]
    largest_bytes: int
    ids: int
    labels: int
    """How many documents have one."""
    fields: list[str]
    from_map: bool
    engine: str
    why_not_fast: str | None
    diverted: int
    spelling_specials: NotRequired[int]
    """Documents whose text spells a special token. Older stores did not count them."""
    unended: NotRequired[int]
    lacking: NotRequired[dict[str, list[str]]]
    """For each of `where`, `text` and `transform`, the fields that it names and no row has."""


class CountFacts(Totals):
    rows: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class TokenizedShard:
    corpus: str
    file: SourceFile
    content: str
    """The file's hash."""
    result: Result[ShardFacts]
    encoding: Encoding

    @property
    def key(self) -> str:
        """Version 0.1.0 read no maps, and what it made from the same file must not pass for what is made from this."""
        return key_of(self.result.key, "from_map") if self.result.facts["from_map"] else self.result.key

    @property
    def parts(self) -> int:
        return len(self.result.files) // 2

    @property
    def documents(self) -> int:
        return self.result.facts["documents"]

    @property
    def tokens(self) -> int:
        return self.result.facts["tokens"]

    @property
    def has_masks(self) -> bool:
        return "trained_tokens" in self.result.facts

    @property
    def engine(self) -> str:
        return describe_engine(self.result.facts["engine"], self.result.facts["why_not_fast"])


def special_text(shards: Sequence[TokenizedShard]) -> tuple[int, int]:
    """How many documents spell a special token, and how many were looked at."""
    known = [shard.result.facts for shard in shards if "spelling_specials" in shard.result.facts]
    return sum(facts["spelling_specials"] for facts in known), sum(facts["documents"] for facts in known)


def describe_special_text(shards: Sequence[TokenizedShard]) -> str:
    spelling, looked_at = special_text(shards)
    parsed, _ = special_text([shard for shard in shards if shard.encoding.parses_specials])
    words = f"{spelling:,} of {counted(looked_at, 'document')} spell a special token"
    if 0 < parsed < spelling:
        words += f"; in {parsed:,} it became the token, and in the others it stayed text"
    elif spelling:
        words += ", which became the token" if parsed else ", which stayed text (see parse_special_tokens)"
    if uncounted := sum(shard.documents for shard in shards) - looked_at:
        older = f"not counted in {counted(uncounted, 'document')} that an earlier version tokenized"
        return f"{words}; {older}" if looked_at else older
    return words


def unknown_columns(shards: Sequence[TokenizedShard]) -> dict[str, str]:
    """A message for each of `where`, `text` and `transform` that names a field which no row of these shards has."""
    filled, found = [shard for shard in shards if shard.result.facts["rows"]], {}
    lacking = [shard.result.facts.get("lacking", {}) for shard in filled]
    for key, fields in lacking[0].items() if filled else ():
        if unknown := [field for field in fields if all(field in other.get(key, ()) for other in lacking)]:
            found[key] = no_such_columns(unknown, filled[0].file, filled[0].result.facts["fields"])
    return found


def no_such_columns(unknown: list[str], file: SourceFile, fields: list[str]) -> str:
    found = found_names([*fields, *folder_values(file)])
    return f"no row has {quoted(unknown)}; {file.name} has {found or 'no fields'}"


def absent_fields(config: CorpusConfig, shards: Sequence[TokenizedShard]) -> dict[str, str]:
    """For each key of the config that names a field which no document has, a message that says so."""
    unlabelled = [shard for shard in shards if shard.file.label is None]
    ids, labels = sum(s.result.facts["ids"] for s in shards), sum(s.result.facts["labels"] for s in unlabelled)
    found = unknown_columns(shards)
    for key, count, relevant in (("id_field", ids, shards), ("source_field", labels, unlabelled)):
        if key in config.model_fields_set and relevant and not count:
            found[key] = f"no document has a value for {quoted([getattr(config, key)])}"
            if fields := relevant[0].result.facts["fields"]:
                found[key] += f"; {relevant[0].file.name} has {found_names(fields)}"
    return found
