"""`gs://`, through gcsfs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gcsfs  # type: ignore[import-untyped]
from fsspec.asyn import sync

from corpus_assets.sources.clients.objects import TIMEOUT, blocks_of, list_bucket, refuse_other_version, requested
from corpus_assets.sources.files import Listing, Reply, SourceFile
from corpus_assets.sources.transfer import range_from, start_of

# It would print a traceback for each error that it raises.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


def list_url(pattern: str, revision: str | None) -> Listing:
    return list_bucket(pattern, lambda call: call(file_system()))


@contextmanager
def open_file(file: SourceFile, start: int, stop: int | None = None) -> Iterator[Reply]:
    files = file_system()
    # The pin describes the stored bytes. Unless gzip is accepted, Google would decompress an object that has it.
    headers = files._get_headers({"Accept-Encoding": "gzip"} | range_from(start, stop))
    options = {"headers": headers, "params": files._get_params({}), "auto_decompress": False}
    with requested(sync(files.loop, files._set_session), files.url(file.location), **options) as response:
        refuse_other_version(file, response.headers.get("x-goog-generation"))
        yield Reply(
            blocks_of(response.content),
            start_of(response.headers.get("Content-Range")),
            is_gzipped=response.headers.get("Content-Encoding") == "gzip",
        )


def file_system() -> Any:
    # By default it would wait for a listing forever.
    return gcsfs.GCSFileSystem(use_listings_cache=False, requests_timeout=TIMEOUT.sock_read)
