"""Builds the model's context: the action, and the prior state of the entities that it names.

Nothing here asks the rules. Which records appear depends on the action's words alone, so a refused
action looks just like one that works, apart from the facts that decide it.
"""

import re

from maskworld_envs.core.text import Name, Text, series
from maskworld_envs.household.commands import MAX_COMMAND_CHARS, NAME
from maskworld_envs.household.narration import listing
from maskworld_envs.household.rules import KNIVES, VERBS_OF_APPLIANCES
from maskworld_envs.household.state import House

_NAMES = re.compile(f"({NAME})")


def split_action(line: str) -> Text:
    """Split an action into phrases and `Name`s, after truncating it if it is overlong."""
    if len(line) > MAX_COMMAND_CHARS:
        line = line[:MAX_COMMAND_CHARS] + " …"
    pieces = _NAMES.split(line)
    return tuple(Name(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece)


def records(house: House, action: Text) -> tuple[Text, ...]:
    """Return one line each for the agent's hand, its location and the entities in the action."""
    named = [part for part in action if isinstance(part, Name)][:2]
    held = ("You hold ", house.holding) if house.holding else ("You hold nothing",)
    here = ("You are at ", *series(house.here, ", ", ", and "))
    if not named and house.loose_items:
        here += (" next to a ", *listing(house.loose_items))
    lines = [held, here if house.here else ("You are in the middle of the room",)]
    for name in named:
        if name in house.scene.items:
            lines += _item(house, name)
        elif name in house.scene.receptacles:
            lines.append(_receptacle(house, name, with_contents=len(named) == 1))
    return tuple(lines)


def _receptacle(house: House, name: Name, *, with_contents: bool) -> Text:
    place = house.scene.receptacles[name]
    door = "has no door"
    if place.has_door:
        door = "is closed" if house.is_closed(name) else "is open"
    if with_contents:
        return (name, f" {door}", *_contents(house.contents[name]))
    if place.kind in VERBS_OF_APPLIANCES:
        return (name, f" {door}", f", a {place.kind}")
    return (name, f" {door}")


def _item(house: House, name: Name) -> list[Text]:
    scene, item = house.scene, house.scene.items[name]
    line = [name, *(f", {word}" for word in (*item.traits, *sorted(house.marks[name])))]
    if item.kind in KNIVES:
        line.append(", a knife")
    related = {", in ": house.places_of(name)}
    if name == house.holding:
        fitting = (place for place in house.here if item.kind in scene.receptacles[place].accepts)
        related[", fits "] = tuple(fitting)
    elif "sliceable" in item.traits:
        spots = sorted(house.spots[name] & scene.receptacles_at.keys())
        related[", lies by "] = tuple(scene.receptacles_at[spot][0] for spot in spots)
    for relation, places in related.items():
        for place in places:
            line += (relation, place)
    if "container" in item.traits and name == house.holding:
        return [tuple(line), (name, " is a container", *_contents(item.contains))]
    return [tuple(line)]


def _contents(items: tuple[Name, ...]) -> Text:
    return (" and holds a ", *listing(items)) if items else (" and holds nothing",)
