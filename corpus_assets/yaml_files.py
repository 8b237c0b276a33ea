"""Reads YAML in bounded time, and says on which line it is wrong."""

import re
import unicodedata
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.scanner import Scanner

from corpus_assets.errors import CorpusError

# Aliases of aliases multiply, so a dozen lines can stand for billions of values. docs/config.md quotes this.
MOST_REPEATED_VALUES = 1_000_000
# Text pasted from a web page has these. They look like spaces or like nothing, and YAML reads them as letters.
_FALSE_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
_PADDED_NUMBER = re.compile(r"\d+\.\d*0|0\d+")


class _TypedTextScanner(Scanner):
    def scan_plain(self) -> Any:
        token = super().scan_plain()
        start = token.start_mark
        if found := _FALSE_SPACE.search(start.buffer, start.pointer, token.end_mark.pointer):
            start.line += start.buffer.count("\n", start.pointer, found.start())
            name = f"{unicodedata.name(found[0]).lower()} (U+{ord(found[0]):04X})"
            problem = f"found an invisible {name}. Type a plain space, or put quotes around a value that needs it"
            raise MarkedYAMLError(problem=problem, problem_mark=start)
        return token


class _AsSpelled(SafeConstructor):
    """A folder or label such as 2024-01-31, 1.10 or 007 stays text. The schema makes a number where it needs one."""

    def construct_non_recursive_object(self, node: Any, tag: str | None = None) -> Any:
        is_date = node.tag == "tag:yaml.org,2002:timestamp"
        if isinstance(node, ScalarNode) and (is_date or _PADDED_NUMBER.fullmatch(node.value)):
            return node.value
        return super().construct_non_recursive_object(node, tag)


def read_typed(text: bytes | str, where: str) -> Any:
    """Plain values, from text that a person wrote."""
    reader = YAML(typ="safe", pure=True)
    reader.Scanner, reader.Constructor = _TypedTextScanner, _AsSpelled
    return _read(reader, text, where)


def read_for_editing(text: bytes, where: str) -> Any:
    """Values that keep their comments and layout when they are written back."""
    return _read(YAML(), text, where)


def _read(reader: YAML, text: bytes | str, where: str) -> Any:
    try:
        if (root := reader.compose(text)) is None:
            return None
        _refuse_repetition(root)
        return reader.constructor.construct_document(root)
    except YAMLError as error:
        problem = _describe(error)
    except RecursionError:
        problem = "this is nested too deeply, or an alias stands inside its own anchor. Flatten it."
    except (ValueError, LookupError, TypeError, AssertionError):
        # The parser lets Python's own errors through for `!!int x`, `0x_`, `%YAML 1.9` and the like.
        problem = "a value is not the number, date or other type that YAML takes it for. Put quotes around it."
    # Raised out here so that the parser's own error, which quotes the file and its URLs, is not chained.
    raise CorpusError(f"{where}: {problem}")


def _refuse_repetition(root: Node) -> None:
    sizes: dict[Node, int] = {}
    repeated = 0

    def size(node: Node, parent: Node) -> int:
        nonlocal repeated
        if node in sizes:
            repeated += sizes[node]
            if repeated > MOST_REPEATED_VALUES:
                problem = f"aliases and merge keys repeat over {MOST_REPEATED_VALUES:,} values. Nest fewer of them"
                raise MarkedYAMLError(problem=problem, problem_mark=parent.start_mark)
        elif isinstance(node, ScalarNode):
            sizes[node] = 1
        elif isinstance(node, MappingNode):
            sizes[node] = 1 + sum(size(key, node) + size(value, node) for key, value in node.value)
        else:
            sizes[node] = 1 + sum(size(item, node) for item in node.value)
        return sizes[node]

    size(root, root)


def _describe(error: YAMLError) -> str:
    if not isinstance(error, MarkedYAMLError):
        return "this is not UTF-8 text, or it holds a control character. Save it as plain UTF-8."
    problem = str(error.problem).partition(" with value")[0]
    if "'\\t'" in problem:
        problem += ". Indent with spaces, not tabs"
    elif "undefined alias" in problem or "alias" in str(error.context):
        problem += ". Put quotes around a value that starts with *"
    return f"line {error.problem_mark.line + 1}: {problem}."
