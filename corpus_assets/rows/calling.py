"""Runs a transform.

Its modules are loaded from the sources that it carries, inside a package named after its key. So a process that
outlives an edit, or serves two projects that each have a `clean.py`, never runs one for the other.
"""

import builtins
import importlib
import json
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from corpus_assets.display import excerpt
from corpus_assets.errors import CorpusError, Key
from corpus_assets.rows.transform import Transform, is_own

# The user's code need not be safe for threads.
_turn = threading.Lock()


class Failure(NamedTuple):
    number: int
    """Among the rows given."""
    cause: str


def call(transform: Transform, rows: Sequence[dict[str, Any]], is_chat: bool) -> list[str | None] | Failure:
    """A conversation's messages come back as JSON."""
    texts: list[str | None] = []
    with _turn:
        function = _function(transform)
        for number, row in enumerate(rows):
            try:
                text = function(row)
                if is_chat and isinstance(text, list):
                    text = json.dumps(text, ensure_ascii=False)
            except (Exception, SystemExit) as error:
                return Failure(number, f"raised {_described(error, transform, excerpt)}")
            if not (text is None or isinstance(text, str)):
                wanted = "a list of messages" if is_chat else "a string"
                return Failure(number, f"returned {type(text).__name__}, not {wanted} or None")
            # A subclass may be of a module that no other process has.
            texts.append(None if text is None else str.__str__(text))
    return texts


def _function(transform: Transform) -> Callable[[dict[str, Any]], object]:
    importer = _Importer(transform)
    if importer.package not in sys.modules:
        sys.meta_path.insert(0, importer)
    try:
        module = importlib.import_module(f"{importer.package}.{transform.module}")
    except (Exception, SystemExit) as error:
        raise CorpusError(Key("transform"), f": loading it raised {_described(error, transform)}. Mend it.") from None
    if not callable(function := getattr(module, transform.function, None)):
        path = transform.modules[transform.module].path
        raise CorpusError(Key("transform"), f': {path} has no function "{transform.function}". Name one that it has.')
    return function  # type: ignore[no-any-return]


def _described(error: BaseException, transform: Transform, quote: Callable[[str], str] = str) -> str:
    sources = {str(module.path): module.source for module in transform.modules.values()}
    what = f"{type(error).__name__}: {quote(str(error)[:300])}" if str(error) else type(error).__name__
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        if source := sources.get(path := frame.f_code.co_filename):
            return f"{what} at {path}, line {line}: `{source.splitlines()[line - 1].decode(errors='replace').strip()}`"
    return what


class _Importer(MetaPathFinder, Loader):
    def __init__(self, transform: Transform) -> None:
        self.package, self._modules = f"_transform_{transform.key}", transform.modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, own = name.partition(".")
        if package != self.package or (own and own not in self._modules):
            return None
        return ModuleSpec(name, self, is_package=not own or self._modules[own].is_package)

    def exec_module(self, module: ModuleType) -> None:
        if own := self._modules.get(module.__name__.partition(".")[2]):
            vars(module).update(__file__=str(own.path), __builtins__=vars(builtins) | {"__import__": self._import})
            exec(compile(own.source, own.path, "exec", dont_inherit=True), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and top in self._modules:
            module = __import__(f"{self.package}.{name}", fromlist=fromlist)
            return module if fromlist else sys.modules[f"{self.package}.{top}"]
        module = __import__(name, globals, locals, fromlist, level)
        if not level and (path := getattr(module, "__file__", None)) and is_own(path):
            raise ImportError(f"edits to {path} would go unnoticed; put it beside the transform, or on PYTHONPATH")
        return module
