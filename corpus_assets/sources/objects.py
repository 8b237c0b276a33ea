"""`s3://`, `gs://` and `http(s)://`, through fsspec."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

import fsspec

from corpus_assets.errors import CorpusError
from corpus_assets.hashing import key_of
from corpus_assets.sources.files import SourceFile, has_wildcard, scheme_of
from corpus_assets.sources.redaction import public_url
from corpus_assets.sources.transfer import Advance, SpoiledTransfer, call_remote


def list_objects(pattern: str) -> tuple[list[SourceFile], bool]:
    return call_remote(public_url(pattern), lambda: _list_web(pattern) if _is_web(pattern) else _list_bucket(pattern))


def fetch_object(file: SourceFile, target: Path, advance: Advance) -> None:
    class Reporting(fsspec.Callback):  # type: ignore[misc]
        def relative_update(self, inc: int = 1) -> None:
            advance(inc)

    def download() -> None:
        _file_system(file.location).get_file(file.location, str(target), callback=Reporting())

    download()
    if not str(file.content).startswith("etag:"):
        return
    # Asked afterwards, so that a change during the download is seen too.
    if _content(file.name, info := _info(file.location)) != file.content:
        raise CorpusError(f"{file.name} has changed since it was pinned. Run `corpus-assets build --refresh`.")
    # A tag of this shape is nearly always the MD5. On an encrypted bucket it is not, and two downloads must agree.
    tag = re.fullmatch(r'"?([0-9a-f]{32})"?', str(info.get("ETag")))
    if tag and (first := _md5(target)) != tag[1]:
        download()
        if _md5(target) not in (first, tag[1]):
            raise SpoiledTransfer("two downloads differed")


def _md5(path: Path) -> str:
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "md5").hexdigest()


def _is_web(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


def _file_system(url: str) -> Any:
    scheme = scheme_of(url)
    if _is_web(url):
        import aiohttp

        # aiohttp's default ends any request after five minutes, however well it is going, and ignores proxies.
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=120)
        # A signature covers the URL as it was written, so it must not be encoded again.
        options = {"client_kwargs": {"timeout": timeout, "trust_env": True}, "encoded": "?" in url}
    else:
        options = {}
    try:
        return fsspec.filesystem(scheme, use_listings_cache=False, **options)
    except ImportError:
        raise CorpusError(f'{scheme}:// needs a driver. In the checkout, run: pip install -e ".[{scheme}]"') from None


def _info(url: str) -> dict[str, Any]:
    return dict(_file_system(url).info(url))


def _list_bucket(pattern: str) -> tuple[list[SourceFile], bool]:
    files = _file_system(pattern)
    is_folder = not has_wildcard(pattern) and files.isdir(pattern)
    found = files.find(pattern, detail=True) if is_folder else files.glob(pattern, detail=True)
    urls = {f"{scheme_of(pattern)}://{path}": info for path, info in found.items() if not path.endswith("/")}
    return [_describe(url, info) for url, info in urls.items() if info["type"] == "file"], is_folder


def _list_web(pattern: str) -> tuple[list[SourceFile], bool]:
    # A glob over HTTP follows the links of the server's index pages.
    is_glob = "?" not in pattern and has_wildcard(pattern.split("/", 3)[-1])
    urls = _file_system(pattern).glob(pattern) if is_glob else [pattern]
    # Such pages also link to folders, and to themselves in another order.
    urls = [url for url in urls if not is_glob or re.search(r"/[^/?]+\.[^/?]+$", url)]
    return [_describe(url, _info(url)) for url in urls], False


def _describe(url: str, info: dict[str, Any]) -> SourceFile:
    name = public_url(url)
    content, size = _content(name, info), info.get("size")
    if content is None or size is None:
        # The server gives nothing that changes with the bytes, so only the bytes can pin them.
        digest, size = hashlib.sha256(), 0
        with _file_system(url).open(url, block_size=0) as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
                size += len(block)
        content = f"sha256:{digest.hexdigest()}"
    return SourceFile(name, url, size, content)


def _content(name: str, info: dict[str, Any]) -> str | None:
    if md5 := info.get("md5Hash"):
        return f"md5:{base64.b64decode(md5).hex()}"
    tag = info.get("ETag") or info.get("generation") or info.get("Last-Modified")
    # A tag is unique only for one address.
    return f"etag:{key_of(name, info.get('size'), tag)}" if tag else None
