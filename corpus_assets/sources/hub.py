"""The Hugging Face Hub: `hf://datasets/OWNER/NAME[@REVISION]/GLOB`, and tokenizers' repos."""

import logging
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from corpus_assets.errors import CorpusError
from corpus_assets.sources.files import SourceFile, has_wildcard
from corpus_assets.sources.hub_address import HubAddress, parse_hub_url
from corpus_assets.sources.patterns import glob_regex
from corpus_assets.sources.redaction import redact_record
from corpus_assets.sources.transfer import Advance, call_remote, status_of

T = TypeVar("T")

# The client's warnings about retries quote the signed URL it was redirected to.
for _name in ("huggingface_hub.file_download", "huggingface_hub.utils._http"):
    logging.getLogger(_name).addFilter(redact_record)


def resolve_revision(repo_type: str, repo: str, revision: str) -> str:
    api = huggingface_hub.HfApi()
    info = call_remote(
        repo,
        lambda: _explained(repo, lambda: api.repo_info(repo, repo_type=repo_type, revision=revision)),
    )
    return str(info.sha)


def list_hub(address: HubAddress, commit: str) -> tuple[list[SourceFile], bool]:
    parts = address.path.split("/")
    literal = next((n for n, part in enumerate(parts) if has_wildcard(part)), None)
    api = huggingface_hub.HfApi()
    where: dict[str, Any] = {"repo_id": address.repo, "repo_type": "dataset", "revision": commit}

    def tree(folder: str, *, recursive: bool) -> list[Any]:
        try:
            return list(api.list_repo_tree(path_in_repo=folder or None, recursive=recursive, **where))
        except errors.EntryNotFoundError:
            return []

    def matches() -> tuple[list[Any], bool]:
        if literal is not None:
            regex = re.compile(glob_regex(address.path))
            entries = tree("/".join(parts[:literal]), recursive=literal < len(parts) - 1 or "**" in parts[-1])
            return [entry for entry in entries if regex.match(entry.path)], False
        named = api.get_paths_info(paths=[address.path], **where) if address.path else []
        if named and isinstance(named[0], huggingface_hub.RepoFile):
            return named, False
        return tree(address.path, recursive=True), True

    entries, is_folder = call_remote(address.repo, lambda: _explained(address.repo, matches))
    files = []
    for entry in entries:
        if isinstance(entry, huggingface_hub.RepoFile):
            name = f"hf://datasets/{address.repo}/{entry.path}"
            content = f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git-sha1:{entry.blob_id}"
            files.append(SourceFile(name, name, entry.size, content, commit))
    return files, is_folder


def fetch_hub(file: SourceFile, target: Path, advance: Advance) -> None:
    class Reporting(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            advance(int(n or 0))

    address = parse_hub_url(file.location)
    # A folder of our own keeps terabytes out of the client's cache in the home folder.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        downloaded = _explained(
            address.repo,
            lambda: huggingface_hub.hf_hub_download(
                address.repo,
                address.path,
                repo_type="dataset",
                revision=file.revision,
                local_dir=folder,
                tqdm_class=Reporting,
            ),
        )
        os.replace(downloaded, target)


def model_file(repo: str, revision: str, name: str) -> Path | None:
    """A tokenizer's file, through the client's own cache. None if the repo has no such file."""

    def download() -> Path | None:
        try:
            return Path(_explained(repo, lambda: huggingface_hub.hf_hub_download(repo, name, revision=revision)))
        except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
            # By status, since mirrors leave out the Hub's own error code.
            if status_of(error) != 404:
                raise
            return None

    return call_remote(f"{repo}/{name}", download)


def _explained(repo: str, call: Callable[[], T]) -> T:
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    try:
        return call()
    except errors.GatedRepoError:
        raise CorpusError(f"{repo} is gated. Accept its terms on its page at huggingface.co, then {log_in}.") from None
    except errors.RepositoryNotFoundError:
        raise CorpusError(f"{repo} was not found on the Hub. Check the name; if it is private, {log_in}.") from None
    except errors.RevisionNotFoundError:
        raise CorpusError(
            f"{repo} has no such revision. Check what follows @, or move the pin with `corpus-assets build --refresh`."
        ) from None
