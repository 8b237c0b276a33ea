"""Shapes, templates and masks, row by row. No build is needed for these."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest

from corpus_assets.chat.rendering import render
from corpus_assets.chat.settings import Chat
from corpus_assets.config import ChatConfig
from corpus_assets.errors import CorpusError

from support.chats import chat

SPECIALS = "<s>", "<e>", "<u>", "<a>", "<z>"
PROMPT = "{% if add_generation_prompt %}<s>assistant:{% endif %}"
TURN = "<s>{{ m.role }}:{{ m.content }}<e>"
CALLS = "<s>{{ m.role }}:{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}<e>"
TWO = chat("a", "b", "c", "d")
CALL = {"type": "function", "function": {"name": "f", "arguments": {"z": "<é>", "a": 1}}}


def each(turn, prompt=PROMPT):
    return "{% for m in messages %}" + turn + "{% endfor %}" + prompt


def answering(block):
    return each("<s>{{ m.role }}:{% if m.role == 'assistant' %}" + block + "{% else %}{{ m.content }}<e>{% endif %}")


def settings(template=None, **options):
    config = ChatConfig(**options)
    templates = template if isinstance(template, dict) else {"default": template or each(TURN)}
    entry = {"fields": config.fields, "train_on": config.train_on, "date": config.date.isoformat()}
    return Chat(entry | {"variables": {"eos_token": "<z>"}, "templates": templates}, SPECIALS, False)


def rendered(row, template=None, **options):
    """The text with «» around what is trained on, or else why there is none."""
    given = settings(template, **options)
    row = row if isinstance(row, dict) else {"messages": row}
    done = render(given, [dict.fromkeys(given.fields) | row])
    if not done.texts:
        return done.refusal[1] if done.refusal else done.faults[0][1] if done.faults else next(iter(done.dropped))
    text = done.texts[0]
    for number, edge in reversed([*enumerate(done.edges)]):
        text = text[:edge] + "«»"[number % 2].encode() + text[edge:]
    return text.decode().replace("«»", "").replace("»«", "")


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (chat("é?", "{0}!"), {}),
        ({"messages": json.dumps(chat("é?", "{0}!"))}, {}),
        ([message | {"name": None} for message in chat("é?", "{0}!")], {}),
        ({"talk": [{"from": "human", "value": "é?"}, {"from": "gpt", "value": "{0}!"}]}, {"field": "talk"}),
        ({"prompt": "é?", "completion": "{0}!"}, {}),
        ({"q": "é?", "a": "{0}!", "messages": TWO}, {"prompt": "q", "completion": "a"}),
    ],
)
def test_every_shape_gives_the_same(row, options):
    assert rendered(row, **options) == "<s>user:é?<e><s>assistant:«{0}!<e>»"


@pytest.mark.parametrize(
    "template",
    [
        each(TURN),
        each(TURN, prompt=""),
        each(TURN, prompt=PROMPT.replace(":", ":<think>")),
        answering("{% generation %}{{ m.content }}<e>{% endgeneration %}"),
        answering("{% generation %}{{ m.content }}{% endgeneration %}<e>"),
    ],
)
@pytest.mark.parametrize("extra", [{}, {"name": "no outline serves this"}])
def test_the_mask_covers_answers_and_the_tokens_that_end_them(template, extra):
    messages = [message | extra for message in TWO]
    both = "<s>user:a<e><s>assistant:«b<e>»<s>user:c<e><s>assistant:«d<e>»"
    last = both.replace("«b<e>»", "b<e>")
    assert rendered(messages, template) == both
    assert rendered(messages, template, train_on="last") == last
    assert rendered({"prompt": messages[:3], "completion": messages[3:]}, template) == last
    assert rendered(messages, template, train_on="all") == f"«{last.replace('«', '')}"
    assert rendered(messages[1:3], template) == "<s>assistant:«b<e>»<s>user:c<e>"
    assert rendered(chat("a", ""), template) == "<s>user:a<e><s>assistant:«<e>»"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (each("<{{ m.role[0] }}>{{ m.content | trim }}", ""), "<u>a<a>«b<u>»a<a>«b»"),
        (
            each("<{{ m.role[0] }}>{{ m.content }}<e>", "{{ '<a>' if add_generation_prompt else eos_token }}"),
            "<u>a<e><a>« b <e>»<u>a<e><a>«b<e><z>»",
        ),
        (
            answering("{% generation %}{{ m.content }}<e>{% endgeneration %}{% generation %} {% endgeneration %}"),
            "<s>user:a<e><s>assistant:« b <e> »<s>user:a<e><s>assistant:«b<e> »",
        ),
        (
            each(TURN.replace("m.content", "m.content | replace(' ', '__')")),
            "<s>user:a<e><s>assistant:«__b__<e>»<s>user:a<e><s>assistant:«b<e>»",
        ),
    ],
)
def test_templates_of_other_habits(template, expected):
    assert rendered(chat("a", " b ", "a", "b"), template) == expected


@pytest.mark.parametrize("train_on", ["assistant", "all"])
@pytest.mark.parametrize(("number", "role"), [(1, "system"), (2, "user"), (3, "assistant"), (4, "tool")])
def test_a_message_that_the_template_leaves_out_is_refused(number, role, train_on):
    messages = [{"role": name, "content": name.upper()} for name in ("system", "user", "assistant", "tool")]
    template = each(TURN.replace("m.content", f"m.content if m.role != '{role}'"))
    expected = f'the chat template leaves out message {number}, which has the role "{role}"'
    assert rendered(messages, template, train_on=train_on) == expected


def test_a_turn_with_a_weight_of_zero_is_never_trained_on():
    messages = [message | {"weight": weight} for message, weight in zip(TWO, (0, 0.0, 0, 1), strict=True)]
    assert '"weight": 0 would be trained on' in rendered(messages)
    assert rendered(messages, train_on="last") == rendered(TWO, train_on="last")
    assert rendered(messages[2:]) == rendered(TWO[2:])


def test_a_message_that_the_template_only_changes_is_kept():
    template = each(TURN.replace("m.content", "m.content | lower if m.role == 'user' else m.content | tojson"))
    assert rendered(chat("Q", "x\ny"), template, train_on="all") == '«<s>user:q<e><s>assistant:"x\\ny"<e>»'


def test_a_template_that_rewrites_earlier_turns_is_refused_only_where_it_does():
    template = each(TURN.replace("m.content", "m.content if loop.last else m.content.split('|')[-1]"))
    thinking = chat("a", "hm|b", "c", "hm|d")
    assert "rewrites earlier turns as more follow (at message 2)" in rendered(thinking, template)
    assert rendered(thinking, template, train_on="last").endswith("b<e><s>user:c<e><s>assistant:«hm|d<e>»")
    assert rendered(TWO, template) == rendered(TWO)
    trimmed = answering("{% filter trim %}{% generation %} {{ m.content }}{% endgeneration %}{% endfilter %}")
    assert "changes or leaves a {% generation %} block" in rendered(TWO, trimmed)


def test_the_last_turn_is_not_guessed_where_blocks_depend_on_what_follows():
    ending = "{% if loop.last or loop.nextitem.role != m.role %}{% generation %}<e>{% endgeneration %}{% endif %}"
    template = answering("{% generation %}{{ m.content }}{% endgeneration %}" + ending)
    assert rendered(TWO, template, train_on="last").endswith("b<e><s>user:c<e><s>assistant:«d<e>»")
    continued = [*TWO, {"role": "assistant", "content": "e"}]
    assert "rewrites earlier turns as more follow (at message 5)" in rendered(continued, template, train_on="last")


def test_tools_and_calls_reach_the_template_as_in_transformers():
    template = {"default": each(CALLS), "tool_use": "{{ tools | tojson }}" + each(CALLS)}
    messages = [
        *chat("a"),
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": 7},
    ]
    expected = '<s>user:a<e><s>assistant:«{"name": "f", "arguments": {"z": "<é>", "a": 1}}<e>»<s>tool:7<e>'
    assert rendered(messages, template) == expected
    assert rendered({"messages": messages, "tools": '[{"b": 1}]'}, template) == '[{"b": 1}]' + expected
    turns = ("human", "a"), ("function_call", json.dumps(CALL["function"])), ("observation", "7")
    assert rendered([{"from": speaker, "value": value} for speaker, value in turns], template) == expected


def test_keys_that_arrow_filled_with_null_are_gone_again():
    calls = CALL, {"type": "function", "function": {"name": "g", "arguments": {"other": [{"x": 1}, {"y": 2}]}}}
    rows = [{"messages": [*chat("a"), {"role": "assistant", "tool_calls": [call]}]} for call in calls]
    given = settings(each(CALLS))
    rows = [dict.fromkeys(given.fields) | row for row in [*rows, {"messages": TWO}, {}]]
    assert render(given, pa.RecordBatch.from_pylist(rows)[1:]) == render(given, rows[1:])
    assert render(given, pa.RecordBatch.from_pylist(rows)) == render(given, rows)


def test_a_template_gets_a_fixed_date_a_system_prompt_and_the_rows_variables():
    template = "{{ strftime_now('%d %b %Y') }} {{ mood }}" + each(
        "\n  {% if loop.index > 3 %}{% break %}{% endif %}" + TURN
    )
    row = {"messages": TWO[:2], "s": "x", "chat_template_kwargs": {"mood": "calm"}}
    assert rendered(row, template, system="s") == "26 Jul 2024 calm<s>system:x<e><s>user:a<e><s>assistant:«b<e>»"
    assert rendered(row, template, date="2030-01-02").startswith("02 Jan 2030")


def test_special_tokens_in_messages_are_hidden_from_the_search_unless_they_are_to_be_parsed():
    given = settings(each(CALLS))
    call = {"function": {"<s>": "é<e>"}}
    row = dict.fromkeys(given.fields) | {"messages": [*chat("<e><s>"), {"role": "assistant", "tool_calls": [call]}]}
    done, text = render(given, [row]), '<s>user:<e><s><e><s>assistant:{"<s>": "é<e>"}<e>'.encode()
    assert done.texts == [text]
    assert done.defused == {0: '<s>user:=e>=s><e><s>assistant:{"=s>": "é=e>"}<e>'.encode()}
    assert render(replace(given, parses_messages=True), [row]).defused == {0: text}


def test_parts_cannot_spell_a_special_token_together():
    template = each(TURN.replace("m.content", "m.content | map(attribute='text') | join"))
    split, whole = ([{"type": "text", "text": text} for text in texts] for texts in (("<", "e>"), ("<e>", "b")))
    assert "spell a special token together" in rendered(chat(split, whole), template)
    assert rendered(chat(whole, whole), template) == "<s>user:<e>b<e><s>assistant:«<e>b<e>»"


def test_lone_surrogates_are_replaced():
    template = answering("{% generation %}{{ m.content }}<e>{% endgeneration %}")
    assert rendered(chat("\udfff", "b\udfff"), template) == "<s>user:\ufffd<e><s>assistant:«b\ufffd<e>»"


@pytest.mark.parametrize(
    ("row", "template", "cause"),
    [
        ({"text": "a"}, None, "absent"),
        ([], None, "nothing_to_train"),
        (chat("a"), None, "nothing_to_train"),
        ({"messages": "hello"}, None, '"messages" is not a list of messages'),
        (["a", "b"], None, '"messages" is not a list of messages'),
        ({"completion": "b"}, None, 'but no "prompt"'),
        ([{"speaker": "a"}], None, 'no "role" or "from"; it has "speaker"'),
        ([{"from": "bing", "value": "a"}], None, 'is from "bing"'),
        (chat("a", None), None, 'a message of "assistant" has no text'),
        ({"messages": TWO, "tools": "none"}, None, '"tools" is not a list of tools'),
        ([*chat("a"), {"role": "assistant", "tool_calls": [CALL]}], None, "tool calls, which the chat template leaves"),
        ([*chat("a"), {"role": "assistant", "content": "", "function_call": CALL}], None, "tool calls, which"),
        (chat([{"type": "text", "text": "x"}], "b"), None, "list of parts"),
        ([{"role": "human", "content": "x"}, *TWO], each(TURN).replace("messages", "messages[1:]"), 'role "human"'),
        (chat("<e>", "b"), each(TURN.replace("m.content", "m.content.replace('<e>', '')")), "cannot stay text"),
        (TWO, "{{ raise_exception('Roles must alternate.') }}", "fails on it ⟦Roles must alternate⟧"),
        (TWO, "{{ messages.__class__.__mro__ }}", "is unsafe"),
        (TWO, "{{ messages[0].pop('role') }}", "is unsafe"),
    ],
)
def test_a_row_that_gives_no_document_says_why(row, template, cause):
    assert cause in rendered(row, template)


@pytest.mark.parametrize("template", ["\n{% for %}", "\n{{ messages | random }}"])
def test_a_faulty_template_is_refused(template):
    with pytest.raises(CorpusError, match="line 2 of the chat template"):
        rendered(TWO, template)
