"""Everything that decides a file's tokens, apart from the file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.dtypes import ITEM_SIZES, dtype_for
from corpus_assets.formats.exports.tokenization import Tokenization
from corpus_assets.formats.manifest import Tokens
from corpus_assets.formats.markers import Markers
from corpus_assets.hashing import key_of
from corpus_assets.readers.options import ReadOptions
from corpus_assets.rows.transform import Transform
from corpus_assets.shards.chats import chat_for
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, Stage
from corpus_assets.tokenization.lines import line_in_key
from corpus_assets.tokenization.locating import Located
from corpus_assets.tokenization.settings import ChatSettings, chat_settings, check_class, passed_on, template_of
from corpus_assets.tokenization.tokenizer import Tokenizer
from corpus_assets.workers.pool import Pool


class TokenizerFacts(TypedDict, total=False):
    class_checked: bool
    template: tuple[Sequence[int], Sequence[int]]
    passed_on: dict[str, Any]
    chat: ChatSettings


@dataclass(frozen=True)
class Encoding:
    tokenizer: Tokenizer
    tokenizer_name: str
    tokenizer_revision: str | None
    tokenizer_result: Result[TokenizerFacts]
    markers: Markers
    reading: ReadOptions
    keep_empty: bool
    parses_specials: bool
    """Whether a special token in a document's text gives its id. In a conversation the template's always do."""

    @cached_property
    def tokenizer_key(self) -> str:
        line = line_in_key(self.tokenizer)
        return f"{self.tokenizer.hash} by {line}" if line else self.tokenizer.hash

    @property
    def dtype(self) -> str:
        return dtype_for(self.tokenizer.vocab_size)

    @property
    def width(self) -> int:
        return ITEM_SIZES[self.dtype]

    @property
    def description(self) -> Tokens:
        tokenizer = self.tokenizer
        return {
            "tokenizer": {
                "name": self.tokenizer_name,
                "revision": self.tokenizer_revision,
                "hash": tokenizer.hash,
                "library": tokenizer.library,
                "vocab_size": tokenizer.vocab_size,
                "eod_id": tokenizer.eod_id,
                "bos_id": tokenizer.bos_id,
            },
            "dtype": self.dtype,
            "markers": self.markers.entry,
        }

    @property
    def tokenization(self) -> Tokenization:
        return Tokenization.of(self.description)


@dataclass(frozen=True)
class PrepareTokenizer(Stage[TokenizerFacts]):
    kind = "tokenizers"
    located: Located
    config: CorpusConfig

    @cached_property
    def key(self) -> str:
        with_template = ["template"] if self.config.add_special_tokens else []
        with_chat = ["chat"] if self._keeps_chat else []
        tokens = self.config.eod_token, self.config.bos_token
        return key_of(self.version, self.located.identity(), *tokens, *with_template, *with_chat)

    @property
    def _keeps_chat(self) -> bool:
        return self.located.kind == "hub" and self.config.chat is not None

    def make(self, pool: Pool, draft: Draft) -> TokenizerFacts:
        from corpus_assets.tokenization.preparing import prepare

        template = template_of(self.located) if self.config.add_special_tokens else Markers()
        prepare(self.located, self.config.eod_token, self.config.bos_token, draft.folder)
        facts: TokenizerFacts = {"class_checked": True, "template": (template.before, template.after)}
        # A repo's files never change, and may be out of reach when a later build needs them. A folder's are read then.
        if self.located.kind == "hub":
            # Offline, the cache may have every file but the chat template.
            with suppress(CorpusError):
                facts["passed_on"] = passed_on(self.located)
        if self._keeps_chat:
            facts["chat"] = chat_settings(self.located)
        return facts

    def add_to_build(self, encoding: Encoding, folder: Path) -> None:
        """Writes the files for transformers beside the tokenizer's own."""
        from corpus_assets.tokenization.for_transformers import write_for_transformers

        settings = encoding.tokenizer_result.facts.get("passed_on") or passed_on(self.located.as_cached())
        if chat := encoding.reading.chat:
            named = [{"name": name, "template": source} for name, source in chat.entry["templates"].items()]
            settings = settings | {"chat_template": named if named[1:] else named[0]["template"]}
        write_for_transformers(encoding.tokenizer, settings, folder)


def _markers(config: CorpusConfig, name: str, tokenizer: Tokenizer, facts: TokenizerFacts) -> Markers:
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


def encoding_for(
    config: CorpusConfig, located: Located, result: Result[TokenizerFacts], transform: Transform | None, folder: Path
) -> Encoding:
    """`folder` is the config's."""
    for name in result.files:
        result.checked(name)
    tokenizer = Tokenizer.open(result.folder)
    # Older stores hold tokenizers of any class. The Hub is asked only about those, so that a warm store works offline.
    if located.kind != "hub" or (not result.facts.get("class_checked") and tokenizer.is_converted):
        check_class(located)
    markers = _markers(config, located.name, tokenizer, result.facts)
    chat = None
    if config.chat:
        chat = chat_for(config, folder, located.name, tokenizer, result.facts.get("chat") or chat_settings(located))
    reading = ReadOptions(
        config.text_field,
        config.id_field,
        config.source_field,
        config.on_bad_record == "skip",
        config.max_document_bytes,
        separator=config.separator,
        where=config.where,
        text=config.text,
        transform=transform,
        chat=chat,
    )
    parses = bool(config.parse_special_tokens)
    return Encoding(tokenizer, located.name, located.commit, result, markers, reading, config.keep_empty, parses)
