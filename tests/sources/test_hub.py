"""The real Hub client against a stand-in. Each build is a process, since the client reads its settings once."""

import json
import shutil
import signal
import threading
import time

import numpy as np
import pytest

from corpus_assets.sources.compressions import zstd

from support import references
from support.hub import SIGNATURE, Hub
from support.references import GPT2, NEOX, model_file
from support.workspace import sentences, wait_for

REPO = "owner/texts"
URL = f"hf://datasets/{REPO}"


@pytest.fixture
def hub(space):
    hub = Hub()
    space.environment = hub.settings(space.folder)
    yield hub
    hub.close()


@pytest.fixture
def xet(space, hub, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    space.environment |= {"HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "1", "HF_XET_CLIENT_RETRY_BASE_DELAY": "1ms"}
    hub.has_xet = True
    hub.commit(REPO, shards(space, 1))
    space.configure(f"{URL}/data/*")
    return hub


def shards(space, count, seed=0, name="data/{}.parquet"):
    def shard(n):
        rows = [{"text": text, "id": text[:8], "dump": "CC-MAIN"} for text in sentences(10, seed + n)]
        return space.write("scratch.parquet", rows).read_bytes()

    return {name.format(n): shard(n) for n in range(count)}


def build(space, *words, status=0):
    return space.command("corpus-assets", "build", *words, status=status)


def status(space, corpus="c"):
    return json.loads(space.command("corpus-assets", "status", "--json"))["corpora"][corpus]


@pytest.mark.slow
def test_the_fineweb_recipe_builds_through_every_fault(space, hub):
    repo, name = "HuggingFaceFW/fineweb-edu", "sample/10BT/{:03}_00000.parquet"
    hub.commit(GPT2, {file: model_file(GPT2, file).read_bytes() for file in ("vocab.json", "merges.txt")})
    pinned = hub.commit(repo, shards(space, 14, name=name) | {"README.md": b"#"})
    moved = shards(space, 14, seed=100, name=name)
    hub.faults = {
        f"GET /api/datasets/{repo}/revision": [(429, {"Retry-After": "0"})],
        "/tree/": [None, (429, {"RateLimit": '"api";r=0;t=0'})],
        "HEAD .*/000_": [lambda: hub.commit(repo, moved)],
        "GET /blobs/.*/001_": ["drop"],
        "GET /blobs/.*/002_": ["flip"],
        "GET /blobs/.*/003_": [(503, {}), (429, {"Retry-After": "0"})],
    }
    space.cli("init", "fineweb-edu")
    output = space.materialize("fineweb_edu/dataset")
    assert not any(hub.faults.values())
    for split, numbers in (("train", range(7)), ("val", [13])):
        expected = [
            id for n in numbers for text in sentences(10, n) for id in (50256, *references.gpt2().encode_ordinary(text))
        ]
        assert np.fromfile(f"data/fineweb_edu/latest/{split}.bin", np.uint16).tolist() == expected
    assert {source["revision"] for source in space.manifest("fineweb_edu")["sources"]} == {pinned}
    assert hub.asked("/00[789]_") == []
    assert SIGNATURE not in output


@pytest.mark.slow
def test_the_dclm_recipe_asks_for_at_most_two_files_past_its_cap(space, hub):
    def shard(n):
        return zstd.compress(
            "".join(json.dumps({"text": text, "url": f"u{n}"}) + "\n" for text in sentences(10, n)).encode()
        )

    files = {
        f"global-shard_{n // 2 + 1:02}_of_10/local-shard_0_of_10/shard_{n:08}_processed.jsonl.zst": shard(n)
        for n in range(8)
    }
    hub.commit("mlfoundations/dclm-baseline-1.0", files)
    hub.commit(
        "EleutherAI/gpt-neox-20b",
        {f: model_file(NEOX, f).read_bytes() for f in ("tokenizer.json", "tokenizer_config.json")},
    )
    space.cli("init", "dclm")
    space.write(
        "corpora.yaml",
        (space.folder / "corpora.yaml").read_text().replace("max_documents: 4_096_000", "max_documents: 30"),
    )
    before = status(space, "dclm")
    assert (before["download_bytes"], before["stages"]["raw_shard"]) == (len(shard(0)), {"missing": 1, "undecided": 7})
    space.materialize("dclm/raw_shard", "--partition", before["shards"][5]["key"])
    build(space)
    assert [row["id"] for row in space.origins(corpus="dclm")] == ["u0"] * 10 + ["u1"] * 10 + ["u2"] * 10
    assert hub.asked("shard_0000000[5-7]") == []
    assert status(space, "dclm")["stages"]["raw_shard"] == {"done": 3, "not_needed": 5}


@pytest.mark.slow
def test_pins_hold_until_a_refresh_and_rebuild_the_same_bytes_elsewhere(space, hub):
    hub.commit("owner/model", {"tokenizer.json": model_file(GPT2).read_bytes()})
    hub.commit(REPO, shards(space, 2))
    space.configure(f"{URL}/data", tokenizer="owner/model")
    build(space)
    first = space.published()
    hub.commit(REPO, shards(space, 3))
    hub.commit("owner/model", {"tokenizer.json": model_file(GPT2).read_bytes(), "README.md": b"#"})
    for folder in ("data", "hf"):
        shutil.rmtree(folder)
    hub.requests.clear()
    build(space)
    assert space.published() == first
    assert hub.asked("/api/(datasets|models)") == []
    assert "3 shards: 1 tokenized, 2 reused" in build(space, "--refresh")
    assert space.manifest()["tokenizer"]["revision"] == hub.main["owner/model"]


@pytest.mark.slow
def test_without_raw_files_a_rerun_is_incremental_and_offline(space, hub):
    hub.commit(REPO, shards(space, 2) | {"small.jsonl": b'{"text": "in git"}\n'})
    space.configure([f"{URL}/data/*.parquet", f"{URL}@main/small.jsonl"], keep_raw=False)
    build(space)
    assert space.texts() == [*sentences(10, 0), *sentences(10, 1), "in git"]
    assert [*(space.store / "raw").iterdir()] == []
    hub.requests.clear()
    assert "0 tokenized, 3 reused" in build(space)
    space.materialize("c/raw_shard", "--partition", status(space)["shards"][0]["key"])
    assert hub.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("keep_raw", [True, False])
def test_corpora_that_share_a_file_download_it_once(space, hub, keep_raw):
    hub.commit(REPO, shards(space, 2))
    corpus = {"tokenizer": "bytes", "keep_raw": keep_raw, "splits": {"train": {"files": f"{URL}/data/*"}}}
    space.configure_all({"a": corpus, "b": corpus | {"eod": "before"}})
    build(space)
    assert len(hub.asked("GET /blobs/")) == 2
    assert len([*(space.store / "raw").iterdir()]) == 2 * keep_raw


def test_downloads_run_side_by_side_with_bounded_look_ahead(space, hub):
    hub.commit(REPO, shards(space, 20))
    together, ahead = threading.Barrier(3), []
    tokens = space.store / "tokens"
    hub.faults = {
        "GET /blobs/": [lambda: together.wait(30)] * 3
        + [lambda: ahead.append(len(hub.asked("GET /blobs/")) - len([*tokens.glob("*")]))] * 17
    }
    space.configure(f"{URL}/data/*", top={"workers": 2})
    build(space)
    assert not together.broken
    assert max(ahead) <= 6


def test_a_dropped_download_goes_on_where_it_was_and_storage_never_sees_the_token(space, hub):
    hub.commit(REPO, files := shards(space, 1))
    hub.faults = {"GET /blobs/": ["drop"]}
    space.environment["HF_TOKEN"] = "hf_allowed"
    space.configure(f"{URL}/data/*")
    build(space)
    assert space.texts() == sentences(10, 0)
    half = len(files["data/0.parquet"]) // 2
    assert [(sent["Range"], sent["Authorization"]) for sent in hub.blob_headers] == [
        (None, None),
        (f"bytes={half}-", None),
    ]


@pytest.mark.slow
def test_a_retry_waits_as_long_as_the_server_asks(space, hub):
    hub.commit(REPO, shards(space, 1))
    times = []
    hub.faults = {"/revision/": [(503, {"Retry-After": "2"}), lambda: times.append(time.monotonic())]}
    space.configure(f"{URL}/data/*")
    started = time.monotonic()
    status(space)
    assert times[0] - started >= 2


def test_a_file_that_keeps_arriving_wrong_is_never_stored(space, hub):
    hub.commit(REPO, shards(space, 1))
    hub.faults = {"GET /blobs/": ["flip"] * 6}
    space.configure(f"{URL}/data/*")
    assert "0.parquet: the download did not have the listed sha256" in build(space, status=1)
    assert [*space.store.glob("raw/*"), *space.store.glob("partial/*")] == []


@pytest.mark.slow
def test_gated_and_missing_repos_say_what_to_do_and_leave_other_corpora_alone(space, hub):
    hub.commit(REPO, shards(space, 1))
    hub.gated.add(REPO)
    space.write("a.jsonl", ["a"])
    urls = {
        "gated": f"{URL}/data/*",
        "gone": "hf://datasets/no/such/*",
        "old": f"{URL}@v9/*",
        "bare": f"{URL}/x/*",
        "c": "a.jsonl",
    }
    space.configure_all(
        {name: {"tokenizer": "bytes", "splits": {"train": {"files": url}}} for name, url in urls.items()}
    )
    output = build(space, status=1)
    assert "owner/texts is gated. Accept its terms" in output
    assert "no/such was not found on the Hub. Check the name" in output
    assert "owner/texts has no such revision" in output
    assert 'corpora.bare.splits.train.files: "hf://datasets/owner/texts/x/*" matches no file' in output
    assert "Traceback" not in output
    space.materialize("c/dataset")
    assert "no/such was not found on the Hub" in space.materialize("gone/dataset", status=1)
    space.environment["HF_TOKEN"] = "hf_allowed"
    build(space, "gated")
    assert b"hf_allowed" not in b"".join(space.published("gated").values())


def test_preprocess_and_count_take_hub_paths(space, hub):
    hub.commit(REPO, shards(space, 2))
    space.command(
        "corpus-assets",
        "preprocess",
        "--input",
        f"{URL}/**/*.parquet",
        "--output-prefix",
        "out/x",
        "--tokenizer",
        "bytes",
    )
    text = "".join(sentences(10, 0) + sentences(10, 1)).encode()
    assert np.fromfile("out/x_text_document.bin", np.uint16).tolist() == [*text]
    assert sorted(path.name for path in (space.folder / "out").iterdir()) == [
        "x_text_document.bin",
        "x_text_document.idx",
    ]
    assert f"{len(text):,}" in space.command("corpus-assets", "count", f"{URL}/data", "--tokenizer", "bytes")


@pytest.mark.slow
def test_a_gated_repos_hidden_hashes_are_never_pinned_and_old_pins_of_them_are_mended(space, hub):
    commit = hub.commit(REPO, files := shards(space, 1))
    hub.gated.add(REPO)
    space.configure(f"{URL}/data/*")
    assert "owner/texts is gated" in build(space, status=1)
    assert not (space.folder / "corpora.lock").exists()
    listing = {"folder": False, "files": {f"{URL}/{name}": f"{len(files[name])} sha256:{'*' * 64}" for name in files}}
    pins = {f"datasets/{REPO}@main": commit, f"{URL}@{commit}/data/*": listing}
    space.write("corpora.lock", json.dumps({"format_version": 1, "corpora": {"c": pins}}))
    hub.commit(REPO, shards(space, 2, seed=5))
    space.environment["HF_TOKEN"] = "hf_allowed"
    build(space)
    assert space.texts() == sentences(10, 0)
    assert "**" not in (space.folder / "corpora.lock").read_text()


@pytest.mark.slow
def test_a_listing_that_stalls_is_asked_for_again(space, hub):
    hub.commit(REPO, shards(space, 4))
    hub.faults = {"/revision/": ["stall"], "/tree/": [None, "stall"]}
    space.environment["HF_HUB_ETAG_TIMEOUT"] = "1"
    space.configure(f"{URL}/data/*")
    assert len(status(space)["shards"]) == 4


@pytest.mark.slow
def test_a_pinned_and_cached_tokenizer_needs_no_network(space, hub):
    hub.commit("owner/model", {"tokenizer.json": model_file(GPT2).read_bytes()})
    space.write("in/a.jsonl", ["a"])
    space.configure(tokenizer="owner/model")
    build(space)
    first = space.published()
    shutil.rmtree("data")
    hub.requests.clear()
    space.environment["HF_HUB_OFFLINE"] = "1"
    build(space)
    assert (space.published(), hub.requests) == (first, [])


def test_offline_a_tokenizer_file_that_is_not_cached_is_not_taken_for_absent(space, hub):
    space.write("in/a.jsonl", ["a"])
    space.configure(tokenizer=f"owner/model@{'a' * 40}")
    space.write(f"hf/hub/models--owner--model/snapshots/{'a' * 40}/tokenizer.json", model_file(GPT2).read_bytes())
    space.environment["HF_HUB_OFFLINE"] = "1"
    assert "Run once without HF_HUB_OFFLINE" in build(space, status=1)


@pytest.mark.parametrize("step", ["token", "v1/reconstructions", "xorbs"])
@pytest.mark.slow
def test_xet_is_asked_again_after_its_client_gives_up_on_503s(space, xet, step):
    xet.faults = {f"/xet/{step}": [(503, {})] * 3}
    assert SIGNATURE not in build(space)
    assert space.texts() == sentences(10, 0)
    assert not any(xet.faults.values())
    assert xet.asked("/blobs/") == []


def test_a_tokenizer_on_xet_is_asked_for_again_too(space, xet):
    xet.commit("owner/model", {"tokenizer.model": b"a model"})
    xet.faults = {"/xet/v1/reconstructions": [(503, {})] * 3}
    space.configure(f"{URL}/data/*", tokenizer="owner/model")
    assert SIGNATURE not in build(space, status=1)
    assert [path.read_bytes() for path in space.folder.glob("hf/hub/*/snapshots/*/*")] == [b"a model"]


@pytest.mark.parametrize(("code", "message"), [(403, "access was refused"), (404, "not found")])
def test_xet_refusals_say_what_happened(space, xet, code, message):
    xet.faults = {"/xet/v./reconstructions": [(code, {})] * 50}
    assert message in build(space, status=1)


@pytest.mark.parametrize(
    ("step", "tokenizer"), [("/xet/token", "bytes"), ("/xet/xorbs", "bytes"), ("/xet/xorbs", "owner/model")]
)
def test_ctrl_c_does_not_wait_for_a_stalled_xet_download(space, xet, step, tokenizer):
    xet.commit("owner/model", {"tokenizer.model": b"a model"})
    space.configure(f"{URL}/data/*", tokenizer=tokenizer)
    xet.faults = {step: ["stall"]}
    with space.start("corpus-assets", "build") as process:
        wait_for(lambda: xet.asked(step))
        process.send_signal(signal.SIGINT)
        try:
            output = process.communicate(timeout=8)[0]
        finally:
            process.kill()
    assert (process.returncode, output.splitlines()[-1]) == (130, "Interrupted.")
