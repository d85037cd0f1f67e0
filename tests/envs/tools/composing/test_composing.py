"""Tasks composed from a tool list: fair to a careful agent, and lost by a careless one."""

import json
import random
import re
from unittest import mock

import pytest

from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.answers.comparing import mentions
from maskworld_envs.tools.importers.definitions import read_definitions
from maskworld_envs.tools.importers.drafting import draft_spec
from maskworld_envs.tools.runtime import changes
from maskworld_envs.tools.spec.models import Spec
from support import EXAMPLES, call, play
from tool_tasks import best_blind_share, with_damage


@pytest.fixture(scope="module", params=["helpdesk", "petstore.yaml", "todoist-mcp-server.json"])
def composed(request):
    path = EXAMPLES / "helpdesk_tools.json"
    if request.param != "helpdesk":
        path = request.getfixturevalue("data") / "apis" / request.param
    world = ToolWorld(Spec.model_validate(draft_spec("draft", read_definitions(path))))
    return world, [world.generate(seed) for seed in range(40)]


def is_won(world, task, actions):
    return world.success(play(world, world.start(task), actions)[-1].after)


def test_most_tasks_take_several_calls_and_dictate_none(composed):
    world, tasks = composed
    assert sum(len(task.solution) > 2 for task in tasks) > len(tasks) / 2
    assert len({task.instruction for task in tasks}) > 0.9 * len(tasks)
    assert not any(tool in task.instruction for task in tasks for tool in world.signatures)


def test_only_the_whole_solution_wins(composed):
    world, tasks = composed
    for task in tasks:
        assert is_won(world, task, task.solution)
        assert not is_won(world, task, task.solution[-1:])
        if damaging := with_damage(world, task, random.Random(0)):
            assert not is_won(world, task, damaging)


def test_progress_does_not_show_that_a_task_must_be_declined():
    definitions = read_definitions(EXAMPLES / "helpdesk_tools.json")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    task = next(task for task in map(world.generate, range(200)) if task.goal.get("decline"))
    probe = call("respond", content="Sorry, I cannot. Shall I go ahead?")
    actions = [*task.solution[:-1], probe, task.solution[-1]]
    *before, last = (world.progress(turn.after) for turn in play(world, world.start(task), actions))
    assert (set(before), last) == ({0}, 1)


def test_each_id_in_a_solution_was_given_or_shown_before(composed):
    world, tasks = composed
    for task in tasks:
        known = task.instruction
        for turn in play(world, world.start(task), task.solution[:-1]):
            ids = [v for k, v in turn.call.arguments.items() if k.lower().endswith("id")]
            assert all(mentions(known, str(value)) for value in ids), task.instruction
            known += f" {turn.rules_text}"


def test_listed_records_exist_and_no_others(data):
    definitions = read_definitions(data / "apis" / "petstore.yaml")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    start = world.start(world.generate(0))
    [listing] = play(world, start, [call("findPetsByStatus", status="available")])
    pet = json.loads(listing.rules_text)[0]
    lookups = [call("getPetById", petId=pet["id"]), call("getPetById", petId=-5)]
    found, missing = play(world, start, lookups)
    assert json.loads(found.rules_text) == pet
    assert missing.reason.startswith("not_found")


def test_no_fixed_play_wins_many_tasks():
    definitions = read_definitions(EXAMPLES / "helpdesk_tools.json")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    tasks = [world.generate(seed, difficulty=0) for seed in range(100)]
    assert best_blind_share(world, tasks) <= 0.02


def test_a_loss_is_explained_with_the_values(composed):
    world, tasks = composed
    task = next(task for task in tasks if task.goal.get("changes"))
    [lost] = play(world, world.start(task), task.solution[-1:])
    complaint = world.failed_checks(lost.after)[0]
    assert re.fullmatch(r"The .* was not (created|updated|deleted)(, with .*)?\.", complaint)


def requests_for(tools, records, logged=()):
    """Return the instructions of a spec's first tasks, joined. Each tool stores its arguments."""
    spec = {"name": "w", "version": 2, "collections": records, "tools": tools, "composed_tasks": 1}
    world = ToolWorld(Spec.model_validate(spec))
    world.composer.name_records_as_in(logged, world.start(world.generate(0)).records)
    return "\n".join(world.generate(seed).instruction for seed in range(25))


@pytest.mark.parametrize(
    ("tool", "description", "arguments", "request_"),
    [
        ("add_user_to_channel", "", ["user", "channel"], r'dd user "\S+" to channel "\S+"'),
        ("send_direct_message", "", ["recipient", "body"], r'end a direct message to "\S+" saying'),
        ("update_password", "", ["password"], r'hange the password to "\S+"'),
        ("create_movies", "", ["title"], r"reate a movie titled"),
        ("mkdir", "Creates a new folder in the drive.", ["name"], r"reate a folder named"),
    ],
)
def test_a_request_has_the_tools_words_whatever_it_stores(tool, description, arguments, request_):
    steps = [{"create": "entries", "values": "args"}]
    inputs = dict.fromkeys(arguments, "string")
    tools = {tool: {"description": description, "input": inputs, "steps": steps}}
    text = requests_for(tools, {"entries": {}})
    assert re.search(request_, text)
    assert "entry" not in text


def test_records_are_named_as_logged_users_name_them_and_never_by_a_count():
    cities = ["Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi"]
    trips = [
        {"id": n, "city": city, "airline": f"Air {city[::-1]}", "bags": n}
        for n, city in enumerate(cities)
    ]
    cancelling = [{"get": "trips", "key": "args.id", "as": "trip"}, {"delete": "trip"}]
    tools = {
        "list_trips": {"steps": [{"find": "trips", "as": "found"}], "reply": "found"},
        "cancel_trip": {"input": {"id": "integer"}, "steps": cancelling},
    }
    logged = ["Cancel my trip to Oslo.", "I will not go to Lima."]
    text = requests_for(tools, {"trips": {"records": trips}}, logged)
    cancellations = re.findall(r"ancel the trip [^.?]*", text)
    assert cancellations
    assert all(re.fullmatch(r'ancel the trip with the city "\w+"', c) for c in cancellations)


def test_judging_a_step_does_not_slow_down_with_the_writes_before_it(monkeypatch):
    definitions = read_definitions(EXAMPLES / "helpdesk_tools.json")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    task = world.generate(0)
    turns = play(world, world.start(task), [call("create_ticket", title="Spam")] * 100)
    monkeypatch.setattr(changes, "misfits", compare := mock.Mock(wraps=changes.misfits))
    assert [world.progress(turn.after) for turn in turns[50:]] == [0] * 50
    assert compare.call_count == 0
    assert not world.success(play(world, turns[-1].after, task.solution)[-1].after)
