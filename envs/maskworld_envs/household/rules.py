"""Implements ALFWorld's dynamics: the preconditions and effects of each command."""

from maskworld_envs.core.text import Name
from maskworld_envs.household.commands import Command
from maskworld_envs.household.document import Mark, Trait
from maskworld_envs.household.state import House, in_listing_order

KNIVES = ("knife", "butterknife")

TREATMENTS: dict[str, tuple[Trait, str, Mark]] = {
    # verb: the item's trait, the appliance, the resulting mark
    "clean": ("cleanable", "sinkbasin", "clean"),
    "heat": ("heatable", "microwave", "hot"),
    "cool": ("coolable", "fridge", "cool"),
}
VERBS_OF_APPLIANCES = {appliance: verb for verb, (_, appliance, _) in TREATMENTS.items()}
_CANCELS: dict[Mark, Mark] = {"hot": "cool", "cool": "hot"}


def refusal(house: House, command: Command) -> str | None:
    """Return the reason why `command` does nothing in this state, or None if it works."""
    scene = house.scene
    for name in command.names:
        if name not in scene.receptacles and name not in scene.items:
            return f"there is no {name} in this room"

    match command:
        case "go", [place]:
            if place not in scene.receptacles:
                return f"{place} is not a receptacle"
            return f"you are already at {place}" if place in house.here else None
        case "open" | "close", [place]:
            return _away(house, place) or _door_refusal(house, place, command.verb)
        case "examine", [thing]:
            return _away(house, thing) if thing in scene.receptacles else _not_held(house, thing)
        case "use", [item]:
            near = any(item in house.contents[place] for place in house.here)
            return _lacks(house, item, "toggleable") or _unless(near, f"{item} is not here")
        case "take", [item, place]:
            return (
                _out_of_reach(house, place)
                or _unless(item in house.contents[place], f"{item} is not in or on {place}")
                or _lacks(house, item, "pickupable")
                or _unless(house.holding is None, f"you are already holding {house.holding}")
            )
        case "move", [item, place]:
            if reason := _not_held(house, item) or _out_of_reach(house, place):
                return reason
            fits = scene.items[item].kind in scene.receptacles[place].accepts
            return _unless(fits, f"{place} cannot hold {item}")
        case "clean" | "heat" | "cool", [item, place]:
            trait, appliance, _ = TREATMENTS[command.verb]
            return (  # The appliance's door may be closed.
                _not_held(house, item)
                or _away(house, place)
                or _unless(scene.receptacles[place].kind == appliance, f"that takes a {appliance}")
                or _lacks(house, item, trait)
            )
        case "slice", [item, knife]:
            return (
                _not_held(house, knife)
                or _unless(scene.items[knife].kind in KNIVES, f"{knife} is not a knife")
                or _lacks(house, item, "sliceable")
                or _unless(house.location in house.spots[item], f"{item} is not here")
            )
    return None


def apply(house: House, command: Command) -> House:
    """Return the next state. Call this only if `refusal` returned None."""
    match command:
        case "go", [place]:
            return house._replace(location=house.scene.receptacles[place].location)
        case "open" | "close", [place]:
            return house._replace(opened=house.opened ^ {place})
        case "take", [item, place]:
            left = tuple(other for other in house.contents[place] if other != item)
            return house._replace(
                holding=item,
                contents={**house.contents, place: left},
                spots={**house.spots, item: house.spots[item] - {house.location}},
                removals=house.removals | {(item, place)},
            )
        case "move", [item, place]:
            listed = in_listing_order((*house.contents[place], item))
            return house._replace(
                holding=None,
                contents={**house.contents, place: listed},
                spots={**house.spots, item: house.spots[item] | {house.location}},
                removals=house.removals - {(item, place)},
            )
        case "clean" | "heat" | "cool", [item, _]:
            return _marked(house, item, TREATMENTS[command.verb][2])
        case "slice", [item, _]:
            return _marked(house, item, "sliced")
        case "use", [item]:  # A lamp never goes off again.
            return _marked(house, item, "lit")
    return house


def admissible_commands(house: House) -> list[str]:
    """Return every command that works in this state, in alphabetical order."""
    scene, held, here = house.scene, house.holding, house.here
    commands = ["help", "inventory", "look"]
    for place in here:
        closed = house.is_closed(place)
        commands.append(f"examine {place}")
        if scene.receptacles[place].has_door:
            commands.append(f"{'open' if closed else 'close'} {place}")
        for item in house.contents[place]:
            traits = scene.items[item].traits
            if "toggleable" in traits:
                commands.append(f"use {item}")
            if held is None and not closed and "pickupable" in traits:
                commands.append(f"take {item} from {place}")
    if held is not None:
        commands.append(f"examine {held}")
        tries = [Command("move", (held, place)) for place in here]
        tries += [
            Command(verb, (held, place))
            for place in here
            if (verb := VERBS_OF_APPLIANCES.get(scene.receptacles[place].kind))
        ]
        if scene.items[held].kind in KNIVES:
            tries += [Command("slice", (item, held)) for item in scene.sliceable]
        commands += [str(command) for command in tries if refusal(house, command) is None]
    location = house.location
    routes = [command for command, destination in scene.routes if destination != location]
    return sorted([*routes, *set(commands)])


def _marked(house: House, item: Name, mark: Mark) -> House:
    marks = house.marks[item] - {_CANCELS.get(mark)} | {mark}
    return house._replace(marks={**house.marks, item: marks})


def _unless(holds: bool, reason: str) -> str | None:
    """Return `reason` unless the precondition holds."""
    return None if holds else reason


def _away(house: House, place: Name) -> str | None:
    return _unless(place in house.here, f"you are not at {place}")


def _out_of_reach(house: House, place: Name) -> str | None:
    return _away(house, place) or _unless(not house.is_closed(place), f"{place} is closed")


def _not_held(house: House, item: Name) -> str | None:
    return _unless(house.holding == item, f"you are not holding {item}")


def _lacks(house: House, name: Name, trait: Trait) -> str | None:
    item = house.scene.items.get(name)
    return _unless(item is not None and trait in item.traits, f"{name} is not {trait}")


def _door_refusal(house: House, place: Name, verb: str) -> str | None:
    if not house.scene.receptacles[place].has_door:
        return f"{place} does not open or close"
    closed = house.is_closed(place)
    return _unless(
        closed == (verb == "open"), f"{place} is already {'closed' if closed else 'open'}"
    )
