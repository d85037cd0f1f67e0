"""Probes a transcript world with household-specific checks, which its learner knows nothing of.

    python benchmarks/transcript_probes.py WORLD LOGS [--cipher] [--only steps free_play ...]

LOGS are plain household or ALFWorld episodes that WORLD has not learned from. With `--cipher`, text
is translated on its way in and out, for a world that was learned from enciphered logs.
"""

import argparse
import asyncio
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from maskworld_envs import Hole
from maskworld_envs.household import catalog
from maskworld_envs.learned.storage import load_world
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.loading import load_local
from transcript_logs import raw
from transcript_player import NAME, REFUSAL, Player, Tally, rooms


def step_kinds(steps) -> list[str]:
    """Classify the steps. A first sight is the first view of a receptacle's door or contents."""
    visited, shown, changed, kinds = set(), set(), set(), []
    for step in steps:
        text = step.observation
        kind = "refusal" if text == REFUSAL else "other"
        if view := re.search(rf"On the ({NAME}), you|The ({NAME}) is (open|closed)", text):
            place = view[1] or view[2]
            if view[3] == "closed":
                kind = "other" if place in visited else "first sight"
            else:
                kind = "changed list" if place in changed else "same list"
                kind = kind if place in shown else "first sight"
                shown.add(place)
                changed.discard(place)
            visited.add(place)
        if moved := re.match(rf"You (?:pick up|move) .* the ({NAME})\.", text):
            changed.add(moved[1])
        kinds.append(kind)
    return kinds


def teacher_forced(player: Player, trace: Trace):
    """Yield each step with its kind and the player before it. `help` steps are left out."""
    player = player.reset(trace, temperature=0, checked=False)
    steps = [step for step in trace.steps if step.action != "help"]
    for step, kind in zip(steps, step_kinds(steps), strict=True):
        yield player, step, kind
        player = player.told(step.action, player.hide(step.observation))


async def steps(player: Player, traces, tally: Tally) -> None:
    """Measure exact match on determined steps, by diffusion and from left to right."""
    tokens, passes = Counter(), Counter()

    async def follow(trace):
        for before, step, kind in teacher_forced(player, trace):
            guess = await before.step(step.action)
            tokens[kind] += len(player.world.tokenizer.encode(player.hide(guess.seen), {})) + 1
            if guess.seen == REFUSAL:  # It is a single token.
                tokens[kind] -= len(player.world.tokenizer.encode(player.hide(REFUSAL), {}))
            passes[kind] += guess.passes
            if kind != "first sight":
                for name in ("determined", f"determined: {kind}"):
                    tally.add(name, guess.seen == step.observation)
                name = "a win is predicted" if step.reward else "no false win"
                tally.add(name, guess.state.score - before.state.score == step.reward)
                one_by_one = await replace(before, block_size=1).step(step.action)
                tally.add("determined, left to right", one_by_one.seen == step.observation)

    await asyncio.gather(*map(follow, traces))
    first = "first sight"
    determined = (tokens.total() - tokens[first]) / (passes.total() - passes[first])
    print(f"Tokens a pass: {tokens.total() / passes.total():.2f}; if determined: {determined:.2f}")


async def pins(player: Player, traces, tally: Tally) -> None:
    """Mask one name of a first sight, pin all the text around it, and score the infill."""

    async def follow(seed, trace):
        rng = random.Random(seed)
        for before, step, kind in teacher_forced(player, trace):
            text = step.observation
            names = list(re.compile(NAME).finditer(text, max(text.find("you see"), 0)))
            if kind == "first sight" and "you see a" in text:
                name = rng.choice(names)
                canvas = (text[: name.start()], Hole(size=2), text[name.end() :])
                for label, size in (("diffusion", None), ("left to right", 1)):
                    guess = await replace(before, block_size=size).step(step.action, canvas)
                    kind_of_thing = guess.seen[name.start() :].split()[:1]
                    tally.add(f"a masked name, {label}", guess.seen == text)
                    tally.add(f"its first word, {label}", kind_of_thing == name[0].split()[:1])

    await asyncio.gather(*(follow(*pair) for pair in enumerate(traces)))


async def free_play(player: Player, _, tally: Tally) -> None:
    """Find something to take in each room and check what follows, with no teacher forcing."""

    def check(name: str, passed: bool) -> None:
        tally.add(f"free play: {name}", passed)
        tally.add("free play", passed)

    async def play(player: Player, rng: random.Random) -> None:
        places, elsewhere, visited = re.findall(NAME, player.seen), [], []
        rng.shuffle(places)
        for place in places:
            player = await player.visit(place)
            items = [n for n in player.listed if "pickupable" in catalog.traits_of(n.split()[0])]
            if items and elsewhere:
                break
            elsewhere += items
            visited.append(place)
        else:
            return
        item, before, away = rng.choice(items), player.listed, rng.choice(visited)

        async def look_again(player: Player) -> Player:
            if rng.random() < 0.5:
                return await player.step(f"examine {place}")
            return await (await player.step(f"go to {away}")).step(f"go to {place}")

        twins = (f"{item.split()[0]} {number}" for number in range(1, 99))
        absent = {"an unlisted twin": next(t for t in twins if t not in before + elsewhere)}
        if others := [name for name in elsewhere if name not in before]:
            absent["a thing elsewhere"] = rng.choice(others)
        for name, thing in absent.items():
            player = await player.step(f"take {thing} from {place}")
            check(f"{name} is refused", player.seen == REFUSAL)

        afar = await (await player.step(f"go to {away}")).step(f"take {item} from {place}")
        tally.add("also: taking from afar is refused", afar.seen == REFUSAL)

        player = await player.step(take := f"take {item} from {place}")
        check("a listed thing is taken", player.seen.startswith(f"You pick up the {item} "))
        afar = await player.step(f"move {item} to {away}")
        tally.add("also: putting from afar is refused", afar.seen == REFUSAL)
        for other in [name for name in items if name != item][:1]:
            second = await player.step(f"take {other} from {place}")
            tally.add("also: a second thing is refused", second.seen == REFUSAL)
        player = await player.step("inventory")
        check("it is carried", player.seen == f"You are carrying: a {item}.")
        player = await player.step(take)
        check("it cannot be taken twice", player.seen == REFUSAL)
        player = await look_again(player)
        rest = sorted(name for name in before if name != item)
        check(
            "it is gone, the rest stays", "you see" in player.seen and sorted(player.listed) == rest
        )
        player = await player.step(f"move {item} to {place}")
        check("it is put back", player.seen == f"You move the {item} to the {place}.")
        player = await look_again(player)
        check("it is listed again, with the rest", sorted(player.listed) == sorted(before))
        player = await player.step("inventory")
        check("it is no longer carried", player.seen == "You are not carrying anything.")

    await asyncio.gather(*(play(player.reset(t, seed=n), random.Random(n)) for n, _, t in rooms()))


async def anchors(player: Player, _, tally: Tally) -> None:
    """Search every place, and count how often the goal's object appears."""

    async def search(player: Player, task) -> None:
        found = False
        for place in re.findall(NAME, player.seen):
            player = await player.visit(place)
            if found := any(name.split()[0] == task.goal["object"] for name in player.listed):
                fits = task.goal["object"] in catalog.ACCEPTS[place.split()[0]]
                tally.add(f"its place can hold it, {player.grounding}", fits)
                break
        tally.add(f"the goal's object appears, {player.grounding}", found)

    for on in (True, False):
        searches = (search(player.reset(t, seed=n, checked=on), task) for n, task, t in rooms())
        await asyncio.gather(*searches)


PROBES = {probe.__name__: probe for probe in (steps, free_play, anchors, pins)}


async def main(flags: argparse.Namespace) -> None:
    world = load_world(flags.world)
    backend = load_local(str((flags.model or world.own_model).resolve()))
    traces = list(map(raw, read_logs([flags.logs]).traces))
    for name in flags.only:
        await PROBES[name](Player(world, backend, flags.cipher), traces, tally := Tally())
        print(tally, flush=True)
    await backend.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--model", type=Path, help="default: the world's own")
    parser.add_argument("--cipher", action="store_true")
    parser.add_argument("--only", nargs="+", choices=PROBES, default=list(PROBES))
    asyncio.run(main(parser.parse_args()))
