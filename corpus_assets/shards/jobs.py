"""One file's way to its tokens, on whichever machine the job lands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.readers.options import ReadOptions, bad_record, too_large
from corpus_assets.shards.encoding import Encoding
from corpus_assets.shards.shard import ShardFacts
from corpus_assets.shards.stages import RAW, Download, Tokenize
from corpus_assets.sources.files import SourceFile
from corpus_assets.store.fingerprints import Stamp, changed, fingerprint, refuse_change
from corpus_assets.store.results import Result
from corpus_assets.store.stage import Draft, Results
from corpus_assets.store.store import Store
from corpus_assets.workers.pool import Pool


def download(pool: Pool, store: Store, file: SourceFile) -> Result[Any]:
    return store.ensure(Download(file), pool)


def hash_local(pool: Pool, store: Store, file: SourceFile) -> str:
    return pool.compute(lambda: fingerprint(store, Path(file.location), file.name)[1])


def tokenize(
    pool: Pool, store: Store, encoding: Encoding, file: SourceFile
) -> tuple[str, Result[ShardFacts], Result[Any] | None]:
    """Returns the file's hash, its tokens, and the download that they were made from, if any."""
    pool.check()
    stamp, content = ([], file.content) if file.content else fingerprint(store, Path(file.location), file.name)
    if stamp and stamp[0] != file.size:
        raise changed(file.name)
    stage, raw = Tokenize(encoding, file, content), None
    result = stored_tokens(store, stage)
    if result is None:
        # A faulty expression should not cost a download.
        _ = encoding.reading.named
    if result is None and file.is_local:
        result = store.ensure(_TokenizeUnchanged(encoding, file, content, stamp), pool)
    elif result is None:
        result, raw = _download_and_tokenize(pool, store, stage)
    if error := refusal(result, file, encoding.reading):
        raise error
    return content, result, raw


@dataclass(frozen=True)
class _TokenizeUnchanged(Tokenize):
    """Stores nothing under a hash that the file no longer has."""

    stamp: Stamp

    def make(self, pool: Pool, draft: Draft) -> ShardFacts:
        try:
            return super().make(pool, draft)
        finally:
            refuse_change(Path(self.file.location), self.stamp, self.file.name)


def _download_and_tokenize(pool: Pool, store: Store, stage: Tokenize) -> tuple[Result[ShardFacts], Result[Any] | None]:
    source = Download(stage.file)
    with store.lock(reading_lock(source), pool.check):
        # Another run may have held the lock, and deleted the download after it.
        if result := store.get(stage):
            return result, None
        raw = store.ensure(source, pool)
        try:
            return store.ensure(stage, pool, Results({source.name: raw})), raw
        except CorpusError:
            # Without a listed checksum the fault may be the transfer's, so the next run fetches it again.
            if stage.content.startswith("etag:"):
                store.discard(raw.folder)
            raise


def reading_lock(source: Download) -> str:
    return f"reading-{source.key}"


def stored_tokens(store: Store, stage: Tokenize) -> Result[ShardFacts] | None:
    result, file = store.get(stage), stage.file
    if result is None or "largest_bytes" in result.facts:
        return result
    from corpus_assets.shards.old_tokens import completed_facts

    source = Path(file.location) if file.is_local else store.folder(Download(file)) / RAW
    if facts := completed_facts(result, file, source, stage.encoding.reading):
        return store.amend(replace(result, facts=facts))
    store.discard(result.folder)
    return None


def refusal(result: Result[ShardFacts], file: SourceFile, options: ReadOptions) -> CorpusError | None:
    """The store may hold tokens that were made under laxer options. This is what reading the file would raise now."""
    if result.facts["bad_records"] and not options.skip_bad_records:
        row, cause = result.facts["bad_records"][0]
        return bad_record(file.where(row), cause)
    return too_large(file.name, options) if result.facts["largest_bytes"] > options.max_document_bytes else None
