"""`maskworld demo`: plays a task's solution, or tours an invented room, and shows each pass."""

import argparse
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from maskworld.errors import InvalidRequestError
from maskworld_envs.household.catalog import traits_of
from maskworld_envs.registry import find_world
from maskworld_server.backends.backend import Frame
from maskworld_server.cli.connect import add_episode_flags, open_env
from maskworld_server.flags import within
from maskworld_server.terminal import printable

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = {
    "pinned": "yellow",
    "generated": "green",
    "repaired": "magenta",
    "masked": "bright_black",
}
_SECONDS_PER_FRAME = 0.2
_INVENTING_WORLD = "learned-household-v0"
_SURFACES = ("countertop", "desk", "diningtable", "sidetable", "coffeetable", "dresser", "toilet")
"""The tour visits these first, since they tend to hold several things."""
_MAX_PLACES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_flags(parser, seed=7)
    parser.add_argument("--block-size", type=within(int, 1, 128), default=4, help="default 4")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    world = find_world(arguments.world)
    task = world.generate(arguments.seed, split=arguments.split, difficulty=arguments.difficulty)
    if not task.solution and world.name != _INVENTING_WORLD:
        raise InvalidRequestError(f"`{world.name}` has no task to play; try `maskworld play`")
    with open_env(arguments, task=task, block_size=arguments.block_size, trace=True) as env:
        opening, _ = env.reset(seed=arguments.seed)
        console.print(f"Server: {env.client.url}. Each ░ is a masked token.\n", style="dim")
        console.print(printable(opening))
        infos = []

        def step(action: str) -> str:
            console.print(f"\n> {printable(action)}", style="bold")
            observation, reward, _, _, info = env.step(action)
            _show_denoising(console, info["trace"])
            if info["source"] in ("rules", "fallback"):
                console.print(printable(observation))
            facts = f"source {info['source']}, confidence {info['confidence']}, reward {reward:g}"
            console.print(facts, style="dim")
            infos.append(info)
            return observation

        if task.solution:
            for action in task.solution:
                step(action)
            succeeded = infos[-1]["success"]
            ending = f"{'Won' if succeeded else 'Lost'} in {len(infos)} steps."
        else:
            succeeded, ending = _tour(opening, step)
    written = sum(info["source"] == "model" for info in infos)
    console.print(
        f"\n{ending} The model wrote {written} of the observations at its first attempt.",
        style="bold",
    )
    return 0 if succeeded else 1


def _tour(opening: str, step: Callable[[str], str]) -> tuple[bool, str]:
    """Take a thing that the model has invented, leave, and come back to see what it remembers."""
    places = sorted(_listed(opening), key=lambda place: not place.startswith(_SURFACES))
    for place in places[:_MAX_PLACES]:
        things = _listed(step(f"go to {place}"))
        portable = [thing for thing in things if "pickupable" in traits_of(thing.split()[0])]
        if portable and len(things) > 1:
            break
    else:
        return False, "The model invented too little to take."
    taken, elsewhere = portable[0], places[-1] if place != places[-1] else places[0]
    step(f"take {taken} from {place}")
    step(f"go to {elsewhere}")
    is_carried = taken in step("inventory")
    is_rest = _listed(step(f"go to {place}")) == [thing for thing in things if thing != taken]
    if not (is_carried and is_rest):
        return False, f"The model did not keep to what it had invented on the {place}."
    return True, (
        f"No rules played this room. The model invented what is on the {place}, and kept to it: "
        f"the {taken} is gone, and the rest is still there."
    )


def _listed(observation: str) -> list[str]:
    return re.findall(r"[a-z]+ \d+", observation.partition("you see")[2])


def _show_denoising(console: "Console", frames: list[Frame]) -> None:
    from rich.live import Live
    from rich.text import Text

    lines = [
        Text.assemble(*((printable(s["text"]), _COLOURS[s["kind"]]) for s in frame))
        for frame in frames
    ]
    if not console.is_terminal:
        for line in lines:
            console.print(line, soft_wrap=True)
        return
    with Live(console=console, auto_refresh=False) as live:
        for line in lines:
            live.update(line, refresh=True)
            time.sleep(_SECONDS_PER_FRAME)
