"""From a corpus's `chat` key and its tokenizer's files to what rendering needs."""

import os
from pathlib import Path

from corpus_assets.chat.settings import Chat
from corpus_assets.config import CorpusConfig
from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.manifest import ChatEntry
from corpus_assets.tokenization.settings import ChatSettings
from corpus_assets.tokenization.tokenizer import Tokenizer, special_tokens


def chat_for(config: CorpusConfig, folder: Path, name: str, tokenizer: Tokenizer, settings: ChatSettings) -> Chat:
    """`folder` is the config's, and `name` the tokenizer's."""
    options, templates = config.chat, settings["templates"]
    assert options
    if options.template:
        templates = {"default": templates.get(options.template) or read_template(folder, options.template)}
    if "default" not in templates:
        problem = f"has the chat templates {quoted([*templates])}" if templates else "has no chat template"
        advice = "one of these" if templates else "a Jinja file, or use the instruct model's tokenizer"
        raise CorpusError(f"{name} {problem}. Set ", Key("chat.template"), f" to {advice}.")
    templates = {role: templates[role] for role in ("default", "tool_use") if role in templates}
    spellings = {token.id: token.content for token in special_tokens(tokenizer)}
    markers = {"bos_token": tokenizer.bos_id, "eos_token": tokenizer.eod_id}
    tokens = {key: spellings[id] for key, id in markers.items() if id in spellings} | settings["tokens"]
    for key, token in tokens.items():
        is_used = any(key in source or token in source for source in templates.values())
        if key in markers and is_used and token not in spellings.values():
            raise CorpusError(
                f"the chat template uses {key}, {quoted([token])}, which is no special token in the files of {name}. "
                "Save the tokenizer with transformers' save_pretrained, and name that folder."
            )
    entry: ChatEntry = {
        "fields": options.fields,
        "train_on": options.train_on,
        "date": options.date.isoformat(),
        "variables": tokens | (options.variables or {}),
        "templates": templates,
    }
    return chat_of(entry, tokenizer, bool(config.parse_special_tokens))


def chat_of(entry: ChatEntry, tokenizer: Tokenizer, parses_messages: bool) -> Chat:
    return Chat(entry, tuple(token.content for token in special_tokens(tokenizer)), parses_messages)


def read_template(folder: Path, name: str) -> str:
    path = folder / os.path.expanduser(name)
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "this is not UTF-8"
        raise CorpusError(Key("chat.template"), f": {path}: {cause}. Name a Jinja file.") from None
