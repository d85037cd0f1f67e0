"""An over-costly call is refused and changes nothing. `benchmarks/costly_calls.py` times them."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costly_calls
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.evaluator import Evaluator
from maskworld_envs.tools.expressions.metering import MeteredRandom
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.spec.functions import PURE
from support import call, play


@pytest.mark.parametrize("name", costly_calls.CASES)
def test_a_costly_call_is_an_observation(name):
    world, state, action = costly_calls.CASES[name]()
    assert len(action) <= 100_000
    turn = world.prepare(state, action, Conditions())
    assert "it takes too much work" in turn.reason
    assert "it takes too much work" in turn.rules_text
    assert turn.after is state
    assert state == costly_calls.CASES[name]()[1]


def test_a_refusal_stands_when_the_later_steps_cost_too_much():
    world, state, action = costly_calls.retail(["1"] * 3000)
    assert world.prepare(state, action, Conditions()).rules_text == "Error: 1 not found"


def test_a_repeated_word_is_searched_for_once():
    world = find_world("apps")
    task = world.tasks.make("like_a_song", 0, "train", 1)
    login = play(world, world.start(task), task.solution[:2])[-1]
    token = json.loads(login.rules_text)["token"]
    searches = [call("music_search_songs", token=token, query="a " * n) for n in (1, 49_000)]
    once, repeated = play(world, login.after, searches)
    assert json.loads(once.rules_text)["total"] > 0
    assert repeated.rules_text == once.rules_text


@pytest.mark.parametrize(
    ("items", "valid"),
    [
        ([{"a": n} for n in range(4000)], True),
        ([{"a": 1, "b": 2}, [], {"b": 2, "a": 1.0}], False),
        ([1, True, [0], [False]], True),
    ],
    ids=["many", "equal", "booleans"],
)
def test_unique_items(items, valid):
    schema = {"type": "array", "uniqueItems": True}
    world, state, action = costly_calls.made_up({"input": {"v": schema}}, v=items)
    reason = world.prepare(state, action, Conditions()).reason
    assert reason is None if valid else "non-unique" in reason


def test_a_long_index_in_a_path_is_an_observation():
    steps = [{"update": "things[0]", "set": {"list": "[1]", "list.{args.at}": 2}}]
    world, state, action = costly_calls.made_up({"steps": steps}, at="9" * 5000)
    assert world.prepare(state, action, Conditions()).reason.startswith("tool_failed")


VALUES = st.sampled_from([0, 1, 1.0, True, False, 2.5, "1", "", None, [1], [1.0], {"a": 1}])
ROWS = st.lists(st.fixed_dictionaries({"k": VALUES}), min_size=16, max_size=20)


@given(ROWS, ROWS)
def test_indexes_and_hoisting_change_no_value(xs, ys):
    value = Evaluator(PURE, {"xs": xs, "ys": ys}.__getitem__).value
    keys = [y["k"] for y in ys]
    assert value("[x in ys for x in xs]") == [x in ys for x in xs]
    assert value("[x.k in [y.k for y in ys] for x in xs]") == [x["k"] in keys for x in xs]
    assert value("[any(y.k == x.k for y in ys) for x in xs]") == [x["k"] in keys for x in xs]
    assert value("[[[y, [x]] for y in ys if x.k == y.k] for x in xs]") == [
        [[y, [x]] for y in ys if x["k"] == y["k"]] for x in xs
    ]


def test_a_step_sees_what_the_step_before_it_changed():
    steps = [{"create": "things", "each": "range(3)", "values": {"n": "len(things)"}}]
    world, state, action = costly_calls.made_up({"steps": steps, "reply": "[t.n for t in things]"})
    assert json.loads(world.prepare(state, action, Conditions()).rules_text)[-3:] == [50, 51, 52]
    assert len(state.records["things"]) == 50


def test_charging_for_draws_does_not_change_them():
    metered, plain = MeteredRandom("seed", Budget.for_call()), random.Random("seed")
    schema = {"type": "array", "items": {"type": "object", "properties": {"age": {}, "name": {}}}}
    assert invent(schema, "people", metered) == invent(schema, "people", plain)
