"""How rows become documents."""

from dataclasses import dataclass

from corpus_assets.display import size
from corpus_assets.errors import CorpusError, Key

DEFAULT_DOCUMENT_LIMIT = 256_000_000
# Megatron's index holds a document's length as an int32, and so do Arrow's JSON blocks.
LARGEST_DOCUMENT_LIMIT = 2_000_000_000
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

    @property
    def fields(self) -> tuple[str, str, str]:
        return self.text_field, self.id_field, self.source_field


def list_as_text(where: str, cause: str) -> CorpusError:
    joining = Key("text", "array_to_string(FIELD, chr(10) || chr(10))")
    return CorpusError(f"{where}: {cause}. To join a list of paragraphs, set ", joining, ", with the field's name.")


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
