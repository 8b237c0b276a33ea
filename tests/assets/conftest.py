import dagster as dg
import pytest


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


@pytest.fixture
def corpus(space):
    for name in "ab":
        space.write(f"in/{name}.jsonl", [{"text": name * 3, "source": "**[x](y)"}])
    space.write("val.jsonl", ["v"])
    space.configure({"train": "in/*", "val": "val.jsonl"})
    return space
