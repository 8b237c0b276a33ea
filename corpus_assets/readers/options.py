"""How rows become documents."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from corpus_assets.chat.settings import Chat
from corpus_assets.display import size
from corpus_assets.errors import CorpusError, Key
from corpus_assets.rows.transform import Transform
from corpus_assets.sources.files import SourceFile

DEFAULT_DOCUMENT_LIMIT = 256_000_000
# Megatron's index holds a document's length as an int32, and so do Arrow's JSON blocks.
LARGEST_DOCUMENT_LIMIT = 2_000_000_000
# How much more work a byte is taken to be when Python must look at it.
TRANSFORM_EFFORT = 4
_LIST = "is a list, not a string"


@dataclass(frozen=True)
class ReadOptions:
    text_field: str = "text"
    id_field: str = "id"
    source_field: str = "source"
    skip_bad_records: bool = False
    max_document_bytes: int = DEFAULT_DOCUMENT_LIMIT
    absent_is_empty: bool = False
    separator: str | None = None
    where: str | None = None
    text: str | None = None
    transform: Transform | None = None
    chat: Chat | None = None
    run_python: Callable[..., Any] = operator.call
    """Calls a function, perhaps in another process."""
    only_rows: tuple[int, ...] | None = None
    """If given, `where`, `text` and `transform` need look at no others."""
    member: str | None = None
    """The id of the documents of a text file in an archive."""

    @property
    def fields(self) -> tuple[str, str, str]:
        return self.text_field, self.id_field, self.source_field

    @property
    def is_shaped(self) -> bool:
        return bool(self.where) or self.makes_text

    @property
    def makes_text(self) -> bool:
        return bool(self.text or self.transform or self.chat)

    @property
    def reads_all(self) -> bool:
        return self.transform is not None and self.transform.columns is None

    @property
    def effort(self) -> int:
        return TRANSFORM_EFFORT if self.transform or self.chat else 1

    @cached_property
    def named(self) -> dict[str, list[str]]:
        """The fields that each of `where`, `text` and `transform` names. Raises if an expression is refused."""
        named = {"transform": list(self.transform.columns or ())} if self.transform else {}
        for key, sql in (("where", self.where), ("text", self.text)):
            if sql:
                from corpus_assets.rows.expressions import parse

                named[key] = parse(key, sql).fields
        return named

    @cached_property
    def columns(self) -> list[str]:
        """The fields to read, unless `reads_all`."""
        usual = (*(self.fields[1:] if self.makes_text else self.fields), *(self.chat.fields if self.chat else ()))
        return [*dict.fromkeys([*usual, *(field for fields in self.named.values() for field in fields)])]


def folder_values(file: SourceFile) -> dict[str, str]:
    """What the Hive folders in its name give its rows."""
    fields = [unquote(folder.partition("=")[0]) for folder in file.name.split("/")[:-1] if "=" in folder]
    return {field: value for field in fields if (value := file.folder_value(field)) is not None}


def list_as_text(where: str, cause: str) -> CorpusError:
    joining = Key("text", "array_to_string(FIELD, chr(10) || chr(10))")
    advice = "For conversations, set ", Key("chat", "FIELD"), ". To join a list of paragraphs, set ", joining
    return CorpusError(f"{where}: {cause}. ", *advice, ", with the field's name.")


def bad_record(where: str, cause: str) -> CorpusError:
    # Where one row has a list they all do, and skipping would leave nothing.
    if cause.endswith(_LIST):
        return list_as_text(where, cause)
    return CorpusError(f"{where}: {cause}. Mend the record, or set ", Key("on_bad_record", "skip"), ".")


def unreadable(name: str, first_cause: str) -> CorpusError:
    cause = f"no record can be read. In the first, {first_cause}"
    return list_as_text(name, cause) if cause.endswith(_LIST) else CorpusError(f"{name}: {cause}.")


def too_large(where: str, options: ReadOptions) -> CorpusError:
    return CorpusError(
        f"{where}: this document is over the limit of {size(options.max_document_bytes)}. Split it, or raise ",
        Key("max_document_bytes"),
        ".",
    )
