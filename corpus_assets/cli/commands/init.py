"""`corpus-assets init`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from corpus_assets.cli.terminal import show
from corpus_assets.config import RECIPES, config_path
from corpus_assets.errors import CorpusError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", choices=("fineweb-edu", "dclm", "filtered", "chat"))
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: $CORPUS_ASSETS_CONFIG, else ./corpora.yaml"
    )


def run(arguments: Namespace) -> None:
    path = config_path(arguments.config)
    try:
        with path.open("xb") as file:
            file.write((RECIPES / f"{arguments.recipe or 'starter'}.yaml").read_bytes())
    except FileExistsError:
        raise CorpusError(f"{path} exists already. Move it away, or name another file with --config.") from None
    show(f"Wrote {path}. Edit it, then run `corpus-assets status` and `corpus-assets build`.")
