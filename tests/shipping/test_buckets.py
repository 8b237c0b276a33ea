"""The real clients, against stand-ins on loopback."""

import base64
import hashlib
import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from corpus_assets.formats.manifest import read_manifest
from corpus_assets.shipping.card import dataset_card, is_ours

from support.hub import SIGNATURE, Hub, Server, serving_bucket


@pytest.fixture
def bucket(space, monkeypatch):
    with serving_bucket(monkeypatch, space.folder) as bucket:
        yield bucket


def below(files, folder):
    return {key.removeprefix(folder): data for key, data in files.items() if key.startswith(folder)}


def test_s3_gets_each_file_once_then_done_then_latest(space, built, bucket, contents):
    folder = f"lab/c/builds/{built.name}/"
    bucket.faults = {"PUT .*train.idx": ["spoil"]}
    assert "train.idx is not there as it was sent" in space.cli("push", built, "s3://texts/lab/", status=1).err
    assert "is not a finished build" in space.cli("pull", f"s3://texts/{folder}", "near", status=1).err
    assert len(bucket.received) == len({*contents(built).values()}) - 1
    bucket.received.clear()
    space.cli("push", built, "s3://texts/lab")
    assert bucket.received == [*(folder + name for name in ("train.idx", "pushed.json", "DONE")), "lab/c/latest"]
    assert below(bucket.files, folder).items() > contents(built).items()
    assert not bucket.asked(r"GET .*\.(bin|ds)$")
    bucket.faults = {"GET .*train.idx": ["flip", "drop"]}
    space.cli("pull", "s3://texts/lab/c/latest", "near")
    assert contents(Path("near")) == contents(built) and len(bucket.asked(r"GET .*\.(bin|ds)$")) == 1
    bucket.files[folder + "train.bin"] = bucket.files[folder + "train.bin"][::-1]
    assert " 0 sent (0 B), 1 copied" in space.cli("push", built, "s3://texts/lab").out
    assert below(bucket.files, folder).items() > contents(built).items()


def test_objects_whose_etags_say_nothing_are_read_back_once(space, built, bucket):
    bucket.etag = lambda data: f'"{hashlib.sha256(data).hexdigest()[:32]}"'
    bucket.files[key := f"c/builds/{built.name}/train.idx"] = bytes((built / "train.idx").stat().st_size)
    space.cli("push", built, "s3://texts")
    assert bucket.files[key] == (built / "train.idx").read_bytes()
    bucket.requests.clear()
    space.cli("push", built, "s3://texts")
    assert not bucket.asked(r"PUT|\.idx")


def test_a_refusal_says_what_to_check(space, built, bucket):
    for status, code, advice in ((403, "AccessDenied", "credentials"), (404, "NoSuchBucket", "the bucket exists")):
        bucket.faults = {"PUT": [(status, {}, f"<Error><Code>{code}</Code></Error>".encode())] * 50}
        error = space.cli("push", built, "s3://texts", status=1).err
        assert advice in error and SIGNATURE not in error


def test_the_card_keeps_users_text_as_text(built):
    manifest = read_manifest(built)
    manifest["tokenizer"]["name"] = manifest["recipe"]["where"] = "```\n\n<img src=x> *a* https://example.org"
    manifest["recipe"]["export"] = ["parquet"]
    card = dataset_card(manifest, "hf://datasets/lab/tokens/v1", "v1")
    _, front, body = card.decode().split("---\n", 2)
    [files] = YAML().load(front)["configs"][0]["data_files"]
    assert files == {"split": "train", "path": f"v1/c/builds/{built.name}/parquet/train/*.parquet"}
    page = MarkdownIt("commonmark").enable("table").render(body)
    assert " ".join(sorted({*re.findall(r"<(\w+)", page)})) == "code h1 h2 p pre table tbody td th thead tr"
    assert r">&lt;b&gt;|[x](y)\n# z</td>" in page and "*a* https://example.org, which has" in page
    assert is_ours(card) and not is_ours(card + b"More.") and not is_ours(b"Mine.")


@pytest.mark.slow
def test_a_new_hub_repo_is_private_and_has_a_card_until_its_owner_writes_one(space, built, contents):
    hub, url = Hub(), "hf://datasets/lab/tokens"
    space.environment = hub.settings(space.folder) | {"HF_HUB_DISABLE_XET": "1"}
    space.command("corpus-assets", "push", built, url)
    *_, done, card, files = hub.commits.values()
    assert hub.visibility == {"lab/tokens": "private"} and hub.uploads.count((built / "train.bin").read_bytes()) == 1
    assert below(done, f"c/builds/{built.name}/").items() > contents(built).items()
    assert card.keys() - done.keys() == {"README.md"} and files.keys() - card.keys() == {"c/latest"}
    assert f"corpus-assets pull {url}/c/latest c" in files["README.md"].decode()
    first, commits = hub.main["lab/tokens"], len(hub.commits)
    assert " 0 sent" in space.command("corpus-assets", "push", built, url) and len(hub.commits) == commits
    hub.commit("lab/tokens", {"README.md": files["README.md"] + b"Mine."})
    space.command("corpus-assets", "push", built, f"{url}@main/v2")
    files = hub.commits[hub.main["lab/tokens"]]
    assert files["README.md"].endswith(b"Mine.") and "v2/c/latest" in files
    space.command("corpus-assets", "pull", f"{url}@{first}/c/latest", "near")
    assert "not found on the Hub" in space.command("corpus-assets", "pull", f"{url}2/c/latest", "none", status=1)
    hub.close()
    assert contents(Path("near")) == contents(built)


class Gcs(Server):
    """The part of Google's JSON API that small objects need."""

    def __init__(self):
        super().__init__()
        self.files, self.received = {}, []

    def answer(self, request, path, form):
        name, *copy = (unquote(part.partition("/o/")[2]) for part in path.split("/rewriteTo/"))
        if copy:
            self.files[copy[0]] = self.files[name]
            return 200, {}, b'{"done": true}'
        if request.command == "POST":
            _, about, data, _ = request.body.split(request.body.partition(b"\n")[0])
            name = json.loads(about.partition(b"\n\n")[2])["name"]
            self.files[name] = data.partition(b"\n\n")[2][:-1]
            self.received.append(name)
        if not name:
            items = [self._about(key) for key in [*self.files] if key.startswith(form.get("prefix", [""])[0])]
            return 200, {}, json.dumps({"kind": "storage#objects", "items": items}).encode()
        if name not in self.files:
            return 404, {}, b""
        return 200, {}, self.files[name] if form.get("alt") == ["media"] else json.dumps(self._about(name)).encode()

    def _about(self, name):
        md5 = base64.b64encode(hashlib.md5(self.files[name]).digest()).decode()
        return {
            "kind": "storage#object",
            "bucket": "texts",
            "name": name,
            "size": len(self.files[name]),
            "md5Hash": md5,
        }


@pytest.mark.slow
def test_gs(space, built, contents):
    server = Gcs()
    space.environment = {
        "STORAGE_EMULATOR_HOST": server.url,
        "FSSPEC_GS": '{"token": "anon"}',
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    server.files[f"c/builds/{built.name}/train.idx"] = bytes((built / "train.idx").stat().st_size)
    assert "1 copied there, 0 there already" in space.command("corpus-assets", "push", built, "gs://texts")
    assert server.received[-2:] == [f"c/builds/{built.name}/DONE", "c/latest"]
    space.command("corpus-assets", "pull", "gs://texts/c/latest", "near")
    server.close()
    assert contents(Path("near")) == contents(built)
