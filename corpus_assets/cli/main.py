"""Parses the command line, and turns errors into messages."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from corpus_assets import __version__
from corpus_assets.cli.terminal import note
from corpus_assets.display import redact
from corpus_assets.errors import CorpusError, explained
from corpus_assets.machine import tune_interpreter

# Each is a module of `commands`, with `add_arguments` and `run`, and `FLAGS` if it has no config.
# One that takes another program's whole line picks what to parse in `own_words`.
# One whose status 1 means something else has an `ERROR_STATUS`.
COMMANDS = {
    "init": "Write a commented corpora.yaml, or the recipe of a known dataset.",
    "build": "Build corpora, reusing whatever is done, and publish them.",
    "status": "Show what is done, stale or missing, and how much a build would download.",
    "count": "Count the tokens in files, for one tokenizer or several side by side. Needs no config.",
    "sample": "Show the text that a training run saw at a step, and where it came from.",
    "show": "Show documents of a build, at random, by number or by id, with where each came from.",
    "grep": "Find the documents of builds whose text holds a string, or that have an id.",
    "diff": "Show what changed between two builds: the recipe, the source files and the documents.",
    "verify": "Check a build, or any Megatron pair, token by token.",
    "push": "Send a build to a bucket, the Hugging Face Hub or a folder.",
    "pull": "Fetch a pushed build into a folder, check it, and print its lines for trainers.",
    "gc": "Remove stored results that nothing needs, and leftovers of runs that were killed.",
    "preprocess": "Tokenize files into a Megatron pair, with the flags of Megatron's or gpt-neox's preprocess_data.py.",
    "merge": "Join Megatron pairs, with the flags of Megatron's merge_datasets.py or merge_preprocessed_data.py.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # It quotes the word that it stumbled on, which may be a signed URL.
        super().error(redact(message))


def main() -> None:
    # So that a batch system's stop cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_interpreter()
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    parser = _Parser("corpus-assets", description="Builds token datasets for language-model training.")
    parser.add_argument("--version", action="version", version=f"corpus-assets {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words[:1])
    flags, failed = None, 1
    try:
        # Only this command is imported, and only now that the interpreter is tuned.
        command = importlib.import_module(f"corpus_assets.cli.commands.{words[0]}")
        command.add_arguments(parsers[words[0]])
        flags, failed = getattr(command, "FLAGS", None), getattr(command, "ERROR_STATUS", 1)
        if hasattr(command, "own_words"):
            words = [words[0], *command.own_words(words[1:], parsers[words[0]])]
        arguments, unknown = parser.parse_known_args(words)
        if unknown:
            named = [word.partition("=")[0] for word in unknown if word.startswith("--")] or unknown
            hint = "See --help." if named[0].startswith("-") else "Put all files together, before the options."
            raise CorpusError(f"This command does not support {', '.join(named)} here. {hint}")
        status = int(command.run(arguments) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CorpusError, OSError) as error:
        note(f"error: {explained(error, flags)}")
        return failed
    except MemoryError as error:
        note(f"error: out of memory. {error}")
        return failed
    except Exception:
        if failed == 1:
            raise
        # Python would exit with 1, which here is an answer.
        sys.excepthook(*sys.exc_info())
        return failed
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
