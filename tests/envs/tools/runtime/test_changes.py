"""Goals that are plain data: wanted changes, expected values and lookups."""

import itertools
import random

import pytest

from maskworld import Task
from maskworld_envs.tools.answers.expecting import fits, matching
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.wanted import Expected
from maskworld_envs.tools.world import ToolWorld
from support import call, play

NEWS = {"wording": {"facts": ["7.2"], "topic": ["job", "report"], "least": 1, "max_chars": 60}}
TAGS = {"items": [{"one_of": ["a"]}, {"one_of": ["b"]}]}


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ({"one_of": [5]}, [5.0, "5", "5.00"], [9999, -5, "05", None, [5]]),
        ({"one_of": [1]}, [1.0], [True]),
        ({"one_of": ["Hi  there"]}, ["hi there "], ["hi", ""]),
        ({"one_of": ["Hi"], "match_case": True}, ["Hi"], ["hi"]),
        ({"one_of": [{"a": [1, "X"]}]}, [{"a": [1.0, "x"]}], [{"a": [1]}, {"a": ["X", 1]}]),
        ({"any_date": True}, ["2031-02-03"], ["asdf", "2031-02-30", 5, None]),
        (NEWS, ["Jobs: 7,2 %", "The report says 7.20"], ["7.2", "jobs 7.3", "jobs 7.2" * 9, 7.2]),
        (TAGS, [["A", "b"]], [["b", "a"], ["a"], ["a", "b", "b"], "ab"]),
        (TAGS | {"any_order": True}, [["b", "a"]], [["a", "a"]]),
        (
            {"fields": {"to": {"one_of": ["Al"]}, "id": None}},
            [{"to": "al"}],
            [{"to": "al", "x": 1}],
        ),
    ],
)
def test_values_are_compared_by_value(expected, right, wrong):
    expected = Expected.model_validate(expected)
    assert [value for value in (*right, *wrong) if fits(expected, value)] == right


def test_matching_pairs_as_many_as_any_assignment_does():
    rng = random.Random(0)
    for _ in range(100):
        options = [set(rng.sample(range(4), rng.randrange(4))) for _ in range(4)]
        orders = itertools.permutations(range(4))
        best = max(sum(map(set.__contains__, options, order)) for order in orders)
        assert len(matching(options, range(4), set.__contains__)) == best


@pytest.fixture(scope="module")
def failures():
    tools = {
        "get": {"input": {"id": "string"}, "steps": [{"get": "notes", "key": "args.id"}]},
        "add": {
            "input": {"text": "string"},
            "steps": [{"create": "notes", "values": {"text": "args.text"}}],
        },
        "edit": {
            "input": {"id": "string", "text": "string", "size": "integer"},
            "steps": [
                {"get": "notes", "key": "args.id", "as": "note"},
                {"update": "note", "set": {"text": "args.text", "size": "args.size"}},
            ],
        },
    }
    world = ToolWorld(
        Spec.model_validate(
            {"version": 2, "name": "w", "collections": {"notes": {}}, "tools": tools}
        )
    )
    notes = [{"id": key, "text": "old", "size": 1} for key in ("n1", "n2")]

    def failures(goal, *actions):
        state = {"records": {"notes": notes}, "conversation": {}}
        start = world.start(Task(id="t", world="w", instruction="", state=state, goal=goal))
        end = play(world, start, [*actions, call("complete_task")])[-1].after
        assert world.success(end) != bool(world.failed_checks(end))
        return world.failed_checks(end)

    return failures


def wanted(change, key=None):
    fields = {"text": {"one_of": ["new"]}}
    return {"change": change, "collection": "notes", "key": key, "fields": fields}


def test_a_loss_is_explained_with_its_values(failures):
    goal, edit = {"changes": [wanted("update", "n1")]}, call("edit", id="n1", text="new", size=1)
    assert failures(goal, edit) == []
    assert failures(goal) == ['The note n1 was not updated, with text "new".']
    assert failures(goal, call("edit", id="n1", text="odd", size=2)) == [
        'The note n1 is wrong: its text is "odd", and must be "new"; its size is 2, and must be 1.'
    ]
    assert failures(goal, edit, call("edit", id="n2", text="new", size=1)) == [
        "The task does not allow this change: note n2 was updated."
    ]


def test_each_wanted_record_must_be_made_once(failures):
    goal = {"changes": [wanted("create")] * 2}
    assert [not failures(goal, *[call("add", text="new")] * n) for n in (1, 2, 3)] == [0, 1, 0]


def test_a_lookup_must_name_its_subject_and_try_no_write(failures):
    goal = {"lookup": {"tools": ["get"], "subjects": ["n1"], "not_tried": ["edit"]}}
    assert failures(goal, call("get", id="n1")) == []
    assert failures(goal, call("get", id="n2")) == ["The agent made no lookup about n1, with get."]
    undone = [call("edit", id="n1", text=text, size=1) for text in ("new", "old")]
    assert failures(goal, call("get", id="n1"), *undone) == [
        "The agent changed a record, though the task is to change nothing."
    ]
    assert failures(goal, call("get", id="n1"), call("edit", id="n9", text="", size=0)) == [
        "The agent tried edit, though the task is to change nothing."
    ]
