"""Plans from any state with full knowledge of the room, as DAgger's expert must."""

import heapq
import itertools
from collections.abc import Iterable

from maskworld_envs.core.text import Name
from maskworld_envs.household.commands import Command
from maskworld_envs.household.goals import is_won
from maskworld_envs.household.rules import TREATMENTS, apply, refusal
from maskworld_envs.household.state import House

MAX_MACROS = 5  # Put down a wrong object, then fetch and deliver two right ones.
MAX_BRANCHING = 3

_Macro = tuple[Command, Name]
"""A macro action is a command, and the receptacle to go to first."""


def expert_plan(house: House) -> list[str]:
    """Find a winning plan by uniform-cost search over macros. It is empty if won or hopeless.

    The plan is the shortest one found, so following its first command never leads in a circle.
    """
    tiebreak = itertools.count()
    frontier: list[tuple[int, int, int, House, list[Command]]] = [(0, 0, 0, house, [])]
    while frontier:
        _, _, depth, house, plan = heapq.heappop(frontier)
        if is_won(house):
            return list(map(str, plan))
        if depth == MAX_MACROS:
            continue
        for macro in _macros(house):
            if outcome := _expand(house, macro):
                after, longer = outcome[0], plan + outcome[1]
                heapq.heappush(frontier, (len(longer), next(tiebreak), depth + 1, after, longer))
    return []


def _macros(house: House) -> list[_Macro]:
    """Return the macro actions that are worth trying in this state."""
    scene, goal, held = house.scene, house.scene.goal, house.holding
    if held is None:
        takes = [
            (Command("take", (item, place)), place)
            for place, items in house.contents.items()
            for item in items
            if _is_useful(house, item)
        ]
        return _nearest(house, takes)

    accepting = [
        name for name, r in scene.receptacles.items() if scene.items[held].kind in r.accepts
    ]
    moves = [(Command("move", (held, place)), place) for place in accepting]
    if not _is_useful(house, held):
        return _nearest(house, moves)[:1]
    if goal.type == "examine":
        lamps = [name for name, item in scene.items.items() if item.kind == goal.target]
        uses = [(Command("use", (lamp,)), at) for lamp in lamps for at in house.places_of(lamp)]
        return _nearest(house, uses)
    if goal.type in TREATMENTS:
        _, appliance, mark = TREATMENTS[goal.type]
        if mark not in house.marks[held]:
            places = [name for name, r in scene.receptacles.items() if r.kind == appliance]
            return _nearest(house, [(Command(goal.type, (held, at)), at) for at in places])
    deliveries = [move for move in moves if move[1] in scene.targets]
    begun = [move for move in deliveries if not scene.wanted.isdisjoint(house.contents[move[1]])]
    return list(dict.fromkeys(_nearest(house, begun)[:1] + _nearest(house, deliveries)))


def _is_useful(house: House, item: Name) -> bool:
    goal, traits = house.scene.goal, house.scene.items[item].traits
    can_be_treated = goal.type not in TREATMENTS or TREATMENTS[goal.type][0] in traits
    return item in house.scene.wanted and "pickupable" in traits and can_be_treated


def _nearest(house: House, macros: Iterable[_Macro]) -> list[_Macro]:
    def distance(macro: _Macro) -> tuple[bool, bool]:
        return macro[1] not in house.here, house.is_closed(macro[1])

    return sorted(macros, key=distance)[:MAX_BRANCHING]


def _expand(house: House, macro: _Macro) -> tuple[House, list[Command]] | None:
    """Run the macro, stopping at a win. Return the state and commands, or None on a refusal."""
    last, place = macro
    needed = [] if place in house.here else [Command("go", (place,))]
    if last.verb in ("take", "move") and house.is_closed(place):
        needed.append(Command("open", (place,)))
    taken = []
    for command in (*needed, last):
        if refusal(house, command):
            return None
        house = apply(house, command)
        taken.append(command)
        if is_won(house):
            break
    return house, taken
