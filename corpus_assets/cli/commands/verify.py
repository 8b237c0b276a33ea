"""`corpus-assets verify`."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from corpus_assets.checks.checks import Check
from corpus_assets.checks.verify import verify_build, verify_pair
from corpus_assets.cli.options import add_config, build_folder, latest_folder, positive, whole
from corpus_assets.cli.terminal import show
from corpus_assets.config import load_config
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import is_in_build
from corpus_assets.formats.markers import Markers


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="TARGET",
        help="a build's folder, a pair's prefix or a corpus; default: every corpus",
    )
    add_config(parser)
    pair = parser.add_argument_group("for a pair, which does not say what it should hold")
    pair.add_argument("--vocab-size", type=positive, metavar="N")
    pair.add_argument("--eod-id", type=whole, metavar="ID")
    pair.add_argument("--eod", choices=("after", "before"), default="after", help="where it stands; default: after")


def run(arguments: Namespace) -> int:
    faults = 0
    for target in arguments.targets or load_config(arguments.config).corpora:
        path, checks = _verify(target, arguments)
        show(f"{path}: {'FAILED' if any(check.is_fault for check in checks) else 'ok'}")
        for check in checks:
            show(f"  {check.name:<12}{check.verdict:<9}{check.detail}")
            faults += check.is_fault
    return bool(faults)


def _verify(target: str, arguments: Namespace) -> tuple[Path, list[Check]]:
    prefix = Path(target.removesuffix(".bin").removesuffix(".idx"))
    if arguments.targets and any(Path(f"{prefix}{ending}").exists() for ending in (".bin", ".idx")):
        if is_in_build(prefix) and arguments.eod_id is None and arguments.vocab_size is None:
            return prefix.parent.resolve(), _verify_build(prefix.parent, arguments)
        eod = () if arguments.eod_id is None else (arguments.eod_id,)
        markers = Markers(before=eod) if arguments.eod == "before" else Markers(after=eod)
        return prefix, verify_pair(prefix, arguments.vocab_size, arguments.eod_id, markers)
    if arguments.targets:
        folder = build_folder(target, arguments.config)
    else:
        folder = latest_folder(load_config(arguments.config).output, target)
    return folder.resolve(), _verify_build(folder, arguments)


def _verify_build(folder: Path, arguments: Namespace) -> list[Check]:
    transforms = []
    # A build can be verified without a config.
    with suppress(CorpusError):
        config = load_config(arguments.config)
        for corpus in config.corpora.values():
            with suppress(CorpusError):
                transforms += [corpus.transform.read(config.folder)] if corpus.transform else []
    return verify_build(folder, transforms)
