"""`where`, `text`, `transform` and `chat`, in that order, on the rows of any format."""

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Array, binaries, from_numpy, null_rows, repeated, to_numpy
from corpus_assets.chat.settings import Chat
from corpus_assets.errors import CorpusError, Key
from corpus_assets.readers.batches import Markup, Tally, encoded_text, skip_or_fail
from corpus_assets.readers.options import ReadOptions, folder_values, list_as_text
from corpus_assets.rows.calling import Failure, call
from corpus_assets.sources.files import SourceFile

# They bring DuckDB along, which only SQL needs.
if TYPE_CHECKING:
    from corpus_assets.rows.expressions import Expression


class Rows(Protocol):
    """A batch as its format has it. `numbers` count from its first row."""

    def has(self, field: str) -> bool: ...

    def columns(self, expression: "Expression", numbers: Array) -> Iterator[tuple[Array, dict[str, pa.Array]]]:
        """The expression's fields, for each group of rows in which they have the same types."""

    def dicts(self, fields: tuple[str, ...] | None, numbers: Array) -> Sequence[dict[str, Any] | str]:
        """For a row with a value that Python cannot hold, why not."""

    def packed(self, fields: tuple[str, ...], numbers: Array) -> list[dict[str, Any]] | pa.RecordBatch:
        """In the form that is quickest to send to another process."""


class Shaper:
    """Accounts in `tally` for the rows that it drops."""

    def __init__(self, source: Rows, rows: Array, file: SourceFile, options: ReadOptions, tally: Tally) -> None:
        self._source, self._rows, self._file, self._options, self._tally = source, rows, file, options, tally
        self._folders = folder_values(file)
        self.markup: Markup | None = None

    def run(self) -> tuple[Array, pa.LargeBinaryArray | None]:
        """The numbers of the rows that are left, and their texts unless those are the text field's."""
        options, texts = self._options, None
        self._tally.found |= {field for field in options.columns if self._source.has(field) or field in self._folders}
        kept = np.arange(len(self._rows))
        if options.only_rows is not None:
            kept = kept[np.isin(self._rows, options.only_rows)]
        if options.where:
            kept, verdicts = self._values("where", options.where, kept, pa.bool_(), "true or false")
            kept = self._without(kept, np.flatnonzero(~to_numpy(verdicts)), "filtered")
        if options.text:
            kept, texts = self._values("text", options.text, kept, pa.large_string(), "a string")
            kept, texts = self._without(kept, null_rows(texts), "null"), texts.drop_null()
        if options.transform:
            kept, texts = self._transformed(kept, texts)
        if options.chat:
            kept, texts = self._rendered(options.chat, kept, texts)
        return kept, None if texts is None else texts.cast(pa.large_binary())

    def _without(self, numbers: Array, places: Array | list[int], reason: str) -> Array:
        self._tally.dropped[reason] += len(places)
        return np.delete(numbers, places)

    def _values(self, key: str, sql: str, numbers: Array, kind: pa.DataType, wanted: str) -> tuple[Array, pa.Array]:
        """The rows that have a value or null, and those values."""
        from corpus_assets.rows.expressions import parse

        expression, good, faults = parse(key, sql), [], []
        for group, columns in self._source.columns(expression, numbers) if len(numbers) else ():
            for some, values in self._evaluated(expression, group, columns):
                if isinstance(values, str):
                    faults += [(number, f"fails on this row ({values})") for number in some]
                    if not self._options.skip_bad_records:
                        break
                elif values.type == kind:
                    good.append((some, values))
                elif key == "text" and pa.types.is_dictionary(values.type):
                    good.append((some, values.cast(kind)))
                else:
                    nulls = null_rows(values)
                    good.append((some[nulls], pa.nulls(len(nulls), kind)))
                    found = "a list" if pa.types.is_large_list(values.type) else values.type
                    faults += [(number, f"is {found}, not {wanted}") for number in np.delete(some, nulls)]
        for number, cause in sorted(faults):
            self._fault(key, number, cause)
        if len(good) <= 1:
            return good[0] if good else (numbers[:0], pa.nulls(0, kind))
        order = np.argsort(numbers := np.concatenate([some for some, _ in good]))
        return numbers[order], pa.concat_arrays([values for _, values in good]).take(from_numpy(order))

    def _evaluated(
        self, expression: "Expression", numbers: Array, columns: dict[str, pa.Array]
    ) -> Iterator[tuple[Array, pa.Array | str]]:
        """A Hive folder gives its value to the rows that have none."""
        from corpus_assets.rows.evaluation import evaluate

        for field in columns.keys() & self._folders.keys():
            if len(nulls := null_rows(columns[field])):
                for places in (nulls, np.delete(np.arange(len(numbers)), nulls)):
                    part = {name: column.take(from_numpy(places)) for name, column in columns.items()}
                    if places is nulls:
                        part[field] = repeated(self._folders[field], len(nulls))
                    if len(places):
                        yield from self._evaluated(expression, numbers[places], part)
                return
        yield from evaluate(expression, numbers, columns)

    def _fault(self, key: str, number: int, cause: str) -> None:
        row = int(self._rows[number])
        if key == "text" and cause.startswith("is a list"):
            raise list_as_text(self._file.where(row), f"the text {cause}")
        if not self._options.skip_bad_records:
            advice = f" {cause}. Change it or the row, or set ", Key("on_bad_record", "skip"), "."
            raise CorpusError(f"{self._file.where(row)}: ", Key(key), *advice)
        self._tally.dropped["bad_record"] += 1
        self._tally.bad_records.append((row, f'"{key}" {cause}'))

    def _rendered(self, chat: Chat, numbers: Array, transformed: pa.Array | None) -> tuple[Array, pa.Array]:
        from corpus_assets.chat.rendering import render

        packed = self._source.packed(chat.fields, numbers)
        done = self._options.run_python(render, chat, packed, None if transformed is None else transformed.to_pylist())
        rows = self._rows[numbers].tolist()
        for place, cause in done.faults:
            skip_or_fail(self._tally, self._options, self._file.where(rows[place]), rows[place], cause)
        if done.refusal:
            place, cause = done.refusal
            others = ["set ", Key("chat.train_on", "last")]
            if chat.entry["train_on"] == "last":
                others = ["reshape or drop such rows with a ", Key("transform")]
            raise CorpusError(
                f"{self._file.where(rows[place])}: {cause}, so the mask cannot be known. Set ",
                Key("chat.template"),
                " to a variant with {% generation %} around each of the assistant's turns, or ",
                *others,
                ".",
            )
        self._tally.dropped += done.dropped
        self._tally.surrogates_replaced += done.surrogates_replaced
        texts = binaries(done.texts)
        searched = binaries([done.defused.get(*placed) for placed in enumerate(done.texts)]) if done.defused else texts
        counts = {"spelling_specials": len(done.defused), "unended": done.unended}
        self.markup = Markup(searched, np.array(done.edges, np.int64), counts)
        return numbers[done.kept], texts

    def _transformed(self, numbers: Array, texts: pa.Array | None) -> tuple[Array, pa.Array]:
        transform, rows, readable = self._options.transform, [], []
        assert transform
        folders = {name: value for name, value in self._folders.items() if name in (transform.columns or [name])}
        tops = {name for field in self._options.fields[1:] for name in (field, field.partition(".")[0])}
        holding_labels = transform.columns or tops
        for place, row in enumerate(self._source.dicts(transform.columns, numbers)):
            if isinstance(row, str):
                self._fault("transform", numbers[place], f'cannot be given one of this row\'s "columns" ({row})')
                continue
            row = row | {name: value for name, value in folders.items() if row.get(name) is None}
            # The function may change its row, which must not reach the id or label.
            row |= {name: copy.deepcopy(row[name]) for name in holding_labels if isinstance(row.get(name), dict | list)}
            rows.append(row if texts is None else row | {"text": texts[place].as_py()})
            readable.append(place)
        numbers = numbers[readable]
        results = self._options.run_python(call, transform, rows, bool(self._options.chat)) if rows else []
        if isinstance(results, Failure):
            where = self._file.where(int(self._rows[numbers[results.number]]))
            advice = "Mend the function; it may return None to drop a row."
            raise CorpusError(f"{where}: ", Key("transform"), f" {results.cause}. {advice}")
        numbers = self._without(numbers, [n for n, text in enumerate(results) if text is None], "transformed_away")
        encoded = [encoded_text(text, self._tally) for text in results if text is not None]
        return numbers, pa.array(encoded, pa.large_binary())
