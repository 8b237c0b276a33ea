"""`corpus-assets grep`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus_assets.cli.documents import place_line
from corpus_assets.cli.options import BUILD_HELP, add_config, build_folder, utf8
from corpus_assets.cli.progress_bar import progress_bar
from corpus_assets.display import counted, printable
from corpus_assets.errors import CorpusError
from corpus_assets.formats.manifest import MANIFEST, read_manifest
from corpus_assets.samples import Build, Document, documents_with_id, grep, open_build
from corpus_assets.samples.inspection.documents import has_ids, reading
from corpus_assets.samples.inspection.search import as_decoded, check_text
from corpus_assets.workers.progress import Progress

# As for grep, 1 says that nothing matched.
ERROR_STATUS = 2
# Characters on each side of a match.
CONTEXT = 60


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (TEXT | --id ID) [BUILD ...] [--all-builds] [--json] [--config FILE]"
    parser.epilog = "The exit status is 0 if a document matched, 1 if none did, and 2 after any error."
    parser.add_argument("text", nargs="?", metavar="TEXT", help="a plain string; put -- before one that starts with -")
    parser.add_argument("builds", nargs="*", metavar="BUILD", help=BUILD_HELP)
    parser.add_argument(
        "--id", type=utf8, action="append", help="look for this id, and not for a text; may be repeated"
    )
    parser.add_argument(
        "--all-builds",
        action="store_true",
        help="every build of each BUILD's corpus and of its mixtures; without BUILD, all in the output folder",
    )
    parser.add_argument("--json", action="store_true", help="a line of JSON for each document")
    add_config(parser)


def own_words(words: list[str], parser: ArgumentParser) -> list[str]:
    """Puts TEXT and the builds last, so that options may stand among them."""
    end = words.index("--") if "--" in words else len(words)
    options, plain, rest = list[str](), list[str](), iter(words[:end])
    for word in rest:
        if word in ("--id", "--config"):
            value = next(rest, None)
            options.append(word if value is None else f"{word}={value}")
        else:
            is_option = word.startswith("-") and " " not in word.partition("=")[0]
            (options if is_option else plain).append(word)
    plain += words[end + 1 :]
    return [*options, "--", *plain] if plain else options


def run(arguments: Namespace) -> int:
    targets = [word for word in (arguments.text, *arguments.builds) if word is not None]
    text = targets.pop(0) if targets and not arguments.id else None
    if not (text is not None or arguments.id) or not (targets or arguments.all_builds):
        raise CorpusError("Give a text or --id, and then a build or --all-builds.")
    if text is not None:
        check_text(text)
    with progress_bar() as progress:
        search = _Search(text, arguments, progress)
        folders: list[Path] = []
        for target in targets or [None]:
            with search.going_on():
                folders += _folders(target, arguments)
        for folder in (distinct := dict.fromkeys(folder.resolve() for folder in folders)):
            with search.going_on():
                search.look_in(open_build(folder))
        if arguments.all_builds:
            failed = f", with {counted(search.errors, 'error')}" if search.errors else ""
            progress.say(f"Found in {len(search.holding):,} of {counted(len(distinct), 'build')}{failed}.")
    return ERROR_STATUS if search.errors else int(not search.holding)


class _Search:
    def __init__(self, text: str | None, arguments: Namespace, progress: Progress) -> None:
        self._text, self._ids, self._as_json, self._progress = text, arguments.id, arguments.json, progress
        self.holding: set[Path] = set()
        self.errors = 0

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """What can be read is still searched after an error."""
        try:
            yield
        except BrokenPipeError:
            raise
        except (CorpusError, OSError) as error:
            self.errors += 1
            self._progress.say(f"error: {error}")

    def look_in(self, build: Build) -> None:
        with reading(build):
            splits = build.splits
        for split in splits:
            with self.going_on():
                for document in self._matches(build, split):
                    self._print(document)
        if caveat := self._caveat(build):
            self._progress.say(f"{build.folder}: {caveat}", warning=True)

    def _matches(self, build: Build, split: str) -> Iterator[Document]:
        if self._text is None:
            return documents_with_id(build, split, self._ids)
        return grep(build, split, self._text, progress=self._progress)

    def _caveat(self, build: Build) -> str | None:
        """Why the build may hold what was meant, though it does not match."""
        if self._text is None:
            return None if has_ids(build) else "its documents have no ids. Look for their text."
        decoded = as_decoded(build, self._text)
        if decoded.strip() == self._text.strip():
            return None
        return f"its tokenizer turns this text into {decoded!r}. Look for that too."

    def _print(self, document: Document) -> None:
        folder, text = document.build.folder, self._text or ""
        at = document.text.find(text)
        context = document.text[max(at - CONTEXT, 0) : at + len(text) + CONTEXT]
        if self._as_json:
            print(json.dumps({"build": str(folder)} | document.place | {"context": context}))
        else:
            if folder not in self.holding:
                print(printable(str(folder)))
            print(f"  {place_line(document.place)}: {printable(context)}")
        self.holding.add(folder)


def _folders(target: str | None, arguments: Namespace) -> list[Path]:
    if target is not None and not arguments.all_builds:
        return [build_folder(target, arguments.config)]
    if target is not None and (found := _builds_at(Path(target))):
        return found
    from corpus_assets.config import load_config

    output = load_config(arguments.config).output
    # A corpus that was built only as part of mixtures has no folder.
    if found := _builds_with(output, target) if target and output.is_dir() else _builds_at(output):
        return found
    place = output / (target or "")
    raise CorpusError(f"There is no build in {place}. Give a corpus's name, or a folder that holds builds.")


def _builds_at(place: Path) -> list[Path]:
    """`place` is a build's folder, a corpus's or an output folder."""
    place = place.resolve()
    if (place / MANIFEST).exists():
        return _builds_at(place.parent.parent) if place.parent.name == "builds" else [place]
    # An output folder may hold a corpus that is named "builds".
    if (place / "builds").is_dir() and not (place / "builds" / "builds").is_dir():
        return _builds_with(place.parent, place.name)
    return _builds_of(place.iterdir()) if place.is_dir() else []


def _builds_with(output: Path, corpus: str) -> list[Path]:
    """Those of the corpus, and then those of the mixtures that draw on it."""
    others = _builds_of(other for other in output.iterdir() if other.name != corpus)
    return _builds_of([output / corpus]) + [build for build in others if _may_draw_on(build, corpus)]


def _builds_of(corpora: Iterable[Path]) -> list[Path]:
    """Not by a glob, which would pass over a folder that it may not read."""
    holders = [corpus / "builds" for corpus in corpora if corpus.name != "lost+found" and (corpus / "builds").is_dir()]
    return sorted(build for holder in holders for build in holder.iterdir() if build.is_dir())


def _may_draw_on(build: Path, corpus: str) -> bool:
    try:
        return corpus in read_manifest(build)["mixed_recipes"]
    except (CorpusError, KeyError):
        return (build / MANIFEST).exists()
