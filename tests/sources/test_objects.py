"""fsspec's real clients against servers on loopback."""

import base64
import gzip
import hashlib
import json
import shutil
import signal
import sys

import boto3
import pytest
from moto.server import ThreadedMotoServer

from corpus_assets.errors import CorpusError, TransferError
from corpus_assets.sources.redaction import public_url
from corpus_assets.sources.transfer import call_remote

from support.hub import SIGNATURE, FileServer, Server, serving_bucket
from support.workspace import wait_for


def jsonl(text):
    return json.dumps({"text": text}).encode() + b"\n"


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments, **options: servers.append(FileServer(*arguments, **options)) or servers[-1]
    for server in servers:
        server.close()


@pytest.fixture
def bucket(space, monkeypatch):
    with serving_bucket(monkeypatch, space.folder) as bucket:
        yield bucket


def tree():
    return {f"t/{name}.jsonl": jsonl(name) for name in ("a/x/1", "a/x/2", "a/x/3", "b/x/4", "c/x/5")}


def everything_written(space):
    files = [path for path in space.folder.rglob("*") if path.is_file() and path.name != "corpora.yaml"]
    return b"".join(path.read_bytes() for path in files)


@pytest.mark.slow
def test_s3(space):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        space.environment = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": SIGNATURE}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="key", aws_secret_access_key="secret")
        s3.create_bucket(Bucket="texts")
        objects = {
            "t/10.jsonl": jsonl("ten"),
            "t/9 é.jsonl.gz": gzip.compress(jsonl("nine")),
            "v/": b"",
            "v/a.jsonl": jsonl("v"),
        }
        for key, body in objects.items():
            s3.put_object(Bucket="texts", Key=key, Body=body)
        space.configure({"train": "s3://texts/t/*", "val": "s3://texts/v"})
        space.materialize("c/dataset")
        assert (space.texts(), space.texts("val")) == (["nine", "ten"], ["v"])
        s3.put_object(Bucket="texts", Key="t/10.jsonl", Body=jsonl("TEN"))
        shutil.rmtree("data")
        assert "s3://texts/t/10.jsonl has changed since it was pinned" in space.command(
            "corpus-assets", "build", status=1
        )
        assert "1 tokenized, 2 reused" in space.command("corpus-assets", "build", "--refresh")
        assert space.texts() == ["nine", "TEN"]
        assert SIGNATURE.encode() not in everything_written(space)
        space.configure("s3://no-bucket/*")
        assert "s3://no-bucket/: " in space.command("corpus-assets", "build", status=1)
    finally:
        server.stop()


class Gcs(Server):
    """The part of Google's JSON API that lists and downloads, with one object."""

    def __init__(self, data, headers):
        super().__init__()
        self.data, self.headers = data, headers

    def answer(self, request, path, form):
        md5 = base64.b64encode(hashlib.md5(self.data).digest()).decode()
        described = {
            "kind": "storage#object",
            "bucket": "texts",
            "name": "t/a.jsonl",
            "size": len(self.data),
            "md5Hash": md5,
        }
        if form.get("alt") == ["media"]:
            return 200, dict(self.headers), self.data
        if path.endswith("/o"):
            return 200, {}, json.dumps({"kind": "storage#objects", "items": [described]}).encode()
        return (200, {}, json.dumps(described).encode()) if path.endswith("a.jsonl") else (404, {}, b"")


@pytest.mark.slow
@pytest.mark.parametrize(("encode", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
def test_gs(space, encode, headers):
    server = Gcs(encode(jsonl("from gs")), headers)
    space.environment = {
        "STORAGE_EMULATOR_HOST": server.url,
        "FSSPEC_GS": '{"token": "anon"}',
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    space.configure("gs://texts/t/*.jsonl")
    server.faults = {"/o$": [(403, {})], "a.jsonl": [(503, {}), "drop"]}
    assert "access was refused" in space.command("corpus-assets", "build", status=1)
    space.command("corpus-assets", "build")
    server.close()
    assert space.texts() == ["from gs"]
    assert space.manifest()["sources"][0]["hash"] == f"md5:{hashlib.md5(server.data).hexdigest()}"


@pytest.mark.parametrize("etags", [True, False])
def test_http_with_a_glob_retries_and_a_refresh(space, serve, etags):
    server = serve({"d/a.jsonl": jsonl("one"), "d/b.jsonl": jsonl("two")}, etags=etags)
    space.configure(f"{server.url}/d/*.jsonl")
    space.status()
    server.faults = {"GET /d/a": [(429, {"Retry-After": "0"}), "drop"], "GET /d/b": [(502, {})]}
    space.build()
    assert space.texts() == ["one", "two"]
    server.files["d/b.jsonl"] = jsonl("TWO")
    assert space.tokenized() == []
    space.cli("build", "--refresh")
    assert space.texts() == ["one", "TWO"]


@pytest.mark.slow
def test_a_signed_url_reaches_no_log_lock_or_build_and_may_be_renewed(space, serve):
    server = serve({"a.jsonl1": jsonl("one"), "a.jsonl2": jsonl("two")}, signed=True)
    base = server.url.replace("://", f"://user:{SIGNATURE}@")

    def configure(date):
        space.configure([f"{base}/a.jsonl?part={n}&X-Amz-Date={date}&X-Amz-Signature={SIGNATURE}" for n in (1, 2)])

    configure(1)
    space.status()
    (space.folder / "home").mkdir()
    space.environment = {"DAGSTER_HOME": str(space.folder / "home")}
    server.faults = {"GET": [(403, {})]}
    output = space.materialize("c/dataset", status=1)
    assert "access was refused" in output
    output += space.materialize("c/dataset")
    assert space.texts() == ["one", "two"]
    assert SIGNATURE not in output
    assert SIGNATURE.encode() not in everything_written(space)
    configure(2)
    assert space.build().reused


def test_only_a_signature_may_change_without_naming_another_file():
    def name(query):
        return public_url(f"https://example.com/a.jsonl?{query}")

    assert name("sv=1&sig=a") == name("sv=2&sig=b") == name("Signature=c") == "https://example.com/a.jsonl"
    assert len({name(query) for query in ("skip=1", "skip=2", "sv=1", "sv=2", "token=1", "token=2")}) == 6


@pytest.mark.parametrize(
    "setting",
    [
        {"tokenizer": f"http://127.0.0.1/tokenizer.json?token={SIGNATURE}"},
        {"splits": f"127.0.0.1/a.jsonl?token={SIGNATURE}"},
        {"splits": f"hf://user:{SIGNATURE}@datasets/a/b"},
        {"splits": f"ftp://user:a/{SIGNATURE}@127.0.0.1/a.jsonl#token={SIGNATURE}"},
        {"splits": {"train": {"files": {f"http://127.0.0.1/a?t={SIGNATURE}": "label"}}}},
    ],
)
def test_a_mistake_does_not_print_the_secret_in_it(space, setting):
    space.write("in/a.jsonl", ["a"])
    space.configure(**setting)
    assert SIGNATURE[:6] not in space.failure()


@pytest.mark.parametrize("words", [[], ["gc"], ["gc", "--keep-builds"], ["status", "--config"]])
def test_a_misplaced_url_on_the_command_line_is_shown_without_its_secret(space, words):
    with space.start("corpus-assets", *words, f"http://user:{SIGNATURE}@127.0.0.1/a.jsonl?{SIGNATURE}") as process:
        output = process.communicate()[0]
    assert "error" in output
    assert SIGNATURE[:6] not in output


def test_a_download_that_arrives_spoiled_is_not_kept(space, serve):
    server = serve({"a.jsonl": jsonl("a text of some length")})
    space.configure(f"{server.url}/a.jsonl")
    space.status()
    server.faults = {"GET": ["flip"]}
    space.build()
    assert space.texts() == ["a text of some length"]
    server.files["b.jsonl"] = b"oops\n"
    space.configure(f"{server.url}/b.jsonl")
    assert "b.jsonl, line 1" in space.failure()
    assert len([*space.store.glob("raw/*")]) == 1


def test_a_server_that_is_down_is_named(space, serve):
    server = serve({})
    space.configure(f"{server.url}/a.jsonl")
    assert "a.jsonl: not found" in space.failure()
    server.close()
    assert "Check the network" in space.failure()


@pytest.mark.slow
@pytest.mark.parametrize("glob", ["t/*/*/*.jsonl", "t/**/*.jsonl", "t"])
def test_an_s3_listing_is_complete_or_pins_nothing(space, bucket, glob):
    bucket.files, bucket.unlistable = tree(), {"t/b/": (403, "AccessDenied")}
    space.configure(f"s3://texts/{glob}")
    assert "access was refused" in space.failure()
    assert not (space.folder / "corpora.lock").exists()
    bucket.unlistable, bucket.faults = {}, {"GET": [None, (503, {}), "hang up"]}
    space.build()
    assert space.texts() == ["a/x/1", "a/x/2", "a/x/3", "b/x/4", "c/x/5"]


def page(markup):
    return 200, {"Content-Type": "text/html"}, markup.encode()


@pytest.mark.parametrize("glob", ["t/*/*/*.jsonl", "t/**/*.jsonl"])
@pytest.mark.parametrize(
    "fault",
    [
        (403, {}),
        (404, {}),
        (503, {"Retry-After": "0"}),
        page("Please log in"),
        page('<a href="4.jsonl">4</a><a rel="next" href="?page=2">more</a>'),
    ],
)
def test_an_http_listing_with_a_folder_that_fails_pins_nothing(space, serve, glob, fault):
    server = serve(tree())
    server.faults = {"GET /t/b/x/$": [fault] * 6}
    space.configure(f"{server.url}/{glob}")
    assert "/t/b/x/: " in space.failure()
    assert not (space.folder / "corpora.lock").exists()


def test_an_index_may_link_with_queries_without_slashes_and_to_empty_folders(space, serve):
    server = serve({"t/a.jsonl": jsonl("a"), "t/v1.0/b.jsonl": jsonl("b"), "t/a.sha256": b"0"})
    links = "../", "?C=N;O=D", "a.jsonl?download=1", "a.sha256", "v1.0", "empty/"
    index = page("".join(f'<a href="{link}">link</a>' for link in links))
    server.faults = {"GET /t/$": [index], "GET /t/empty/$": [page("<h1>Index of /t/empty</h1>")]}
    space.configure(f"{server.url}/t/**/*.jsonl")
    space.build()
    assert space.texts() == ["a", "b"]


def test_an_index_page_that_is_cut_short_is_read_again(space, serve):
    server = serve(tree())
    server.faults = {"GET /t/a/x/$": ["drop"], "GET /t/b/$": ["hang up"]}
    space.configure(f"{server.url}/t/**/*.jsonl")
    space.build()
    assert space.texts() == ["a/x/1", "a/x/2", "a/x/3", "b/x/4", "c/x/5"]


def test_remote_listings_leave_out_what_local_ones_do(space, serve, bucket):
    bucket.files = {f"t/{name}": name.encode() for name in ("a.txt", "README.txt", "_temporary/0/a.txt", ".x/a.txt")}
    for glob in ("s3://texts/t", "s3://texts/t/**/*.txt", f"{serve(bucket.files).url}/t/**/*.txt"):
        space.configure(glob)
        space.build()
        assert space.texts() == ["a.txt"]


def test_a_public_bucket_needs_no_credentials(space, bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    bucket.files = tree()
    space.configure("s3://texts/t/b")
    space.build()
    assert (space.texts(), bucket.signatures) == (["b/x/4"], {None})


def test_a_named_object_needs_no_right_to_list(space, bucket):
    bucket.files, bucket.unlistable = tree(), {"": (403, "AccessDenied")}
    space.configure("s3://texts/t/b/x/4.jsonl")
    space.build()
    assert space.texts() == ["b/x/4"]


@pytest.mark.parametrize(("name", "layers"), [("a.jsonl", 1), ("a.jsonl.gz", 1), ("a.jsonl.gz", 2)])
def test_content_encoding_gzip_gives_the_file_that_the_name_says(space, serve, bucket, name, layers):
    data = gzip.compress(jsonl("one"))
    bucket.files = {name: data if layers == 1 else gzip.compress(data)}
    server = serve(bucket.files)
    server.headers = bucket.headers = {"Content-Encoding": "gzip"}
    for base in ("s3://texts", server.url):
        space.configure(f"{base}/{name}")
        space.build()
        assert space.texts() == ["one"]


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_download_must_itself_carry_the_pinned_etag(space, serve, bucket, scheme):
    bucket.files = {"a.jsonl": jsonl("one")}
    server = bucket if scheme == "s3" else serve(bucket.files)
    space.configure(f"{'s3://texts' if scheme == 's3' else server.url}/a.jsonl")
    space.status()
    server.faults = {"GET": [(200, {"ETag": '"other"'}, jsonl("two"))]}
    assert "a.jsonl has changed since it was pinned" in space.failure()


def test_a_download_stops_at_its_pinned_size(space, serve):
    server = serve({"a.jsonl": jsonl("one")})
    server.headers = {"ETag": '"v1"'}
    space.configure(f"{server.url}/a.jsonl")
    space.status()
    server.faults = {"GET": [(200, server.headers | {"Content-Length": None}, jsonl("one") * 1000)] * 6}
    assert "the download ran past the listed 16 bytes" in space.failure()


@pytest.mark.parametrize("etags", [True, False])
def test_a_web_page_is_not_taken_for_a_text_file(space, serve, etags):
    server = serve({"book.txt": b"Please log in"}, etags=etags)
    server.headers = {"Content-Type": "text/html; charset=utf-8"}
    space.configure(f"{server.url}/book.txt")
    assert "book.txt: the server sent a web page" in space.failure()


def test_a_stalled_download_does_not_hold_up_a_stop(space, serve):
    server = serve({"a.jsonl": jsonl("one")})
    server.faults = {"GET": ["stall"]}
    space.configure(f"{server.url}/a.jsonl")
    with space.start("corpus-assets", "build") as process:
        wait_for(lambda: server.asked("GET"))
        process.send_signal(signal.SIGTERM)
        try:
            assert process.wait(15) == 130
        finally:
            process.kill()


@pytest.mark.parametrize(
    "query", ["download&token={}", "{}", "auth%5Bkey%5D={}", "n=o'x&token={}", "a=b c&t={}", "a#{}"]
)
@pytest.mark.parametrize("fault", [(403, {}), (500, {"Retry-After": "0"}), (302, {"Location": "ftp://127.0.0.1/a"})])
def test_no_shape_of_query_reaches_an_error(space, serve, query, fault):
    server = serve({"a.jsonl": jsonl("one")})
    space.configure(f"{server.url}/a.jsonl?{query.format(SIGNATURE)}")
    server.faults = {"HEAD|GET": [fault] * 12}
    errors = [space.failure()]
    server.faults = {"GET": [fault] * 6}
    errors += [space.failure()]
    assert all("a.jsonl: " in error and SIGNATURE[:6] not in error for error in errors), errors
    assert SIGNATURE.encode() not in everything_written(space)


def test_a_bug_is_not_blamed_on_the_network():
    with pytest.raises(CorpusError, match=r"unexpected KeyError \('size'\) in test_objects.py") as caught:
        call_remote("a.jsonl", lambda: {}["size"])
    assert not isinstance(caught.value, TransferError)


@pytest.mark.parametrize(("scheme", "package"), [("s3", "s3fs"), ("gs", "gcsfs")])
def test_a_missing_driver_is_named_with_an_install_that_needs_no_checkout(space, monkeypatch, scheme, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"corpus_assets.sources.clients.{scheme}", raising=False)
    space.configure(f"{scheme}://texts/*")
    assert space.failure().endswith(f"Run: pip install {package}")
