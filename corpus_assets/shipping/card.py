"""The dataset card of a Hub repo. Its last line is a hash of the rest, so that one which was edited is left alone."""

import json
import posixpath
import shlex
import textwrap

from corpus_assets.display import printable, without_markdown
from corpus_assets.formats.manifest import Manifest
from corpus_assets.hashing import hash_bytes
from corpus_assets.reports import tables
from corpus_assets.shipping.contents import BUILDS, LATEST

CARD = "README.md"
_SEAL = b"<!-- corpus-assets rewrites this card at each push, until you edit it. "


def dataset_card(manifest: Manifest, url: str, path: str) -> bytes:
    """`url` is what the build was pushed to, and `path` the part of it that lies within the repo."""
    corpus, tokenizer = manifest["corpus"], manifest["tokenizer"]
    recipes = {corpus: manifest["recipe"]} | manifest["mixed_recipes"]
    blocks = [
        f"---\n{_front_matter(manifest, posixpath.join(path, corpus, BUILDS, manifest['id']))}\n---",
        f"# {_text(corpus)}",
        f"Token ids, as {_text(manifest['dtype'])}, from the tokenizer {_text(tokenizer['name'])}, which has "
        f"{tokenizer['vocab_size']:,} tokens. This card describes the build {_text(manifest['id'])}. To fetch it:",
        _code(shlex.join(["corpus-assets", "pull", f"{url}/{corpus}/{LATEST}", corpus])),
        _table(tables.splits_table(manifest)),
    ]
    for name, split in manifest["splits"].items():
        blocks += [f"## Sources of {_text(name)}", _table(tables.sources_table(split))]
    blocks += ["## Recipe", _code(json.dumps(recipes, indent=2, ensure_ascii=False))]
    return _sealed("".join(f"{block}\n\n" for block in blocks).encode())


def is_ours(card: bytes) -> bool:
    return card == _sealed(card.rpartition(_SEAL)[0])


def _sealed(body: bytes) -> bytes:
    return body + _SEAL + f"{hash_bytes(body)} -->\n".encode()


def _front_matter(manifest: Manifest, folder: str) -> str:
    """Left to itself, the Hub would take the tables of origins for the data."""
    if "parquet" not in manifest["recipe"]["export"]:
        return "viewer: false"
    # The Hub allows no hyphen in a split's name.
    files = [{"split": s.replace("-", "_"), "path": f"{folder}/parquet/{s}/*.parquet"} for s in manifest["splits"]]
    return f"configs: {json.dumps([{'config_name': 'default', 'data_files': files}])}"


def _text(text: str) -> str:
    return without_markdown(printable(text))


def _code(text: str) -> str:
    """Indented, since no text can end such a block."""
    return textwrap.indent(printable(text, keep_lines=True), "    ")


def _table(table: tables.Table) -> str:
    rule = ["---" if number < table.text_columns else "--:" for number in range(len(table.columns))]
    rows = [table.columns, rule, *([*map(_text, row)] for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
