"""What `transformers` adds to a tokenizer's vocabulary: the rules of its class, and its template."""

from pathlib import Path
from typing import Any, TypedDict

import msgspec

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.markers import Markers
from corpus_assets.tokenization.locating import (
    ADDED_TOKENS_FILE,
    CHAT_TEMPLATE_FILE,
    MARKER_FILES,
    PROCESSOR_TEMPLATE_FILE,
    TEKKEN_FILE,
    TEMPLATE_FILES,
    Located,
)
from corpus_assets.tokenization.makers import is_tekken
from corpus_assets.tokenization.tokenizer import JSON_FILE

# The classes that give the plain ids of a file, by `model_type`. Among those that do not, Llama's drops a leading
# space, GPT-NeoX's normalizes, and Qwen2's splits by its own pattern.
_AGREEING = {
    **dict.fromkeys(("gpt2", "roberta", "bart"), "vocab.json"),
    "t5": "spiece.model",
    "qwen": "qwen.tiktoken",
    "sentencepiecebackend": "tokenizer.model",
}
# XLM-R, mBART and NLLB use this name, and all of them shift the file's ids.
_FAIRSEQ_FILE = "sentencepiece.bpe.model"
_DO_WITHOUT = "Or drop add_special_tokens; for `preprocess`, give --tokenizer-hf-no-include-special-tokens."


class ChatSettings(TypedDict):
    templates: dict[str, str]
    """By name."""
    tokens: dict[str, str]
    """Such as "bos_token"."""


def read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorpusError(f"{path} is not a JSON object ({error}). Fetch it again, with Git LFS if need be.") from None


def read_settings(located: Located) -> list[dict[str, Any]]:
    return [read_json(path) for name in MARKER_FILES if (path := located.find(name))]


def passed_on(located: Located) -> dict[str, Any]:
    """The settings that decide none of a build's tokens, and that a trainer needs."""
    settings = read_settings(located)
    found = {key: _setting(settings, key) for key in ("chat_template", "pad_token", "unk_token", "model_max_length")}
    if path := located.find(CHAT_TEMPLATE_FILE):
        found["chat_template"] = path.read_text("utf-8", "replace")
    return {key: value for key, value in found.items() if value is not None}


def chat_settings(located: Located) -> ChatSettings:
    settings = read_settings(located)
    tokens = {key: _setting(settings, key) for given in settings for key in given if key.endswith("_token")}
    files = {name: located.find(file) for name, file in TEMPLATE_FILES.items()}
    templates = {name: path.read_text("utf-8", "replace") for name, path in files.items() if path}
    found = templates or _setting(settings, "chat_template")
    if not found and (path := located.find(PROCESSOR_TEMPLATE_FILE)):
        found = read_json(path).get("chat_template")
    try:
        if isinstance(found, list):
            found = {named["name"]: named["template"] for named in found}
        templates = msgspec.convert({"default": found} if isinstance(found, str) else found or {}, dict[str, str])
    except (KeyError, TypeError, msgspec.ValidationError):
        raise CorpusError(f"the chat_template of {located.name} is no text, nor a list of named templates.") from None
    return {"templates": templates, "tokens": {key: token for key, token in tokens.items() if isinstance(token, str)}}


def check_class(located: Located) -> None:
    """Refuses a folder or repo whose rules are in the code of its class, and not in a tokenizer.json."""
    file = located.model_file()
    if file is not None and file not in (JSON_FILE, TEKKEN_FILE) and (problem := _class_problem(located, file)):
        plain = "{vocab: FILE, merges: FILE}" if file == "vocab.json" else f"the path of {file}"
        raise CorpusError(
            f"{located.name} has no tokenizer.json, and {problem}, so {file} alone may not give the model's ids. "
            f"{_how_to_convert(located)} For that file's own ids, give {plain} as the tokenizer."
        )


def template_of(located: Located) -> Markers:
    """The ids that `tokenizer(text)` puts around every text."""
    if located.kind in ("bytes", "encoding"):
        return Markers()
    settings = read_settings(located)
    if (path := located.find(JSON_FILE)) and not is_tekken(content := read_json(path)):
        try:
            template = _template(content.get("post_processor"))
        except (LookupError, TypeError, ValueError):
            raise CorpusError(
                f"the post_processor of {located.name} does not just put ids before and after the text. "
                f"Correct it in a copy. {_DO_WITHOUT}"
            ) from None
    elif located.model_file() == "vocab.json" and _model_type(_class_name(settings) or "gpt2") == "gpt2":
        template = Markers()
    else:
        raise CorpusError(
            f"{located.name} has no tokenizer.json to say which special tokens it adds. "
            f"{_how_to_convert(located)} {_DO_WITHOUT}"
        )
    for key, ids in (("add_bos_token", template.before), ("add_eos_token", template.after)):
        if _setting(settings, key) not in (None, bool(ids)):
            raise CorpusError(
                f"{located.name}: {key} in tokenizer_config.json contradicts the post_processor of tokenizer.json, and "
                f"versions of transformers differ on which counts. Make them agree in a copy. {_DO_WITHOUT}"
            )
    if template.count and _model_type(_class_name(settings)) in ("gptneox", "gpt_neox"):
        raise CorpusError(
            f"{located.name} has a post_processor, which transformers replaces for its class. To keep it, set "
            f"tokenizer_class to PreTrainedTokenizerFast in a copy. {_DO_WITHOUT}"
        )
    return template


def _setting(settings: list[dict[str, Any]], key: str) -> Any:
    value = next((given[key] for given in settings if given.get(key) is not None), None)
    # Older files describe a token with an object.
    return value.get("content") if key.endswith("_token") and isinstance(value, dict) else value


def _class_name(settings: list[dict[str, Any]]) -> str:
    return str(_setting(settings, "tokenizer_class") or _setting(settings, "model_type") or "")


def _model_type(class_name: str) -> str:
    return class_name.removesuffix("Fast").removesuffix("Tokenizer").lower()


def _class_problem(located: Located, file: str) -> str | None:
    settings = read_settings(located)
    adds_space = file != "vocab.json"
    if name := _class_name(settings):
        if _AGREEING.get(_model_type(name)) != file:
            return f"its class, {quoted([name])}, has rules of its own"
    elif file == _FAIRSEQ_FILE:
        return "models with such a file shift its ids"
    if _setting(settings, "add_prefix_space") not in (None, adds_space):
        return "it sets add_prefix_space"
    described = (_setting(settings, "added_tokens_decoder") or {}).values()
    is_special = {token.get("content"): token.get("special") for token in described}
    listed = read_json(path) if (path := located.find(ADDED_TOKENS_FILE)) else {}
    if ordinary := [token for token in (*is_special, *listed) if not is_special.get(token)]:
        return f"it adds tokens such as {quoted(ordinary[:1])}"
    return None


def _how_to_convert(located: Located) -> str:
    return (
        f'Make one with transformers, by AutoTokenizer.from_pretrained("{located.name}").save_pretrained("FOLDER"), '
        "and name that folder."
    )


def _template(processor: dict[str, Any] | None) -> Markers:
    match processor:
        case None | {"type": "ByteLevel"}:
            return Markers()
        case {"type": "BertProcessing" | "RobertaProcessing", "cls": [_, int(first)], "sep": [_, int(last)]}:
            return Markers((first,), (last,))
        case {"type": "Sequence", "processors": processors}:
            # A second template would take each piece of the first for a text of its own.
            [template] = [found for found in map(_template, processors) if found.count] or [Markers()]
            return template
        case {"type": "TemplateProcessing", "single": pieces, "special_tokens": tokens}:
            [text] = [n for n, piece in enumerate(pieces) if "Sequence" in piece]
            before, after = (
                tuple(id for piece in side for id in tokens[piece["SpecialToken"]["id"]]["ids"])
                for side in (pieces[:text], pieces[text + 1 :])
            )
            return Markers(before, after)
    raise ValueError(processor)
