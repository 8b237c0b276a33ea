"""What `s3://`, `gs://` and `http(s)://` share: pins by ETag, and fsspec's clients."""

import base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aiohttp
from fsspec.asyn import get_loop, sync

from corpus_assets.errors import CorpusError
from corpus_assets.hashing import key_of
from corpus_assets.sources.files import Listing, SourceFile, format_of, has_wildcard, unread_folder
from corpus_assets.sources.patterns import Glob, walk
from corpus_assets.sources.transfer import BLOCK_BYTES, ChangedSource, call_remote

# aiohttp's default ends any request after five minutes, however well it is going.
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=120)

Ask = Callable[[Callable[[Any], Any]], Any]
"""Runs a function on a bucket's file system."""


def content_of(name: str, info: Mapping[str, Any]) -> str | None:
    if md5 := info.get("md5Hash"):
        return f"md5:{base64.b64decode(md5).hex()}"
    tag = info.get("ETag") or info.get("generation") or info.get("Last-Modified")
    # A tag is unique only for one address.
    return f"etag:{key_of(name, info.get('size'), tag)}" if tag else None


def refuse_other_version(file: SourceFile, *tags: str | None) -> None:
    """One of the tags must be the pinned one. A file that is pinned by its hash is checked by that."""
    contents = [content_of(file.name, {"size": file.size, "ETag": tag}) for tag in tags]
    if str(file.content).startswith("etag:") and file.content not in contents:
        raise changed(file)


def changed(file: SourceFile) -> CorpusError:
    return ChangedSource(f"{file.name} has changed since it was pinned. Run `corpus-assets build --refresh`.")


def list_bucket(pattern: str, ask: Ask) -> Listing:
    scheme, _, path = pattern.partition("://")
    root = f"{scheme.lower()}://"
    infos: dict[str, Any] = {}

    def entries(folder: str, glob: Glob) -> list[str]:
        listed = call_remote(folder, lambda: ask(lambda files: _in_folder(files, folder, glob)), url=pattern)
        found = {_url(root, info): info for info in listed}
        infos.update(found)
        return [url for url in found if url.startswith(folder)]

    is_folder = not has_wildcard(path)
    if is_folder and format_of(path):
        # Asked first, since a key may be allowed to read this object and to list nothing.
        info = call_remote(pattern, lambda: ask(lambda files: files.info(path)), url=pattern)
        if info["size"]:
            return Listing([_describe(_url(root, info), info)])
    urls = walk(root, f"{path.rstrip('/')}/**" if is_folder else path, entries)
    if is_folder and not urls and root + path in infos:
        urls, is_folder = [root + path], False
    files = [unread_folder(url) if url.endswith("/") else _describe(url, infos[url]) for url in urls]
    return Listing(files, is_folder)


def _in_folder(files: Any, folder: str, glob: Glob) -> list[Any]:
    if glob.takes_any_depth:
        # Without a depth, `find` is one flat listing, which passes over no error.
        return [info for path, info in files.find(folder, detail=True).items() if not path.endswith("/")]
    return list(files.ls(folder, detail=True))


def _url(root: str, info: Mapping[str, Any]) -> str:
    return f"{root}{info['name']}" if info["type"] == "file" else f"{root}{info['name'].rstrip('/')}/"


def _describe(url: str, info: Mapping[str, Any]) -> SourceFile:
    if (content := content_of(url, info)) is None:
        raise CorpusError(f"{url}: the server gives no ETag to pin it by. Download it, and list the copy.")
    return SourceFile(url, url, info["size"], content)


@contextmanager
def requested(session: aiohttp.ClientSession, url: Any, **options: Any) -> Iterator[aiohttp.ClientResponse]:
    """A GET on fsspec's loop. Its own downloads hide the reply's headers, and write to the disk themselves."""

    async def request() -> aiohttp.ClientResponse:
        defaults: dict[str, Any] = {"timeout": TIMEOUT, "raise_for_status": True, "read_bufsize": BLOCK_BYTES}
        return await session.get(url, **defaults | options)

    response = sync(get_loop(), request)
    try:
        yield response
    finally:
        get_loop().call_soon_threadsafe(response.release)


def blocks_of(body: Any) -> Iterator[bytes]:
    return iter(lambda: sync(get_loop(), body.read, BLOCK_BYTES), b"")
