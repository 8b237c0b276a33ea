"""Gets files downloaded and tokenized, or finds that they are."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from corpus_assets.display import counted, size
from corpus_assets.errors import CorpusError, DamagedResult, explained
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.project import Project
from corpus_assets.readers.options import ReadOptions, bad_record, too_large
from corpus_assets.shards.encoding import Recipe
from corpus_assets.shards.shard import TokenizedShard, absent_fields
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import changed, fingerprint, known_hash, refuse_change
from corpus_assets.store.store import Draft, Facts, Result, Store
from corpus_assets.workers.pool import Pool

RAW = "data"
# One bad file must not waste a night's run on the others, but this many mean that the cause is common to all.
MOST_FAILURES = 10
TINY_FILE_BYTES = 64 << 10


def raw_key(content: str | None) -> str:
    return key_of(content)


def download(pool: Pool, store: Store, file: SourceFile) -> Result:
    def make(draft: Draft) -> Facts:
        from corpus_assets.sources.fetching import fetch

        received = 0

        def advance(count: int) -> None:
            nonlocal received
            pool.check()
            received += count
            pool.progress.reach("download", file.name, min(received, file.size))

        fetch(file, draft.folder / RAW, advance)
        return {}

    return store.ensure("raw", raw_key(file.content), make, pool.check)


def hash_local(pool: Pool, store: Store, file: SourceFile) -> str:
    return pool.compute(lambda: fingerprint(store, Path(file.location), file.name)[1])


def stored_tokens(store: Store, recipe: Recipe, file: SourceFile, content: str) -> Result | None:
    result = store.get("tokens", recipe.key_for(file, content))
    if result is None or "largest_bytes" in result.facts:
        return result
    from corpus_assets.shards.old_tokens import migrated

    source = Path(file.location) if file.is_local else store.root / "raw" / raw_key(content) / RAW
    return migrated(store, result, file, source, recipe.reading)


def refusal(result: Result, file: SourceFile, options: ReadOptions) -> CorpusError | None:
    """The store may hold tokens that were made under laxer options. This is what reading the file would raise now."""
    if result.facts["bad_records"] and not options.skip_bad_records:
        row, cause = result.facts["bad_records"][0]
        return bad_record(file.where(row), cause)
    return too_large(file.name, options) if result.facts["largest_bytes"] > options.max_document_bytes else None


def tokenize(pool: Pool, store: Store, recipe: Recipe, file: SourceFile) -> tuple[str, Result, Result | None]:
    """Returns the file's hash, its tokens, and the download that they were made from, if any."""
    pool.check()
    stamp, content = ([], file.content) if file.content else fingerprint(store, Path(file.location), file.name)
    if stamp and stamp[0] != file.size:
        raise changed(file.name)
    raw = None

    def make(draft: Draft) -> Facts:
        from corpus_assets.shards.tokenize import tokenize_file

        nonlocal raw
        if file.is_local:
            try:
                return tokenize_file(pool, recipe, file, Path(file.location), draft)
            finally:
                refuse_change(Path(file.location), stamp, file.name)
        with store.lock(f"reading-{raw_key(file.content)}", pool.check):
            raw = download(pool, store, file)
            try:
                return tokenize_file(pool, recipe, file, raw.checked(RAW), draft)
            except CorpusError:
                # Without a listed checksum the fault may be the transfer's, so the next run fetches it again.
                if content.startswith("etag:"):
                    store.discard(raw.folder)
                raise

    key = recipe.key_for(file, content)
    result = stored_tokens(store, recipe, file, content) or store.ensure("tokens", key, make, pool.check)
    if error := refusal(result, file, recipe.reading):
        raise error
    return content, result, raw


class ShardStage:
    def __init__(self, project: Project, pool: Pool, wanted_by_others: Callable[[str], set[str | None]]) -> None:
        self._project, self._store, self._pool = project, project.store, pool
        self._wanted_by_others = wanted_by_others
        self._found: dict[tuple[str, str], TokenizedShard] = {}
        self._hashes: dict[str, str] = {}
        self._downloads: dict[str | None, Result] = {}
        self._announced: set[str] = set()
        self._warned: set[tuple[str, str]] = set()
        self.watchers: list[Callable[[str, SourceFile], None]] = []
        """Told of each file that this run has tokenized, and ahead of time of the first that follows finished ones."""

    def find(self, corpus: str, file: SourceFile) -> TokenizedShard | None:
        """Looks in the store without reading the file."""
        if (corpus, file.name) not in self._found and (content := self.known_content(file)):
            recipe = self._project.recipe(corpus)
            result = stored_tokens(self._store, recipe, file, content)
            if result and not refusal(result, file, recipe.reading):
                self._keep(corpus, file, content, result)
        return self._found.get((corpus, file.name))

    def was_used(self, corpus: str, file: SourceFile) -> bool:
        return (corpus, file.name) in self._found

    def known_content(self, file: SourceFile) -> str | None:
        if file.is_local and file.location not in self._hashes and (known := known_hash(self._store, file.location)):
            self._hashes[file.location] = known
        return file.content or self._hashes.get(file.location)

    def downloaded(self, file: SourceFile) -> Result | None:
        return (
            None
            if file.is_local
            else self._downloads.get(file.content) or self._store.get("raw", raw_key(file.content))
        )

    def forget(self, folder: Path) -> None:
        self._found = {name: shard for name, shard in self._found.items() if shard.result.folder != folder}
        self._downloads = {content: raw for content, raw in self._downloads.items() if raw.folder != folder}

    def hash(self, files: Iterable[SourceFile]) -> None:
        unknown = [file for file in files if not self.known_content(file)]
        for file, content in zip(unknown, self._pool.run(hash_local, [(self._store, f) for f in unknown]), strict=True):
            self._hashes[file.location] = content

    def fetch(self, corpus: str, files: Sequence[SourceFile]) -> None:
        """Hashes local files, and downloads remote ones unless they were deleted on purpose."""
        self.hash(files)
        keeps = self._project.config.corpus(corpus).keep_raw
        wanted = [f for f in files if not (f.is_local or self.downloaded(f)) and (keeps or not self.find(corpus, f))]
        self._claim_downloads(files)
        self._pool.progress.expect("download", sum(file.size for file in wanted))
        for file, raw in zip(wanted, self._pool.run(download, [(self._store, f) for f in wanted]), strict=True):
            self._downloads[file.content] = raw

    def build(self, corpus: str, files: Sequence[SourceFile]) -> list[TokenizedShard]:
        missing = []
        for file in (file for file in files if not self.was_used(corpus, file)):
            if self.find(corpus, file):
                self._drop_download(corpus, file)
            else:
                missing.append(file)
        if self.watchers and missing and missing[0] is not files[0]:
            # It may only have been touched. If it cannot be read, tokenizing says so and goes on with the others.
            with suppress(CorpusError, OSError):
                self.hash(missing[:1])
                if not self.find(corpus, missing[0]):
                    self._tell(corpus, missing[0])
        if missing:
            self._tokenize(corpus, missing)
        return [self._found[corpus, file.name] for file in files]

    def _tokenize(self, corpus: str, files: list[SourceFile]) -> None:
        progress, recipe = self._pool.progress, self._project.recipe(corpus)
        progress.say(f"{corpus}: reading {counted(len(files), 'file')}, {size(sum(file.size for file in files))}.")
        progress.expect("download", sum(file.size for file in files if not (file.is_local or self.downloaded(file))))
        progress.expect("tokenize", sum(file.size for file in files))
        self._claim_downloads(files)
        failures: list[BaseException] = []
        calls = itertools.takewhile(lambda _: len(failures) < MOST_FAILURES, ((self._store, recipe, f) for f in files))
        are_tiny = all(file.is_local and file.size < TINY_FILE_BYTES for file in files)
        for number, future in self._pool.as_finished(tokenize, calls, are_tiny=are_tiny):
            file = files[number]
            try:
                content, result, raw = future.result()
            except (CorpusError, OSError) as failure:
                failures.append(failure)
                is_new = explained(failure) not in map(explained, failures[:-1])
                if is_new and len(files) > 1 and not isinstance(failure, DamagedResult):
                    progress.say(
                        f"{explained(failure).removesuffix('.')}. Going on with the other files.", warning=True
                    )
                continue
            if raw:
                self._downloads[file.content] = raw
                if not raw.reused:
                    progress.reach("download", file.name, file.size)
            progress.reach("tokenize", file.name, file.size)
            self._keep(corpus, file, content, result)
            if not result.reused:
                self._tell(corpus, file)
            self._announce_engine(corpus, result)
            self._warn_of_losses(file, result)
            if len(files) > 1:
                self._warn_of_absent_fields(corpus, file)
            self._drop_download(corpus, file)
        if len(failures) > 1 and all(type(failure) is CorpusError for failure in failures):
            distinct = sorted({str(failure): failure.args for failure in failures}.items())
            raise CorpusError(*[part for _, parts in distinct for part in ("\n", *parts)][1:])
        if failures:
            raise failures[0]

    def _tell(self, corpus: str, file: SourceFile) -> None:
        for watcher in self.watchers:
            watcher(corpus, file)

    def _keep(self, corpus: str, file: SourceFile, content: str, result: Result) -> None:
        recipe = self._project.recipe(corpus)
        self._hashes[file.location] = content
        self._found[corpus, file.name] = TokenizedShard(
            corpus, file, content, result, recipe.markers, recipe.dtype, recipe.tokenizer.eod_id
        )
        self._project.claims.add("tokens", result.key)
        self._claim_downloads([file])

    def _claim_downloads(self, files: Iterable[SourceFile]) -> None:
        for file in files:
            if not file.is_local:
                self._project.claims.add("raw", raw_key(file.content))

    def _warn_of_absent_fields(self, corpus: str, file: SourceFile) -> None:
        """Only the last file can settle it, and that may be a night away."""
        for key, problem in absent_fields(
            self._project.config.corpus(corpus), [self._found[corpus, file.name]]
        ).items():
            if (corpus, key) not in self._warned:
                self._warned.add((corpus, key))
                message = f"corpora.{corpus}.{key}: in {file.name}, {problem}. The build fails if no file has any."
                self._pool.progress.say(message, warning=True)

    def _announce_engine(self, corpus: str, result: Result) -> None:
        if corpus not in self._announced and not result.reused:
            self._announced.add(corpus)
            self._pool.progress.say(f"{corpus}: tokenized with {describe_engine(result.facts)}.")

    def _warn_of_losses(self, file: SourceFile, result: Result) -> None:
        facts = result.facts
        if 2 * facts["documents"] < facts["rows"] or not facts["rows"]:
            reasons = "".join(f", {count:,} {reason}" for reason, count in facts["dropped"].items())
            kept = f"{counted(facts['documents'], 'document')} from {counted(facts['rows'], 'row')}"
            self._pool.progress.say(f"{file.name} gave only {kept}{reasons}.", warning=True)

    def _drop_download(self, corpus: str, file: SourceFile) -> None:
        if file.is_local or self._project.config.corpus(corpus).keep_raw:
            return
        raw = self._store.get("raw", raw_key(file.content))
        if raw and file.content not in self._wanted_by_others(corpus):
            with self._store.lock(f"reading-{raw.key}", self._pool.check):
                self._store.discard(raw.folder)


def describe_engine(facts: Facts) -> str:
    return str(facts["engine"]) + (f", because {facts['why_not_fast']}" if facts["why_not_fast"] else "")
