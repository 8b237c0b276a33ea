"""Renders a batch of rows. It holds the GIL throughout, so it may run in a process of its own."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from corpus_assets.chat.columns import rows_of
from corpus_assets.chat.conversations import (
    TOOL_ROLES,
    BadConversation,
    Conversation,
    Message,
    conversation_of,
)
from corpus_assets.chat.settings import Chat
from corpus_assets.chat.templates import Template
from corpus_assets.chat.turns import Turns, UnknownMask, any_of

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class Rendered:
    """Numbers count the rows given."""

    kept: list[int] = field(default_factory=list)
    texts: list[bytes] = field(default_factory=list)
    defused: dict[int, bytes] = field(default_factory=dict)
    """By place among the texts: the same, with a letter changed in each special token that a message spelled."""
    edges: list[int] = field(default_factory=list)
    """Where each trained part starts and stops, in bytes, counting through all the texts."""
    dropped: Counter[str] = field(default_factory=Counter)
    faults: list[tuple[int, str]] = field(default_factory=list)
    refusal: tuple[int, str] | None = None
    surrogates_replaced: int = 0
    unended: int = 0
    """Conversations whose last trained part ends with no special token."""


def render(chat: Chat, rows: list[dict[str, Any]] | pa.RecordBatch, messages: list[bytes] | None = None) -> Rendered:
    """`messages` are a transform's, as JSON, and take the place of the rows' own."""
    renderer, fields, done, size = _renderer(chat), chat.entry["fields"], Rendered(), 0
    for number, row in enumerate(rows if isinstance(rows, list) else rows_of(rows)):
        try:
            if isinstance(row, str):
                raise BadConversation(f"the conversation cannot be read ({row})")
            if messages:
                row[fields["messages"]] = messages[number].decode()
            if (conversation := conversation_of(row, fields)) is None:
                done.dropped["absent"] += 1
                continue
            try:
                pieces, text = renderer.run(conversation)
            except UnicodeEncodeError:
                done.surrogates_replaced += 1
                pieces, text = renderer.run(_changed(conversation, functools.partial(_SURROGATE.sub, "\ufffd")))
        except (BadConversation, RecursionError) as error:
            done.faults.append((number, str(error)))
            continue
        except UnknownMask as error:
            done.refusal = number, str(error)
            break
        if not any(pieces[1::2]):
            done.dropped["nothing_to_train"] += 1
            continue
        if not next(filter(None, pieces[-2::-2])).rstrip().endswith(renderer.endings):
            done.unended += 1
        if text:
            done.defused[len(done.texts)] = b"".join(pieces)
        done.kept.append(number)
        done.texts.append(text or b"".join(pieces))
        *edges, size = itertools.accumulate(map(len, pieces), initial=size)
        done.edges += edges[1:]
    return done


class _Renderer:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._special = re.compile(any_of(chat.specials))
        self.endings = tuple(token.encode() for token in chat.specials)
        self._initials = {token[0] for token in chat.specials}
        sources = chat.entry["templates"]
        self._turns = {name: Turns(Template(source, chat.entry), chat.specials) for name, source in sources.items()}

    def run(self, conversation: Conversation) -> tuple[list[bytes], bytes | None]:
        """The pieces from `Turns.cut`. If messages spell special tokens, also the text that is not defused."""
        messages, _, variables, is_plain = conversation
        answers, train_on = conversation.answers, self._chat.entry["train_on"]
        if not (messages if train_on == "all" else answers):
            return [], None
        if train_on == "last":
            conversation = conversation._replace(first=answers[-1])
        if not is_plain and train_on != "all" and any(messages[n].get("weight") == 0 for n in conversation.answers):
            raise BadConversation('a turn with "weight": 0 would be trained on, since weights are not applied')
        turns = self._turns["tool_use" if "tools" in variables and "tool_use" in self._turns else "default"]
        text, real = turns.template.render(messages, variables), None
        for message in () if is_plain else messages:
            _refuse_omission(message, turns.template, text)
            self._refuse_split_special(message.get("content"))
        if self._spells_special(conversation):
            real = text.encode()
            if not self._chat.parses_messages:
                conversation = _changed(conversation, self._defused)
                text = turns.template.render(conversation.messages, conversation.variables)
                if len(text.encode()) != len(real):
                    raise BadConversation(
                        "a message spells a special token that the chat template acts on, so it cannot stay text "
                        "(parse_special_tokens would make it the token)"
                    )
        elif not text.isascii():
            # A lone surrogate must raise before it can pass for an edge.
            text.encode()
        if train_on == "all":
            turns.refuse_lost_text(conversation, text)
        pieces = ["", text, ""] if train_on == "all" else turns.cut(conversation, text)
        return [piece.encode() for piece in pieces], real

    def _spells_special(self, conversation: Conversation) -> bool:
        messages, _, variables, is_plain = conversation
        joined = "\0".join([message["content"] for message in messages] if is_plain else _texts([messages, variables]))
        # Looking for one character is many times quicker than the expression.
        return any(initial in joined for initial in self._initials) and bool(self._special.search(joined))

    def _refuse_split_special(self, content: Any) -> None:
        """Templates join a message's parts, and each part is defused by itself."""
        if isinstance(content, list) and not self._chat.parses_messages:
            parts = (part.get("text") if isinstance(part, dict) else part for part in content)
            if self._special.search("".join(self._defused(part).strip() for part in parts if isinstance(part, str))):
                raise BadConversation("a message's parts spell a special token together, so it cannot stay text")

    def _defused(self, text: str) -> str:
        """A neighbouring character has as many bytes."""
        return re.sub(f"(?s)(?={self._special.pattern}).", lambda initial: chr(ord(initial[0]) ^ 1), text)


_renderer = functools.lru_cache(maxsize=4)(_Renderer)


def _refuse_omission(message: Message, template: Template, text: str) -> None:
    """Templates pass over what they do not know without a word."""
    role, content = message["role"], message.get("content")
    if any(message.get(key) and key not in template.source for key in ("tool_calls", "function_call")):
        raise BadConversation("it has tool calls, which the chat template leaves out")
    if isinstance(content, list) and role not in TOOL_ROLES:
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        # Some templates take an earlier turn's reasoning out, so only the end of each part need be there.
        ends = (part.rpartition("</think>")[2].strip() for part in parts if isinstance(part, str))
        if (content and str(content) in text) or not all(end in text for end in ends):
            raise BadConversation("a message's content is a list of parts, which the chat template does not read")


def _texts(values: list[Any]) -> list[str]:
    """At any depth. The list grows as it is read."""
    for value in values:
        if type(value) is dict:
            values += (*value, *value.values())
        elif type(value) is list:
            values += value
    return [value for value in values if type(value) is str]


def _changed(conversation: Conversation, change: Callable[[str], str]) -> Conversation:
    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {changed(key): changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(changed, value)]
        return change(value) if isinstance(value, str) else value

    return Conversation(*map(changed, conversation))
