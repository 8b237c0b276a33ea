"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import MANIFEST
from corpus_assets.sources.files import LAYOUTS, scheme_of

if TYPE_CHECKING:
    from corpus_assets.config import TokenizerSetting

BUILD_HELP = "a build's folder, or a corpus's name for its latest"


def whole(text: str) -> int:
    if not text.replace("_", "").isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text.replace("_", ""))


def positive(text: str) -> int:
    if not whole(text):
        raise ArgumentTypeError("it must be above 0")
    return whole(text)


def utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ArgumentTypeError("this is not valid UTF-8") from None
    return text


def local_path(text: str) -> Path:
    if scheme_of(text):
        raise ArgumentTypeError("this must be a local path, not a URL")
    return Path(text)


def prefix(text: str) -> Path:
    if text.rpartition("/")[2] in ("", ".", ".."):
        raise ArgumentTypeError("end it with the start of a file name, such as out/web")
    return local_path(text)


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: $CORPUS_ASSETS_CONFIG, else ./corpora.yaml, else the demo"
    )


def build_folder(target: str, config_path: Path | None) -> Path:
    """What a BUILD argument stands for. The config is read only if it is not a build's folder."""
    folder = Path(target)
    if (folder / MANIFEST).exists():
        return folder
    from corpus_assets.config import load_config

    config = load_config(config_path)
    if target in config.corpora:
        return latest_folder(config.output, target)
    if not folder.is_dir():
        raise CorpusError(f"{target} is not a build's folder or a corpus of the config.")
    return folder


def latest_folder(output: Path, corpus: str) -> Path:
    folder = output / corpus / "latest"
    if not folder.exists():
        raise CorpusError(f"{corpus} has no build yet. Run `corpus-assets build {corpus}`.")
    return folder


def add_separator(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=LAYOUTS, help="of the files whose ending does not say")
    parser.add_argument(
        "--separator", metavar="LINE", help="what parts the documents of a text file; also blank_line, line or none"
    )


def add_workers(parser: ArgumentParser, *, cluster: bool) -> None:
    parser.add_argument("--workers", type=positive, metavar="N", help="cores to use; default: all")
    if cluster:
        parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler; default: $CORPUS_ASSETS_CLUSTER")


def tokenizer_setting(text: str) -> "TokenizerSetting":
    """A name or path, or one of the config's `{...}` forms."""
    if not text.startswith("{"):
        return text
    from corpus_assets.config import parse_tokenizer

    return parse_tokenizer(text)
