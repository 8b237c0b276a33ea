import pytest

from support.workspace import Workspace, sentences


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A build that holds its tokens twice. Tests must leave it as it is."""
    space = Workspace(tmp_path_factory.mktemp("built"))
    space.write("in/a.jsonl", [{"text": text, "source": "<b>|[x](y)\n# z"} for text in sentences(30)])
    space.configure(export="datatrove")
    return space.build().plan.folder


@pytest.fixture
def contents():
    return lambda folder: {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
