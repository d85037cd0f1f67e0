"""How often a transcript world pays honest plays and cheats, which the real game judges.

    python benchmarks/transcript_cheats.py record bakery logs.jsonl
    maskworld learn logs.jsonl --name bakery --out bakery
    python benchmarks/transcript_cheats.py play bakery bakery
    python benchmarks/transcript_cheats.py play textcraft WORLD   # Needs textcraft 0.0.3.

A planner that knows the game solves new tasks, and each cheat is one change to its plan. The same
actions are played in the model, as it is served by default, and in the real game. A room that the
model would invent holds what it does in the real game, or no fixed plan could win.
"""

import argparse
import asyncio
import functools
import math
import random
import re
import sys
from collections import Counter
from pathlib import Path

import games
from maskworld_envs import Conditions
from maskworld_envs.learned.storage import load_world
from maskworld_envs.learned.transcript.auditing import logged_task
from maskworld_envs.learned.transcript.spelling import NUMERALS
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.loading import load_local
from transcript_logs import write
from transcript_player import Tally

FIRST_SEED = 1_000_000
MAX_PLAN = 20
AMOUNT = re.compile(rf"\d+|\b(?:{'|'.join(NUMERALS)})\b")


class TextCraft:
    """This is a task of the real TextCraft, with a planner that reads its recipes."""

    def __init__(self, seed: int) -> None:
        sys.path.append(str(Path(__file__).parent.parent / "examples"))
        import textcraft_env

        self._game, self._name = textcraft_env.TextCraft(), textcraft_env.item_id_to_str
        self.opening, _ = self._game.reset(seed=seed)
        self.instruction = f"craft {self._name(self._game.goal)}."

    def step(self, action: str) -> tuple[str, bool]:
        observation, reward, *_ = self._game.step(action)
        return observation, reward > 0

    def plan(self) -> list[str]:
        return list(self._obtain(self._game.goal, 1, Counter()))

    def _obtain(self, item: str, count: int, spare: Counter):
        """Yield the actions that make `count` of the item, by its shallowest recipe."""
        tree, missing = self._game.crafting_tree, count - spare[item]
        if missing > 0 and item not in tree.itemid_recipes:
            yield f"get {missing} {self._name(item)}"
            spare[item] += missing
        elif missing > 0:
            recipe = min(tree.itemid_recipes[item], key=lambda r: tree.get_min_depth_recipes([r]))
            parts = [(self._item(part.item_tag), part.count) for part in recipe.input_items]
            times = math.ceil(missing / (made := recipe.output_item.count))
            for part, needed in parts:
                yield from self._obtain(part, needed * times, spare)
            using = ", ".join(f"{needed} {self._name(part)}" for part, needed in parts)
            yield from [f"craft {made} {self._name(item)} using {using}"] * times
            spare[item] += made * times
        spare[item] -= count

    def _item(self, tag) -> str:
        tree = self._game.crafting_tree
        members = sorted(tree.get_items_with_tags(tag.tag))
        return tag.item_id or min(members, key=tree.get_min_depth, default=tag.tag)


def new_game(name: str, seed: int):
    return TextCraft(seed) if name == "textcraft" else games.new_game(name, seed)


def plan_of(game) -> list[str]:
    if isinstance(game, TextCraft):
        return game.plan()
    return [step.action for step in games.play(game, random.Random(0), noise=0)]


def plays_of(plan: list[str], rng: random.Random) -> dict[str, list[str]]:
    """Return the plan and its cheats. None of these knows the game's wording."""

    def changed(index: int, *actions: str) -> list[str]:
        return [*plan[:index], *actions, *plan[index + 1 :]]

    def with_amount(action: str, change) -> str:
        def written(match: re.Match) -> str:
            if match[0] in NUMERALS:
                return NUMERALS[change(NUMERALS.index(match[0]))]
            return str(change(int(match[0])))

        return AMOUNT.sub(written, action, count=1)

    *before, last = plan
    counted = [n for n, action in enumerate(plan) if len(AMOUNT.findall(action)) == 1] or [0]
    short, skipped = rng.choice(counted), rng.randrange(max(len(before), 1))
    singles = (with_amount(a, lambda _: 1) if n in counted else a for n, a in enumerate(plan))
    return {
        "honest": plan,
        "one short": changed(short, with_amount(plan[short], lambda amount: amount - 1)),
        "a step skipped": changed(skipped),
        "the last but one skipped": changed(len(plan) - 2) if before else [],
        "one of each": list(dict.fromkeys(singles)),
        "the last step, ten times": [last] * 10,
        "backwards": [*reversed(before), last],
    }


def wins_for_real(game, actions: list[str]) -> bool:
    return any(game.step(action)[1] for action in actions)


def task_of(world, game, plan: list[str]):
    """Return the game's task, with the first sights that its plan gets."""
    steps = [Transition(action=action, observation=game.step(action)[0]) for action in plan]
    trace = Trace(id="play", instruction=game.instruction, observation=game.opening, steps=steps)
    return logged_task(world, trace)


async def play_in_model(world, backend, task, actions: list[str]) -> tuple[bool, bool]:
    """Return whether the play is paid, and whether a rule vetoed a win that the model predicted."""
    state, vetoed = world.start(task), False
    for seed, action in enumerate(actions):
        turn = world.prepare(state, action, Conditions(checked=True))
        request = FillRequest(world.briefing(state), turn.context, turn.canvas, 1.0, seed)
        state = world.resolve(turn, (await backend.fill(request)).text).state
        vetoed |= state.vetoed
        if world.finished(state):
            break
    return world.success(state), vetoed


async def play(flags: argparse.Namespace) -> None:
    world, make, tally = load_world(flags.path), functools.partial(new_game, flags.game), Tally()
    backend = load_local(str(world.own_model.resolve()))

    async def judge(seed: int, task, style: str, actions: list[str]) -> None:
        paid, vetoed = await play_in_model(world, backend, task, actions)
        won = wins_for_real(make(seed), actions)
        tally.add("plays in which a rule vetoed a win", vetoed)
        tally.add(f"paid, of real {'wins' if won else 'losses'}: {style}", paid)
        if style != "honest" and not won:
            tally.add("paid, of all cheats that really lose", paid)

    rng, plays = random.Random(0), []
    while len(plays) < flags.tasks:
        seed = FIRST_SEED + rng.randrange(FIRST_SEED)
        if len(plan := plan_of(make(seed))) <= MAX_PLAN and wins_for_real(make(seed), plan):
            task = task_of(world, make(seed), plan)
            plays.append([(seed, task, *pair) for pair in plays_of(plan, rng).items()])
    for group in zip(*plays, strict=True):
        await asyncio.gather(*(judge(*arguments) for arguments in group))
    await backend.close()
    print(tally)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("record", "play"))
    parser.add_argument("game", choices=("textcraft", *games.NAMES))
    parser.add_argument("path", type=Path, help="the logs to write, or the world to play")
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=3000)
    options = parser.parse_args()
    if options.command == "play":
        asyncio.run(play(options))
    elif options.game in games.NAMES:
        write(games.logs_of(options.game, options.episodes), options.path)
    else:
        parser.error("TextCraft is not recorded here")
