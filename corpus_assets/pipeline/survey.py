"""Finds which files a corpus needs and which of them are tokenized, without building anything."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.selection_stage import NotBuilt, SelectionStage
from corpus_assets.pipeline.shard_stage import ShardStage
from corpus_assets.shards.shard import TokenizedShard
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.selection import Selection


class Survey:
    def __init__(self, project: Project, shards: ShardStage, corpus: str) -> None:
        self._project, self._shards = project, shards
        self.needed: dict[tuple[str, str], SourceFile] = {}
        """By corpus and name."""
        self.undecided: set[tuple[str, str]] = set()
        """Files that are needed only if those before them do not fill a cap."""
        self.stage = SelectionStage(project, self._look, only_looks=True)
        splits = project.config.corpus(corpus).splits
        for name, split in project.upstream(corpus, *splits):
            config = project.config.corpus(name)
            if not config.is_mixture:
                files = project.corpus(name).files[config.owner(split)]
                try:
                    self._look(name, files[: self.stage.files_to_cap(name, split, files)])
                except NotBuilt:
                    self.undecided.update((name, file.name) for file in files)
        self.undecided -= self.needed.keys()
        self.selections: dict[str, Selection] = {}
        """For the splits that have one in the store."""
        for split in splits:
            with suppress(NotBuilt):
                self.selections[split] = self.stage.selection(corpus, split)

    @property
    def missing(self) -> list[tuple[str, SourceFile]]:
        return [(corpus, file) for (corpus, _), file in self.needed.items() if not self._shards.find(corpus, file)]

    @cached_property
    def _store_has_tokens(self) -> bool:
        return any(self._project.store.root.glob("tokens/*"))

    def _look(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        self.needed.update(((corpus, file.name), file) for file in files)
        # A file that was touched, moved or checked out afresh is known only by its hash.
        if self._store_has_tokens:
            self._shards.hash(file for file in files if not self._shards.find(corpus, file))
        found = [shard for file in files if (shard := self._shards.find(corpus, file))]
        if len(found) < len(files):
            raise NotBuilt
        return found
