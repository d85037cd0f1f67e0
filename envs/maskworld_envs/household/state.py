"""Holds the household's state: a `Scene` that is fixed for a task, and a `House` for each step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

from maskworld_envs.core.text import Name
from maskworld_envs.household.document import Goal, Mark, Room, Trait, kind_of


class Receptacle(NamedTuple):
    kind: str
    location: int
    has_door: bool
    accepts: frozenset[str]


class Item(NamedTuple):
    kind: str
    traits: tuple[Trait, ...]
    contains: tuple[Name, ...]


@dataclass(frozen=True)
class Scene:
    """A scene holds the parts of a task that no action changes."""

    instruction: str
    goal: Goal
    receptacles: Mapping[Name, Receptacle]
    items: Mapping[Name, Item]
    receptacles_at: Mapping[int, tuple[Name, ...]]

    @cached_property
    def targets(self) -> list[Name]:
        """Return the receptacles of the goal's target kind."""
        return [name for name, place in self.receptacles.items() if place.kind == self.goal.target]

    @cached_property
    def wanted(self) -> frozenset[Name]:
        """Return the objects of the kind that the goal names."""
        return frozenset(name for name, item in self.items.items() if item.kind == self.goal.object)

    @cached_property
    def sliceable(self) -> list[Name]:
        return [name for name, item in self.items.items() if "sliceable" in item.traits]

    @cached_property
    def routes(self) -> list[tuple[str, int]]:
        """Return each `go to` command and its destination. All steps' `info` share the strings."""
        return sorted((f"go to {name}", place.location) for name, place in self.receptacles.items())


class House(NamedTuple):
    """A house is the immutable state of an episode at one step."""

    scene: Scene
    location: int
    holding: Name | None
    contents: Mapping[Name, tuple[Name, ...]]
    """An item can be listed in several receptacles; taking it from one leaves the others."""
    spots: Mapping[Name, frozenset[int]]
    """These are each item's locations, for `slice` and `look`. They may differ from `contents`."""
    opened: frozenset[Name]
    marks: Mapping[Name, frozenset[Mark]]
    removals: frozenset[tuple[Name, Name]] = frozenset()
    """Each (item, receptacle) pair says that the item was taken from there, and not put back."""

    @property
    def here(self) -> tuple[Name, ...]:
        """Return the receptacles at the agent's location."""
        return self.scene.receptacles_at.get(self.location, ())

    @property
    def loose_items(self) -> tuple[Name, ...]:
        """Return what `look` sees "next to it": items that lie here, once per removal here."""
        here = self.here
        loose_items = [
            item
            for item, place in self.removals
            if place in here and self.location in self.spots[item]
        ]
        return tuple(sorted(loose_items, key=_listing_key))

    def is_closed(self, place: Name) -> bool:
        return self.scene.receptacles[place].has_door and place not in self.opened

    def places_of(self, item: Name) -> tuple[Name, ...]:
        return tuple(place for place, items in self.contents.items() if item in items)


def in_listing_order(names: Iterable[str]) -> tuple[Name, ...]:
    return tuple(map(Name, sorted(set(names), key=_listing_key)))


def _listing_key(name: str) -> tuple[str, int]:
    """Sort as ALFWorld does: by kind ascending, then by number descending."""
    kind, _, number = name.partition(" ")
    return kind, -int(number)


def build_house(room: Room, goal: Goal, instruction: str) -> House:
    accepts = {kind: frozenset(kinds) for kind, kinds in room.accepts.items()}
    entries = {entry.name: entry for entry in room.receptacles}
    receptacles: dict[Name, Receptacle] = {}
    receptacles_at: dict[int, tuple[Name, ...]] = {}
    for name in in_listing_order(entries):
        entry = entries[name]
        kind = entry.kind or kind_of(name)
        receptacles[name] = Receptacle(
            kind, entry.location, entry.door is not None, accepts.get(kind, frozenset())
        )
        receptacles_at[entry.location] = (*receptacles_at.get(entry.location, ()), name)

    items: dict[Name, Item] = {}
    contents: dict[Name, tuple[Name, ...]] = dict.fromkeys(receptacles, ())
    spots: dict[Name, frozenset[int]] = {}
    marks: dict[Name, frozenset[Mark]] = {}
    objects = {entry.name: entry for entry in room.objects}
    for name in in_listing_order(objects):
        item = objects[name]
        traits = tuple(trait for trait in _TRAITS if trait in item.traits)
        items[name] = Item(item.kind or kind_of(name), traits, in_listing_order(item.contains))
        for place in set(item.inside):
            contents[Name(place)] += (name,)
        implied = [entries[place].location for place in item.inside]
        spots[name] = frozenset(implied if item.locations is None else item.locations)
        marks[name] = frozenset(item.marks)

    scene = Scene(instruction, goal, receptacles, items, receptacles_at)
    opened = frozenset(Name(entry.name) for entry in room.receptacles if entry.door == "open")
    return House(scene, room.start, None, contents, spots, opened, marks)


_TRAITS: tuple[Trait, ...] = get_args(Trait)
