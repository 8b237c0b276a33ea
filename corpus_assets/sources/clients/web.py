"""`http://` and `https://`. A glob follows the links of the server's index pages."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import aiohttp
import fsspec
from fsspec.asyn import sync

from corpus_assets.errors import CorpusError
from corpus_assets.sources.clients.objects import (
    TIMEOUT,
    blocks_of,
    changed,
    content_of,
    refuse_other_version,
    requested,
)
from corpus_assets.sources.files import Listing, Reply, SourceFile, format_of, has_wildcard, unread_folder
from corpus_assets.sources.patterns import Glob, walk
from corpus_assets.sources.redaction import public_url
from corpus_assets.sources.transfer import call_remote, range_from, start_of

_HTML = ("text/html", "application/xhtml+xml")
_ADVICE = "It may be a login or error page. Check the address and your credentials"


def list_url(pattern: str, revision: str | None) -> Listing:
    scheme, _, rest = pattern.partition("://")
    authority, _, path = rest.partition("/")
    if "?" in pattern or not has_wildcard(path):
        return Listing([_describe(pattern)])
    origin = f"{scheme}://{authority}/"
    public_origin = public_url(origin)

    def with_credentials(name: str) -> str:
        return origin + name.removeprefix(public_origin)

    def entries(folder: str, glob: Glob) -> list[str]:
        return call_remote(folder, lambda: _links(folder, with_credentials(folder)), url=pattern)

    def is_folder(name: str) -> bool:
        if name.endswith("/") or format_of(name):
            return name.endswith("/")
        # Some servers link to a folder without its slash.
        info = call_remote(name, lambda: _info(with_credentials(name)), url=pattern)
        return info.get("mimetype") in _HTML and not name.lower().endswith((".html", ".htm"))

    names = walk(public_origin, path, entries, is_folder)
    return Listing([unread_folder(name) if name.endswith("/") else _describe(with_credentials(name)) for name in names])


@contextmanager
def open_file(file: SourceFile, start: int, stop: int | None = None) -> Iterator[Reply]:
    # A server that gave no tag may be compressing as it sends, and then offsets mean nothing.
    is_tagged = str(file.content).startswith("etag:")
    start, stop = (start, stop) if is_tagged else (0, None)
    with _opened(file.name, file.location, start, stop, file.declared) as (reply, tags):
        if "ETag" in tags:
            refuse_other_version(file, *tags.values())
        yield reply
    if is_tagged and not stop:
        # Asked again, since a file that is rewritten during the download arrives under its old tag.
        now = _info(file.location)
        as_sent = {key: tags.get(key, value) for key, value in now.items()}
        if not content_of(file.name, now) == content_of(file.name, as_sent) == file.content:
            raise changed(file)


@contextmanager
def _opened(
    name: str, url: str, start: int, stop: int | None = None, declared: str | None = None
) -> Iterator[tuple[Reply, dict[str, str]]]:
    """The download, and its own ETag and date."""
    layout, compression = format_of(name, declared) or (None, None)
    # A server may call the gzip of a .gz file an encoding. Any other encoding is not part of the file.
    keeps_gzip = compression == "gzip"
    # A compressed reply would have another ETag.
    headers = {"Accept-Encoding": "identity"} | range_from(start, stop)
    with _get(url, headers=headers, auto_decompress=not keeps_gzip) as response:
        blocks = blocks_of(response.content)
        first = next(blocks, b"")
        # Servers also give that type to files that they do not know. But any page would pass for a text file.
        if layout and response.content_type in _HTML and (layout == "text" or first.lstrip().startswith(b"<")):
            raise CorpusError(f"{name}: the server sent a web page. {_ADVICE}, or download the file and list the copy.")
        reply = Reply(
            itertools.chain([first], blocks),
            start_of(response.headers.get("Content-Range")),
            response.headers.get("ETag"),
            is_gzipped=keeps_gzip and response.headers.get("Content-Encoding") == "gzip",
        )
        yield reply, {key: response.headers[key] for key in ("ETag", "Last-Modified") if key in response.headers}


def _describe(url: str) -> SourceFile:
    name = public_url(url)

    def describe() -> SourceFile:
        info = _info(url)
        content, size = content_of(name, info), info.get("size")
        if content is None or size is None:
            # The server gives nothing that changes with the bytes, so only the bytes can pin them.
            digest, size = hashlib.sha256(), 0
            with _opened(name, url, 0) as (reply, _):
                for block in reply.blocks:
                    digest.update(block)
                    size += len(block)
            content = f"sha256:{digest.hexdigest()}"
        return SourceFile(name, url, size, content)

    return call_remote(name, describe, url=url)


class _Page(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.links: list[str] = []
        self.text = ""
        self.has_next = False
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append(link)
        self.has_next |= ("rel", "next") in attrs

    def handle_data(self, data: str) -> None:
        self.text += data


def _links(folder: str, url: str) -> list[str]:
    with _get(url) as response:
        page = _Page(b"".join(blocks_of(response.content)).decode(errors="replace"))
    if page.has_next:
        raise CorpusError(f"{folder}: this index goes on over several pages. List the files' URLs in place of a glob.")
    links = (urldefrag(urljoin(folder, link)).url.partition("?")[0] for link in page.links)
    # Index pages also link to their parents, and to themselves in another order.
    below = [link for link in dict.fromkeys(links) if link.startswith(folder) and link != folder]
    # The index of an empty folder still names it, as in "Index of /data".
    is_named = unquote(urlsplit(folder).path).rstrip("/") in unquote(page.text)
    if not below and (response.history or not is_named or response.content_type not in _HTML):
        raise CorpusError(f"{folder}: the server did not send this folder's index. {_ADVICE}.")
    return below


def _file_system(url: str) -> Any:
    # aiohttp ignores proxies by default. A signature covers the URL as it was written, so it is not encoded again.
    options = {"client_kwargs": {"timeout": TIMEOUT, "trust_env": True}, "encoded": "?" in url}
    return fsspec.filesystem("http", use_listings_cache=False, **options)


def _info(url: str) -> dict[str, Any]:
    return dict(_file_system(url).info(url))


def _get(
    url: str, headers: dict[str, str] | None = None, **options: Any
) -> AbstractContextManager[aiohttp.ClientResponse]:
    files = _file_system(url)
    # The user's fsspec settings may add headers, such as a token.
    options = files.kwargs | options | {"headers": files.kwargs.get("headers", {}) | (headers or {})}
    return requested(sync(files.loop, files.set_session), files.encode_url(url), **options)
