"""Everything that decides how a row is rendered. Jobs carry this, so they use the template that was keyed."""

from dataclasses import dataclass
from functools import cached_property

from corpus_assets.formats.manifest import ChatEntry
from corpus_assets.hashing import key_of

# Raise it when a conversation gets other ids or another mask.
VERSION = 1


@dataclass(frozen=True)
class Chat:
    entry: ChatEntry
    specials: tuple[str, ...]
    """The tokenizer's special tokens."""
    parses_messages: bool
    """Whether they count as such inside a message too."""

    @cached_property
    def key(self) -> str:
        return key_of(VERSION, self.entry, self.parses_messages)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.entry["fields"].values()))

    @property
    def main_fields(self) -> list[str]:
        """A row that has none of these has no conversation."""
        return [field for part, field in self.entry["fields"].items() if part in ("messages", "completion")]

    def __hash__(self) -> int:
        return hash(self.key)
