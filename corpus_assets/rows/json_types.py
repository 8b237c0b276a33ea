"""Gives JSON values their SQL types. A row's types follow from that row alone, so rows are grouped by them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

Kind = Any
"""A name in `_TYPES`, or ("list", kind), or ("object", the kinds by key as sorted pairs)."""

_SCALARS = {type(None): "null", bool: "bool", int: "int", float: "float", str: "text"}
_TYPES = {
    "null": pa.null(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "unsigned": pa.uint64(),
    "float": pa.float64(),
    "text": pa.large_string(),
}
# What lies deeper is JSON text.
_MOST_DEPTH = 16


def typed_groups(
    values: Mapping[str, list[Any]], count: int, inner_keys: frozenset[str]
) -> Iterator[tuple[list[int], dict[str, pa.Array]]]:
    """The rows that have the same types, with their columns. Each object gets the `inner_keys` that it lacks."""
    groups = defaultdict(list)
    kinds_by_field = ([_kind(value, inner_keys) for value in column] for column in values.values())
    for number, *kinds in zip(range(count), *kinds_by_field, strict=True):
        groups[*kinds].append(number)
    for group, numbers in groups.items():
        columns = zip(values.items(), group, strict=True)
        yield numbers, {field: _array([column[n] for n in numbers], kind) for (field, column), kind in columns}


def without_surrogates(text: str) -> str:
    """Arrow holds only UTF-8, in which a lone surrogate has no place. It becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _kind(value: Any, inner_keys: frozenset[str], depth: int = 0) -> Kind:
    if kind := _SCALARS.get(type(value)):
        if kind == "int" and not -(2**63) <= value < 2**63:
            return "unsigned" if 0 < value < 2**64 else "text"
        return kind
    if depth == _MOST_DEPTH:
        return "text"
    if isinstance(value, list):
        return "list", _common({_kind(item, inner_keys, depth + 1) for item in value})
    keys = sorted(value.keys() | inner_keys)
    # DuckDB has no struct without keys, and ignores their case.
    if not keys or len({key.lower() for key in keys if key and key.isprintable()}) < len(keys):
        return "text"
    return "object", tuple((key, _kind(value.get(key), inner_keys, depth + 1)) for key in keys)


def _common(kinds: set[Kind]) -> Kind:
    """Of a list's items."""
    kinds = kinds - {"null"}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "null"
    if kinds == {"int", "float"}:
        return "float"
    if all(kind[0] == "list" for kind in kinds):
        return "list", _common({kind[1] for kind in kinds})
    if all(kind[0] == "object" for kind in kinds):
        objects = [dict(kind[1]) for kind in kinds]
        keys = sorted({key for found in objects for key in found})
        return "object", tuple((key, _common({found.get(key, "null") for found in objects})) for key in keys)
    return "text"


def _type(kind: Kind) -> pa.DataType:
    if kind in _TYPES:
        return _TYPES[kind]
    return pa.large_list(_type(kind[1])) if kind[0] == "list" else pa.struct([(k, _type(v)) for k, v in kind[1]])


def _array(values: list[Any], kind: Kind) -> pa.Array:
    try:
        return pa.array(values, _type(kind))
    except (pa.ArrowException, UnicodeEncodeError, OverflowError):
        return pa.array([_fitted(value, kind) for value in values], _type(kind))


def _fitted(value: Any, kind: Kind) -> Any:
    if value is None:
        return None
    if kind == "text":
        return without_surrogates(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    if kind[0] == "list":
        return [_fitted(item, kind[1]) for item in value]
    if kind[0] == "object":
        return {key: _fitted(value.get(key), inner) for key, inner in kind[1]}
    return float(value) if kind == "float" else value
