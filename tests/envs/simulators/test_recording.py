import importlib.util
import shutil

import pytest

import quarry
from maskworld_envs.household import Household
from maskworld_envs.simulators.recording import Recording, record
from maskworld_envs.simulators.registry import open_simulator
from maskworld_envs.simulators.replay import replay_wins
from maskworld_envs.traces.reading import read_logs
from support import run


def recorded(out, *arguments, **options):
    result = run("record", *arguments, "--out", out, **options)
    assert result.returncode == 0, result.stderr
    traces, problems = read_logs([out])
    assert not problems
    return traces


@pytest.mark.parametrize(
    ("engine", "module", "flags"),
    [
        ("alfworld", "alfworld", ()),
        ("scienceworld", "scienceworld", ("--only", "find-plant")),
        ("bfcl", "bfcl_eval", ()),
    ],
)
@pytest.mark.peer
def test_a_real_engines_solution_wins_again_in_replay(tmp_path, engine, module, flags):
    lacks_java = engine == "scienceworld" and not shutil.which("java")
    if lacks_java or not importlib.util.find_spec(module):
        pytest.skip(f"{engine} cannot run here")
    [trace] = recorded(tmp_path / "logs.jsonl", engine, *flags, "--episodes", 1, "--explore", 0)
    actions = [step.action for step in trace.steps]
    assert trace.steps[-1].reward == 1
    assert replay_wins(trace, actions)
    assert not replay_wins(trace, actions[:-1])


def test_running_again_adds_only_what_is_missing(tmp_path):
    first = recorded(out := tmp_path / "logs.jsonl", "apps", "--episodes", 2)
    more = recorded(out, "apps", "--episodes", 3)
    assert (more[:2], len(more)) == (first, 3)
    assert any(not step.valid for trace in more for step in trace.steps)


def test_a_gymnasium_environment(tmp_path, url, monkeypatch):
    monkeypatch.setenv("MASKWORLD_URL", url)
    flags = ("--episodes", 2, "--max-steps", 5)
    traces = recorded(tmp_path / "logs.jsonl", "gym:maskworld/Household-v0", *flags)
    assert [len(trace.steps) for trace in traces] == [5, 5]
    assert "hold no text" in run("record", "gym:CartPole-v1", "--out", tmp_path / "no").stderr


def test_a_served_episode(tmp_path, url, client):
    task = Household().generate(3)
    episode = client.reset(task=task).episode_id
    replies = [client.step(episode, action).observation for action in task.solution]
    [trace] = recorded(tmp_path / "logs.jsonl", "episodes", episode, "--url", url)
    assert [step.observation for step in trace.steps] == replies
    assert trace.solution == task.solution


def test_a_mistake_skips_or_replaces_one_step_of_the_solution():
    settings = Recording(episodes=30, explore=0, mistakes=1)
    traces = list(record(open_simulator(quarry.NAME), settings))
    missed = [set(trace.solution) - {step.action for step in trace.steps} for trace in traces]
    assert {len(actions) for actions in missed} == {1}
    assert {len(trace.steps) for trace in traces} == {2, 3}
    assert not any(trace.steps[-1].reward for trace in traces)
