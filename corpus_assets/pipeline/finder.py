"""One run's view of the store. It remembers what it found and made, so each result says if this run reused it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from corpus_assets.matching.facts import Hashed
from corpus_assets.matching.stages import Benchmarks, DropList, Texts, values_of
from corpus_assets.pipeline.project import Project
from corpus_assets.shards import jobs
from corpus_assets.shards.shard import ShardFacts, TokenizedShard
from corpus_assets.shards.stages import Download, Tokenize
from corpus_assets.sources.files import SourceFile
from corpus_assets.splits.criteria import Criteria
from corpus_assets.store.fingerprints import known_hash
from corpus_assets.store.results import Facts, Result
from corpus_assets.store.stage import Results, Stage
from corpus_assets.workers.pool import Pool


class Finder:
    def __init__(self, project: Project, pool: Pool) -> None:
        self.project, self.store, self.pool = project, project.store, pool
        self.results = Results()
        self.shards: dict[tuple[str, str], TokenizedShard] = {}
        """By corpus and file."""
        self._hashes: dict[str, str] = {}

    def result(self, stage: Stage[Facts]) -> Result[Facts] | None:
        if stage.name not in self.results and (found := self.store.get(stage)):
            self.results[stage.name] = found
        return self.results.get(stage.name)

    def shard(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        """Looks in the store without reading the file."""
        if (corpus, file.name) not in self.shards and (found := self.stored(corpus, file)):
            self.keep(corpus, file, found.content, found.result)
        return self.shards.get((corpus, file.name))

    def stored(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        """The same for a file that may lie past a cap, and so must leave no trace in the build."""
        if content := self.content(file):
            encoding = self.project.encoding(corpus)
            result = jobs.stored_tokens(self.store, Tokenize(encoding, file, content))
            if result and not jobs.refusal(result, file, encoding.reading):
                return TokenizedShard(corpus, file, content, result, encoding)
        return None

    def download(self, file: SourceFile) -> Result[Any] | None:
        return None if file.is_local else self.result(Download(file))

    def content(self, file: SourceFile) -> str | None:
        """The file's hash, if it is known without reading it."""
        if file.is_local and file.location not in self._hashes and (known := known_hash(self.store, file.location)):
            self._hashes[file.location] = known
        return file.content or self._hashes.get(file.location)

    def hash(self, files: Iterable[SourceFile]) -> None:
        unknown = [file for file in files if not self.content(file)]
        hashes = self.pool.run(jobs.hash_local, [(self.store, file) for file in unknown])
        self._hashes.update(zip((file.location for file in unknown), hashes, strict=True))

    def criteria(self, corpus: str, split: str) -> Criteria:
        listed = self.project.corpus(corpus)
        config, listing, benchmarks = listed.config, None, None
        if config.drop:
            listing = DropList(self.store, self._hashed(listed.lists), config.drop.field or config.id_field)
        if options := config.splits[split].decontaminate:
            benchmarks = Benchmarks(self.store, self._hashed(listed.benchmarks[split]), options)
        return Criteria.of(config, split, listing, benchmarks)

    def beside_tokens(self, shard: TokenizedShard) -> list[Stage[Any]]:
        """What `drop` and `decontaminate` keep of the shard's file, so that they need it only once."""
        corpora = self.project.config.corpora
        config, stages = corpora[shard.corpus], list[Stage[Any]]()
        if config.drop:
            stages += values_of(self.store, shard, config.drop.field or config.id_field)
        searching = (name for name in corpora if any(split.decontaminate for split in corpora[name].splits.values()))
        if any(shard.corpus in self.project.sources_of(name) for name in searching):
            stages.append(Texts(self.store, shard))
        return stages

    def _hashed(self, files: list[SourceFile]) -> list[Hashed]:
        self.hash(files)
        return [Hashed(file, str(self.content(file))) for file in files]

    def keep(self, corpus: str, file: SourceFile, content: str, result: Result[ShardFacts]) -> None:
        self._hashes[file.location] = content
        self.results.setdefault(f"{Tokenize.kind}/{result.key}", result)
        self.shards[corpus, file.name] = TokenizedShard(corpus, file, content, result, self.project.encoding(corpus))
        self.project.claims.add(Tokenize.kind, result.key)
        for stage in self.beside_tokens(self.shards[corpus, file.name]):
            self.project.claims.add(stage.kind, stage.key)
        self.claim_downloads([file])

    def claim_downloads(self, files: Iterable[SourceFile]) -> None:
        for file in files:
            if not file.is_local:
                self.project.claims.add(Download.kind, Download(file).key)

    def forget(self, folder: Path) -> None:
        self.results = Results((name, result) for name, result in self.results.items() if result.folder != folder)
        self.shards = {name: shard for name, shard in self.shards.items() if shard.result.folder != folder}
