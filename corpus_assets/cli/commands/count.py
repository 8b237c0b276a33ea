"""`corpus-assets count`."""

import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from corpus_assets.cli.options import add_separator, add_workers, local_path, positive, tokenizer_setting
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import note, show, show_table
from corpus_assets.display import counted, quoted, size
from corpus_assets.errors import CorpusError, Key
from corpus_assets.machine import usable_cores
from corpus_assets.readers.options import DEFAULT_DOCUMENT_LIMIT, LARGEST_DOCUMENT_LIMIT, ReadOptions
from corpus_assets.reports.tables import MOST_LABELS, Table, bytes_per_token, cell, dropped_table
from corpus_assets.shards.shard import no_such_columns
from corpus_assets.sources.files import SourceFile
from corpus_assets.sources.listing import list_files
from corpus_assets.standalone.count import Count, count_files
from corpus_assets.standalone.tokenizer import fresh_pins, temporary_tokenizer
from corpus_assets.workers.pool import Pool

FLAGS = {
    "text_field": "--text-field",
    "on_bad_record": "--on-bad-record",
    "max_document_bytes": "--max-document-bytes",
    "separator": "--separator",
    "format": "--format",
    "chat": "chat in a config for `build`",
    "chat: FIELD": "chat: FIELD in a config for `build`",
    "ignore": "--ignore",
    "where": "--where",
    "text": "--text",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILES", help="paths, folders, globs or URLs")
    parser.add_argument(
        "--tokenizer", action="append", required=True, metavar="T", help="as in the config; may be repeated"
    )
    parser.add_argument("--add-bos", action="store_true", help="count one more token per document")
    parser.add_argument("--add-eos", action="store_true", help="count one more token per document")
    parser.add_argument("--ignore", action="append", default=[], metavar="GLOB", help="may be repeated")
    parser.add_argument("--text-field", default="text", metavar="FIELD")
    parser.add_argument("--text", metavar="SQL", help="makes the text from the row, in place of --text-field")
    parser.add_argument("--where", metavar="SQL", help="count only the rows for which this is true")
    parser.add_argument("--source-field", metavar="FIELD", help="default: source")
    add_separator(parser)
    parser.add_argument("--on-bad-record", choices=("fail", "skip"), default="fail")
    parser.add_argument("--max-document-bytes", type=positive, metavar="N")
    parser.add_argument("--output-file", type=local_path, metavar="FILE", help="a YAML file to add the counts to")
    parser.add_argument("--code", metavar="NAME", help="the entry of --output-file to add or replace")
    add_workers(parser, cluster=False)


def run(arguments: Namespace) -> None:
    if bool(arguments.output_file) != bool(arguments.code):
        raise CorpusError("--output-file and --code go together: the file, and the name of the entry in it.")
    if arguments.output_file:
        from corpus_assets.reports.counts_file import read_counts_file, update_counts_file

        read_counts_file(arguments.output_file)
    names = list(dict.fromkeys(arguments.tokenizer))
    globs = [(glob, None) for glob in arguments.files if glob]
    files = list_files(globs, arguments.ignore, Path.cwd(), None, fresh_pins(), arguments.format)
    options = ReadOptions(
        text_field=arguments.text_field,
        source_field=arguments.source_field or "source",
        skip_bad_records=arguments.on_bad_record == "skip",
        max_document_bytes=min(arguments.max_document_bytes or DEFAULT_DOCUMENT_LIMIT, LARGEST_DOCUMENT_LIMIT),
        absent_is_empty=True,
        separator=arguments.separator or None,
        where=arguments.where,
        text=arguments.text,
    )
    # A faulty expression should not cost a download.
    _ = options.named
    with ExitStack() as stack:
        tokenizers = [stack.enter_context(temporary_tokenizer(tokenizer_setting(name))) for name in names]
        for name, tokenizer in zip(names, tokenizers, strict=True):
            if arguments.add_bos and tokenizer.bos_id is None:
                note(f"warning: {name} names no BOS token. --add-bos counts one per document all the same.")
        pool = stack.enter_context(Pool(arguments.workers or usable_cores(), stack.enter_context(progress_bar())))
        started = time.monotonic()
        found = count_files(pool, files, options, tokenizers, arguments.add_bos + arguments.add_eos)
        seconds = time.monotonic() - started
    counts, by_file = Count.of(found), dict(zip(files, found, strict=True))
    for key, unknown in counts.tally.lacking(options).items():
        if unknown and counts.tally.rows:
            first = next(file for file, count in by_file.items() if count.tally.rows)
            raise CorpusError(Key(key), f": {no_such_columns(unknown, first, counts.tally.fields)}.")
    if arguments.source_field and counts.tally.rows and not counts.tally.labels:
        raise CorpusError(
            f"--source-field: no document has a value for {quoted([arguments.source_field])}; "
            f"the first row has {quoted(counts.tally.fields) or 'no fields'}."
        )
    _show(names, counts, by_file, seconds)
    for name, engine in zip(names, counts.engines, strict=True):
        show(f"  {name}: {engine}")
    for file, count in by_file.items():
        for row, cause in count.tally.bad_records:
            note(f"warning: skipped {file.where(row)}: {cause}.")
    if arguments.output_file:
        codes = [arguments.code] if len(names) == 1 else [f"{arguments.code}/{name}" for name in names]
        update_counts_file(
            arguments.output_file,
            {code: [(file.name, count.totals[n]) for file, count in by_file.items()] for n, code in enumerate(codes)},
        )


def _show(names: list[str], counts: Count, files: dict[SourceFile, Count], seconds: float) -> None:
    facts = [totals.facts() for totals in counts.totals]
    documents, text_bytes = facts[0]["documents"], facts[0]["text_bytes"]
    show(f"{counted(len(files), 'file')}, {counted(documents, 'document')}, {size(text_bytes)} of text")
    show(f"Counted in {seconds:.2f} s: {size(text_bytes / seconds)}/s\n")
    rows = [
        ["Tokens", *(f"{found['tokens']:,}" for found in facts)],
        ["Bytes per token", *map(bytes_per_token, facts)],
        ["Tokens per second", *(f"{found['tokens'] / seconds:,.0f}" for found in facts)],
    ]
    headings = [cell(name) if len(name) <= 40 else f"{n}: …{cell(name[-34:])}" for n, name in enumerate(names, 1)]
    show_table(Table(["", *headings], rows))
    labels = sorted(facts[0]["by_source"], key=lambda label: -facts[0]["by_source"][label]["tokens"])
    by_source = [(label, [found["by_source"][label]["tokens"] for found in facts]) for label in labels]
    by_file = [(file.name, [totals.facts()["tokens"] for totals in count.totals]) for file, count in files.items()]
    for title, found in (("Source", by_source), ("File", by_file)):
        if len(rest := found[MOST_LABELS:]) > 1:
            found[MOST_LABELS:] = [(f"({len(rest):,} others)", [*map(sum, zip(*(t for _, t in rest), strict=True))])]
        show()
        show_table(Table([title, *headings], [[cell(name), *(f"{n:,}" for n in tokens)] for name, tokens in found]))
    if absent := counts.tally.absent_kept:
        note(f"warning: {counted(absent, 'row')} without the text field counted as empty.")
    if counts.tally.dropped:
        show(f"\n  Not counted, of {counted(counts.tally.rows, 'row')}:")
        show_table(dropped_table(counts.tally.dropped))
    show()
