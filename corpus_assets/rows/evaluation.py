"""Computes an expression over columns. A row gets the value, or the fault, that it would get alone."""

import threading
from collections.abc import Iterator, Mapping

import duckdb
import pyarrow as pa

from corpus_assets.arrays import Array
from corpus_assets.display import excerpt
from corpus_assets.rows.expressions import Expression, database

# Over many more, DuckDB reorders conditions by their speed, and with that which of them get to fail.
MOST_ROWS = 8192
_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_threads = threading.local()


def evaluate(
    expression: Expression, numbers: Array, columns: Mapping[str, pa.Array]
) -> Iterator[tuple[Array, pa.Array | str]]:
    """Runs of `numbers`, which stand for the rows, each with its values or with why it has none."""
    if len(numbers) <= MOST_ROWS:
        try:
            yield numbers, _computed(expression, columns, len(numbers))
            return
        except (duckdb.OutOfMemoryException, duckdb.InternalException, duckdb.FatalException):
            raise
        except (duckdb.Error, pa.ArrowInvalid) as error:
            # A mistake of types is every row's.
            if len(numbers) == 1 or isinstance(error, duckdb.BinderException):
                cause = str(error).partition("\n")[0].split(" Error: ")[-1].rstrip(".")[:300]
                yield numbers, cause if isinstance(error, duckdb.BinderException) else excerpt(cause)
                return
    half = len(numbers) // 2
    for part in (slice(half), slice(half, None)):
        yield from evaluate(expression, numbers[part], {field: column[part] for field, column in columns.items()})


def checked_text(column: pa.Array) -> pa.Array:
    """Bytes count as text. Raises unless they are UTF-8, which no reader has checked yet."""
    return column.cast(pa.large_binary()).cast(pa.large_string()) if column.type in _TEXT else column


def _computed(expression: Expression, columns: Mapping[str, pa.Array], count: int) -> pa.Array:
    if not hasattr(_threads, "cursor"):
        _threads.cursor = database().cursor()
        # It would rewrite an expression by what it knows of the batch.
        _threads.cursor.execute("PRAGMA disable_optimizer")
    arrays, casts = {}, []
    for name, (field, use) in expression.inputs.items():
        arrays[name] = checked_text(columns[field])
        if use == "objects" and arrays[name].type == pa.null():
            # DuckDB would take it for a string, whose items have no keys.
            arrays[name] = pa.nulls(count, pa.list_(pa.null()))
        if use == "number" and arrays[name].type in _TEXT:
            casts.append('"{0}"::DOUBLE AS "{0}"'.format(name.replace('"', '""')))
    rows = _threads.cursor.from_arrow(pa.table(arrays or {"nothing": pa.nulls(count)}).__arrow_c_stream__())
    if casts:
        rows = rows.project(f"* REPLACE ({', '.join(casts)})")
    values = rows.project(expression.sql).to_arrow_table()[0]
    assert len(values) == count, "an expression gives one value for each row"
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
