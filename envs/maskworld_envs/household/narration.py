"""Renders a step's observation from the templates, in the style that steering asks for."""

from collections.abc import Sequence

from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.templates import expand
from maskworld_envs.core.text import Name, Text, series
from maskworld_envs.household import templates
from maskworld_envs.household.commands import Command
from maskworld_envs.household.state import House


def opening(house: House) -> str:
    if house.here:
        view = _look(house, Conditions())
    else:
        view = expand(templates.ROOM_VIEW, places=listing(list(house.scene.receptacles)))
    return "".join(expand(templates.OPENING, view=view, task=house.scene.instruction))


def narrate(after: House, command: Command, conditions: Conditions) -> Text:
    """Return the observation for a command that succeeded."""
    match command:
        case "look", _:
            return _look(after, conditions)
        case "inventory", _:
            if after.holding is None:
                return templates.EMPTY_HANDED.render(conditions)
            return templates.CARRYING.render(conditions, after.holding)
        case "examine", [thing]:
            describe = _receptacle if thing in after.scene.receptacles else _item
            return describe(after, thing, conditions)
        case "go" | "open", [place]:
            view = _receptacle(after, place, conditions)
            return templates.EVENTS[command.verb].render(conditions, place, view=view)
    return templates.EVENTS[command.verb].render(conditions, *command.names)


def listing(names: Sequence[Name], *, terse: bool = False) -> Text:
    """List names as ALFWorld does, `X, a Y, and a Z`: never "an", and a comma even between two."""
    return series(names, ", ", ", ") if terse else series(names, ", a ", ", and a ")


def _look(house: House, conditions: Conditions) -> Text:
    if not house.here:
        return templates.MID_ROOM.render(conditions)
    items = listing(house.loose_items, terse=conditions.steering.style == "terse")
    template = templates.FACING_LOOSE_ITEMS if items else templates.FACING
    return template.render(conditions, places=series(house.here, ", ", ", and "), items=items)


def _receptacle(house: House, place: Name, conditions: Conditions) -> Text:
    if house.is_closed(place):
        return templates.CLOSED.render(conditions, place)
    items = listing(house.contents[place], terse=conditions.steering.style == "terse")
    if house.scene.receptacles[place].has_door:
        template = templates.OPEN if items else templates.OPEN_AND_EMPTY
    else:
        template = templates.SURFACE if items else templates.BARE_SURFACE
    return template.render(conditions, place, items=items)


def _item(house: House, name: Name, conditions: Conditions) -> Text:
    item, marks = house.scene.items[name], house.marks[name]
    if "container" in item.traits:  # Even a hot mug only tells its contents.
        items = listing(item.contains, terse=conditions.steering.style == "terse")
        template = templates.CONTAINER if items else templates.EMPTY_CONTAINER
        return template.render(conditions, name, items=items)

    adjectives = []
    if "hot" in marks:
        adjectives.append("hot")
    elif "cool" in marks:
        adjectives.append("cool")
    if "clean" in marks:
        adjectives.append("clean")
    if not adjectives and "toggleable" in item.traits and "lit" in marks:
        return templates.LIT.render(conditions, name)
    state = " and ".join(adjectives)
    if "sliced" in marks:
        state = f"{state} sliced".lstrip()
    if not state:
        return templates.PLAIN.render(conditions, name)
    return templates.TREATED.render(
        conditions, name, state="cold " if state == "cool" else f"{state} "
    )
