"""`hf://datasets/OWNER/NAME[@REVISION][/FOLDER]`, through the Hub's client."""

import posixpath
from collections.abc import Callable, Mapping
from glob import escape
from pathlib import Path
from typing import Any

import huggingface_hub

from corpus_assets.formats.manifest import Manifest
from corpus_assets.shipping.card import CARD, dataset_card, is_ours
from corpus_assets.shipping.place import Place
from corpus_assets.sources.clients import hub
from corpus_assets.sources.files import SourceFile, parse_hub_url


class HubRepo(Place):
    def files(self, glob: str = "**") -> dict[str, SourceFile]:
        repo, revision, path = parse_hub_url(self.url)
        listing = hub.list_url(f"{self.url}/{glob}", hub.resolve_revision("dataset", repo, revision))
        return {posixpath.relpath(parse_hub_url(file.name)[2], path or "."): file for file in listing.files}

    def create(self) -> None:
        repo = parse_hub_url(self.url)[0]
        self.call(lambda: huggingface_hub.create_repo(repo, repo_type="dataset", private=True, exist_ok=True))

    def send(self, build: Path, hashes: Mapping[str, str], twins: Mapping[str, str]) -> None:
        """The Hub stores files by content, and asks for none that an earlier commit gave it."""
        for names in filter(None, (hashes, twins)):
            self._commit(huggingface_hub.upload_folder, folder_path=build, allow_patterns=[*map(escape, names)])

    def write(self, name: str, content: bytes) -> None:
        (self / name)._commit(huggingface_hub.upload_file, path_or_fileobj=content)

    def describe(self, manifest: Manifest) -> None:
        path = parse_hub_url(self.url)[2]
        root = self.at(self.url.removesuffix(f"/{path}"))
        card = root.file(CARD)
        if card is None or is_ours(root.read(card)):
            root.write(CARD, dataset_card(manifest, self.url, path))

    def _commit(self, upload: Callable[..., Any], **what: Any) -> None:
        repo, revision, path = parse_hub_url(self.url)
        where = {"repo_id": repo, "repo_type": "dataset", "revision": revision, "path_in_repo": path}
        self.call(hub.explained(repo)(lambda: upload(**where, **what, commit_message=f"Push {path}")))


PLACE = HubRepo
