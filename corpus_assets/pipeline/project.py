"""A config with its store: lists each corpus and loads its tokenizer, once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from corpus_assets.config import Config
from corpus_assets.errors import CorpusError, DamagedResult, Place
from corpus_assets.pipeline.corpus import Corpus, refuse_shared_files
from corpus_assets.shards.encoding import Recipe, recipe_for, stored_tokenizer
from corpus_assets.sources.listing import list_files
from corpus_assets.sources.pins import LockFile, Pins
from corpus_assets.store.claims import Claims
from corpus_assets.store.store import STORE_NAME, Store
from corpus_assets.tokenization.locating import locate

SplitName = tuple[str, str]
"""A corpus and one of its splits."""


class Project:
    def __init__(self, config: Config, *, is_read_only: bool = False) -> None:
        self.config = config
        self.store = Store(config.output / STORE_NAME, is_read_only)
        self._corpora: dict[str, Corpus] = {}
        self._recipes: dict[str, Recipe] = {}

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
        for corpus in self.sources_of(name):
            self._resolve(corpus, refresh=True)
        self._recipes.clear()

    def recipe(self, name: str) -> Recipe:
        if name not in self._recipes:
            self._recipes[name] = (
                self._mixed_recipe(name) if self.config.corpus(name).is_mixture else self._recipe(name)
            )
        return self._recipes[name]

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

    def _resolve(self, name: str, *, refresh: bool) -> None:
        config = self.config.corpus(name)

        def resolve(pins: Pins) -> Corpus:
            files = {}
            for split, options in config.splits.items():
                if options.files:
                    with self.naming(f"{name}.splits.{split}.files"):
                        globs = [(entry.glob, entry.source) for entry in options.files]
                        files[split] = list_files(globs, options.ignore, self.config.folder, self.config.output, pins)
            with self.naming(f"{name}.splits"):
                refuse_shared_files(files)
            with self.naming(f"{name}.tokenizer"):
                tokenizer = locate(config.tokenizer, self.config.folder, pins) if config.tokenizer else None
            return Corpus(name, config, files, tokenizer)

        lock = LockFile(self.config.lock, None if self.store.is_read_only else self._pins_guard, self.config.path.name)
        self._corpora[name] = lock.resolve(name, resolve, refresh=refresh)

    def _pins_guard(self) -> Path:
        self.store.create()
        return self.store.root / "locks" / "pins"

    def _recipe(self, name: str) -> Recipe:
        corpus = self.corpus(name)
        assert corpus.tokenizer
        with self.naming(f"{name}.tokenizer"):
            try:
                result = stored_tokenizer(self.store, corpus.tokenizer, corpus.config)
            except DamagedResult as damage:
                self.store.discard(damage.folder)
                result = stored_tokenizer(self.store, corpus.tokenizer, corpus.config)
            return recipe_for(corpus.config, corpus.tokenizer, result)

    def _mixed_recipe(self, name: str) -> Recipe:
        first, *others = self.sources_of(name)
        recipe = self.recipe(first)
        for other in others:
            theirs = self.recipe(other)
            if theirs.tokenizer.hash != recipe.tokenizer.hash:
                problem = f"different tokenizers ({recipe.tokenizer_name} and {theirs.tokenizer_name})"
            elif theirs.markers != recipe.markers:
                problem = "different eod or bos settings"
            else:
                continue
            raise CorpusError(f"corpora.{name}: {first} and {other} have {problem}. Give them the same to mix them.")
        return recipe

    @contextmanager
    def naming(self, key: str) -> Iterator[None]:
        """Puts the config's key before the message of an error."""
        try:
            yield
        except DamagedResult:
            raise
        except CorpusError as error:
            raise type(error)(Place(self.config.path.name, key), *error.args) from None
