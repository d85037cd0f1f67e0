import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld_envs import Conditions
from maskworld_envs.tools import ToolWorld
from support import EXAMPLES, call

world = ToolWorld.load(EXAMPLES / "library.yaml")
STATE = world.start(world.generate(0))
CALL = call("search_books", query="</think> {x}")


def answer(action, **conditions):
    return world.prepare(STATE, action, Conditions(**conditions))


@pytest.mark.parametrize(
    "action",
    [
        CALL.replace("arguments", "parameters"),
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f'<think>Or {{"name": "borrow_book"}}?</think>Searching.\n<tool_call>{CALL}</tool_call>',
        f"Or {call('borrow_book', book_id=1)}?\n</think>\n{CALL}<|im_end|>",
        "<function=search_books><parameter=query>\n</think> {x}\n</parameter></function>",
        '[TOOL_CALLS]search_books[ARGS]{"query": "</think> {x}"}',
        json.dumps(
            {"function": {"name": "search_books", "arguments": '{"query": "</think> {x}"}'}}
        ),
    ],
)
def test_calls_are_read_as_policies_write_them_unless_strict(action):
    assert answer(action).call == answer(CALL, strict=True).call
    assert answer(action, strict=True).reason.startswith("malformed_call")


@pytest.mark.parametrize(
    ("action", "code", "lesson"),
    [
        ("search for books", "malformed_call", '"arguments"'),
        (CALL[:-1], "malformed_call", "Not valid JSON"),
        (f"[{CALL}, {CALL}]", "malformed_call", "one tool call at a time"),
        (
            f"<tool_call>{CALL}</tool_call><tool_call>{CALL}</tool_call>",
            "malformed_call",
            "one tool call",
        ),
        (
            '{"name": "search_books", "query": "x"}',
            "malformed_call",
            "`arguments` must be an object",
        ),
        ('{"name": "borrow_book", "arguments": {"book_id": NaN}}', "malformed_call", "NaN"),
        ("[" * 50_000, "malformed_call", "nested too deeply"),
        (call("search_book"), "unknown_tool", "Did you mean search_books"),
        (call("search_books"), "invalid_arguments", "search_books(query, page?)"),
        (call("search_books", query="", page=0), "invalid_arguments", "page: 0 is less than"),
        (call("borrow_book", book_id="1"), "invalid_arguments", "not of type 'integer'"),
        (call("borrow_book", book_id=1, days=3), "invalid_arguments", "'days' was unexpected"),
    ],
    ids=range(12),
)
def test_a_malformed_call_gets_an_error_to_learn_from(action, code, lesson):
    turn = answer(action)
    error = json.loads(turn.rules_text)["error"]
    assert (error["code"], turn.after) == (code, STATE)
    assert lesson in error["message"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["query", "page", "book_id", "name"]), inner)
    ),
    max_leaves=6,
)


@given(
    st.text()
    | JSON.map(json.dumps)
    | st.builds(
        lambda n, a: json.dumps({"name": n, "arguments": a}),
        st.sampled_from(sorted(world.signatures)),
        JSON,
    )
)
def test_whatever_is_sent_the_reply_is_json(action):
    turn = answer(action)
    assert ("error" in json.loads(turn.rules_text.encode())) == (turn.reason is not None)


def test_a_bare_value_takes_the_type_that_the_tool_declares():
    action = "<function=search_books><parameter=query>1984</parameter><parameter=page>1</parameter>"
    assert answer(f"{action}</function>").call.arguments == {"query": "1984", "page": 1}
