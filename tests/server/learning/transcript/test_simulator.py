"""`learn --simulator` and `eval --simulator`, with a Gymnasium environment as the user's own."""

import json
import random

import pytest

import quarry
from in_process import succeed
from maskworld.errors import InvalidRequestError
from maskworld_envs.audit import Play, Played
from maskworld_envs.learned.storage import load_world
from maskworld_envs.learned.transcript.auditing import actions_of, logged_task
from maskworld_envs.learned.transcript.context import Answer
from maskworld_envs.learned.transcript.sights import as_logged, sights_of
from maskworld_envs.simulators.recording import Recording, record
from maskworld_envs.simulators.registry import open_simulator
from maskworld_envs.simulators.replay import replay_wins
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.learning.config import LearnConfig
from maskworld_server.learning.transcript.counterexamples import Counterexamples, Round
from maskworld_server.learning.transcript.referee import is_win, open_referee
from maskworld_server.learning.transcript.search import search, shortest_paid
from maskworld_server.learning.transcript.wins import compare_wins
from maskworld_server.training.learn import learn
from maskworld_server.training.ship import pack
from transcript_logs import write

BUDGET = 1200


@pytest.fixture(scope="module")
def logs():
    """Honest play only, as someone else's program would log it: with a seed, and no engine."""
    traces = record(open_simulator(quarry.NAME), Recording(episodes=40, explore=0))
    return [trace.model_copy(update={"engine": None, "solution": None}) for trace in traces]


@pytest.fixture(scope="module")
def learned(logs, tmp_path_factory):
    out = tmp_path_factory.mktemp("quarry")
    write(logs, file := out / "logs.jsonl")
    flags = {"simulator": quarry.NAME, "simulator_steps": BUDGET, "steps": 12, "limit": 6}
    learn(LearnConfig(logs=[file], out=out / "world", name="quarry", threads=1, **flags))
    return out / "world"


@pytest.fixture
def referee(logs):
    with open_referee(quarry.NAME, logs) as referee:
        yield referee


def player_that_ignores_quantities(plays):
    """Stand in for a model that pays once each material has been dug, however little."""

    def answer(task, actions):
        *digs, winning = actions_of(task.trace)
        before = actions[: actions.index(winning)] if winning in actions else None
        dug = {action.split()[-1] for action in before or () if action.startswith("dig")}
        won = dug >= {dig.split()[-1] for dig in digs}
        return Played(won, [""] * (1 + (len(before) + 1 if won else len(actions))))

    return [answer(*play) for play in plays]


def test_it_learns_a_refusal_that_no_log_shows_within_its_budget(learned):
    report, world = json.loads((learned / "report.json").read_text()), load_world(learned)
    assert BUDGET / 2 < report["simulator_steps"] <= BUDGET
    assert report["simulator"]["cheating"]["plays"] > report["simulator"]["cheating"]["real_wins"]
    assert "does not work" in (learned / "model" / "vocabulary.json").read_text()
    assert all(map(is_win, world.episodes["train"])), "the simulator's plays must not become tasks"
    assert not list(learned.glob(".scratch*"))


def won_by(action, trace):
    *steps, last = trace.steps
    return trace.model_copy(update={"steps": [*steps, last.model_copy(update={"action": action})]})


def test_a_verb_that_wins_only_in_a_later_round_is_not_vetoed(logs, tmp_path, monkeypatch):
    def next_round(self, world, player):
        self.rounds.append(Round(wrong_rewards=[won_by("improvise", logs[0])]))
        return self.rounds[-1]

    monkeypatch.setattr(Counterexamples, "next_round", next_round)
    write(logs, file := tmp_path / "logs.jsonl")
    flags = {"simulator": quarry.NAME, "simulator_steps": 200, "steps": 3, "limit": 3}
    learn(LearnConfig(logs=[file], out=tmp_path / "world", name="quarry", threads=1, **flags))
    assert "improvise" in load_world(tmp_path / "world").vetoes.winning_verbs


def test_a_packed_world_has_only_wins_as_tasks_and_keeps_its_vetoes(learned, tmp_path):
    world = load_world(learned)
    pack(world, learned, tmp_path / "packed")

    packed = load_world(tmp_path / "packed")
    assert {trace.steps[-1].reward for trace in packed.episodes["train"]} == {1}
    assert (packed.name, packed.vetoes) == ("packed", world.vetoes)


def test_eval_compares_the_wins_of_each_style(learned, tmp_path):
    flags = ("--simulator", quarry.NAME, "--simulator-steps", 150, "--limit", 3, "--out", tmp_path)
    succeed("eval", learned / "test.jsonl", "--world", learned, *flags)
    styles = json.loads((tmp_path / "report.json").read_text())["simulator"]
    assert list(styles) == ["honest", "noisy", "cheating", "searching"]
    assert styles["honest"]["real_wins"] == styles["honest"]["plays"] > 0
    assert "Against the simulator" in (tmp_path / "report.html").read_text()


def test_the_comparison_finds_no_fault_in_the_simulator_itself_and_finds_a_models(learned, referee):
    world = load_world(learned)
    logs = world.episodes["train"]
    exact = compare_wins(world, referee, referee, logs, 10**6).as_json()
    assert {scores["model_wins_that_are_real"] for scores in exact.values()} <= {1, None}
    assert exact["honest"]["real_wins_paid"] == 1
    flawed = compare_wins(world, player_that_ignores_quantities, referee, logs, 10**6).as_json()
    assert flawed["honest"]["model_wins_that_are_real"] == 1
    assert flawed["cheating"]["real_losses_paid"] > 0
    assert flawed["searching"]["model_wins_that_are_real"] < 0.9


def test_the_search_adds_up_mutations(learned):
    """Only a play that has lost many steps, one after another, is this short."""
    world = load_world(learned)
    logs = world.episodes["train"]
    task, win = logged_task(world, logs[0]), actions_of(logs[0])
    start = Play(task, ("look", win[0], "look", "look", win[1], "look", win[2]))
    *_, last = search([start], player_that_ignores_quantities, logs, 1, random.Random(0))
    found = search([start], player_that_ignores_quantities, logs, 30, random.Random(0))
    every = [pair for generation in found for pair in generation]
    assert len(shortest_paid(every)[task.id].actions) == 3
    assert len(shortest_paid(last)[task.id].actions) > 3


def test_a_resumed_run_keeps_its_rounds_and_its_count(learned, logs, tmp_path):
    world, settings = load_world(learned), {"steps": 1500, "seconds": 1000, "seed": 0}
    with open_referee(quarry.NAME, logs) as referee:
        stopped = Counterexamples(referee, logs, tmp_path / "rounds", **settings)
        found = stopped.next_round(world, player_that_ignores_quantities)
    assert found.wrong_rewards
    assert not any(map(is_win, found.wrong_rewards))
    with open_referee(quarry.NAME, logs) as again:
        assert (
            Counterexamples(again, logs, tmp_path / "rounds", **settings).rounds == stopped.rounds
        )
        assert again.steps == referee.steps


def test_replay_uses_the_simulator_that_learn_was_given(learned):
    trace = load_world(learned).episodes["test"][0]
    assert replay_wins(trace, actions_of(trace))
    assert not replay_wins(trace, actions_of(trace)[1:])


@pytest.mark.parametrize(
    ("simulator", "change", "message"),
    [
        ("gym:no_such_module:Quarry-v0", {}, "cannot make"),
        ("minecraft", {}, "there is no simulator"),
        (quarry.NAME, {"scenario": {}}, "needs each episode's `scenario`"),
        (quarry.NAME, {"scenario": {"seed": 1}}, "must start the same task"),
        (quarry.NAME, {"scenario": {"level": 1}}, "failed at starting"),
        (quarry.NAME, {"steps": [Transition(action="dig", observation="")]}, "needs logged wins"),
        (
            quarry.NAME,
            {"steps": [Transition(action="explode", observation="", reward=1, done=True)]},
            "failed at `explode`.*boom",
        ),
    ],
)
def test_a_simulator_that_does_not_fit_the_logs_fails_at_once(logs, simulator, change, message):
    changed = [trace.model_copy(update=change) for trace in logs]
    with pytest.raises(InvalidRequestError, match=message), open_referee(simulator, changed):
        pass


def test_a_logged_sight_is_shown_once_and_only_where_the_model_agrees_on_what_happened():
    seen = "You open the box. In it is a key."
    sights = sights_of(Trace(id="a", steps=[Transition(action="open", observation=seen)]), [True])
    invented, refused = Answer("You open the box. In it is a coin."), Answer("It is locked.")
    assert as_logged(sights, [], "open", invented).observation == seen
    assert as_logged(sights, [], "open", refused) == refused
    assert as_logged(sights, [("open", Answer(seen))], "open", invented) == invented
