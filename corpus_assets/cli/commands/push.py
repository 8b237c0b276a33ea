"""`corpus-assets push`."""

from argparse import ArgumentParser, Namespace

from corpus_assets.cli.options import BUILD_HELP, add_config, build_folder
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show
from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.manifest import read_manifest
from corpus_assets.shipping.push import push


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("build", metavar="BUILD", help=BUILD_HELP)
    parser.add_argument(
        "url",
        nargs="?",
        metavar="URL",
        help="s3://BUCKET/PATH, gs://BUCKET/PATH, hf://datasets/OWNER/NAME or a folder; default: the corpus's push_to",
    )
    add_config(parser)


def run(arguments: Namespace) -> None:
    folder, url = build_folder(arguments.build, arguments.config), arguments.url
    if url is None:
        config, corpus = load_config(arguments.config), read_manifest(folder)["corpus"]
        url = config.destination(corpus) if corpus in config.corpora else None
    if not url:
        raise CorpusError("Give a URL to push to, or set ", Key("push_to"), " for this corpus.")
    with progress_bar() as progress:
        pushed = push(folder, url, progress)
    show(pushed.summary)
