"""Schemathesis on the API, and seeded mutations of good input for each parser that we wrote."""

import copy
import json
import os
import random
import re
import subprocess
import sys

import pytest

from logs import write_counter_logs
from maskworld import load_tasks, wire
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.learned.references.log_statistics import LogStatistics
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.registry import find_world
from maskworld_envs.tools.importers.definitions import read_definitions
from maskworld_envs.traces.reading import read_logs
from remote_engine import Engine, says
from support import EXAMPLES, running_server

ROUNDS = int(os.environ.get("MASKWORLD_TEST_FUZZ_ROUNDS", 200))
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    1e308,
    float("nan"),
    "",
    " ",
    "\0",
    "\ud800",
    "x" * 999,
]
ODD_VALUES += [[], {}, [[]], [None], {"": {}}, {"$ref": "#"}, "{", "{x}", "a/b", "²", "1/0"]
ODD_TEXT = [*"\"'\\{}[]():,.-*&#%\t\n\0⟦⟧²", "null", "9" * 5000, "(" * 300, "⟦set⟧", "⟦put⟧", "⟦,⟧"]


def mutated_text(text, rng):
    pieces = re.findall(r"\w+|\W", text) or [""]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        other = rng.choice(rng.choice([ODD_TEXT, pieces]))
        pieces[at] = rng.choice(["", other, pieces[at] + other])
    return "".join(pieces)


def mutated(value, rng):
    """One place in it is dropped, replaced or misspelt."""
    holder, key = (root := [copy.deepcopy(value)]), 0
    while isinstance(inner := holder[key], dict | list) and inner and rng.random() < 0.9:
        holder, key = (
            inner,
            rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner))),
        )
    if isinstance(inner, str) and rng.random() < 0.5:
        holder[key] = mutated_text(inner, rng)
    elif holder is not root and rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD_VALUES)
    return root[0]


def variants(text):
    rng = random.Random(text)
    for _ in range(ROUNDS):
        if text.startswith(("{", "[")) and rng.random() < 0.8:
            yield json.dumps(mutated(json.loads(text), rng))
        else:
            yield mutated_text(text, rng)


def refusals(read, text, path):
    """Anything but a result or an `InvalidRequestError` fails the test."""
    count = 0
    for variant in variants(text):
        path.write_text(variant, errors="replace")
        try:
            read(path)
        except InvalidRequestError:
            count += 1
    return count


@pytest.fixture(scope="module", params=["household", "apps", "learned"])
def world(request, tmp_path_factory):
    if request.param != "learned":
        return find_world(request.param)
    traces = read_logs([write_counter_logs(tmp_path_factory.mktemp("logs") / "a.jsonl", 4)]).traces
    return ReferencesWorld("learned", LogStatistics.of(traces), {"train": traces, "test": []})


def take(world, state, action, answer=None):
    turn = world.prepare(state, action, Conditions())
    answer = turn.rules_text if world.has_rules else answer or "Done."
    answers = [mutated_text(answer, random.Random(action))] if turn.context else []
    for text in [*answers, answer]:  # Under `free` a bad answer stands, so it must be playable.
        outcome = world.resolve(turn, text)
        world.facts(outcome.state), world.hints(outcome.state, opening=False)
        assert 0 <= world.progress(outcome.state) <= 1
        assert isinstance(outcome.observation, str)
    return outcome.state


def actions_of(world, task):
    return task.solution or [step.action for step in world.episodes["train"][0].steps]


def test_any_action_and_any_answer_make_an_ordinary_step(world):
    state = world.start(task := world.generate(3))
    answer = '⟦changed⟧{"count": ⟦call/by⟧}⟦set⟧count⟦,⟧3⟦replace⟧a⟦,⟧b⟦,⟧c⟦append⟧count⟦,⟧1'
    for action in actions_of(world, task)[:8]:
        for variant, wrong in zip(variants(action), variants(answer), strict=True):
            take(world, state, variant.encode(errors="replace").decode(), wrong)
        state = take(world, state, action)


def test_a_task_is_refused_or_playable(world, tmp_path):
    def play(path):
        for task in load_tasks(path):
            state = world.start(wire.Task(**task))
            assert isinstance(world.opening(state), str) and world.briefing(state)
            for action in actions:
                state = take(world, state, action)

    actions = actions_of(world, task := world.generate(3))
    slim = task.model_copy(update={"solution": None})
    assert refusals(play, slim.model_dump_json(), tmp_path / "tasks.jsonl") > 0


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("library.yaml", lambda path: find_world(str(path)).generate(0)),
        ("helpdesk_tools.json", read_definitions),
        ("scienceworld_checks.yaml", lambda path: Rewards.read(path).goal("e", "Find a cat.", [])),
    ],
)
def test_a_document_is_read_or_refused(name, read, tmp_path):
    assert refusals(read, (EXAMPLES / name).read_text(), tmp_path / name) > 0


def test_a_game_is_imported_or_refused(data, tmp_path):
    [(game, _), *_] = find_games(data / "alfworld" / "games")
    kept = {key: json.loads(game.read_text())[key] for key in ("grammar", "pddl_problem")}

    def play(path):
        find_world("household").start(import_game(path, "game"))

    assert refusals(play, json.dumps(kept), tmp_path / "game.tw-pddl") > 0


@pytest.mark.parametrize(
    "name", ["alfworld/episodes", "apibank", "bfcl", "scienceworld", "taubench_airline_chats"]
)
def test_a_log_is_read_or_refused(name, data, tmp_path):
    row = min((data / f"{name}.jsonl").read_text().splitlines(), key=len)

    def learn(path):
        LogStatistics.of(read_logs([path]).traces)

    assert refusals(learn, row, tmp_path / "log.jsonl") > 0


def test_schemathesis_finds_no_crash_and_no_reply_outside_the_schema(tmp_path):
    pytest.importorskip("schemathesis")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_schema_conformance"
    with Engine() as engine:
        engine.replies = [says("Done.")]
        flags = ("--api-key", "k", "--model", "apps=remote", "--backend-url", engine.url)
        with running_server(*flags) as (url, _):
            command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
            command += ["--header", "Authorization: Bearer k", "--checks", checks, "--seed", "0"]
            command += ["--max-examples", str(ROUNDS // 8), "--generation-database", "none"]
            result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout
