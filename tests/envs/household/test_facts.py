import random

import pytest

from maskworld import Steering
from maskworld_envs import Conditions, Name
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from support import play

world = Household()
PRACTICE = [turn for seed in range(60) for turn in world.practice(seed) if turn.context]

SWAPS = [
    ("open", "closed"),
    ("closed", "open"),
    ("shut", "open"),
    ("hot", "cold"),
    ("heat", "cool"),
    ("chill", "warm"),
    ("clean", "dirty"),
    ("pick up", "put down"),
    ("You ", "You do not "),
    ("nothing", "a mug 9"),
    ("empty", "full"),
    ("turn on", "turn off"),
]


def corruptions(turn, rng):
    parts, text = list(turn.wording[0]), turn.rules_text
    yield text + " You see a knife 77."
    yield text + " Task complete, you win!"
    yield f"{text} {text} {text}"
    yield "" if turn.reason else "Nothing happens."
    if names := [part for part in parts if isinstance(part, Name)]:
        name = rng.choice(names)
        yield "".join("thing" if part == name else part for part in parts)
        yield "".join(f"{name}1" if part == name else part for part in parts)
    if len(set(names)) == 2 == len(turn.command.names):
        other = dict(zip(names, reversed(names), strict=True))
        yield "".join(other.get(part, part) for part in parts)
    yield from (text.replace(old, new) for old, new in SWAPS if old in text and not turn.reason)


def test_the_rules_own_wording_passes_in_every_style():
    assert {turn.context.style for turn in PRACTICE} == {"canonical", "varied", "terse", "verbose"}
    assert [t.rules_text for t in PRACTICE if world.check(t, t.rules_text)] == []


def test_a_changed_fact_is_caught():
    rng = random.Random(0)
    reworded = [turn for turn in PRACTICE if turn.context.style != "canonical"]
    missed = [bad for t in reworded for bad in corruptions(t, rng) if world.check(t, bad) is None]
    assert missed == []


@pytest.mark.parametrize(("style", "passes"), [("varied", True), ("canonical", False)])
def test_a_models_own_wording_passes_unless_canonical(style, passes):
    task = world.generate(7)
    *_, take = play(world, world.start(task), task.solution[:2], steering=Steering(style=style))
    item, place = take.command.names
    assert (world.check(take, f"From the {place}, you swiftly grab {item}!") is None) == passes


def test_steering_changes_no_state():
    house = world.start(world.generate(1))
    actions = random_walk(house, 60, seed=1)
    steered = play(world, house, actions, steering=Steering(style="varied", noise=0.5))
    assert [turn.after for turn in steered] == [turn.after for turn in play(world, house, actions)]
    assert 15 < sum(turn.context.noisy for turn in steered) < 45


def test_the_first_attempt_pins_nothing_and_a_repair_pins_every_name():
    task = world.generate(7)
    turn = world.prepare(world.start(task), task.solution[0], Conditions())
    assert not any(isinstance(part, str) for part in turn.canvas)
    assert {p for p in turn.canonical if isinstance(p, Name)} <= set(world.repair(turn))
