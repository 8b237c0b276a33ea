"""Everything that decides a file's tokens, apart from the file."""

from dataclasses import dataclass
from functools import cached_property

from corpus_assets.build.store import FORMAT_VERSION, Draft, Facts, Result, Store
from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError
from corpus_assets.formats.dtypes import dtype_for
from corpus_assets.hashing import key_of
from corpus_assets.sources.files import SourceFile
from corpus_assets.sources.options import ReadOptions
from corpus_assets.tokenization.locating import Located
from corpus_assets.tokenization.tokenizer import Markers, Tokenizer


@dataclass(frozen=True)
class Recipe:
    tokenizer: Tokenizer
    tokenizer_name: str
    tokenizer_revision: str | None
    tokenizer_result: Result
    markers: Markers
    reading: ReadOptions
    keep_empty: bool

    @property
    def dtype(self) -> str:
        return dtype_for(self.tokenizer.vocab_size)

    @cached_property
    def _key(self) -> str:
        # Skipping bad records and the size limit only decide whether a file fails, so changing them redoes nothing.
        markers = self.markers.before, self.markers.after
        return key_of(FORMAT_VERSION, self.tokenizer.hash, markers, self.reading.fields, self.keep_empty)

    def key_for(self, file: SourceFile, content: str) -> str:
        # What few files have joins the key only where it applies, so that the keys of the rest stay as they are.
        particulars = {
            "separator": self.reading.separator if file.format.layout == "text" else None,
            "id": file.folder_value(self.reading.id_field),
            "label": file.folder_value(self.reading.source_field),
        }
        given = [(name, value) for name, value in particulars.items() if value is not None]
        return key_of(self._key, content, file.format, *given)


def stored_tokenizer(store: Store, located: Located, config: CorpusConfig) -> Result:
    def make(draft: Draft) -> Facts:
        from corpus_assets.tokenization.preparing import prepare

        prepare(located, config.eod_token, config.bos_token, draft.folder)
        return {}

    result = store.ensure(
        "tokenizers", key_of(FORMAT_VERSION, located.identity(), config.eod_token, config.bos_token), make
    )
    for name in result.files:
        result.checked(name)
    return result


def recipe_for(config: CorpusConfig, located: Located, result: Result) -> Recipe:
    tokenizer = Tokenizer.open(result.folder)
    if config.eod != "none" and tokenizer.eod_id is None:
        raise CorpusError(
            f"{located.name} names no end-of-document token. Set eod_token to a token or an id, or set eod: none."
        )
    if config.bos and tokenizer.bos_id is None:
        raise CorpusError(f"{located.name} names no BOS token. Set bos_token to a token or an id, or drop bos: true.")
    eod = () if tokenizer.eod_id is None else (tokenizer.eod_id,)
    bos = (tokenizer.bos_id,) if config.bos and tokenizer.bos_id is not None else ()
    markers = Markers(eod * (config.eod == "before") + bos, eod * (config.eod == "after"))
    reading = ReadOptions(
        config.text_field,
        config.id_field,
        config.source_field,
        config.on_bad_record == "skip",
        config.max_document_bytes,
        separator=config.separator,
    )
    return Recipe(tokenizer, located.name, located.commit, result, markers, reading, config.keep_empty)
