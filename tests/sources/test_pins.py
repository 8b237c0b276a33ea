import json

import pytest

from support.hub import FileServer


@pytest.fixture
def server():
    server = FileServer({"a/1.txt": b"one", "b/1.txt": b"uno"})
    yield server
    server.close()


def shards(space, server, config, folder, *, refresh=False):
    """How many files the config's corpus has."""
    corpus = {"tokenizer": "bytes", "splits": {"train": {"files": f"{server.url}/{folder}/*.txt"}}}
    space.write(config, json.dumps({"corpora": {"c": corpus}}))
    if refresh:
        space.cli("build", "--config", config, "--refresh")
    return len(json.loads(space.cli("status", "--config", config, "--json").out)["corpora"]["c"]["shards"])


def pinned(space):
    return {
        entry: len(pins)
        for entry, pins in json.loads(space.folder.joinpath("corpora.lock").read_text())["corpora"].items()
    }


def test_only_a_refresh_drops_a_pin_that_the_config_no_longer_uses(space, server):
    assert shards(space, server, "corpora.yaml", "a") == shards(space, server, "corpora.yaml", "b") == 1
    server.files["a/2.txt"] = b"two"
    assert shards(space, server, "corpora.yaml", "a") == 1
    assert shards(space, server, "corpora.yaml", "a", refresh=True) == 2
    assert pinned(space) == {"c": 1}


def test_a_lock_file_of_version_0_1_0_is_used_as_it_is(space, server):
    files = {f"{server.url}/a/{n}.txt": f"3 etag:{n}" for n in range(3)}
    lock = {"format_version": 1, "corpora": {"c": {f"{server.url}/a/*.txt": {"files": files, "folder": False}}}}
    path = space.write("corpora.lock", json.dumps(lock))
    assert shards(space, server, "other.yaml", "a") == shards(space, server, "corpora.yaml", "a") == 3
    assert (path.read_text(), server.requests) == (json.dumps(lock), [])


@pytest.mark.parametrize("folder", ["a", "b"])
def test_a_refresh_moves_no_other_configs_pins(space, server, folder):
    assert shards(space, server, "corpora.yaml", "a") == shards(space, server, "other.yaml", folder) == 1
    server.files |= {"a/2.txt": b"two", "b/2.txt": b"dos"}
    assert shards(space, server, "corpora.yaml", "a", refresh=True) == 2
    assert shards(space, server, "other.yaml", folder) == 1
    server.files |= {"a/3.txt": b"three", "b/3.txt": b"tres"}
    assert shards(space, server, "other.yaml", folder, refresh=True) == 3
    assert shards(space, server, "corpora.yaml", "a") == 2
    assert pinned(space) == {"c": 1, "other.yaml:c": 1}


def test_a_renamed_config_keeps_its_pins(space, server):
    assert shards(space, server, "old.yaml", "a") == 1
    server.files["a/2.txt"] = b"two"
    (space.folder / "old.yaml").unlink()
    assert shards(space, server, "new.yaml", "a") == 1
