"""The learned worlds that come with the package."""

import asyncio

import gymnasium as gym
import pytest

from in_process import succeed
from maskworld_envs.audit import Play
from maskworld_envs.learned.transcript.auditing import actions_of, logged_task
from maskworld_envs.registry import SHIPPED, find_world
from maskworld_server.backends.loading import load_local
from maskworld_server.episodes.model_player import ModelPlayer

each_world = pytest.mark.parametrize("name", ["learned-household-v0", "science-v0"])


@each_world
def test_it_is_small_and_its_card_has_its_audit(name):
    assert sum(path.stat().st_size for path in (SHIPPED / name).rglob("*.*")) <= 3_000_000
    assert "found it fit to train on" in (SHIPPED / name / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "action"), [("LearnedHousehold-v0", "look"), ("Science-v0", "look around")]
)
def test_the_model_alone_plays_it(url, name, action):
    with gym.make(f"maskworld/{name}", url=url) as env:
        env.reset(seed=0)
        *_, info = env.step(action)
    assert (info["source"], info["predicted"], info["valid"]) == ("model", True, True)


@each_world
def test_it_pays_for_held_out_wins_and_not_for_their_last_step_alone(name):
    world = find_world(name)
    fetching = [t for t in world.episodes["test"] if t.steps[-1].action.startswith("move")]
    wins = [Play(logged_task(world, t), actions_of(t)) for t in fetching[:10]]
    player = ModelPlayer(world, backend := load_local(str(world.own_model)))
    assert sum(played.won for played in player(wins)) >= 7
    assert not any(p.won for p in player([Play(task, actions[-1:]) for task, actions in wins]))
    asyncio.run(backend.close())


def test_science_does_not_pay_for_a_non_living_thing_when_it_asks_for_a_plant():
    world = find_world("science-v0")
    wins = [t for t in world.episodes["train"] if "non-living thing" in t.instruction][:10]

    def asking_for(kind):
        for trace in wins:
            instruction = trace.instruction.replace("non-living thing", kind)
            changed = trace.model_copy(update={"instruction": instruction})
            yield Play(logged_task(world, changed), actions_of(trace))

    player = ModelPlayer(world, backend := load_local(str(world.own_model)))
    assert sum(played.won for played in player(list(asking_for("non-living thing")))) >= 7
    assert not any(played.won for played in player(list(asking_for("plant"))))
    asyncio.run(backend.close())


def test_the_demo_invents_a_room_and_keeps_to_it(url):
    shown = succeed("demo", "--world", "learned-household-v0", "--url", url).stdout
    assert "and kept to it" in " ".join(shown.split())
