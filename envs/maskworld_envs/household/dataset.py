"""Generates the small model's training steps, with domain randomization and hard negatives.

Rooms are randomized so that the model has to read its context: any object may be hot, and any
surface may carry fifty objects. Most invalid actions differ from a valid one by a single fact.
"""

import random
import string
from collections.abc import Iterable, Iterator
from typing import get_args

from maskworld_envs.core.text import Name
from maskworld_envs.household.commands import FORMS, PLACE_VERBS, Command
from maskworld_envs.household.document import Goal, Mark, ObjectEntry, Room, Trait, kind_of
from maskworld_envs.household.generator import generate
from maskworld_envs.household.rules import (
    KNIVES,
    TREATMENTS,
    apply,
    refusal,
)
from maskworld_envs.household.state import House, build_house
from maskworld_envs.household.walks import commands_by_verb

_STEPS_PER_ROOM = 48
_VERB_WEIGHTS = {"go": 6.0, "examine": 3.0, "take": 2.0, "open": 2.0, "inventory": 0.3, "look": 0.7}
_OBJECT_COMMAND_WEIGHT = 5
_APPLIANCES = [appliance for _, appliance, _ in TREATMENTS.values()]
_FILLER_WORDS = (
    "the a to in on in/on with from and now please up at put pick drop turn go take look open move "
    "use examine think: Action: Go Take Look Inventory inventory help . ! ,"
)


def sample_steps(seed: int) -> Iterator[tuple[House, str]]:
    """Yield (state, action) pairs from one randomized training room."""
    rng = random.Random(f"practice/{seed}")  # Another prefix would change the training data.
    task = generate(seed, "train", rng.random())
    room = _randomize(rng, Room.model_validate(task.state))
    house = build_house(room, Goal.model_validate(task.goal), task.instruction)
    for _ in range(_STEPS_PER_ROOM):
        if rng.random() < 0.2:
            house = _teleport(rng, house)
        command = _sample_admissible(rng, house)
        if rng.random() < 0.4:
            house, command = _stage_rare_command(rng, house)
        roll = rng.random()
        if roll < 0.16:
            yield house, str(_near_miss(rng, house, command))
        elif roll < 0.26:
            yield _break_precondition(rng, house, command), str(command)
        elif roll < 0.32:
            yield house, _corrupt(rng, str(command))
        else:
            yield house, str(command)
            house = house if refusal(house, command) else apply(house, command)


def _randomize(rng: random.Random, room: Room) -> Room:
    """Perturb the room's layout, doors and traits beyond what generated tasks contain."""
    names = [entry.name for entry in room.receptacles]
    locations = [entry.location for entry in room.receptacles]
    share_location = rng.choice((0, 0, 0.15, 0.3))
    receptacles = [
        entry.model_copy(
            update={
                "location": locations[0] if rng.random() < share_location else entry.location,
                "kind": rng.choice(_APPLIANCES) if rng.random() < 0.08 else None,
                "door": rng.choice(("open", "closed", None)) if rng.random() < 0.3 else entry.door,
            }
        )
        for entry in room.receptacles
    ]
    crowded = rng.sample(names, rng.randint(1, 3))
    crowding = rng.choice((0, 0, 0.5, 0.9))

    def randomized(entry: ObjectEntry) -> ObjectEntry:
        inside = [rng.choice(crowded)] if rng.random() < crowding else entry.inside
        traits = [t for t in get_args(Trait) if (t in entry.traits) != (rng.random() < 0.05)]
        others = rng.sample(room.objects, min(len(room.objects), rng.choice((0, 0, 1, 1, 2, 4))))
        return entry.model_copy(
            update={
                "inside": inside + rng.sample(names, rng.choices((0, 1, 2), (20, 2, 1))[0]),
                "locations": [rng.choice(locations)] if rng.random() < 0.15 else None,
                "traits": traits,
                "marks": _random_marks(rng),
                "contains": [other.name for other in others],
                "kind": rng.choice(KNIVES) if rng.random() < 0.05 else None,
            }
        )

    objects = list(map(randomized, room.objects))
    return room.model_copy(update={"receptacles": receptacles, "objects": objects})


def _random_marks(rng: random.Random) -> list[Mark]:
    choices: list[list[Mark]] = [["hot", "cool"], ["clean"], ["sliced"], ["lit"]]
    chance = rng.choice((0, 0.5, 0.5))
    return [rng.choice(marks) for marks in choices if rng.random() < chance]


def _teleport(rng: random.Random, house: House) -> House:
    """Move the agent to a receptacle, weighted by its object count, and maybe fill its hand."""
    places = [
        house.scene.receptacles[name] for name, items in house.contents.items() for _ in items
    ]
    location = rng.choice(places).location if places and rng.random() < 0.9 else 0
    held = rng.choice(list(house.scene.items)) if rng.random() < 0.5 else None
    return _with_item_in_hand(rng, house._replace(location=location), held)


def _with_item_in_hand(rng: random.Random, house: House, held: Name | None) -> House:
    """Put `held` in the agent's hand, and usually remove it from its receptacles."""
    contents = house.contents
    if rng.random() < 0.85:
        contents = {name: tuple(i for i in items if i != held) for name, items in contents.items()}
    return house._replace(holding=held, contents=contents)


def _stage_rare_command(rng: random.Random, house: House) -> tuple[House, Command]:
    """Set up the state for a command that a random walk seldom reaches. It may still fail."""
    scene = house.scene

    def mostly(suitable: list[Name], others: Iterable[Name]) -> Name:
        return rng.choice(suitable if suitable and rng.random() < 0.85 else list(others))

    def item_with(trait: Trait) -> Name:
        return mostly([n for n, item in scene.items.items() if trait in item.traits], scene.items)

    def at(place: Name, held: Name | None) -> House:
        opened = house.opened | {place} if rng.random() < 0.6 else house.opened
        moved = house._replace(location=scene.receptacles[place].location, opened=opened)
        return _with_item_in_hand(rng, moved, held)

    verb = rng.choice([*TREATMENTS, "take", "take", "move", "move", "slice", "examine", "look"])
    if verb in TREATMENTS:
        trait, kind, _ = TREATMENTS[verb]
        item = item_with(trait)
        place = mostly([n for n, r in scene.receptacles.items() if r.kind == kind], house.contents)
        return at(place, item), Command(verb, (item, place))
    item = item_with("sliceable" if verb == "slice" else "pickupable")
    place = mostly(list(house.places_of(item)), house.contents)
    match verb:
        case "take":
            return at(place, None), Command(verb, (item, place))
        case "move":
            return at(place, item), Command(verb, (item, place))
        case "examine":
            return at(place, item), Command(verb, (item,))
        case "slice":
            knife = mostly([n for n, i in scene.items.items() if i.kind in KNIVES], scene.items)
            return at(place, knife), Command(verb, (item, knife))
    house = at(place, house.holding)
    removals = {
        (item, rng.choice(house.here)) for item in house.contents[place][: rng.randrange(4)]
    }
    return house._replace(removals=frozenset(removals)), Command("look")


def _sample_admissible(rng: random.Random, house: House) -> Command:
    by_verb = commands_by_verb(house)
    [verb] = rng.choices(list(by_verb), [_VERB_WEIGHTS.get(v, 1.5) for v in by_verb])
    commands = by_verb[verb]
    return rng.choices(commands, [_sampling_weight(house, command) for command in commands])[0]


def _sampling_weight(house: House, command: Command) -> int:
    """Favour commands on objects and on full receptacles, which teach more than bare shelves."""
    if not command.names:
        return 1
    if command.names[0] in house.contents:
        return 1 + len(house.contents[command.names[0]])
    return _OBJECT_COMMAND_WEIGHT


def _near_miss(rng: random.Random, house: House, command: Command) -> Command:
    """Return a plausible command over nearby names. The rules label it, so it may be valid."""
    scene = house.scene
    near_items = [item for place in house.here for item in house.contents[place]]
    held = [house.holding] if house.holding else []

    def pick(*weighted_pools: tuple[list[Name], int]) -> Name:
        pools = [pool for pool, weight in weighted_pools if pool for _ in range(weight)]
        name = rng.choice(rng.choice(pools))
        if rng.random() < 0.05:
            return Name(f"{kind_of(name)} {rng.randint(1, 30)}")
        return name

    def place() -> Name:
        return pick((list(house.here), 4), (list(scene.receptacles), 1))

    def item(prefer: list[Name]) -> Name:
        return pick((prefer, 5), (near_items, 1), (held, 1), (list(scene.items), 1))

    verb = rng.choice([*(v for v, form in FORMS.items() if "{}" in form), "take", "take", "move"])
    # Every verb's names are drawn, used or not: skipping a draw would change what a seed gives.
    names_by_verb = {
        "examine": [rng.choice((place(), item(held), item(near_items)))],
        "use": [item(near_items)],
        "take": [item(near_items), place()],
        "slice": [item(near_items), item(held)],
    }
    an_item, a_place = item(held), place()
    if verb in names_by_verb:
        names = names_by_verb[verb]
    elif verb in PLACE_VERBS:
        names = [a_place]
    else:
        names = [an_item, a_place]
    if rng.random() < 0.4 and command.names:
        verb, names = command.verb, list(command.names)
        index = rng.randrange(len(names))
        names[index] = place() if names[index] in scene.receptacles else item(near_items)
    if rng.random() < 0.08:
        names[rng.randrange(len(names))] = rng.choice((place(), item(held)))
    return Command(verb, tuple(names))


def _break_precondition(rng: random.Random, house: House, command: Command) -> House:
    """Change one fact so that `command` fails. If no such change works, return `house`."""
    scene = house.scene
    elsewhere = {
        name: () if name in house.here else items for name, items in house.contents.items()
    }
    variants = [
        house._replace(contents=elsewhere),
        house._replace(location=rng.choice(list(scene.receptacles.values())).location),
        house._replace(holding=None),
        house._replace(holding=rng.choice(list(scene.items))),
        house._replace(opened=house.opened ^ (set(command.names) & set(scene.receptacles))),
    ]
    return rng.choice([other for other in variants if refusal(other, command)] or [house])


def _corrupt(rng: random.Random, line: str) -> str:
    """Delete, insert, replace or capitalize words, as a policy's typos and chatter would."""

    def filler_word() -> str:
        junk = "".join(rng.choices(string.printable[:94], k=rng.randint(1, 7)))
        return rng.choice(
            [*_FILLER_WORDS.split(), *[junk] * 4, *["".join(filter(str.isalpha, junk))] * 8]
        )

    words = line.split()
    if rng.random() < 0.08:  # This imitates a policy that thinks aloud.
        return " ".join([*(filler_word() for _ in range(rng.randint(1, 20))), line])
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, filler = rng.randrange(len(words) or 1), filler_word()
        words = rng.choice(
            (
                [*words[:at], *words[at + 1 :]],
                [*words[:at], filler, *words[at:]],
                [*words[:at], filler, *words[at + 1 :]],
                [*words[:at], "", *words[at:]],
                [*words, filler],
                words[:at],
                [word.capitalize() if i == at else word for i, word in enumerate(words)],
                " ".join(words).replace("move ", "put ").replace(" to ", " in/on ").split(),
                f"{' '.join(words)}.".split(),
            )
        )
    return " ".join(words)
