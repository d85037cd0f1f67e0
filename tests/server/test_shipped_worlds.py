"""The learned world that comes with the package."""

import asyncio

import gymnasium as gym

from in_process import succeed
from maskworld_envs.audit import Play
from maskworld_envs.learned.transcript.auditing import actions_of, logged_task
from maskworld_envs.registry import SHIPPED, find_world
from maskworld_server.backends.loading import load_local
from maskworld_server.episodes.model_player import ModelPlayer

NAME = "learned-household-v0"


def test_it_is_small_and_its_card_has_its_audit():
    assert sum(path.stat().st_size for path in (SHIPPED / NAME).rglob("*.*")) <= 3_000_000
    assert "found it fit to train on" in (SHIPPED / NAME / "README.md").read_text(encoding="utf-8")


def test_the_model_alone_plays_it(url):
    with gym.make("maskworld/LearnedHousehold-v0", url=url) as env:
        env.reset(seed=0)
        *_, info = env.step("look")
    assert (info["source"], info["predicted"], info["valid"]) == ("model", True, True)


def test_it_pays_for_held_out_wins_and_not_for_their_last_step_alone():
    world = find_world(NAME)
    wins = [Play(logged_task(world, t), actions_of(t)) for t in world.episodes["test"][:10]]
    player = ModelPlayer(world, backend := load_local(str(world.own_model)))
    assert sum(played.won for played in player(wins)) >= 7
    assert not any(p.won for p in player([Play(task, actions[-1:]) for task, actions in wins]))
    asyncio.run(backend.close())


def test_the_demo_invents_a_room_and_keeps_to_it(url):
    shown = succeed("demo", "--world", NAME, "--url", url).stdout
    assert "and kept to it" in " ".join(shown.split())
