"""`s3://`, through s3fs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import s3fs  # type: ignore[import-untyped]
from botocore.exceptions import NoCredentialsError  # type: ignore[import-untyped]

from corpus_assets.sources.clients.objects import blocks_of, list_bucket, refuse_other_version
from corpus_assets.sources.files import Listing, Reply, SourceFile
from corpus_assets.sources.transfer import range_from, start_of


def list_url(pattern: str, revision: str | None) -> Listing:
    return list_bucket(pattern, ask)


@contextmanager
def open_file(file: SourceFile, start: int, stop: int | None = None) -> Iterator[Reply]:
    def get(files: Any) -> tuple[Any, Any]:
        bucket, key, _ = files.split_path(file.location)
        return files.loop, files.call_s3(
            "get_object", Bucket=bucket, Key=key, **range_from(start, stop), **files.req_kw
        )

    loop, response = ask(get)
    try:
        refuse_other_version(file, response.get("ETag"))
        is_gzipped = "gzip" in response.get("ContentEncoding", "")
        yield Reply(blocks_of(response["Body"]), start_of(response.get("ContentRange")), response["ETag"], is_gzipped)
    finally:
        loop.call_soon_threadsafe(response["Body"].close)


def ask(call: Callable[[Any], Any]) -> Any:
    try:
        return call(s3fs.S3FileSystem(use_listings_cache=False))
    except NoCredentialsError:
        # A public bucket needs none. The first try sent nothing.
        return call(s3fs.S3FileSystem(use_listings_cache=False, anon=True))
