"""`corpus-assets show`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

from corpus_assets.cli.documents import render
from corpus_assets.cli.options import BUILD_HELP, add_config, build_folder, positive, utf8, whole
from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.samples import Build, Document, documents_with_id, open_build, random_documents, read_documents

DEFAULT_COUNT = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("build", metavar="BUILD", help=BUILD_HELP)
    parser.add_argument("--split", metavar="NAME", help="default: train, or else the first; with --id, all")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--random", type=positive, metavar="N", help=f"so many at random; default: {DEFAULT_COUNT}")
    which.add_argument("--document", type=whole, nargs="+", action="extend", metavar="N", help="by number, from 0")
    which.add_argument("--id", type=utf8, nargs="+", action="extend", metavar="ID", help="all that have these ids")
    parser.add_argument("--seed", type=whole, metavar="S", help="of the random draw; default: 0")
    parser.add_argument("--source", type=utf8, metavar="LABEL", help="draw only among those with this label")
    parser.add_argument("--tokens", action="store_true", help="mark where each token begins; with --json, add the ids")
    parser.add_argument("--json", action="store_true", help="a line of JSON for each document")
    add_config(parser)


def run(arguments: Namespace) -> None:
    if (arguments.document or arguments.id) and (arguments.seed, arguments.source) != (None, None):
        raise CorpusError("--seed and --source are for a random draw. Leave them out with --document and --id.")
    for document in _chosen(open_build(build_folder(arguments.build, arguments.config)), arguments):
        print((_as_json if arguments.json else render)(document, with_tokens=arguments.tokens))


def _chosen(build: Build, arguments: Namespace) -> Iterator[Document]:
    split = arguments.split or ("train" if "train" in build.splits else build.splits[0])
    if arguments.id:
        yield from _by_id(build, [split] if arguments.split else build.splits, arguments.id)
    elif arguments.document:
        yield from read_documents(build, split, arguments.document)
    else:
        count, seed = arguments.random or DEFAULT_COUNT, arguments.seed or 0
        yield from random_documents(build, split, count, seed=seed, source=arguments.source)


def _by_id(build: Build, splits: list[str], ids: list[str]) -> Iterator[Document]:
    missing: dict[str | None, None] = dict.fromkeys(ids)
    for split in splits:
        for document in documents_with_id(build, split, ids):
            missing.pop(document.origin.id, None)
            yield document
    if missing:
        raise CorpusError(f"No document of {', '.join(splits)} has the id {quoted([*map(str, missing)])}.")


def _as_json(document: Document, *, with_tokens: bool) -> str:
    line = document.place | asdict(document.origin) | {"text": document.text}
    if document.mask is not None:
        line["runs"] = [run._asdict() for run in document.runs]
    if with_tokens:
        line["tokens"] = document.tokens.tolist()
        if document.mask is not None:
            line["mask"] = document.mask.tolist()
    return json.dumps(line)
