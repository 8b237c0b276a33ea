"""A `transform` and its code, read without running any of it. Jobs carry this, so they run the code that was keyed."""

import ast
import functools
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from corpus_assets.errors import CorpusError, Key
from corpus_assets.hashing import hash_bytes, key_of


class Module(NamedTuple):
    path: Path
    source: bytes

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


@dataclass(frozen=True, eq=False)
class Transform:
    module: str
    function: str
    columns: tuple[str, ...] | None
    modules: dict[str, Module]
    """The user's own, by the names that they are imported under."""
    key: str


def read_transform(named: str, columns: tuple[str, ...] | None, version: str | None, folder: Path) -> Transform:
    """`named` is FILE:FUNCTION, from the config's `folder`."""
    file, _, function = named.rpartition(":")
    path = folder / os.path.expanduser(file)
    main, modules = path.stem.replace(".", "_"), dict[str, Module]()

    def add(name: str, source: Path) -> None:
        module = modules[name] = Module(source, source.read_bytes())
        for imported in _imports(name, module):
            if imported not in modules and (found := _find(imported, [path.parent, folder])):
                add(imported, found)

    try:
        add(main, path)
    except OSError as error:
        raise CorpusError(Key("transform"), f": {error.filename}: {error.strerror}. Check the path.") from None
    except SyntaxError as error:
        raise CorpusError(Key("transform"), f": {error.filename}, line {error.lineno}: {error.msg}. Mend it.") from None
    for name, module in [*modules.items()]:
        # A package need not have an `__init__.py`.
        while name := name.rpartition(".")[0]:
            modules.setdefault(name, Module(module.path.with_name("__init__.py"), b""))
    hashes = {name: hash_bytes(module.source) for name, module in modules.items()}
    return Transform(main, function, columns, modules, key_of(main, function, columns, version, hashes))


@functools.cache
def is_own(path: str) -> bool:
    """Whether a file is the user's, and no part of Python, of an installed library or of this package."""
    resolved = Path(path).resolve()
    is_installed = bool({"site-packages", "dist-packages"} & {*resolved.parts})
    return not is_installed and not any(map(resolved.is_relative_to, _library_folders()))


@functools.cache
def _library_folders() -> list[Path]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1])
    return [Path(folder).resolve() for folder in folders]


def _imports(name: str, module: Module) -> Iterator[str]:
    """Whatever its import statements may load, wherever they stand."""
    package = name.split(".") if module.is_package else name.split(".")[:-1]
    for node in ast.walk(ast.parse(module.source, module.path)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            above: list[str] = []
            if isinstance(node, ast.ImportFrom):
                above = package[: len(package) + 1 - node.level] if node.level else []
                above += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = above + alias.name.split(".")
                yield from (".".join(parts[: count + 1]) for count in range(len(parts)))


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    parts = name.split(".")
    for folder in (*folders, *_own_folders_with(parts[0])):
        for path in (folder.joinpath(*parts, "__init__.py"), folder.joinpath(*parts[:-1], f"{parts[-1]}.py")):
            if path.is_file():
                return path
    return None


def _own_folders_with(top: str) -> list[Path]:
    """Where `PYTHONPATH` or an editable install has a module."""
    if top in sys.stdlib_module_names or top == "__main__" or not (spec := importlib.util.find_spec(top)):
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin else [])
    return [Path(place).parent for place in places if is_own(place)]
