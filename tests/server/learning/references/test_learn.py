import json
import random
import shutil

import gymnasium as gym
import pytest
import yaml

from in_process import run, succeed, training_with
from logs import CHECKS, counter_episode, write_counter_logs
from maskworld import Client
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from support import call, running_server


@pytest.fixture(scope="module")
def counter_logs(tmp_path_factory):
    return write_counter_logs(tmp_path_factory.mktemp("logs") / "counters.jsonl")


@pytest.fixture(scope="module")
def learned(counter_logs):
    """A world that `learn` has really trained, on logs of named counters."""
    out, checks = counter_logs.with_name("world"), counter_logs.with_name("checks.yaml")
    checks.write_text(CHECKS)
    flags = ("--name", "counters", "--out", out, "--checks", checks, "--steps", 200)
    with training_with(batch_size=16, width=64, layers=2):
        succeed("learn", counter_logs, *flags)
    return out


@pytest.fixture(scope="module")
def url(learned):
    with running_server("--world", learned) as (url, _):
        yield url


def test_learning_ends_with_a_report_on_held_out_episodes(learned):
    report = json.loads((learned / "report.json").read_text())
    assert (report["episodes"], report["steps"]) == (8, 64)
    assert min(report[key] for key in ("exact_match", "closed_loop_exact_match")) > 0.9
    assert report["state_change_match"] > 0.9
    assert report["baselines"]["commonest reply"]["exact_match"] < 0.1


def test_a_learned_world_is_an_ordinary_environment(learned, url):
    unseen = [json.loads(line) for line in (learned / "test.jsonl").read_text().splitlines()]
    env = gym.make("maskworld/World-v0", world="counters", url=url, split="test")
    observation, info = env.reset(seed=0)
    assert info["has_reward"]
    assert unseen[0]["instruction"] in observation

    _, reward, _, _, info = env.step(call("read", name="nobody"))
    assert (reward, info["valid"]) == (0, False)
    for step in unseen[0]["steps"]:
        observation, reward, terminated, _, info = env.step(step["action"])
        assert (observation, info["source"]) == (step["observation"], "model")
    assert (reward, terminated, info["predicted"]) == (1, True, True)


def test_checks_that_pay_for_a_wrong_value_make_the_world_unfit(learned, tmp_path, strict):
    world = shutil.copytree(learned, tmp_path / "world")
    assert "This world is fit to train on." in succeed("world", "check", world).stdout

    (world / "checks.yaml").write_text("version: 2\ngoals: [{checks: [{accepted: add}]}]")
    refused = run("tasks", "generate", "--world", world, "--out", tmp_path / "tasks.jsonl")
    assert "`counters` is not fit to train on: it pays for" in refused.stderr
    checked = run("world", "check", world)
    assert checked.returncode == 1
    assert "A play that calls add with" in checked.stdout


def test_logs_whose_replies_follow_no_template_get_advice(tmp_path):
    def episode(seed):
        rows = random.Random(seed).sample(range(10**6), 5)
        steps = [{"action": "select id from staff", "observation": str(rows)}]
        return json.dumps({"id": str(seed), "steps": steps})

    (logs := tmp_path / "sql.jsonl").write_text("\n".join(map(episode, range(20))))
    result = run("learn", logs, "--name", "sql", "--out", tmp_path / "world")
    assert result.returncode == 1
    assert "no method suits these logs" in result.stderr
    assert "--base" in result.stderr
    assert not (tmp_path / "world").exists()


def test_a_mistake_is_an_observation(url):
    mistakes = ["Please add two.", call("add"), call("nap", hours=2), ""]
    with Client(url) as client:
        episode = client.reset(world="counters", temperature=50).episode_id
        assert all(client.step(episode, action).observation for action in mistakes)


def test_eval_leaves_out_what_the_world_learned_from(learned, counter_logs, tmp_path):
    more = tmp_path / "more.jsonl"
    more.write_text(f"{json.dumps(counter_episode(99))}\nnot json\n")
    result = run("eval", counter_logs, more, "--world", learned, "--json", "--out", tmp_path)
    report = json.loads(result.stdout)
    counts = [report[key] for key in ("episodes", "training_episodes_left_out", "bad_lines")]
    assert counts == [9, 32, 1]
    assert "more.jsonl, line 2" in result.stderr


def test_a_finished_world_is_not_overwritten(learned, counter_logs):
    weights = (learned / "model" / "model.safetensors").read_bytes()
    result = run("learn", counter_logs, "--name", "again", "--out", learned)
    assert "--force" in result.stderr
    assert (learned / "model" / "model.safetensors").read_bytes() == weights


def test_a_mistake_in_the_checks_is_named_by_its_line(learned, tmp_path):
    folder = shutil.copytree(learned, tmp_path / "world")
    (folder / "checks.yaml").write_text("goals:\n  - checks:\n      - state: counters\n")
    assert "checks.yaml:3" in run("world", "check", folder).stderr


@pytest.mark.parametrize(
    ("domain", "description"),
    [
        ("mcp", "The tools of a lunar post office"),
        ("search", "A search engine in a world where Rome never fell"),
        ("terminal", "A Linux shell on a mail server"),
        ("swe", "A git repository with a bug"),
        ("android", "An Android phone"),
        ("web", "An online shop's website"),
        ("os", "A desktop with a spreadsheet open"),
    ],
)
def test_a_description_becomes_a_world_that_remembers(tmp_path, domain, description):
    spec = tmp_path / "world.yaml"
    run("world", "init", "--describe", description, "--name", "told", "--out", spec)
    assert yaml.safe_load(spec.read_text())["domain"] == domain
    world = find_world(str(spec))
    state = world.start(world.generate(0))
    assert description in world.briefing(state).rules

    state = world.resolve(
        world.prepare(state, "look", Conditions(large=True)), "a blue parcel"
    ).state
    assert "a blue parcel" in str(world.prepare(state, "take it", Conditions(large=True)).context)
