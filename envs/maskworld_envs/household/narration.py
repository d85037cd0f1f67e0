"""What the rules say about a step, in the style that steering asks for."""

from collections.abc import Sequence

from maskworld_envs.household import phrasebook
from maskworld_envs.household.commands import Command
from maskworld_envs.household.state import House
from maskworld_envs.phrasing import expand
from maskworld_envs.steering import Conditions
from maskworld_envs.text import Name, Text, series


def opening(house: House) -> str:
    if house.here:
        view = _look(house, Conditions())
    else:
        view = expand(phrasebook.ROOM_VIEW, places=listing(list(house.scene.receptacles)))
    return "".join(expand(phrasebook.OPENING, view=view, task=house.scene.instruction))


def narrate(after: House, command: Command, conditions: Conditions) -> Text:
    """The observation of a command that worked."""
    match command:
        case "look", _:
            return _look(after, conditions)
        case "inventory", _:
            if after.holding is None:
                return phrasebook.EMPTY_HANDED.say(conditions)
            return phrasebook.CARRYING.say(conditions, after.holding)
        case "examine", [thing]:
            describe = _receptacle if thing in after.scene.receptacles else _item
            return describe(after, thing, conditions)
        case "go" | "open", [place]:
            view = _receptacle(after, place, conditions)
            return phrasebook.EVENTS[command.verb].say(conditions, place, view=view)
    return phrasebook.EVENTS[command.verb].say(conditions, *command.names)


def listing(names: Sequence[Name], *, terse: bool = False) -> Text:
    """`X, a Y, and a Z`: always "a", and a comma even between two."""
    return series(names, ", ", ", ") if terse else series(names, ", a ", ", and a ")


def _look(house: House, conditions: Conditions) -> Text:
    if not house.here:
        return phrasebook.MID_ROOM.say(conditions)
    items = listing(house.strays, terse=conditions.steering.style == "terse")
    phrasing = phrasebook.FACING_STRAYS if items else phrasebook.FACING
    return phrasing.say(conditions, places=series(house.here, ", ", ", and "), items=items)


def _receptacle(house: House, place: Name, conditions: Conditions) -> Text:
    if house.is_closed(place):
        return phrasebook.CLOSED.say(conditions, place)
    items = listing(house.contents[place], terse=conditions.steering.style == "terse")
    if house.scene.receptacles[place].has_door:
        phrasing = phrasebook.OPEN if items else phrasebook.OPEN_AND_EMPTY
    else:
        phrasing = phrasebook.SURFACE if items else phrasebook.BARE_SURFACE
    return phrasing.say(conditions, place, items=items)


def _item(house: House, name: Name, conditions: Conditions) -> Text:
    item, marks = house.scene.items[name], house.marks[name]
    if "container" in item.traits:  # Even a hot mug only tells its contents.
        items = listing(item.contains, terse=conditions.steering.style == "terse")
        phrasing = phrasebook.CONTAINER if items else phrasebook.EMPTY_CONTAINER
        return phrasing.say(conditions, name, items=items)

    adjectives = ["hot"] if "hot" in marks else ["cool"] if "cool" in marks else []
    adjectives += ["clean"] if "clean" in marks else []
    if not adjectives and "toggleable" in item.traits and "lit" in marks:
        return phrasebook.LIT.say(conditions, name)
    state = " ".join(filter(None, (" and ".join(adjectives), "sliced" * ("sliced" in marks))))
    if not state:
        return phrasebook.PLAIN.say(conditions, name)
    return phrasebook.TREATED.say(
        conditions, name, state="cold " if state == "cool" else f"{state} "
    )
