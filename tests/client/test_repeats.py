"""Calls that fail or are interrupted, copies, and the limits of one request."""

import copy
import json
import os
import pickle
import random
import sys
from pathlib import Path

import gymnasium as gym
import httpx
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

import maskworld
from maskworld import Client, WorldEnv, WorldVectorEnv, errors, wire
from maskworld.adapters._rollout import Rollout
from maskworld_envs.household import Household
from maskworld_envs.registry import find_world
from support import live_episodes, running_server

TASK = Household().generate(7)
RULES = {"world": "household", "grounding": "rules", "shaping": 0.5}
OUTAGE = {"error": {"code": "backend_failed", "message": "the model is down"}}


class Faulty(httpx.HTTPTransport):
    """Strikes each request with the fault that `choose` names."""

    def __init__(self, env, choose):
        super().__init__()
        self.choose = choose
        env.client._http = httpx.Client(transport=self)

    def handle_request(self, request):
        fault = self.choose()
        if fault == "before":
            raise KeyboardInterrupt
        if fault == "outage":
            return httpx.Response(503, json=OUTAGE)
        if fault == "partial" and request.url.path == "/v1/batch":
            *some, _ = json.loads(request.content)["requests"]
            results = httpx.post(request.url, json={"requests": some}).json()["results"]
            return httpx.Response(200, json={"results": [*results, OUTAGE]})
        response = super().handle_request(request)
        response.read()
        if fault == "after":
            raise KeyboardInterrupt
        return response


def strike(env, *faults):
    left = list(faults)
    Faulty(env, lambda: left.pop(0) if left else None)


def until_it_returns(call):
    while True:
        try:
            return call()
        except (KeyboardInterrupt, errors.BackendError):
            continue


def play(envs, attempt):
    """The first env wins, the second runs out of steps, and both go on in drawn tasks."""
    history = [attempt(lambda: envs.reset(seed=[7, 8]))]
    for action in [*TASK.solution, "look", "inventory", "look"]:
        history.append(attempt(lambda action=action: envs.step([action, "look"])))
        over = history[-1][2] | history[-1][3]
        if envs.autoreset_mode is AutoresetMode.DISABLED and over.any():
            history.append(attempt(lambda over=over: envs.reset(options={"reset_mask": over})))
    history.append(attempt(envs.reset))
    strike(envs.envs[0])  # No more faults: closing is not repeated.
    envs.close()
    return history


def vector(url, mode):
    return WorldVectorEnv(2, mode, url=url, max_steps=len(TASK.solution) + 1, **RULES)


def same(ours, theirs):
    return all(data_equivalence(a, b, exact=True) for a, b in zip(ours, theirs, strict=True))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_repeat_after_any_fault_gives_the_undisturbed_result(url, mode):
    before = live_episodes(url)
    expected = play(vector(url, mode), lambda call: call())
    assert expected[len(TASK.solution)][2].tolist() == [True, False]
    for seed in range(4):
        envs, rng = vector(url, mode), random.Random(seed)
        faults = ["before", "after", "outage", "partial", None, None, None]
        Faulty(envs.envs[0], lambda rng=rng, faults=faults: rng.choice(faults))
        assert same(play(envs, until_it_returns), expected)
    assert live_episodes(url) == before


def interrupted_at(line, call):
    """Runs `call` with Ctrl-C at that line of the client's code, if it runs so many."""
    package, lines = str(Path(maskworld.__file__).parent) + os.sep, iter(range(line))

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(package):
            return None
        if event == "line" and next(lines, None) is None:
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        return call()
    except KeyboardInterrupt:
        return None
    finally:
        sys.settrace(earlier)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_repeat_after_ctrl_c_at_any_line_gives_the_undisturbed_result(url, mode):
    before, rng = live_episodes(url), random.Random(0)
    expected = play(vector(url, mode), lambda call: call())

    def attempt(call):
        line = 0
        while (outcome := interrupted_at(line, call)) is None:
            line += rng.randint(1, 20)
        return outcome

    assert same(play(vector(url, mode), attempt), expected)
    assert live_episodes(url) == before


def actions_of(env):
    return [step.action for step in env.transcript().steps]


@pytest.mark.parametrize(
    ("faults", "tried", "taken"),
    [
        (["after"], ["look", "help"], ["look", "help"]),
        (["after"], ["look", "look"], ["look"]),
        (["before"], ["look", "help"], ["help"]),
        (["outage"], ["look", "help"], ["help"]),
        (["after", None, None, "after"], ["look", "help", "help"], ["look", "help"]),
        (["after", None, None, "after"], ["look", "help", "look"], ["look", "help", "look"]),
    ],
)
def test_any_action_may_follow_an_interrupted_one(url, faults, tried, taken):
    with WorldEnv(url=url, **RULES) as env:
        env.reset(seed=7)
        strike(env, *faults)
        for action in tried[:-1]:
            with pytest.raises((KeyboardInterrupt, errors.BackendError)):
                env.step(action)
        env.step(tried[-1])
        env.step("inventory")
        assert actions_of(env) == [*taken, "inventory"]


def test_steering_set_before_a_repeat_waits_for_the_next_step(url):
    with WorldEnv(url=url, **RULES) as env:
        env.reset(seed=7)
        strike(env, "after")
        with pytest.raises(KeyboardInterrupt):
            env.step("inventory")
        env.steer({"style": "terse"})
        replies = [env.step("inventory")[0] for _ in range(2)]
        assert replies == ["You are not carrying anything.", "Holding nothing."]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_interrupted_steps_still_pay_their_rewards(url, mode):
    envs, total = WorldVectorEnv(2, mode, url=url, **RULES), 0
    envs.reset(seed=[7, 7])
    for action in TASK.solution:
        strike(envs.envs[0], "after")
        with pytest.raises(KeyboardInterrupt):
            envs.step([action, "look"])
        _, rewards, terminated, *_ = envs.step(["inventory", "look"])
        total += rewards
    assert (total.tolist(), terminated.tolist()) == (pytest.approx([1, 0]), [True, False])
    envs.close()


def pickled(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("close_original", [False, True])
def test_a_copy_has_an_episode_of_its_own(url, duplicate, close_original):
    env = WorldEnv(url=url, **RULES)
    env.reset(seed=7)
    env.step(TASK.solution[0])
    closed, kept = (env, duplicate(env)) if close_original else (duplicate(env), env)
    closed.step("look")
    next_task = closed.reset()[0]
    closed.close()
    assert [kept.step(action) for action in TASK.solution[1:]][-1][2]
    assert actions_of(kept) == TASK.solution
    assert kept.reset()[0] == next_task
    kept.close()


def test_a_pickle_loads_many_times_after_its_source_is_closed(url):
    with gym.make("maskworld/Household-v0", url=url, grounding="rules") as env:
        env.reset(seed=7)
        env.step("look")
        saved = pickle.dumps(env)
    for action in ("help", "inventory"):
        with pickle.loads(saved) as loaded:
            loaded.step(action)
            assert actions_of(loaded.unwrapped) == ["look", action]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_envs_copy_goes_on_alone(url, duplicate, mode):
    envs = WorldVectorEnv(2, mode, url=url, max_steps=2, **RULES)
    envs.reset(seed=7)
    envs.step(["look"] * 2)
    twin = duplicate(envs)
    expected = [envs.step(["inventory"] * 2) for _ in range(3)]
    envs.close()
    assert same([twin.step(["inventory"] * 2) for _ in range(3)], expected)
    assert twin.envs[0].client is twin.envs[1].client
    twin.close()


def test_a_forked_process_leaves_its_parents_episode_alone(url):
    with WorldEnv(url=url, **RULES) as env:
        env.reset(seed=7)
        if (child := os.fork()) == 0:
            try:
                env.step("help")
                env.close()
            finally:
                os._exit(env.episode_id is not None)
        assert os.waitpid(child, 0)[1] == 0
        env.step("look")
        assert actions_of(env) == ["look"]


def test_a_vector_env_may_need_more_than_one_batch(url):
    count = wire.MAX_BATCH // 2 + 1
    before, envs = live_episodes(url), WorldVectorEnv(count, url=url, timeout=600, **RULES)
    first, _ = envs.reset(seed=[7] * count)
    assert envs.reset(seed=[7] * count)[0] == first
    assert live_episodes(url) == before + count
    envs.close()


def test_a_batch_too_large_for_the_server_is_split_in_order():
    with running_server("--max-body-mb", 0.1) as (url, _), Client(url) as client:
        episode = client.reset(grounding="rules").episode_id
        actions = [str(number) * 30_000 for number in range(9)]
        replies = client.batch({"op": "step", "episode_id": episode, "action": a} for a in actions)
        assert [reply.step for reply in replies] == list(range(1, 10))
        assert [step.action for step in client.transcript(episode).steps] == actions
        with pytest.raises(errors.RequestTooLargeError):
            client.step(episode, "\U0001f600" * 99_000)


@pytest.mark.parametrize("world", ["household", "apps"])
def test_an_overlong_action_is_an_observation_and_does_nothing(url, world):
    envs = WorldVectorEnv(4, url=url, world=world, grounding="rules")
    envs.reset(seed=[7] * 4)
    task = find_world(world).generate(7)
    action, padding = task.solution[0], " " * wire.MAX_ACTION_CHARS
    actions = [action, action + padding + "is what I will not do", padding + action, "\ud83d"]
    assert envs.step(actions)[4]["valid"].tolist() == [True, False, False, False]
    assert not envs.envs[1].step(actions[1])[4]["valid"]
    assert action not in Rollout().step_fields(actions[1])["action"]
    envs.close()


def test_infos_are_batched_as_gymnasium_does(url):
    envs, rng = WorldVectorEnv(3, url=url, **RULES), random.Random(0)
    kinds = [[True, False], [1, 2], [0.5, 2.0], [0.5, 1], [None, "a"], [[1], [2], []], [{"a": 1}]]
    kinds.append([None, 0.5])
    for _ in range(200):
        columns = dict(zip("abc", rng.sample(kinds, 3), strict=True))
        each = {
            i: {key: rng.choice(values) for key, values in columns.items() if rng.random() < 0.95}
            for i in range(3)
            if rng.random() < 0.95
        }
        expected = {}
        for i, info in each.items():
            expected = VectorEnv._add_info(envs, expected, info, i)
        assert repr(envs._infos(each)) == repr(expected)
