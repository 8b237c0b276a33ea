"""Running ahead of a cap, and going on with a download that was killed."""

import gzip
import hashlib
import json
import random
import shutil
import signal
import threading

import distributed
import pytest

from support.hub import FileServer
from support.workspace import flip_bit, wait_for


def jsonl(texts, **fields):
    return "".join(json.dumps({"text": text} | fields) + "\n" for text in texts).encode()


def lines(number, count=10, length=99):
    """With its EOD, each has 100 tokens."""
    return [f"{number}.{row}.".ljust(length, "x") for row in range(count)]


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@pytest.fixture
def server():
    server = FileServer({})
    yield server
    server.close()


def serve(space, server, shards, ending="jsonl", corpus=None, **options):
    encode = gzip.compress if ending.endswith("gz") else bytes
    server.files.update({f"d/{number:03}.{ending}": encode(data) for number, data in enumerate(shards)})
    space.configure({"train": {"files": f"{server.url}/d/*"} | options}, {"workers": 4}, **corpus or {})


def fetched(server):
    return sorted({int(request[7:10]) for request in server.asked(r"GET /d/\d")})


def needed_files(space):
    with space.builder() as builder:
        return sum(not shard.result.reused for shard in builder.selection("c", "train").shards)


def stored(space, kind):
    return {path.name for path in space.store.glob(f"{kind}/*")}


@pytest.mark.parametrize(("ending", "together"), [("jsonl", 8), ("jsonl.gz", 3)])
def test_downloads_run_side_by_side_from_the_first_file_on(space, server, ending, together):
    serve(space, server, [jsonl(lines(n)) for n in range(16)], ending, max_tokens=11_500)
    barrier = threading.Barrier(together)
    server.faults = {r"GET /d/\d": [lambda: barrier.wait(20)] * together}
    assert needed_files(space) == 12
    assert not barrier.broken
    assert fetched(server) == [*range(12)]


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz"])
@pytest.mark.parametrize("dedup", [False, True])
def test_at_most_two_files_are_fetched_in_vain_when_a_dense_one_follows_sparse_ones(space, server, ending, dedup):
    sparse = [jsonl([str(n)], padding=random.Random(n).randbytes(5000).hex()) for n in range(3)]
    dense = [jsonl(lines(n, 100)) for n in range(12)]
    serve(space, server, sparse + dense, ending, max_tokens=5000, dedup=dedup)
    assert needed_files(space) == 4
    assert max(fetched(server)) <= 5


@pytest.mark.parametrize("fault", ["stall", *(slow(fault) for fault in ("stall halfway", (404, {}), "bad record"))])
def test_a_fault_past_the_cap_fails_nothing_and_is_not_met_again(space, server, fault):
    later = b"damaged" if fault == "bad record" else jsonl(lines(1))
    serve(space, server, [jsonl(lines(0)), later, later + b"\n"], max_tokens=1000)
    server.faults = {"GET /d/00[12]": [fault] * 9, "GET /d/000": [lambda: wait_for(lambda: len(fetched(server)) == 3)]}
    assert "warning" not in space.cli("build").err
    assert space.texts() == lines(0)
    server.requests.clear()
    assert "up to date" in space.cli("build").out
    assert server.requests == []
    space.cli("gc")
    assert [len(stored(space, kind)) for kind in ("raw", "tokens", "partial")] == [1, 1, 0]


def test_a_fault_before_the_cap_fails_the_build(space, server):
    serve(space, server, [jsonl(lines(0)), b"damaged", jsonl(lines(2))], max_tokens=1001)
    assert "001.jsonl, line 1" in space.failure()


def test_files_read_in_vain_leave_no_trace_in_the_build_or_its_status(space, server):
    serve(space, server, [jsonl(lines(n)) for n in range(5)], corpus={"keep_raw": False}, max_tokens=1000)
    server.faults = {"GET /d/000": [lambda: wait_for(lambda: len(stored(space, "tokens")) == 2)]}
    ahead = space.build().plan.id, space.published(), space.status()
    assert (len(stored(space, "tokens")), len(stored(space, "counts")), stored(space, "raw")) == (3, 1, set())
    shutil.rmtree("data")
    with space.builder() as builder:
        builder.tokenized("c", builder.project.corpus("c").files["train"][:1])
    assert (space.build().plan.id, space.published(), space.status()) == ahead
    assert len(stored(space, "tokens")) == 1


def test_a_small_cap_reads_one_local_file(space):
    for number in range(3):
        space.write(f"in/{number}.parquet", lines(number))
    space.configure({"train": {"files": "in/*", "max_tokens": 100}})
    assert needed_files(space) == len(stored(space, "tokens")) == 1


def test_local_files_are_read_as_far_as_the_estimate_says(space):
    for number in range(20):
        space.write(f"in/{number}.jsonl", lines(number))
    space.configure({"train": {"files": "in/*", "max_documents": 115}})
    assert needed_files(space) == len(stored(space, "tokens")) == 12


@pytest.mark.parametrize("rule", ["dedup", slow("exclude")])
def test_a_cap_is_found_in_few_selections_which_later_runs_reuse(space, rule):
    for number in range(64):
        space.write(f"in/{number}.jsonl", [{"text": "new" if number == 40 else "old", "id": str(number)}])
    space.write("in/42.jsonl", "damaged")
    space.write("val.jsonl", ["old"])
    options = {"dedup": True, "max_documents": 2} if rule == "dedup" else {"exclude": "val", "max_documents": 1}
    space.configure({"train": {"files": "in/*"} | options, "val": "val.jsonl"})
    space.build()
    assert space.manifest()["splits"]["train"]["rows_read"] == 41
    selections, status = stored(space, "selections"), space.status()
    assert len(selections) <= 14
    assert status["stages"]["tokenized_shard"] == {"done": 42, "not_needed": 23}
    for _ in range(2):
        assert (space.status(), space.made()) == (status, [])
        with space.builder() as builder:
            needed = [builder.needed("c", shard["key"]) for shard in status["shards"][:64]]
        assert [len(files) for files in needed] == [1] * 41 + [0] * 23
        assert stored(space, "selections") <= selections
        space.cli("gc")


def test_runs_of_one_shard_each_share_the_search(space):
    for number in range(32):
        space.write(f"in/{number}.jsonl", [{"text": "new" if number == 27 else "old", "id": str(number)}])
    space.configure({"train": {"files": "in/*", "dedup": True, "max_documents": 2}})
    for number, shard in enumerate(space.status()["shards"]):
        with space.builder() as builder:
            assert len(builder.needed("c", shard["key"])) == (number <= 27)
    assert len(stored(space, "selections")) <= 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_search_stops_at_the_file_that_fills_the_cap(space, server, seed):
    dice, dedup = random.Random(seed), seed % 3 > 0
    shards = [[str(dice.randrange(3 + n)) for _ in range(dice.choice([1, 1, 2, 9]))] for n in range(30)]
    cap, kept, needed = dice.randint(3, 18), [], 0
    while len(kept) < cap and needed < len(shards):
        for text in shards[needed]:
            if int(text) % 5 == 0 or (dedup and text not in kept):
                kept += [] if dedup and text in kept else [text]
        needed += 1
    data = [jsonl(texts, id=str(n)) for n, texts in enumerate(shards)]
    if (damaged := needed + dice.randrange(3)) < len(data):
        data[damaged] = b"damaged"
    serve(space, server, data, dice.choice(["jsonl", "jsonl.gz"]))
    for name, content in server.files.items():
        space.write(name, content)
    space.write("val.jsonl", ["-"] + [str(n) for n in range(40) if n % 5 and not dedup])
    train = {"files": f"{server.url}/d/*" if seed % 2 else "d/*", "dedup": dedup, "exclude": "val"}
    space.configure({"train": train | {"max_documents": cap}, "val": "val.jsonl"})
    assert len(space.build().plan.selections["train"].shards) == needed
    assert space.texts() == kept[:cap]
    assert len(fetched(server)) <= needed + 2
    server.requests.clear()
    for _ in range(2):
        assert space.status()["dataset"] == "done"
        assert (space.made(), server.requests) == ([], [])
        space.cli("gc")


def wait_for_half(space, server):
    half = b"%020d" % (len(server.files["d/000.jsonl"]) // 2)
    wait_for(lambda: any(half in seal.read_bytes() for seal in space.store.glob("partial/*/*.seal")))


def interrupted(space, server, tag='"not-a-hash"', spoil=bytes):
    """Leaves half a file, as a signature does that expires."""
    serve(space, server, [data := jsonl(lines(0))])
    server.headers = {"ETag": tag}
    space.status()
    server.files["d/000.jsonl"], server.halfway = spoil(data), lambda: wait_for_half(space, server)
    server.faults = {"GET /d/000": ["stall halfway", (403, {})]}
    assert "refused" in space.failure()
    server.files["d/000.jsonl"] = data
    [part] = space.store.glob("partial/*/*.part")
    return part


def downloaded(space):
    assert needed_files(space) == 1
    [path] = space.store.glob("raw/*/data")
    return path.read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGKILL, slow(signal.SIGTERM), slow(signal.SIGINT)])
def test_a_killed_download_goes_on_where_it_was(space, server, stop):
    serve(space, server, [data := jsonl(lines(0))])
    server.faults = {"GET /d/000": ["stall halfway"]}
    with space.start("corpus-assets", "build") as process:
        try:
            wait_for_half(space, server)
        finally:
            process.send_signal(stop)
    space.cli("gc")
    assert (downloaded(space), server.ranges, stored(space, "partial")) == (data, [len(data) // 2], set())


@pytest.mark.parametrize("harm", ["flipped", "cut", "no seal", "no ranges"])
def test_a_download_that_cannot_go_on_starts_again(space, server, harm):
    part = interrupted(space, server)
    if harm == "flipped":
        flip_bit(part)
    elif harm == "cut":
        part.write_bytes(part.read_bytes()[:9])
    elif harm == "no seal":
        part.with_suffix(".seal").write_bytes(b"")
    else:
        server.faults = {"GET /d/000": [harm]}
    assert (downloaded(space), server.ranges) == (jsonl(lines(0)), [])


def test_a_resumed_download_is_checked_against_its_pin(space, server):
    data = jsonl(lines(0))
    interrupted(space, server, f'"{hashlib.md5(data).hexdigest()}"', lambda data: data.replace(b"x", b"y"))
    assert (downloaded(space), server.ranges) == (data, [len(data) // 2])


def test_a_file_that_changed_since_is_refused_and_its_bytes_are_dropped(space, server):
    interrupted(space, server)
    server.headers = {"ETag": '"another"'}
    assert "has changed since it was pinned" in space.failure()
    assert stored(space, "partial") == set()


def test_gc_keeps_half_a_download_only_while_some_config_needs_it(space, server):
    part = interrupted(space, server)
    space.write("in/a.jsonl", ["a"])
    other = {"corpora": {"o": {"tokenizer": "bytes", "splits": {"train": {"files": "in/*"}}}}}
    for config in ("corpora.yaml", space.write("other.yaml", json.dumps(other))):
        space.cli("gc", "--config", config)
        assert part.exists()
    space.configure()
    assert f"leftover: {part.parent}" in space.cli("gc", "--dry-run").out
    space.cli("gc")
    assert stored(space, "partial") == set()


@pytest.mark.slow
def test_a_cluster_runs_ahead_and_stops_what_is_not_needed(space, server):
    serve(space, server, [jsonl(lines(n)) for n in range(5)], "jsonl.gz")
    server.faults = {
        "GET /d/000": [lambda: wait_for(lambda: len(fetched(server)) == 3)],
        "GET /d/00[12]": ["stall"] * 2,
    }
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=3, **options) as cluster:
        train = {"files": f"{server.url}/d/*", "max_tokens": 1000}
        space.configure({"train": train}, {"cluster": cluster.scheduler_address})
        space.build()
    assert (space.texts(), fetched(server)) == (lines(0), [0, 1, 2])
