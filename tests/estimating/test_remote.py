import gzip
import json

import pytest

from corpus_assets.pipeline.status import estimate

from support.estimates import as_jsonl, as_parquet, mixed_texts, tokens_of
from support.hub import SIGNATURE, Bucket, FileServer, Hub


@pytest.fixture
def server():
    server = FileServer({})
    yield server
    server.close()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.jsonl.gz"])
def test_a_large_file_is_sampled_by_range(space, server, name):
    texts = mixed_texts(10_000_000)
    if name == "a.parquet":
        content = as_parquet(texts * 20, 1000)
    else:
        content = (gzip.compress(as_jsonl(texts), 1) if name.endswith("gz") else as_jsonl(texts)) * 20
    # By a tag that takes no hashing of the file for each request.
    server.files, server.etags, server.headers = {name: content}, False, {"ETag": '"1"'}
    server.faults = {"GET": [None, (503, {}), "drop"]}
    space.configure(f"{server.url}/{name}")
    found = estimate("c")
    assert found["tokens"] == pytest.approx(20 * tokens_of(texts), rel=0.05)
    assert found["download_bytes"] == len(content) > 2.5 * server.sent
    assert [path.name for path in space.folder.iterdir()] == ["corpora.yaml"]


def test_a_cap_is_foreseen_without_a_look_at_the_files_past_it(space, server):
    server.files = {f"t/{n}.jsonl": as_jsonl(mixed_texts(100_000, n)) for n in range(10)}
    split = {"train": {"files": f"{server.url}/t/*.jsonl", "max_tokens": 250_000}}
    space.configure(split)
    kept = estimate("c")
    assert (kept["tokens"], kept["download_bytes"]) == (250_000, sum(map(len, [*server.files.values()][:3])))
    assert not server.asked("GET /t/[4-9]")
    space.configure(split, keep_raw=False)
    assert kept["kept_bytes"] - estimate("c")["kept_bytes"] == pytest.approx(kept["download_bytes"], abs=1)


def test_a_download_in_the_store_is_sampled_where_it_lies(space, server):
    server.files = {"a.jsonl": as_jsonl(["one", "two"])}
    space.configure(f"{server.url}/a.jsonl")
    with space.builder() as builder:
        builder.tokenizing.fetch("c", builder.project.corpus("c").files["train"])
    server.requests.clear()
    found = estimate("c")
    assert (found["tokens"], found["download_bytes"], server.requests) == (8, 0, [])


def test_without_ranges_lines_are_read_from_the_start_and_parquet_is_left_out(space, server):
    texts = mixed_texts(1_500_000)
    server.files = {"t/a.jsonl": as_jsonl(texts), "t/b.parquet": as_parquet(texts)}
    server.faults = {"GET /t/.": ["no ranges"] * 100}
    space.configure(f"{server.url}/t/*")
    found = estimate("c")
    assert found["tokens"] == pytest.approx(tokens_of(texts), rel=0.03)
    assert found["unsampled_files"] == 1
    assert "b.parquet could not be sampled: the server does not send ranges" in found["notes"][0]


@pytest.mark.slow
def test_the_hub_and_a_bucket_are_sampled_by_range(space):
    texts = mixed_texts(2_000_000)
    hub, bucket = Hub(), Bucket({"a.parquet": as_parquet(texts)})
    hub.has_xet = True
    hub.commit("owner/texts", bucket.files)
    space.environment = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(space.folder / "hf"),
        "HF_TOKEN": "",
        "AWS_ENDPOINT_URL": bucket.url,
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": SIGNATURE,
    }
    space.configure({"hub": "hf://datasets/owner/texts/*", "s3": "s3://texts/a.parquet"})
    try:
        found = json.loads(space.command("corpus-assets", "status", "--estimate", "--json"))["corpora"]["c"]["estimate"]
    finally:
        hub.close()
        bucket.close()
    assert [split["tokens"] for split in found["splits"].values()] == pytest.approx([tokens_of(texts)] * 2, rel=0.02)
    assert any(hub.ranges) and any(bucket.ranges) and not hub.asked("/xet/")
