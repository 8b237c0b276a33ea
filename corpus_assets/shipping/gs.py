"""`gs://`, through gcsfs."""

from pathlib import Path

from fsspec.callbacks import Callback

from corpus_assets.shipping.place import Place
from corpus_assets.sources.clients.gs import file_system


class GoogleBucket(Place):
    def upload(self, path: Path, name: str, hash: str) -> None:
        hooks = {"progress": lambda size, position: self.reach(name, position)}
        self.call(lambda: file_system().put_file(str(path), f"{self.url}/{name}", callback=Callback(hooks=hooks)))

    def copy(self, existing: str, name: str) -> None:
        self.call(lambda: file_system().cp_file(f"{self.url}/{existing}", f"{self.url}/{name}"))

    def write(self, name: str, content: bytes) -> None:
        # Google's caches would serve a public `latest` for an hour after it moved.
        options = {"fixed_key_metadata": {"cache_control": "no-cache"}}
        self.call(lambda: file_system().pipe_file(f"{self.url}/{name}", content, **options))


PLACE = GoogleBucket
