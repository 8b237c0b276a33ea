"""Gets files downloaded and tokenized, and tells the user how that goes."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from corpus_assets.display import counted, size
from corpus_assets.errors import CorpusError, DamagedResult, explained
from corpus_assets.pipeline.finder import Finder
from corpus_assets.pipeline.inventory import Inventory
from corpus_assets.shards import jobs
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import ShardFacts, TokenizedShard, absent_fields
from corpus_assets.shards.stages import Download
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.results import Result
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool, Stopped

Outcome = tuple[str, Result[ShardFacts], Result[Any] | None]
"""What `jobs.tokenize` returns."""

# One bad file must not waste a night's run on the others, but this many mean that the cause is common to all.
MOST_FAILURES = 10


class Tokenizing:
    def __init__(self, finder: Finder) -> None:
        self._finder, self._project, self._store, self._pool = finder, finder.project, finder.store, finder.pool
        self._said: set[tuple[str, str]] = set()
        self._wanted_by_others: dict[str, set[str | None]] = {}
        self._ahead: dict[tuple[str, SourceFile], Future[Outcome | None]] = {}
        """Jobs on files that may lie past a cap."""
        self._early: dict[tuple[str, SourceFile], Outcome] = {}
        """What such jobs made, until some split turns out to need it."""
        self._wanted: Path | None = None
        """A folder that exists for as long as those jobs should go on. It reaches a cluster's workers too."""
        self._cleanup = ExitStack()
        self._started_bytes = 0
        self._before_work: list[Callable[[], None]] = []

    @contextmanager
    def first(self, check: Callable[[], None]) -> Iterator[None]:
        """Calls `check` before the first file is read, and never if all are in the store."""
        self._before_work.append(check)
        try:
            yield
        finally:
            self._before_work.clear()

    def fetch(self, corpus: str, files: Sequence[SourceFile]) -> None:
        """Hashes local files, and downloads remote ones unless they were deleted on purpose."""
        finder, keeps = self._finder, self._project.config.corpus(corpus).keep_raw
        finder.hash(files)
        wanted = [file for file in self._expect_downloads(files) if keeps or not finder.shard(corpus, file)]
        for file, raw in zip(wanted, self._pool.run(jobs.download, [(self._store, f) for f in wanted]), strict=True):
            finder.results[Download(file).name] = raw

    def shards(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        missing = []
        for file in (file for file in files if (corpus, file.name) not in self._finder.shards):
            job = self._ahead.pop((corpus, file), None)
            if outcome := self._pool.awaited(job) if job else self._early.pop((corpus, file), None):
                self._accept(corpus, file, outcome, is_only=True)
            elif self._finder.shard(corpus, file):
                self._drop_download(corpus, file)
            else:
                missing.append(file)
        if missing:
            self._tokenize(corpus, missing)
        return [self._finder.shards[corpus, file.name] for file in files]

    @contextmanager
    def running_ahead(self) -> Iterator[Self]:
        """Allows `start`. Afterwards it stops whatever was started and not asked for."""
        others = self._ahead, self._wanted, self._cleanup
        self._ahead, self._wanted, self._cleanup = {}, None, ExitStack()
        try:
            with self._cleanup:
                yield self
            for corpus, file in [*self._ahead]:
                self.peek(corpus, file)
                self._pool.progress.reach("tokenize", file.name, file.size)
                if not file.is_local:
                    self._pool.progress.reach("download", file.name, file.size)
            for corpus, file in [*self._ahead, *self._early]:
                self._drop_download(corpus, file)
        except BaseException:
            # A damaged result starts the build over, and may be among these.
            self._early.clear()
            raise
        finally:
            # One search runs within another when a split excludes a capped one.
            self._ahead, self._wanted, self._cleanup = others

    def start(self, corpus: str, file: SourceFile, *, may_download: bool) -> bool:
        if self._at_hand(corpus, file):
            return True
        if len(self._ahead) >= self._pool.width or not (
            may_download or file.is_local or self._store.get(Download(file))
        ):
            return False
        self._check_first()
        if self._wanted is None:
            self._wanted = self._cleanup.enter_context(self._store.scratch())
            self._pool.progress.say(f"{corpus}: reading files up to a cap, from {file.name} on.")
        self._expect_downloads([file])
        self._pool.progress.expect("tokenize", file.size)
        self._started_bytes += file.size
        self._pool.fit(self._started_bytes * self._project.encoding(corpus).reading.effort)
        arguments = self._wanted, self._store, self._project.encoding(corpus), file
        self._ahead[corpus, file] = self._pool.submit(_tokenize_while_wanted, *arguments)
        return True

    def peek(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        if (corpus, file) not in self._ahead:
            return self._at_hand(corpus, file)
        if not (outcome := self._unless_faulty(self._ahead[corpus, file])):
            return None
        self._early[corpus, file] = outcome
        del self._ahead[corpus, file]
        return TokenizedShard(corpus, file, outcome[0], outcome[1], self._project.encoding(corpus))

    def _check_first(self) -> None:
        while self._before_work:
            self._before_work.pop()()

    def _at_hand(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        return self._finder.shards.get((corpus, file.name)) or self._finder.stored(corpus, file)

    def _unless_faulty(self, job: Future[Outcome | None]) -> Outcome | None:
        with suppress(Exception):
            return self._pool.awaited(job)
        return None

    def _expect_downloads(self, files: Sequence[SourceFile]) -> list[SourceFile]:
        self._finder.claim_downloads(files)
        lacking = [file for file in files if not (file.is_local or self._finder.download(file))]
        self._pool.progress.expect("download", sum(file.size for file in lacking))
        return lacking

    def _tokenize(self, corpus: str, files: list[SourceFile]) -> None:
        self._check_first()
        progress, encoding = self._pool.progress, self._project.encoding(corpus)
        progress.say(f"{corpus}: reading {counted(len(files), 'file')}, {size(sum(file.size for file in files))}.")
        self._expect_downloads(files)
        progress.expect("tokenize", sum(file.size for file in files))
        self._pool.fit(sum(file.size for file in files) * encoding.reading.effort)
        failures: dict[str, CorpusError | OSError] = {}
        failed = 0
        calls = itertools.takewhile(lambda _: failed < MOST_FAILURES, ((self._store, encoding, f) for f in files))
        for number, future in self._pool.as_finished(jobs.tokenize, calls):
            file = files[number]
            try:
                outcome = future.result()
            except (CorpusError, OSError) as failure:
                failed += 1
                message = explained(failure)
                if message not in failures and len(files) > 1 and not isinstance(failure, DamagedResult):
                    progress.say(f"{message.removesuffix('.')}. Going on with the other files.", warning=True)
                failures.setdefault(message, failure)
                continue
            self._accept(corpus, file, outcome, is_only=len(files) == 1)
        if len(failures) > 1 and all(type(failure) is CorpusError for failure in failures.values()):
            raise CorpusError(*[part for message in sorted(failures) for part in ("\n", *failures[message].args)][1:])
        if failures:
            raise next(iter(failures.values()))

    def _accept(self, corpus: str, file: SourceFile, outcome: Outcome, *, is_only: bool) -> None:
        progress, (content, result, raw) = self._pool.progress, outcome
        if raw and not raw.reused:
            self._finder.results[Download(file).name] = raw
            progress.reach("download", file.name, file.size)
        progress.reach("tokenize", file.name, file.size)
        self._finder.keep(corpus, file, content, result)
        progress.tokenized(corpus, file.name)
        self._remark_on(self._finder.shards[corpus, file.name], is_only=is_only)
        self._drop_download(corpus, file)

    def _remark_on(self, shard: TokenizedShard, *, is_only: bool) -> None:
        corpus, facts, name = shard.corpus, shard.result.facts, shard.file.name
        if not shard.result.reused:
            self.say_once(corpus, "engine", f"{corpus}: tokenized with {shard.engine}.", warning=False)
        wanted = facts["rows"] - sum(facts["dropped"].get(reason, 0) for reason in ("filtered", "transformed_away"))
        if 2 * facts["documents"] < wanted or not wanted:
            reasons = "".join(f", {count:,} {reason}" for reason, count in facts["dropped"].items())
            kept = f"{counted(facts['documents'], 'document')} from {counted(facts['rows'], 'row')}"
            self._pool.progress.say(f"{name} gave only {kept}{reasons}.", warning=True)
        # Only the last file can settle this, and that may be a night away.
        for key, problem in () if is_only else absent_fields(self._project.config.corpus(corpus), [shard]).items():
            message = f"corpora.{corpus}.{key}: in {name}, {problem}. The build fails if no file has any."
            self.say_once(corpus, key, message, warning=True)

    def say_once(self, corpus: str, topic: str, message: str, *, warning: bool) -> None:
        if (corpus, topic) not in self._said:
            self._said.add((corpus, topic))
            self._pool.progress.say(message, warning=warning)

    def _drop_download(self, corpus: str, file: SourceFile) -> None:
        if file.is_local or self._project.config.corpus(corpus).keep_raw:
            return
        source = Download(file)
        if self._store.get(source) and file.content not in self._others_want(corpus):
            if shard := self._finder.stored(corpus, file):
                for stage in self._finder.beside_tokens(shard):
                    self._store.ensure(stage, self._pool)
            with self._store.lock(jobs.reading_lock(source), self._pool.check):
                self._store.discard(self._store.folder(source))

    def _others_want(self, corpus: str) -> set[str | None]:
        """The downloads that another corpus keeps, or has yet to tokenize."""
        if corpus not in self._wanted_by_others:
            wanted = self._wanted_by_others[corpus] = set()
            for name, config in self._project.config.corpora.items():
                is_remote = any("://" in entry.glob for split in config.splits.values() for entry in split.files)
                # A corpus that cannot be listed now must not stop this one.
                with suppress(CorpusError):
                    if name != corpus and is_remote:
                        theirs = Inventory(Finder(self._project, self._pool), name)
                        wanted |= {f.content for f in (theirs.needed.values() if config.keep_raw else theirs.missing)}
        return self._wanted_by_others[corpus]


def _tokenize_while_wanted(
    pool: Pool, wanted: Path, store: Store, encoding: Encoding, file: SourceFile
) -> Outcome | None:
    def check() -> None:
        pool.check()
        if not wanted.exists():
            raise Stopped

    stoppable = copy.copy(pool)
    stoppable.check = check  # type: ignore[method-assign]
    with suppress(Stopped):
        return jobs.tokenize(stoppable, store, encoding, file)
    return None
