"""The Hugging Face Hub: `hf://datasets/OWNER/NAME[@REVISION]/GLOB`, and tokenizers' repos."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import Listing, Reply, SourceFile, has_wildcard, parse_hub_url, unread_folder
from corpus_assets.sources.patterns import Glob, walk
from corpus_assets.sources.redaction import redact_record
from corpus_assets.sources.transfer import call_remote, range_from, start_of, status_of

# A page of a large listing takes longer than the single lookups that the Hub's setting is meant for.
API_TIMEOUT_SECONDS = 3 * constants.HF_HUB_ETAG_TIMEOUT
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"

# These logs quote the signed URLs that the Hub redirects to.
for _name in ("huggingface_hub.file_download", "huggingface_hub.utils._http", "httpx2"):
    logging.getLogger(_name).addFilter(redact_record)


def resolve_revision(repo_type: str, repo: str, revision: str) -> str:
    @explained(repo)
    def resolve() -> str:
        info = huggingface_hub.repo_info(repo, repo_type=repo_type, revision=revision, timeout=API_TIMEOUT_SECONDS)
        return str(info.sha)

    return call_remote(repo, resolve)


def list_url(pattern: str, revision: str | None) -> Listing:
    repo, _, path = parse_hub_url(pattern)
    root, api = f"hf://datasets/{repo}/", f"{constants.ENDPOINT}/api/datasets/{repo}"
    entries: dict[str, Any] = {}

    def names(found: list[Any]) -> list[str]:
        named = {root + entry["path"] + ("" if entry["type"] == "file" else "/"): entry for entry in found}
        entries.update(named)
        return list(named)

    def tree(folder: str, glob: Glob) -> list[str]:
        # All depths at once, since the Hub limits the number of calls.
        is_deep = any(len(tail) > 1 for tail in glob.tails)
        address = f"{api}/tree/{revision}/{quote(folder.removeprefix(root).rstrip('/'), safe='')}".rstrip("/")
        found = names(_pages(repo, "GET", f"{address}?recursive={str(is_deep).lower()}"))
        return [name for name in found if not (is_deep and name.endswith("/"))]

    if has_wildcard(path):
        matches, is_folder = walk(root, path, tree), False
    elif path and root + path in names(_pages(repo, "POST", f"{api}/paths-info/{revision}", data={"paths": [path]})):
        matches, is_folder = [root + path], False
    else:
        matches, is_folder = walk(root, f"{path}/**".lstrip("/"), tree), True
    files = [
        unread_folder(name) if name.endswith("/") else _describe(repo, name, entries[name], revision)
        for name in matches
    ]
    return Listing(files, is_folder)


def _pages(repo: str, method: str, url: str, **options: Any) -> list[Any]:
    """The client's own listings take no timeout, and start again from the first page after an error."""
    entries: list[Any] = []

    @explained(repo)
    def add_page() -> str:
        response = get_session().request(
            method, url, headers=build_hf_headers(), timeout=API_TIMEOUT_SECONDS, **options
        )
        if response.headers.get("X-Error-Code") == "EntryNotFound" and not entries:
            return ""
        hf_raise_for_status(response)
        entries.extend(response.json())
        return response.links.get("next", {}).get("url", "")

    while url:
        url = call_remote(repo, add_page)
    return entries


def _describe(repo: str, name: str, entry: dict[str, Any], commit: str | None) -> SourceFile:
    content = f"sha256:{entry['lfs']['oid']}" if entry.get("lfs") else f"git-sha1:{entry['oid']}"
    # Those who may not read a gated repo can still list it, with asterisks for hashes.
    if "*" in content:
        raise _gated(repo)
    return SourceFile(name, name, entry["size"], content, commit)


@contextmanager
def open_file(file: SourceFile, start: int, stop: int | None = None) -> Iterator[Reply]:
    repo, _, path = parse_hub_url(file.location)
    with explained(repo):
        url = huggingface_hub.hf_hub_url(repo, path, repo_type="dataset", revision=file.revision)
        metadata = huggingface_hub.get_hf_file_metadata(url)
        # The Hub's client installs hf_xet only on the processors that it is built for. Xet would fetch far past `stop`.
        if metadata.xet_file_data and not stop and not constants.HF_HUB_DISABLE_XET and find_spec("hf_xet"):
            from corpus_assets.sources.clients.xet import open_xet

            opening = open_xet(metadata.xet_file_data, file.size, start)
        else:
            opening = _open_plain(metadata.location, start, stop)
        with opening as reply:
            yield reply


@contextmanager
def _open_plain(url: str, start: int, stop: int | None) -> Iterator[Reply]:
    # The token is for the Hub, not for the storage that it redirects to.
    is_hub = urlsplit(url)[:2] in (urlsplit(constants.ENDPOINT)[:2], ("https", "huggingface.co"))
    headers = (
        build_hf_headers(token=None if is_hub else False) | {"Accept-Encoding": "identity"} | range_from(start, stop)
    )
    with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        hf_raise_for_status(response)
        yield Reply(response.iter_bytes(), start_of(response.headers.get("Content-Range")))


def model_file(repo: str, revision: str, name: str) -> Path | None:
    """A tokenizer's file, through the client's own cache. None if the repo has no such file."""
    absent = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", ".no_exist", revision, name)

    @explained(repo)
    def download() -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(repo, name, revision=revision))
        except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
            # By status, since mirrors leave out the Hub's own error code. Nor does the client then note the absence.
            if status_of(error) == 404:
                with suppress(OSError):
                    absent.parent.mkdir(parents=True, exist_ok=True)
                    absent.touch()
            # A file that merely is not cached might have changed the tokenizer.
            elif not (absent.exists() or _cached_listing_lacks(repo, revision, name)):
                raise
            return None

    return call_remote(f"{repo}/{name}", download)


def _cached_listing_lacks(repo: str, revision: str, name: str) -> bool:
    """`hf download` leaves one."""
    try:
        return all(file.path != name for file in huggingface_hub.get_cached_repo_tree(repo, revision=revision))
    except errors.CachedRepoTreeNotFoundError:
        return False


def _gated(repo: str) -> CorpusError:
    return CorpusError(f"{repo} is gated. Accept its terms on its page at huggingface.co, then {_LOG_IN}.")


@contextmanager
def explained(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError:
        raise _gated(repo) from None
    except errors.RepositoryNotFoundError:
        raise CorpusError(f"{repo} was not found on the Hub. Check the name; if it is private, {_LOG_IN}.") from None
    except errors.RevisionNotFoundError:
        raise CorpusError(
            f"{repo} has no such revision. Check what follows @, or move the pin with `corpus-assets build --refresh`."
        ) from None
    except (errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        if not constants.is_offline_mode():
            raise
        raise CorpusError(f"{repo} is not all pinned and cached yet. Run once without HF_HUB_OFFLINE.") from None
