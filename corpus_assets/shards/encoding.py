"""Everything that decides a file's tokens, apart from the file."""

from dataclasses import dataclass
from functools import cached_property

from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.dtypes import dtype_for
from corpus_assets.formats.markers import Markers
from corpus_assets.hashing import key_of
from corpus_assets.readers.options import ReadOptions
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.store import FORMAT_VERSION, Draft, Facts, Result, Store
from corpus_assets.tokenization.locating import Located
from corpus_assets.tokenization.settings import check_class, template_of
from corpus_assets.tokenization.tokenizer import Tokenizer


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

        template = template_of(located) if config.add_special_tokens else Markers()
        prepare(located, config.eod_token, config.bos_token, draft.folder)
        return {"class_checked": True, "template": [template.before, template.after]}

    with_template = ["template"] if config.add_special_tokens else []
    key = key_of(FORMAT_VERSION, located.identity(), config.eod_token, config.bos_token, *with_template)
    result = store.ensure("tokenizers", key, make)
    for name in result.files:
        result.checked(name)
    # Older stores hold tokenizers of any class. The Hub is asked only about those, so that a warm store works offline.
    if located.kind != "hub" or (not result.facts.get("class_checked") and Tokenizer.open(result.folder).is_converted):
        check_class(located)
    return result


def _markers(config: CorpusConfig, name: str, tokenizer: Tokenizer, facts: Facts) -> Markers:
    before, after = map(tuple, facts["template"]) if config.add_special_tokens else ((), ())
    if not all(0 <= id < tokenizer.vocab_size for id in (*before, *after)):
        raise CorpusError(f"the post_processor of {name} adds an id that its vocabulary lacks. Correct it in a copy.")
    if config.bos:
        if tokenizer.bos_id is None:
            raise CorpusError(f"{name} names no BOS token. Set bos_token to a token or an id, or drop bos: true.")
        if tokenizer.bos_id in before:
            raise CorpusError(f"with add_special_tokens, {name} adds its BOS token already. Drop bos: true.")
        before = (tokenizer.bos_id, *before)
    if config.eod == "none":
        return Markers(before, after)
    if tokenizer.eod_id is None:
        raise CorpusError(
            f"{name} names no end-of-document token. Set ",
            Key("eod_token"),
            " to a token or an id, or use ",
            Key("eod", "none"),
            ".",
        )
    if config.eod == "before":
        return Markers((tokenizer.eod_id, *before), after)
    return Markers(before, (*after, tokenizer.eod_id))


def recipe_for(config: CorpusConfig, located: Located, result: Result) -> Recipe:
    tokenizer = Tokenizer.open(result.folder)
    markers = _markers(config, located.name, tokenizer, result.facts)
    reading = ReadOptions(
        config.text_field,
        config.id_field,
        config.source_field,
        config.on_bad_record == "skip",
        config.max_document_bytes,
        separator=config.separator,
    )
    return Recipe(tokenizer, located.name, located.commit, result, markers, reading, config.keep_empty)
