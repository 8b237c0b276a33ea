"""Reads a download on a thread that nobody has to wait for, since no client can be interrupted while it is stalled."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from corpus_assets.sources.files import Reply

BLOCKS_AHEAD = 4
POLL_SECONDS = 0.2


@contextmanager
def in_background(opening: AbstractContextManager[Reply], waiting: Callable[[], None]) -> Iterator[Reply]:
    """`waiting` may give up by raising. The thread then closes the download as soon as its client returns."""
    arrived: queue.Queue[Reply | bytes | BaseException | None] = queue.Queue(BLOCKS_AHEAD)
    abandoned = threading.Event()

    def read() -> None:
        try:
            with opening as reply:
                arrived.put(reply)
                for block in reply.blocks:
                    arrived.put(block)
                    if abandoned.is_set():
                        raise GeneratorExit
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    def take() -> Any:
        while True:
            waiting()
            try:
                item = arrived.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(item, BaseException):
                raise item
            return item

    threading.Thread(target=read, name="download", daemon=True).start()
    try:
        yield take()._replace(blocks=iter(take, None))
    finally:
        abandoned.set()
        # The thread puts at most three more items, and must find room for them.
        with suppress(queue.Empty):
            while True:
                arrived.get_nowait()
