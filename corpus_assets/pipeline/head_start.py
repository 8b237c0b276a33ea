"""Begins a split's `.bin` while its later shards are still being tokenized, when the disk has little else to do."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING

from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.shard_stage import ShardStage
from corpus_assets.sources.files import SourceFile
from corpus_assets.workers.pool import Pool

if TYPE_CHECKING:
    from corpus_assets.outputs.streamed import StreamedBin

# A smaller shard's merge is mostly Python, which would only compete with the tokenizing.
SMALLEST_FILE_BYTES = 1_000_000


class HeadStart:
    """Only for a split that is all its shards, whole and in order: there a shard's place follows from those before."""

    def __init__(
        self, project: Project, pool: Pool, shards: ShardStage, corpus: str, files: Sequence[SourceFile]
    ) -> None:
        self._project, self._pool, self._shards, self._corpus, self._files = project, pool, shards, corpus, files
        self._names = {(corpus, file.name) for file in files}
        self._cleanup = ExitStack()
        self._thread = ThreadPoolExecutor(1)
        self._bin: StreamedBin | None = None
        self._writes: list[Future[None]] = []

    def notice(self, corpus: str, new: SourceFile) -> None:
        """Only a new shard sets this going: if all were in the store, the pair may be there too."""
        if new.size < SMALLEST_FILE_BYTES or (corpus, new.name) not in self._names:
            return
        from corpus_assets.outputs.streamed import StreamedBin
        from corpus_assets.shards.tables import Piece

        if self._bin is None:
            folder = self._cleanup.enter_context(self._project.store.scratch())
            self._bin = StreamedBin(self._pool, self._project.recipe(self._corpus), folder / "start.bin")
            self._cleanup.callback(self._bin.writer.close)
        for number in range(len(self._writes), len(self._files)):
            if not self._shards.was_used(self._corpus, file := self._files[number]):
                return
            [ready] = self._shards.build(self._corpus, [file])
            self._writes.append(self._thread.submit(self._bin.append, [Piece.whole(0, ready)] * bool(ready.documents)))

    def hand_over(self) -> "StreamedBin | None":
        """What is written so far, for the merge to go on with."""
        self._thread.shutdown(cancel_futures=True)
        for write in self._writes:
            if not write.cancelled():
                write.result()
        return self._bin

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._cleanup.close()
