"""Files in each format version must go on opening. Add to `stored/`; never change what is there."""

import json
import shutil
from pathlib import Path

import pytest

from maskworld import Client, load_tasks
from maskworld_envs.registry import find_world
from maskworld_envs.traces.reading import read_logs
from support import running_server

FIRST = Path(__file__).parent / "stored" / "1"


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder = shutil.copytree(FIRST, tmp_path_factory.mktemp("stored") / "1")
    flags = "--store episodes.sqlite --blocks blocks.json --world library.yaml --world counters"
    never_idle = ("--idle-seconds", 1e12)
    with running_server(*flags.split(), *never_idle, cwd=folder) as (url, _), Client(url) as client:
        yield client


@pytest.mark.parametrize("number", range(4))
def test_a_stored_episode_is_whole_and_can_still_be_won(upgraded, number):
    task = load_tasks(FIRST / "tasks.jsonl")[number]
    before = json.loads((FIRST / "transcripts.jsonl").read_text().splitlines()[number])
    transcript = upgraded.transcript(before["episode_id"])
    assert transcript == type(transcript)(**before)

    last = upgraded.step(before["episode_id"], task["solution"][-1])
    assert last.info["success"]
    assert sum(step.reward for step in (*transcript.steps, last)) == pytest.approx(1)


@pytest.mark.parametrize(
    "name", ["1/counters/train.jsonl", "1/counters/test.jsonl", "2/traces.jsonl"]
)
def test_stored_traces_open_whole(name):
    path = FIRST.parent / name
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    traces, _ = read_logs([path], require_steps=False)
    opened = [trace.model_dump(exclude_none=True) for trace in traces]
    assert opened == [{"dialogue": [], "brief": ""} | row | {"version": 2} for row in stored]


def test_stored_transcripts_traces_rules_and_descriptions_open():
    traces, problems = read_logs([FIRST / "transcripts.jsonl", FIRST / "counters" / "train.jsonl"])
    assert (len(traces), problems) == (5, [])
    assert len(find_world(str(FIRST / "counters")).discovered.rules) == 2
    assert find_world(str(FIRST / "shell.yaml")).name == "shell"


def test_a_transcript_world_still_predicts_its_own_log():
    """Its weights mean nothing if the features or the tokens change."""
    folder = FIRST.with_name("2") / "house"
    [trace] = read_logs([folder / "test.jsonl"]).traces
    with running_server("--world", folder) as (url, _), Client(url) as client:
        episode = client.reset(world="house", split="test", seed=0, difficulty=0.25).episode_id
        step = trace.steps[1]
        assert client.step(episode, step.action).observation == step.observation
        assert client.step(episode, step.action).observation == "Nothing happens."


def test_an_induced_world_gives_its_stored_tasks_and_they_can_be_won():
    folder = FIRST.with_name("2") / "clinic"
    with running_server("--world", folder) as (url, _), Client(url) as client:
        for seed, task in enumerate(load_tasks(folder.with_name("clinic-tasks.jsonl"))):
            opening = client.reset(task=task)
            if seed < 6:  # These are the logged tasks.
                assert opening.observation == client.reset(world="clinic", seed=seed).observation
            steps = [client.step(opening.episode_id, action) for action in task["solution"]]
            assert steps[-1].info["success"]
