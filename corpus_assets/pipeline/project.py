"""A config with its store: lists each corpus and loads its tokenizer, once."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from corpus_assets.config import Config
from corpus_assets.errors import CorpusError, DamagedResult, Place
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.markers import Markers
from corpus_assets.pipeline.corpus import Corpus, refuse_shared_files
from corpus_assets.shards.encoding import Encoding, PrepareTokenizer, encoding_for
from corpus_assets.sources.listing import list_files
from corpus_assets.sources.pins import LockFile, Pins, copy_lock
from corpus_assets.store.claims import Claims
from corpus_assets.store.store import STORE_NAME, Store
from corpus_assets.tokenization.locating import locate
from corpus_assets.workers.pool import Pool
from corpus_assets.workers.progress import Progress

SplitName = tuple[str, str]
"""A corpus and one of its splits."""
SHARED_PINS = "pins"


class Project:
    def __init__(self, config: Config, *, is_read_only: bool = False, pins: str | None = None) -> None:
        """`pins` is what `share_pins` gave in another process. They take the place of the lock file's."""
        self.config = config
        self.store = Store(config.output / STORE_NAME, is_read_only)
        self._lock = self.store.root / SHARED_PINS / pins if pins else config.lock
        if pins and not self._lock.is_file():
            raise CorpusError(
                f"{self._lock} is missing. It held the pins that this run's schedule saw. "
                "The code server and the runs must share the output folder; if they do, wait for the next tick."
            )
        self._corpora: dict[str, Corpus] = {}
        self._encodings: dict[str, Encoding] = {}

    @cached_property
    def claims(self) -> Claims:
        claims = Claims.of(self.store, self.config.path)
        claims.open(self.config.path)
        return claims

    def corpus(self, name: str) -> Corpus:
        if name not in self._corpora:
            self._resolve(name, refresh=False)
        return self._corpora[name]

    def refresh(self, name: str) -> None:
        """Moves the pins of a corpus, and of those it mixes, to what their sources hold now."""
        for corpus in self.corpora_behind(name):
            self._resolve(corpus, refresh=True)
        self._encodings.clear()

    def latest(self, name: str) -> Path:
        return self.config.output / name / "latest"

    def share_pins(self) -> str | None:
        """Puts the pins in the store, for runs that have another copy of the lock file. None if there are none."""
        return copy_lock(self._lock, self.store.root / SHARED_PINS) if self._lock.exists() else None

    def encoding(self, name: str) -> Encoding:
        if name not in self._encodings:
            self._encodings[name] = (
                self._mixed_encoding(name) if self.config.corpus(name).is_mixture else self._encoding(name)
            )
        return self._encodings[name]

    def tokenizer_stage(self, name: str) -> PrepareTokenizer:
        corpus = self.corpus(self.sources_of(name)[0])
        assert corpus.tokenizer
        return PrepareTokenizer(corpus.tokenizer, corpus.config)

    def refuse_wrong_exports(self, name: str) -> None:
        """Comes before any tokenizing, since the remedy changes every token file."""
        config, tokenization = self.config.corpus(name), self.encoding(name).tokenization
        chats = self.chat_sources_of(name)
        for layout in config.export:
            if chats and not EXPORTS[layout].carries_masks:
                others = ", ".join(other for other, export in EXPORTS.items() if export.carries_masks)
                raise CorpusError(
                    f"corpora.{name}.export: {layout} has no place for the loss mask of the conversations in "
                    f"{chats[0]}, so it would train on their prompts too. Use one of {others}."
                )
            if refusal := EXPORTS[layout].refusal(replace(tokenization, has_masks=bool(chats))):
                if config.is_mixture:
                    refusal += " A mixture takes its tokenizer and markers from the corpora it draws on."
                if len(config.export) > 1:
                    refusal += " Exports that need different settings each need a corpus of their own."
                raise CorpusError(f"corpora.{name}.export: {layout} {refusal}")

    def upstream(self, name: str, *splits: str) -> list[SplitName]:
        """The splits, and every split whose documents decide what they hold."""
        found: dict[SplitName, None] = {}
        waiting = [(name, split) for split in reversed(splits)]
        while waiting:
            corpus, split = waiting.pop()
            if (corpus, split) not in found:
                found[corpus, split] = None
                config = self.config.corpus(corpus).splits[split]
                needs = [(corpus, other) for other in config.exclude] + [(p.corpus, p.split) for p in config.mix]
                waiting += reversed(needs)
        return [*found]

    def owners(self, name: str, *splits: str) -> list[SplitName]:
        """The splits whose files decide what these hold."""
        corpora = self.config.corpora
        found = ((corpus, corpora[corpus].owner(other)) for corpus, other in self.upstream(name, *splits))
        return [(corpus, owner) for corpus, owner in dict.fromkeys(found) if corpora[corpus].splits[owner].files]

    def sources_of(self, name: str) -> list[str]:
        """The corpora whose files a corpus is made of: itself, unless it is a mixture."""
        return list(dict.fromkeys(corpus for corpus, _ in self.owners(name, *self.config.corpus(name).splits)))

    def chat_sources_of(self, name: str) -> list[str]:
        """Those of `sources_of` that hold conversations."""
        return [source for source in self.sources_of(name) if self.config.corpus(source).chat]

    def corpora_behind(self, name: str) -> list[str]:
        """The corpus, and all that it mixes. Any of them may have benchmarks."""
        return list(dict.fromkeys(corpus for corpus, _ in self.upstream(name, *self.config.corpus(name).splits)))

    def _resolve(self, name: str, *, refresh: bool) -> None:
        config = self.config.corpus(name)

        def resolve(pins: Pins) -> Corpus:
            files = {}
            for split, options in config.splits.items():
                if options.files:
                    with self.naming(f"{name}.splits.{split}.files"):
                        globs = [(entry.glob, entry.source) for entry in options.files]
                        files[split] = list_files(
                            globs, options.ignore, self.config.folder, self.config.output, pins, config.format
                        )
            with self.naming(f"{name}.splits"):
                refuse_shared_files(files)
            with self.naming(f"{name}.tokenizer"):
                tokenizer = locate(config.tokenizer, self.config.folder, pins) if config.tokenizer else None
            places, lists, benchmarks = (self.config.folder, self.config.output, pins), [], {}
            if config.drop:
                with self.naming(f"{name}.drop.listed_in"):
                    lists = list_files([(glob, None) for glob in config.drop.listed_in], (), *places, "text")
            for split, options in config.splits.items():
                if wanted := options.decontaminate:
                    with self.naming(f"{name}.splits.{split}.decontaminate.files"):
                        globs = [(entry.glob, entry.source) for entry in wanted.files]
                        benchmarks[split] = list_files(globs, (), *places, wanted.format)
            return Corpus(name, config, files, tokenizer, lists, benchmarks)

        lock = LockFile(self._lock, None if self.store.is_read_only else self._pins_guard, self.config.path.name)
        self._corpora[name] = lock.resolve(name, resolve, refresh=refresh)

    def _pins_guard(self) -> Path:
        self.store.create()
        return self.store.root / "locks" / "pins"

    def _encoding(self, name: str) -> Encoding:
        stage, folder = self.tokenizer_stage(name), self.config.folder
        transform = stage.config.transform.read(folder) if stage.config.transform else None
        with self.naming(f"{name}.tokenizer"), Pool(1, Progress()) as pool:
            try:
                return encoding_for(stage.config, stage.located, self.store.ensure(stage, pool), transform, folder)
            except DamagedResult as damage:
                self.store.discard(damage.folder)
                return encoding_for(stage.config, stage.located, self.store.ensure(stage, pool), transform, folder)

    def _mixed_encoding(self, name: str) -> Encoding:
        encodings = {source: self.encoding(source) for source in self.sources_of(name)}
        for (one, ours), (other, theirs) in itertools.combinations(encodings.items(), 2):
            if theirs.tokenizer.hash != ours.tokenizer.hash:
                problem = f"different tokenizers ({ours.tokenizer_name} and {theirs.tokenizer_name})"
            elif theirs.markers != ours.markers and not (ours.reading.chat or theirs.reading.chat):
                problem = "different eod or bos settings"
            else:
                continue
            raise CorpusError(f"corpora.{name}: {one} and {other} have {problem}. Give them the same to mix them.")
        first, *others = encodings.values()
        # A chat template writes its own markers, so then there may be none that every document has.
        markers = first.markers if all(other.markers == first.markers for other in others) else Markers()
        reading = next((encoding.reading for encoding in encodings.values() if encoding.reading.chat), first.reading)
        return replace(first, markers=markers, reading=reading)

    @contextmanager
    def naming(self, key: str) -> Iterator[None]:
        """Puts the config's key before the message of an error."""
        try:
            yield
        except DamagedResult:
            raise
        except CorpusError as error:
            raise type(error)(Place(self.config.path.name, key), *error.args) from None
