"""Conversations out of Arrow's columns, as the JSON that they were made from had them."""

import itertools
import json
from typing import Any

import pyarrow as pa

from corpus_assets.arrays import null_rows, to_numpy
from corpus_assets.display import excerpt


def rows_of(records: pa.RecordBatch) -> list[dict[str, Any] | str]:
    """For a row that Python cannot hold, why not."""
    try:
        columns = [*map(_values, records.columns)]
        return [dict(zip(records.schema.names, values, strict=True)) for values in zip(*columns, strict=True)]
    except (ValueError, OverflowError) as error:
        if len(records) == 1:
            return [excerpt(str(error).partition(". ")[0])]
        return [row for number in range(len(records)) for row in rows_of(records[number : number + 1])]


def _values(column: pa.Array) -> list[Any]:
    """A struct has the keys of all its rows, so a null there stands for a key that this row never had."""
    kind, count = column.type, len(column)
    values: list[Any]
    if column.null_count == count:
        return [None] * count
    if isinstance(kind, pa.JsonType):
        return [text and json.loads(text) for text in column.storage.to_pylist()]
    if pa.types.is_struct(kind):
        values = [{} for _ in range(count)]
        for field, part in zip(kind, column.flatten(), strict=True):
            key = field.name
            for row, value in zip(values, _values(part), strict=True):
                if value is not None:
                    row[key] = value
    elif isinstance(column, pa.ListArray | pa.LargeListArray) and not pa.types.is_map(kind):
        items = iter(_values(column.flatten()))
        values = [[*itertools.islice(items, length)] for length in to_numpy(column.value_lengths()).tolist()]
    else:
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    for number in null_rows(column):
        values[number] = None
    return values
