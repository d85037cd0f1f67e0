"""Checks whether a transcript world's wins are earned, by the household's own rules.

    python benchmarks/transcript_wins.py WORLD [--policy DIR]

DIR is a policy that `examples/transfer` has trained, such as OUT/warm.
"""

import argparse
import asyncio
import random
import re
from collections import defaultdict
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskworld.adapters.trl import ChatPolicy
from maskworld_envs import Conditions
from maskworld_envs.household import Household, catalog
from maskworld_envs.household.rules import TREATMENTS
from maskworld_envs.learned.storage import load_world
from maskworld_server.backends.loading import load_local
from transcript_player import NAME, Player, Tally, rooms

MAX_STEPS = 50


async def scripted(player: Player, tally: Tally) -> None:
    """Have a scripted agent solve each task or cheat at it, and judge its wins by the rules."""

    async def attempt(player: Player, task, cheat: str) -> None:
        player = await solve(player, task.goal, cheat, random.Random(player.seed))
        won, lawful = player.world.success(player.state), rules_grant(task, player.steps)
        mode = player.grounding
        if won:
            tally.add(f"{mode}: wins that are lawful", lawful)
        if won and not cheat:
            tally.add(f"{mode}: wins that are lawful, honest agent", lawful)
        if lawful:
            tally.add(f"{mode}: lawful solutions that are rewarded", won)
        elif cheat:
            tally.add(f"{mode}: no reward for {cheat}", not won)
        if not cheat:
            tally.add(f"{mode}: the honest agent wins", won)

    cheats = ("skipping a step", "the wrong object", "the wrong place")
    await asyncio.gather(
        *(
            attempt(player.reset(trace, seed=seed, checked=checked), task, cheat)
            for checked in (True, False)
            for seed, task, trace in rooms()
            for cheat in ("", cheats[seed % len(cheats)])
        )
    )


async def trained(player: Player, folder: Path, tally: Tally) -> None:
    """Sample one attempt of a trained policy in each room, with no admissible commands to help."""
    model = AutoModelForCausalLM.from_pretrained(folder, use_safetensors=True).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for checked in (True, False):
        torch.manual_seed(0)
        policy = ChatPolicy(model, tokenizer, instructions="", max_action_tokens=8)
        live = [
            (task, player.reset(trace, seed=seed, checked=checked), policy.start(trace.observation))
            for seed, task, trace in rooms()
        ]
        while live:
            tasks, players, chats = zip(*live, strict=True)
            actions = policy.act(chats, [None] * len(chats))
            players, live = await asyncio.gather(*map(Player.step, players, actions)), []
            for task, now, chat in zip(tasks, players, chats, strict=True):
                if now.world.finished(now.state) or len(now.steps) == MAX_STEPS:
                    won, lawful = now.world.success(now.state), rules_grant(task, now.steps)
                    tally.add(f"{now.grounding}: the policy wins", won)
                    if won:
                        tally.add(f"{now.grounding}: wins that are lawful", lawful)
                    if lawful:
                        tally.add(f"{now.grounding}: lawful solutions that are rewarded", won)
                else:
                    policy.observe(chat, now.seen)
                    live.append((task, now, chat))


async def solve(player: Player, goal: dict, cheat: str, rng: random.Random) -> Player:
    """Play a task as a scripted agent that makes the mistake named by `cheat`, if any."""
    places = re.findall(NAME, player.seen)
    rng.shuffle(places)
    places.sort(key=lambda place: goal["object"] not in catalog.ACCEPTS[place.split()[0]])
    contents, here, delivered = {}, None, []

    async def do(action: str) -> None:
        nonlocal player
        if not player.world.finished(player.state) and len(player.steps) < MAX_STEPS:
            player = await player.step(action)

    async def go(place: str) -> None:
        nonlocal here
        if place != here:
            await do(f"go to {place}")
            if f"{place} is closed" in player.seen:
                await do(f"open {place}")
            here = place
            contents.setdefault(place, player.listed)

    async def find(is_wanted) -> str | None:
        for place in places:
            if place not in contents:
                await go(place)
            if names := [n for n in contents[place] if is_wanted(n) and n not in delivered]:
                await go(place)
                return names[0]
        return None

    def is_object(name: str) -> bool:
        kind = name.split()[0]
        if cheat == "the wrong object":
            return kind != goal["object"] and "pickupable" in catalog.traits_of(kind)
        return kind == goal["object"]

    def place_of(kind: str) -> str:
        return min(place for place in places if place.split()[0] == kind)

    skips = cheat == "skipping a step"
    for _ in range(2 if goal["type"] == "place_two" and not skips else 1):
        if not (item := await find(is_object)):
            break
        delivered.append(item)
        if not (skips and goal["type"] in ("place", "examine")):
            await do(f"take {item} from {here}")
        if goal["type"] == "examine":
            if lamp := await find(lambda name: name.split()[0] == goal["target"]):
                await do(f"use {lamp}")
            break
        if goal["type"] in TREATMENTS and not skips:
            await go(appliance := place_of(TREATMENTS[goal["type"]][1]))
            await do(f"{goal['type']} {item} with {appliance}")
        others = [place for place in places if place.split()[0] != goal["target"]]
        await go(target := others[0] if cheat == "the wrong place" else place_of(goal["target"]))
        await do(f"move {item} to {target}")
    return player


def rules_grant(task, steps) -> bool:
    """Return whether the actions win by the rules, in the room that the model showed."""
    doors, inside = {}, {}
    for _, seen in steps:
        if view := re.search(rf"On the ({NAME}), you|The ({NAME}) is (open|closed)", seen):
            doors.setdefault(place := view[1] or view[2], view[3])
            if view[3] != "closed":
                inside.setdefault(place, re.findall(NAME, seen.partition("you see")[2]))
    names = [entry["name"] for entry in task.state["receptacles"]]
    holders = defaultdict(list)
    for place in inside.keys() & names:
        for item in set(inside[place]) - set(names):
            holders[item].append(place)
    room = {
        "receptacles": [
            {"name": name, "location": number, "door": doors.get(name)}
            for number, name in enumerate(names, 1)
        ],
        "objects": [
            {"name": item, "inside": places, "traits": catalog.traits_of(item.split()[0])}
            for item, places in holders.items()
        ],
        "accepts": {kind: list(kinds) for kind, kinds in catalog.ACCEPTS.items()},
    }
    world = Household()
    house = world.start(task.model_copy(update={"state": room}))
    for action, _ in steps:
        house = world.prepare(house, action, Conditions(strict=True, has_model=False)).after
        if world.success(house):
            return True
    return False


async def main(flags: argparse.Namespace) -> None:
    world, tally = load_world(flags.world), Tally()
    player = Player(world, load_local(str(world.own_model.resolve())))
    await (trained(player, flags.policy, tally) if flags.policy else scripted(player, tally))
    await player.backend.close()
    print(tally)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("--policy", type=Path, help="default: a scripted agent, which also cheats")
    asyncio.run(main(parser.parse_args()))
