"""Finds which files a corpus needs and which of its stages are done, without building anything."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.pipeline.caps import Supply
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.plan import Plan
from corpus_assets.pipeline.planner import NotBuilt, Planner
from corpus_assets.pipeline.project import SplitName
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.shards.stages import RAW, Download, Tokenize
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Selection
from corpus_assets.store.stage import Stage


class Inventory(Planner):
    makes_selections = False

    def __init__(self, finder: Finder, corpus: str, splits: Sequence[str] = ()) -> None:
        """Of all the corpus's splits, unless some are given."""
        super().__init__(finder)
        self.needed: dict[tuple[str, str], SourceFile] = {}
        """By corpus and name."""
        self.undecided: dict[tuple[str, str], SourceFile] = {}
        """Files that are needed only if those before them do not fill a cap."""
        self.config = self.project.config
        splits = splits or [*self.config.corpus(corpus).splits]
        self._upstream = self.project.upstream(corpus, *splits)
        for name, split in self._upstream:
            if not self.config.corpus(name).is_mixture:
                files = self.files(name, split)
                try:
                    self.shards(name, files[: self._files_to_cap(name, split, files)])
                except NotBuilt:
                    self.undecided.update(((name, file.name), file) for file in files)
        self.undecided = {name: file for name, file in self.undecided.items() if name not in self.needed}
        selections: dict[str, Selection] = {}
        for split in splits:
            with suppress(NotBuilt):
                selections[split] = self._selection(corpus, split)
        self.plan = Plan(self.project, corpus, selections)
        """With only the splits that have a selection in the store."""
        self.is_planned = len(selections) == len(splits)

    @property
    def missing(self) -> list[SourceFile]:
        return [file for (corpus, _), file in self.needed.items() if not self.finder.shard(corpus, file)]

    @cached_property
    def selections(self) -> dict[SplitName, Selection]:
        """Those in the store, also of the splits that these draw on."""
        for corpus, split in self._upstream:
            with suppress(NotBuilt):
                self._selection(corpus, split)
        return self._selections

    def files(self, corpus: str, split: str) -> list[SourceFile]:
        return self.project.corpus(corpus).files[self.config.corpus(corpus).owner(split)]

    def encoding(self, corpus: str) -> Encoding:
        return self.project.encoding(corpus)

    def path_of(self, file: SourceFile) -> Path | None:
        if file.is_local:
            return Path(file.location)
        return raw.folder / RAW if (raw := self.finder.download(file)) else None

    def has(self, stage: Stage[Any]) -> bool:
        return self.finder.result(stage) is not None

    def stages(self) -> Iterator[Stage[Any]]:
        """All that a build would use, as far as their keys are known."""
        for (corpus, _), file in (self.needed | self.undecided).items():
            if shard := self.finder.shard(corpus, file):
                yield from self.finder.beside_tokens(shard)
            if not file.is_local:
                yield Download(file)
        yield from self.selects.values()
        yield from self.marking.values()
        for stages in self.plan.steps(self.finder.shards):
            yield from stages

    @cached_property
    def _store_has_tokens(self) -> bool:
        return any(self.store.root.glob(f"{Tokenize.kind}/*"))

    def _supply(self) -> AbstractContextManager[Supply]:
        return nullcontext(self)

    def start(self, corpus: str, file: SourceFile, *, may_download: bool) -> bool:
        """Only its hash, by which its tokens may be found."""
        with suppress(CorpusError, OSError):
            self._hash([file])
        return self.peek(corpus, file) is not None

    def peek(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        return self.finder.shards.get((corpus, file.name)) or self.finder.stored(corpus, file)

    def shards(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        self.needed.update(((corpus, file.name), file) for file in files)
        self._hash(files)
        found = [shard for file in files if (shard := self.finder.shard(corpus, file))]
        if len(found) < len(files):
            raise NotBuilt
        return found

    def _hash(self, files: Sequence[SourceFile]) -> None:
        """A file that was touched, moved or checked out afresh is known only by its hash."""
        if self._store_has_tokens:
            self.finder.hash(files)
