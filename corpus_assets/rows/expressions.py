"""Parses `where` and `text`, and refuses whatever is not a function of the row alone.

Each field that an expression names, however deep, becomes a column of its own. So a field that a row lacks is null,
and names keep their case, which DuckDB would ignore.
"""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import duckdb

from corpus_assets.errors import CorpusError, Key

Node = dict[str, Any]
Use = Literal["number", "object", "objects"] | None

_NOT_OF_THE_ROW = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column's number",
}
# DuckDB's catalog does not mark these as volatile, since they keep their value for the length of a query.
_OF_THE_SESSION = re.compile(
    r"(get_|txid_)?current_\w+|now|today|age|transaction_timestamp|version|getvariable|in_search_path|\w+_serialize_\w+"
)
_KEYWORDS = re.compile(r"current_(date|time|timestamp|user|role|catalog|schema)|localtime(stamp)?|session_user")
_ARITHMETIC = {"+", "-", "*", "/", "//", "%"}
# A double holds so many exactly.
_MOST_DIGITS = 15


class Input(NamedTuple):
    field: str
    use: Use
    """What the expression takes it for. Text beside a number is read as one: a CSV or Hive folder has nothing else."""


@dataclass(frozen=True)
class Expression:
    sql: str
    inputs: dict[str, Input]
    """By the name that `sql` has for each."""
    inner_keys: frozenset[str]
    """Those looked up in other values, such as a list's items."""

    @property
    def fields(self) -> list[str]:
        return [*dict.fromkeys(field for field, _ in self.inputs.values())]


@functools.cache
def database() -> duckdb.DuckDBPyConnection:
    """Each thread takes a cursor of it, which runs on that thread."""
    connection = duckdb.connect(config={"threads": 1, "autoload_known_extensions": False, "temp_directory": ""})
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET GLOBAL arrow_large_buffer_size = true;"
        "SET GLOBAL enable_external_access = false"
    )
    return connection


@functools.cache
def parse(key: str, text: str) -> Expression:
    try:
        tree = _tree(text)
        rewriter = _Rewriter()
        query = tree["statements"][0]["node"]
        _refuse_impure(query["select_list"])
        query["select_list"] = rewriter.rewritten(query["select_list"], frozenset())
    except _Refused as refused:
        raise CorpusError(Key(key), f": {refused}") from None
    sql = _ask("SELECT json_deserialize_sql(?)", json.dumps(tree))[0][0].removeprefix("SELECT ")
    return Expression(sql, {name: given for given, name in rewriter.names.items()}, frozenset(rewriter.inner_keys))


class _Refused(Exception):
    pass


def _ask(query: str, text: str) -> list[Any]:
    # As a parameter, the text would have DuckDB import pandas.
    with database().cursor() as cursor:
        return cursor.execute(query.replace("?", str(duckdb.ConstantExpression(text)))).fetchall()


def _serialized(expression: str) -> Node:
    return dict(json.loads(_ask("SELECT json_serialize_sql(?)", f"SELECT {expression}")[0][0]))


def _tree(text: str) -> Node:
    tree = _serialized(text)
    if tree["error"]:
        cause = tree["error_message"].partition("\n")[0]
        raise _Refused(f"this is not a SQL expression ({cause}). Text goes in 'single quotes', and a name in double.")
    query, bare = tree["statements"][0]["node"], _serialized("1")["statements"][0]["node"]
    if len(tree["statements"]) > 1 or query | {"select_list": bare["select_list"]} != bare or query["select_list"][1:]:
        raise _Refused("this is more than one SQL expression. Write just one, without FROM or any other clause.")
    return tree


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and "class" in value:
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nodes(child)


def _refuse_impure(expressions: list[Node]) -> None:
    for node in _nodes(expressions):
        what = _NOT_OF_THE_ROW.get(node["class"])
        if node["class"] == "COLUMN_REF" and _KEYWORDS.fullmatch(name := ".".join(node["column_names"]).lower()):
            what = name
        if node["class"] == "FUNCTION":
            *owners, name = node["qualified_name"]["path"]
            if owners := [owner for owner in owners if owner not in ("", "main", "system")]:
                raise _Refused(f"write {name}({'.'.join(owners)}, …), not {'.'.join(owners)}.{name}(…).")
            what = None if _is_pure(name.lower()) else f"{name}()"
        if what:
            raise _Refused(
                f"{what} can differ between runs, or reaches outside the row. Use only the row's own values."
            )


@functools.cache
def _catalog() -> dict[str, list[tuple[str, str, str]]]:
    columns = "lower(function_name), list((function_type, stability, macro_definition))"
    return dict(_ask(f"SELECT {columns} FROM duckdb_functions() GROUP BY 1", ""))


@functools.cache
def _is_pure(name: str) -> bool:
    if name not in _catalog():
        raise _Refused(f"DuckDB has no function {name}(). Check its spelling.")
    forms = [form for form in _catalog()[name] if form[0] in ("scalar", "macro")]
    if not forms or _OF_THE_SESSION.fullmatch(name) or any(stability == "VOLATILE" for _, stability, _ in forms):
        return name == "error"
    try:
        _refuse_impure([_serialized(definition) for _, _, definition in forms if definition])
    except _Refused:
        return False
    return True


class _Rewriter:
    def __init__(self) -> None:
        self.names: dict[Input, str] = {}
        self.inner_keys: set[str] = set()

    def rewritten(self, value: Any, bound: frozenset[str], use: Use = None) -> Any:
        """`bound` has the parameters of the lambdas around it."""
        if isinstance(value, list):
            return [self.rewritten(item, bound, use) for item in value]
        if not isinstance(value, dict):
            return value
        if (path := _path(value)) and path[0].lower() in bound:
            self.inner_keys.update(path[1:])
            return value
        if path:
            name = self._name(Input(".".join(path), use))
            return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": value["alias"], "column_names": [name]}
        if key := _key(value):
            self.inner_keys.add(key)
        if value.get("syntax_type") == "LAMBDA_KEYWORD":
            bound |= {name.lower() for node in _nodes(value["lhs"]) for name in node.get("column_names", ())}
        if "class" in value:
            use = _use_of_children(value, use)
        return {name: self.rewritten(child, bound, use) for name, child in value.items()}

    def _name(self, given: Input) -> str:
        name = given.field
        while name.lower() in map(str.lower, self.names.values()):
            name += " "
        return self.names.setdefault(given, name)


def _key(node: Node) -> str | None:
    """Of `value.key` or `value['key']`."""
    if node.get("type") not in ("STRUCT_EXTRACT", "ARRAY_EXTRACT"):
        return None
    literal = node["children"][1].get("literal", {})
    return str(literal["text"]) if literal.get("kind") == "STRING" else None


def _path(node: Node) -> list[str] | None:
    if node.get("class") == "COLUMN_REF":
        return [*node["column_names"]]
    if (key := _key(node)) and "." not in key and (above := _path(node["children"][0])):
        return [*above, key]
    return None


def _use_of_children(node: Node, use: Use) -> Use:
    if _key(node):
        return "object"
    if node["type"] == "ARRAY_EXTRACT" and use == "object":
        return "objects"
    return "number" if _is_numeric(node) else None


def _is_numeric(node: Node) -> bool:
    """Whether it compares with a number, or computes with one."""
    if node.get("function_name") in _ARITHMETIC:
        return any(_is_number(argument["expression"]) for argument in node["arguments"])
    operands = [node.get(side) for side in ("left", "right", "lower", "upper")] + node.get("children", [])
    return node["type"].startswith("COMPARE_") and any(_is_number(operand) for operand in operands if operand)


def _is_number(node: Node) -> bool:
    literal = node.get("literal", {})
    if literal.get("kind") in ("INTEGER", "NUMERIC"):
        return len(literal["text"]) <= _MOST_DIGITS
    return node.get("function_name") in _ARITHMETIC and _is_numeric(node)
