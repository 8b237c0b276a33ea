"""Conversations out of Arrow's columns, as the JSON that they were made from had them."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa


def rows_of(records: pa.RecordBatch) -> list[dict[str, Any] | str]:
    """For a row that Python cannot hold, why not."""
    try:
        columns = [map(_restorer(column.type), column.to_pylist(maps_as_pydicts="lossy")) for column in records.columns]
        return [dict(zip(records.schema.names, values, strict=True)) for values in zip(*columns, strict=True)]
    except (ValueError, OverflowError) as error:
        if len(records) == 1:
            return [str(error).partition(". ")[0]]
        return [row for number in range(len(records)) for row in rows_of(records[number : number + 1])]


def _restorer(kind: pa.DataType) -> Callable[[Any], Any]:
    """A struct has the keys of all its rows, so a null there stands for a key that this row never had."""
    if isinstance(kind, pa.JsonType):
        return lambda text: text and json.loads(text)
    if pa.types.is_struct(kind):
        inner = {field.name: _restorer(field.type) for field in kind}
        return lambda given: given and {key: inner[key](value) for key, value in given.items() if value is not None}
    if pa.types.is_map(kind):
        of_value = _restorer(kind.item_type)
        return lambda given: given and {key: of_value(value) for key, value in given.items()}
    if pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        of_item = _restorer(kind.value_type)
        return lambda items: items and [*map(of_item, items)]
    return lambda value: value
