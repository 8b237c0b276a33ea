"""Xet, the Hub's own storage, through hf_xet."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hf_xet  # type: ignore[import-untyped]
from huggingface_hub import constants
from huggingface_hub.utils import XetFileData, build_hf_headers  # type: ignore[attr-defined]

from corpus_assets.sources.files import Reply
from corpus_assets.sources.transfer import BrokenTransfer


@contextmanager
def open_xet(data: XetFileData, size: int, start: int) -> Iterator[Reply]:
    def blocks() -> Iterator[bytes]:
        received = start
        for block in stream:
            received += len(block)
            yield block
        # When the server fails, the stream may end as if all were well.
        if received < size:
            raise BrokenTransfer("the download from Xet storage ended early")

    try:
        group = _group(data.refresh_route, tuple(build_hf_headers().items()))
        stream = group.download_stream(hf_xet.XetFileInfo(data.file_hash, size), start=start or None)
        try:
            yield Reply(blocks(), start)
        finally:
            stream.cancel()
    except (OSError, RuntimeError) as error:
        raise BrokenTransfer(str(error)) from None


@functools.cache
def _group(refresh_route: str, headers: tuple[tuple[str, str], ...]) -> Any:
    """One for all the files of a revision, since each asks the Hub for a token, and the Hub limits such calls."""
    return _session().new_download_stream_group(token_refresh_url=refresh_route, token_refresh_headers=dict(headers))


@functools.cache
def _session() -> Any:
    config = hf_xet.XetConfig()
    if constants.HF_HUB_DISABLE_TELEMETRY:
        config = config.with_config("telemetry.enabled", False)
    return hf_xet.XetSession(config)
