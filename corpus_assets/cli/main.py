"""Parses the command line, and turns errors into messages."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from corpus_assets import __version__
from corpus_assets.cli.commands import build, count, gc, init, merge, preprocess, sample, status, verify
from corpus_assets.cli.terminal import note
from corpus_assets.display import redact
from corpus_assets.errors import CorpusError, explained
from corpus_assets.machine import tune_interpreter

COMMANDS = (init, build, status, count, sample, verify, gc, preprocess, merge)
FLAGS_FOR_KEYS = {
    count.run: {
        "set on_bad_record: skip": "add --on-bad-record skip",
        "Set text_field in corpora.yaml": "Set --text-field",
        "Set text_field to": "Set --text-field to",
        "raise max_document_bytes": "raise --max-document-bytes",
    },
    preprocess.run: {
        "set on_bad_record: skip": "add --on-bad-record skip",
        "Set text_field in corpora.yaml": "Set --json-keys",
        "Set text_field to": "Set --json-keys to",
        "raise max_document_bytes": "use `build`, where max_document_bytes raises the limit",
        "Set eod_token": "Set --eod-token",
        'eod_token "': '--eod-token "',
        "set eod: none": "drop --append-eod",
    },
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
    for module in COMMANDS:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    arguments, unknown = parser.parse_known_args(words)
    try:
        if unknown:
            flags = [word.partition("=")[0] for word in unknown if word.startswith("--")] or unknown
            hint = "See --help." if flags[0].startswith("-") else "Put all files together, before the options."
            raise CorpusError(f"This command does not support {', '.join(flags)} here. {hint}")
        return int(arguments.command(arguments) or 0)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CorpusError, OSError) as error:
        message = explained(error)
        # Errors name the config's keys, and a command without a config has flags for them.
        for key, flag in FLAGS_FOR_KEYS.get(arguments.command, {}).items():
            message = message.replace(key, flag)
        note(f"error: {message}")
        return 1
    except MemoryError as error:
        note(f"error: out of memory. {error}")
        return 1
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
