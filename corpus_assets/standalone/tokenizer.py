"""Lists files and prepares tokenizers for the commands that have no config and no store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.sources.pins import Pins
from corpus_assets.tokenization.locating import locate
from corpus_assets.tokenization.preparing import prepare
from corpus_assets.tokenization.settings import template_of
from corpus_assets.tokenization.tokenizer import Tokenizer

if TYPE_CHECKING:
    from corpus_assets.config import TokenizerSetting


def fresh_pins() -> Pins:
    return Pins({}, may_add=True)


def has_template(setting: "TokenizerSetting") -> bool:
    return template_of(locate(setting, Path.cwd(), fresh_pins())).count > 0


@contextmanager
def temporary_tokenizer(setting: "TokenizerSetting") -> Iterator[Tokenizer]:
    with tempfile.TemporaryDirectory(prefix="corpus-assets-") as folder:
        prepare(locate(setting, Path.cwd(), fresh_pins()), None, None, Path(folder))
        yield Tokenizer.open(Path(folder))
