"""How a config's sections are read: `x-` keys, variables, and all mistakes in one message."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import pydantic
from pydantic import ValidationInfo, field_validator, model_validator

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.sources.redaction import public_url
from corpus_assets.yaml_files import read_typed

T = TypeVar("T")

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII)
_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASS|KEY|APIKEY|CREDENTIALS?|AUTH|SIG|SAS)(?:_|$)", re.I)


@dataclass
class _Reading:
    places: dict[int, str]
    """The keys that lead to each mapping of the file, by its identity."""
    mistakes: list[str] = field(default_factory=list)


class _Expanded(str):
    """Text that a variable gave is never searched for variables."""


class Section(pydantic.BaseModel):
    # Inputs stay out of errors because a URL may be signed.
    model_config = pydantic.ConfigDict(
        frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True
    )

    def mistakes(self) -> Iterator[str]:
        """Those that lie between its keys. Its own sections may have such mistakes too."""
        return iter(())

    @field_validator("*", mode="before")
    @classmethod
    def _expand(cls, value: Any, info: ValidationInfo) -> Any:
        if info.context is None:
            return value
        key = info.field_name or ""
        return [_expanded(item, key) for item in value] if isinstance(value, list) else _expanded(value, key)

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, given: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        def note(mistake: str) -> None:
            """Raising would hide the mistakes of the sections around this one."""
            if info.context is None:
                raise ValueError(mistake)
            place = info.context.places.get(id(given))
            info.context.mistakes.append(f"{place}: {mistake}" if place else mistake)

        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in map(str, given) if isinstance(given, dict) else ():
            if key not in known and not key.startswith("x-"):
                close = difflib.get_close_matches(key, known, n=1)
                advice = f'Did you mean "{close[0]}"?' if close else f"The keys here are {quoted(known)}."
                note(f"unknown key {quoted([key])}. {advice}")
        section = validate(given)
        for mistake in section.mistakes():
            note(mistake)
        return section


def parse(text: bytes | str, where: str, kind: pydantic.TypeAdapter[T]) -> T:
    given = read_typed(text, where) or {}
    reading = _Reading({})
    _note_places(given, (), reading.places)
    try:
        parsed = kind.validate_python(given, context=reading)
    except pydantic.ValidationError as error:
        reading.mistakes += map(_describe, error.errors())
    if reading.mistakes:
        raise CorpusError(f"{where}: " + "\n  ".join(dict.fromkeys(reading.mistakes)))
    return parsed


def _note_places(value: Any, keys: tuple[str, ...], places: dict[int, str]) -> None:
    if isinstance(value, dict | list) and id(value) not in places:
        places[id(value)] = ".".join(keys)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _note_places(item, (*keys, str(key)), places)


def _expanded(value: Any, key: str) -> Any:
    if type(value) is not str or "${" not in value:
        return value
    secrets = {}

    def replacement(found: re.Match[str]) -> str:
        name, default = found["name"], found["default"]
        if found[0] == "$${":
            return "${"
        if name is None:
            raise ValueError("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
        # An empty ${ROOT} would make `${ROOT}/**` the whole disk.
        if not (given := os.environ.get(name)) and default is None:
            raise ValueError(f"the variable {name} is not set, or is empty. Set it, or write ${{{name}:-default}}.")
        if given and _SECRET_NAME.search(name) and not key.endswith(("_token", "_field")):
            secrets[name] = given
        return given or default

    expanded = _VARIABLE.sub(replacement, value)
    for name, secret in secrets.items():
        if secret in public_url(expanded):
            raise ValueError(
                f"{name} looks like a secret, and builds would record it. "
                "Put it in a URL's password or query, or give the variable another name."
            )
    return _Expanded(expanded)


def _describe(mistake: Any) -> str:
    # Leave out the tags of a union's members: they are not keys that the user wrote.
    keys = [str(key) for key in mistake["loc"] if not str(key).startswith(("<", "[key]", "function-"))]
    if mistake["type"] == "missing":
        message = f'the key "{keys.pop()}" is missing. Add it.'
    elif mistake["input"] is None and mistake["type"].endswith("_type"):
        message = "this has no value. Give it one, or remove it."
    elif mistake["type"] in ("model_type", "dict_type"):
        message = "expected indented `key: value` lines here"
    else:
        message = mistake["msg"].removeprefix("Value error, ").replace("Input should", "the value should")
    return f"{'.'.join(keys)}: {message}" if keys else message
