"""A chat template in Jinja's sandbox, with the settings, filters and functions that transformers gives it."""

import json
from datetime import datetime
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from corpus_assets.chat.conversations import BadConversation, Message
from corpus_assets.display import excerpt
from corpus_assets.errors import CorpusError, Key
from corpus_assets.formats.manifest import ChatEntry

# A lone surrogate, which no text that gets here holds.
EDGE = "\udfff"
_DICT_ATTRIBUTES = frozenset(dir(dict))


class _Generation(Extension):
    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> nodes.Node | list[nodes.Node]:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _ShownGeneration(_Generation):
    def parse(self, parser: Parser) -> nodes.Node | list[nodes.Node]:
        edge = nodes.Output([nodes.Const(EDGE)])
        return [edge, nodes.Scope([super().parse(parser)]), edge]


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Jinja gives the same for `message.role` and `loop.first`, but its checks take half of a template's time."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is LoopContext and attribute in ("first", "last", "index", "index0"):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class Template:
    def __init__(self, source: str, entry: ChatEntry) -> None:
        self.source = source
        self.eos = str(entry["variables"].get("eos_token", ""))
        self._plain, self._shown = _compiled(source, _Generation), _compiled(source, _ShownGeneration)
        words = [word for _, kind, word in self._plain.environment.lex(source) if kind == "name"]
        self.has_generation = "endgeneration" in words
        self.has_generation_prompt = "add_generation_prompt" in words
        self._variables = {
            **self._plain.environment.globals,
            "raise_exception": _raise,
            "strftime_now": datetime.fromisoformat(entry["date"]).strftime,
            "tools": None,
            "documents": None,
            **entry["variables"],
        }

    def render(
        self, messages: list[Message], variables: dict[str, Any], *, prompts: bool = False, shows_edges: bool = False
    ) -> str:
        """If it `shows_edges`, there is an EDGE at each end of each `{% generation %}` block."""
        template = self._shown if shows_edges else self._plain
        given = {**self._variables, **variables, "messages": messages, "add_generation_prompt": prompts}
        try:
            # `Template.render` takes as long to copy the variables as a short template takes to run.
            return "".join(template.root_render_func(template.new_context(given, shared=True)))
        except Exception as error:
            raise BadConversation(f"the chat template fails on it {excerpt(str(error)[:300].rstrip('.'))}") from None


def _compiled(source: str, generation: type[Extension]) -> jinja2.Template:
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[generation, loopcontrols])
    sandbox.filters["tojson"] = _to_json
    # Builds must repeat.
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    try:
        return sandbox.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        problem = f"line {error.lineno} of the chat template is not valid: {str(error.message).rstrip('.')}"
        raise CorpusError(f"{problem}. Mend it in a copy, and name that in ", Key("chat.template"), ".") from None


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
