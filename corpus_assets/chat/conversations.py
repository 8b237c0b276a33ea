"""The shapes that conversations come in, all turned into the messages that transformers gives a template."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from corpus_assets.display import found_names, quoted

Message = dict[str, Any]

USUAL_ROLES = ("user", "assistant", "system")
TOOL_ROLES = ("tool", "ipython", "tool_results")
_SHAREGPT_ROLES = {
    **{role: role for role in (*USUAL_ROLES, "tool")},
    "human": "user",
    "gpt": "assistant",
    "observation": "tool",
    "function_call": "assistant",
}
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


class BadConversation(Exception):
    """Its message says why. The row is a bad record."""


class Conversation(NamedTuple):
    messages: list[Message]
    first: int
    """The messages before this one are only a prompt."""
    variables: dict[str, Any]
    """What else the row gives the template."""
    is_plain: bool = False
    """Whether it is known to be only usual roles, each with a text."""

    @property
    def answers(self) -> list[int]:
        """The numbers of the assistant's messages after the prompt."""
        return [n for n, message in enumerate(self.messages) if message["role"] == "assistant" and n >= self.first]


def conversation_of(row: Mapping[str, Any], fields: Mapping[str, str]) -> Conversation | None:
    """`fields` names the row's field for each part. None if the row has no conversation."""
    parts = {part: value for part, field in fields.items() if (value := row[field]) is not None}
    prompt = _turns(parts["system"], fields["system"], "system") if parts.get("system") else []
    if "messages" in parts:
        rest = _objects(_unpacked(parts["messages"]), fields["messages"], "messages")
    elif "completion" in parts:
        if "prompt" not in parts:
            raise BadConversation(f'this row has "{fields["completion"]}", but no "{fields["prompt"]}"')
        prompt += _turns(parts["prompt"], fields["prompt"], "user")
        rest = _turns(parts["completion"], fields["completion"], "assistant")
    else:
        return None
    variables: dict[str, Any] = {}
    if given := _unpacked(parts.get("variables")):
        if not isinstance(given, dict):
            raise BadConversation(f'"{fields["variables"]}" is not an object')
        variables |= given
    if tools := _unpacked(parts.get("tools")):
        variables["tools"] = _objects(tools, fields["tools"], "tools")
    messages = prompt + rest
    if not (is_plain := all(map(_is_plain, messages))):
        messages = [*map(_message, messages)]
        is_plain = all(map(_is_plain, messages))
    return Conversation(messages, len(prompt), variables, is_plain and not variables)


def _unpacked(value: Any) -> Any:
    """A column that cannot nest, or whose rows differ in shape, holds JSON as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _objects(value: Any, field: str, what: str) -> list[dict[str, Any]]:
    if isinstance(value, list):
        items = [item if type(item) is dict else _unpacked(item) for item in value]
        if {*map(type, items)} <= {dict}:
            return items
    raise BadConversation(f'"{field}" is not a list of {what}')


def _turns(value: Any, field: str, role: str) -> list[Message]:
    return [{"role": role, "content": value}] if isinstance(value, str) else _objects(value, field, "messages")


def _is_plain(message: Message) -> bool:
    return len(message) == 2 and message.get("role") in USUAL_ROLES and type(message.get("content")) is str


def _message(given: Message) -> Message:
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and "from" in message:
        message = _from_sharegpt(message)
    if not isinstance(message.get("role"), str):
        raise BadConversation(f'a message has no "role" or "from"; it has {found_names([*message]) or "no keys"}')
    if reasoning := [message[key] for key in _REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    # A template would print it as Python does, or leave the turn empty.
    content = message.get("content", "" if reasoning or message.get("tool_calls") else None)
    if content is None or not (isinstance(content, str | list) or message["role"] in TOOL_ROLES):
        raise BadConversation(f'a message of {found_names([message["role"]])} has no text in "content" or "value"')
    return message


def _from_sharegpt(given: Message) -> Message:
    speaker, content = str(given.pop("from")), given.pop("value", None)
    if speaker not in _SHAREGPT_ROLES:
        raise BadConversation(f"a message is from {found_names([speaker])}, and not from {quoted([*_SHAREGPT_ROLES])}")
    if speaker == "function_call":
        calls = _unpacked(content)
        calls = _objects(calls if isinstance(calls, list) else [calls], speaker, "calls")
        given["tool_calls"], content = [{"type": "function", "function": call} for call in calls], ""
    return {"role": _SHAREGPT_ROLES[speaker], **({} if content is None else {"content": content}), **given}
