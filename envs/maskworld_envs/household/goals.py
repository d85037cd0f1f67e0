"""Decides when each of the six task types is won, measures its progress, and solves it."""

from maskworld_envs.core.text import Name
from maskworld_envs.household.commands import Command
from maskworld_envs.household.rules import TREATMENTS, apply, refusal
from maskworld_envs.household.state import House


def is_won(house: House) -> bool:
    goal = house.scene.goal
    if goal.type == "examine":
        return _is_wanted(house, house.holding) and any(
            _is_lit_lamp(house, item) for place in house.here for item in house.contents[place]
        )
    return _delivered_count(house) >= (2 if goal.type == "place_two" else 1)


def progress(house: House) -> float:
    """Return the share of subgoals met: hold the object, treat it or light the lamp, deliver it."""
    if is_won(house):
        return 1.0
    goal, held = house.scene.goal, house.holding
    held_count = 1 if _is_wanted(house, held) else 0
    match goal.type:
        case "place":
            return held_count / 2
        case "place_two":
            return (2 * _delivered_count(house) + held_count) / 4
        case "examine":
            is_lit = any(_is_lit_lamp(house, item) for item in house.scene.items)
            return (held_count + (1 if is_lit else 0)) / 3
    if held is None or not _is_wanted(house, held):
        return 0.0
    return 2 / 3 if _is_ready(house, held) else 1 / 3


def solve(house: House) -> list[str] | None:
    """Try each direct plan (take, treat, deliver), and return the first that wins, if any."""
    scene, goal = house.scene, house.scene.goal
    sources = [
        (item, place)
        for place, items in house.contents.items()
        for item in items
        if _is_wanted(house, item) and "pickupable" in scene.items[item].traits
    ]
    if goal.type == "examine":
        lamps = [name for name, item in scene.items.items() if item.kind == goal.target]
        endings = [(lamp, place) for lamp in lamps for place in house.places_of(lamp)]
        plans = [
            [_take(*source), ("use", (lamp,), at)] for source in sources for lamp, at in endings
        ]
    else:
        plans = [
            [step for source in chosen for step in _deliver(house, *source, target)]
            for target in scene.targets
            for chosen in _source_combinations(
                [s for s in sources if _needs_moving(house, *s, target)], house
            )
        ]
    return next(filter(None, (_execute(house, plan) for plan in plans)), None)


_PlanStep = tuple[str, tuple[Name, ...], Name]
"""A step of a plan is a verb, its arguments, and the receptacle to stand at."""


def _take(item: Name, place: Name) -> _PlanStep:
    return "take", (item, place), place


def _deliver(house: House, item: Name, source: Name, target: Name) -> list[_PlanStep]:
    verb = house.scene.goal.type
    appliances = _receptacles(house, TREATMENTS[verb][1])[:1] if verb in TREATMENTS else []
    treatment: list[_PlanStep] = [(verb, (item, place), place) for place in appliances]
    return [_take(item, source), *treatment, ("move", (item, target), target)]


def _needs_moving(house: House, item: Name, source: Name, target: Name) -> bool:
    return house.scene.goal.type in TREATMENTS or item not in house.contents[target]


def _source_combinations(
    sources: list[tuple[Name, Name]], house: House
) -> list[list[tuple[Name, Name]]]:
    singles = [[source] for source in sources]
    if house.scene.goal.type != "place_two":
        return singles
    return singles + [[one, other] for one in sources for other in sources if one[0] < other[0]]


def _execute(house: House, plan: list[_PlanStep]) -> list[str] | None:
    """Return the plan's commands with each `go` and `open` it needs, or None if it does not win."""
    done: list[str] = []
    for verb, names, place in plan:
        commands = [] if place in house.here else [Command("go", (place,))]
        if verb in ("take", "move") and house.is_closed(place):
            commands.append(Command("open", (place,)))
        for command in (*commands, Command(verb, names)):
            if refusal(house, command):
                return None
            house = apply(house, command)
            done.append(str(command))
            if is_won(house):
                return done
    return None


def _receptacles(house: House, kind: str) -> list[Name]:
    return [name for name, place in house.scene.receptacles.items() if place.kind == kind]


def _is_wanted(house: House, item: Name | None) -> bool:
    return item in house.scene.wanted


def _is_ready(house: House, item: Name) -> bool:
    if house.scene.goal.type not in TREATMENTS:
        return True
    trait, _, mark = TREATMENTS[house.scene.goal.type]
    return mark in house.marks[item] and trait in house.scene.items[item].traits


def _is_lit_lamp(house: House, name: Name) -> bool:
    item = house.scene.items[name]
    is_lamp = item.kind == house.scene.goal.target and "toggleable" in item.traits
    return is_lamp and "lit" in house.marks[name]


def _delivered_count(house: House) -> int:
    """Count the finished objects in the fullest target, since `place_two` needs both in one."""
    wanted, contents, most = house.scene.wanted, house.contents, 0
    for target in house.scene.targets:
        if (items := contents[target]) and not wanted.isdisjoint(items):
            most = max(most, sum(_is_ready(house, item) for item in wanted.intersection(items)))
    return most
