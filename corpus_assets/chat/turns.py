"""Finds the assistant's turns in a rendered conversation.

`{% generation %}` blocks say where they are. Without any, a turn is what its message adds to the prompt for it, which
takes two more renderings for each. Conversations with the same roles share that work through an outline.
"""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from corpus_assets.chat.conversations import BadConversation, Conversation
from corpus_assets.chat.templates import EDGE, Template
from corpus_assets.display import found_names

MOST_OUTLINES = 1024
# Stands for the text of a message, by its number.
_BLANK = "\ue000{}\ue001"
_PROBE = "\ue002"


class UnknownMask(Exception):
    """Its message says why. This is the template's doing, so skipping such rows would bias the data."""


class Turns:
    def __init__(self, template: Template, specials: tuple[str, ...]) -> None:
        self.template, self._specials = template, specials
        self._next_special = re.compile(rf"\s*?(?:{any_of(specials)})")
        self._outline = functools.lru_cache(MOST_OUTLINES)(self._make_outline)

    def cut(self, conversation: Conversation, text: str) -> list[str]:
        """`text` in pieces, of which the second, the fourth and so on are trained on."""
        messages, first, _, is_plain = conversation
        if is_plain:
            contents = [message["content"] for message in messages]
            outline = self._outline(tuple([message["role"] for message in messages]), first)
            for _ in ("as they are", "trimmed"):
                if "".join(pieces := [piece.format(*contents) for piece in outline]) == text:
                    return pieces
                contents = [content.strip() for content in contents]
        return self._cut(conversation, text)

    def refuse_lost_text(self, conversation: Conversation, text: str) -> None:
        """Mistral's templates, for one, keep a system prompt only if the user speaks last."""
        messages, _, variables, _ = conversation
        for number, message in enumerate(messages):
            # Llama's and Mistral's formats have no place for words beside a tool call.
            if not isinstance(content := message.get("content"), str) or message.get("tool_calls"):
                continue
            if (end := content[-40:].strip()) in text or json.dumps(end, ensure_ascii=False)[1:-1] in text:
                continue
            # The template may have changed it. It is lost only if other words would make no difference.
            others = [*messages[:number], message | {"content": _PROBE}, *messages[number + 1 :]]
            if self.template.render(others, variables) == text:
                role = found_names([message["role"]])
                raise BadConversation(f"the chat template leaves out message {number + 1}, which has the role {role}")

    def _make_outline(self, roles: tuple[str, ...], first: int) -> list[str]:
        """The pieces as format strings. One that does not give the real text is not used, so it may be wrong."""
        messages = [{"role": role, "content": _BLANK.format(number)} for number, role in enumerate(roles)]
        with suppress(BadConversation, UnknownMask):
            pieces = self._cut(Conversation(messages, first, {}), self.template.render(messages, {}))
            escaped = (piece.replace("{", "{{").replace("}", "}}") for piece in pieces)
            return [re.sub(_BLANK.format(r"(\d+)"), r"{\1}", piece) for piece in escaped]
        return []

    def _cut(self, conversation: Conversation, text: str) -> list[str]:
        self.refuse_lost_text(conversation, text)
        find = self._blocks if self.template.has_generation else self._additions
        spans, edges = [*find(conversation, text)], [0]
        for start, stop in spans:
            turn = text[start:stop].rstrip()
            # Where a turn has several blocks, a blank one ends nothing.
            is_spare = not turn and len(spans) > len(conversation.answers)
            # The token that ends a turn may lie outside its block, or be the one that opens the next turn.
            if not (is_spare or turn.endswith(self._specials)) and (ending := self._next_special.match(text, stop)):
                stop = ending.end()
            edges += [max(start, edges[-1]), max(stop, edges[-1])]
        return [text[start:stop] for start, stop in itertools.pairwise([*edges, len(text)])]

    def _blocks(self, conversation: Conversation, text: str) -> Iterator[tuple[int, int]]:
        messages, first, variables, _ = conversation
        pieces = self.template.render(messages, variables, shows_edges=True).split(EDGE)
        if "".join(pieces) != text or len(pieces) % 2 == 0:
            raise UnknownMask("the chat template changes or leaves a {% generation %} block before its end")
        edges = [*itertools.accumulate(map(len, pieces[:-1]))]
        if any(message["role"] == "assistant" for message in messages[:first]):
            earlier = self.template.render(messages[:first], variables, prompts=True, shows_edges=True).split(EDGE)
            if earlier[1::2] != pieces[1 : len(earlier) : 2]:
                raise UnknownMask(f"the chat template rewrites earlier turns as more follow (at message {first + 1})")
            edges = edges[len(earlier) - 1 :]
        return zip(edges[::2], edges[1::2], strict=False)

    def _additions(self, conversation: Conversation, text: str) -> Iterator[tuple[int, int]]:
        messages, variables = conversation.messages, conversation.variables
        for number in conversation.answers:
            so_far = text if number + 1 == len(messages) else self.template.render(messages[: number + 1], variables)
            if not text.startswith(so_far):
                # Phi's template ends whatever it is given with an EOS.
                so_far = so_far.rstrip().removesuffix(self.template.eos)
            prompt = next(filter(so_far.startswith, self._prompts(conversation, number)), None)
            if prompt is None or not text.startswith(so_far):
                raise UnknownMask(f"the chat template rewrites earlier turns as more follow (at message {number + 1})")
            yield len(prompt), len(so_far)

    def _prompts(self, conversation: Conversation, number: int) -> Iterator[str]:
        """What may come before the words of this message, the likeliest first."""
        earlier, variables = conversation.messages[:number], conversation.variables
        if earlier and self.template.has_generation_prompt:
            yield self.template.render(earlier, variables, prompts=True)
        probed = self.template.render([*earlier, {"role": "assistant", "content": _PROBE}], variables)
        if _PROBE in probed:
            # A space belongs to the word after it.
            yield probed.rpartition(_PROBE)[0].rstrip(" ")


def any_of(tokens: tuple[str, ...]) -> str:
    """A regular expression that prefers the longest."""
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"
