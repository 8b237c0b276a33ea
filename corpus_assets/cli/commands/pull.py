"""`corpus-assets pull`."""

from argparse import ArgumentParser, Namespace

from corpus_assets.cli.options import local_path
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.cli.terminal import show
from corpus_assets.display import counted, size
from corpus_assets.reports.trainers import trainer_lines
from corpus_assets.shipping.pull import pull


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="ends in CORPUS/latest or CORPUS/builds/ID")
    parser.add_argument("folder", type=local_path, metavar="FOLDER", help="becomes the build; new, empty, or its copy")


def run(arguments: Namespace) -> None:
    folder = arguments.folder.expanduser().resolve()
    with progress_bar() as progress:
        pulled = pull(arguments.url, folder, progress)
    manifest = pulled.manifest
    show(f"{manifest['corpus']}: pulled the build {manifest['id']}")
    show(f"  {counted(pulled.files, 'file')}: {pulled.fetched:,} fetched ({size(pulled.fetched_bytes)}), all checked")
    show(f"  Build: {folder}")
    for caption, line in trainer_lines(manifest, folder).items():
        show(f"  {caption}: {line}")
