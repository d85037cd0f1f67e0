"""Generates rooms and tasks from a seed."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable

from maskworld.wire import Split, Task
from maskworld_envs.household import catalog
from maskworld_envs.household.document import (
    Goal,
    ObjectEntry,
    ReceptacleEntry,
    Room,
    TaskType,
    kind_of,
)
from maskworld_envs.household.goals import is_won, solve
from maskworld_envs.household.rules import TREATMENTS
from maskworld_envs.household.state import build_house

_INSTRUCTIONS: dict[TaskType, tuple[str, str]] = {
    "place": ("put a {} in {}.", "put some {} on {}."),
    "examine": ("look at {} under the {}.", "examine the {} with the {}."),
    "clean": ("put a clean {} in {}.", "clean some {} and put it in {}."),
    "heat": ("put a hot {} in {}.", "heat some {} and put it in {}."),
    "cool": ("put a cool {} in {}.", "cool some {} and put it in {}."),
    "place_two": ("put two {} in {}.", "find two {} and put them in {}."),
}
_ROOMS_FOR: dict[TaskType, tuple[str, ...]] = {
    "place": tuple(catalog.ROOMS),
    "examine": ("bedroom", "bedroom", "livingroom"),
    "clean": ("kitchen", "kitchen", "bathroom"),
    "heat": ("kitchen",),
    "cool": ("kitchen",),
    "place_two": tuple(catalog.ROOMS),
}


_TEST_BUCKETS = 48  # Floor plans hash into 256 buckets, of which this many are for testing.


def generate(seed: int, split: Split, difficulty: float) -> Task:
    """Generate a solvable task.

    Harder tasks have larger rooms, more objects behind doors, and longer task types.
    """
    rng = random.Random(f"household/{split}/{seed}")
    easy, hard = 1.1 - difficulty, 0.1 + difficulty
    [task_type] = rng.choices(list(_INSTRUCTIONS), (1.5 * easy, easy, hard, hard, hard, hard))
    room_type = rng.choice(_ROOMS_FOR[task_type])
    while True:
        room = _furnish(rng, catalog.ROOMS[room_type], split, difficulty)
        if (goal := _pick_goal(rng, room, task_type)) is None:
            continue
        instruction = rng.choice(_INSTRUCTIONS[task_type]).format(goal.object, goal.target)
        house = build_house(room, goal, instruction)
        if not is_won(house) and (solution := solve(house)):
            return Task(
                id=f"{room_type}-{split}-{seed}-d{difficulty:g}",
                world="household",
                instruction=instruction,
                state=room.model_dump(exclude_defaults=True),
                goal=goal.model_dump(),
                solution=solution,
            )


def split_of(receptacles: Iterable[str]) -> Split:
    """Assign a floor plan to a split by its hash, so that no test room is seen in training."""
    digest = hashlib.sha256(",".join(sorted(receptacles)).encode()).digest()
    return "test" if digest[0] < _TEST_BUCKETS else "train"


def _furnish(rng: random.Random, plan: catalog.RoomPlan, split: Split, difficulty: float) -> Room:
    names = _sample_names(rng, plan.receptacles, difficulty)
    while split_of(names) != split:
        names = _sample_names(rng, plan.receptacles, difficulty)

    receptacles: list[ReceptacleEntry] = []
    for name in names:
        kind = kind_of(name)
        # Stacked cupboards are reached from one spot.
        stacked = receptacles and rng.random() < (0.2 if kind in catalog.DOORS else 0.04)
        receptacles.append(
            ReceptacleEntry(
                name=name,
                location=rng.choice(receptacles[-6:]).location if stacked else len(receptacles) + 1,
                door="closed" if rng.random() < catalog.DOORS.get(kind, 0) else None,
            )
        )

    counts = Counter(map(kind_of, names))
    weights = {
        entry.name: rng.uniform(0.3, 1.7)
        * _placement_weight(entry, difficulty)
        / counts[kind_of(entry.name)] ** 0.7  # Twenty drawers must not get most of the objects.
        for entry in receptacles
    }
    objects = [_place(rng, name, weights) for name in _sample_names(rng, plan.objects, difficulty)]
    kinds = {kind_of(entry.name) for entry in objects}
    accepts = {kind: [k for k in catalog.ACCEPTS[kind] if k in kinds] for kind in counts}
    return Room(receptacles=receptacles, objects=objects, accepts=accepts)


def _placement_weight(receptacle: ReceptacleEntry, difficulty: float) -> float:
    """Weight surfaces highest, and receptacles with doors higher as the difficulty rises."""
    if kind_of(receptacle.name) in catalog.SURFACES:
        return 3
    return 0.1 + 1.8 * difficulty if receptacle.door else 1


def _sample_names(
    rng: random.Random, frequencies: Iterable[catalog.Frequency], difficulty: float
) -> list[str]:
    """Sample how many of each kind the room has, and return their numbered names."""
    skew = 6 * 0.09**difficulty  # 1.8 in the middle, which gives the real games' sizes.
    return [
        f"{frequency.kind} {number + 1}"
        for frequency in frequencies
        if rng.random() < frequency.chance
        for number in range(1 + int(frequency.max_count * rng.random() ** skew))
    ]


def _place(rng: random.Random, name: str, weights: dict[str, float]) -> ObjectEntry:
    kind = kind_of(name)
    homes = [place for place in weights if kind in catalog.ACCEPTS[kind_of(place)]]
    homes = homes or [place for place in weights if kind_of(place) in catalog.SURFACES]
    listings = 2 if rng.random() < 0.015 else 1  # As in the real games, a few are listed twice.
    inside = rng.choices(homes, [weights[home] for home in homes], k=listings) if homes else []
    return ObjectEntry(name=name, inside=sorted(set(inside)), traits=catalog.traits_of(kind))


def _pick_goal(rng: random.Random, room: Room, task_type: TaskType) -> Goal | None:
    trait = TREATMENTS[task_type][0] if task_type in TREATMENTS else "pickupable"
    counts = Counter(kind_of(entry.name) for entry in room.objects if trait in entry.traits)
    needed = 2 if task_type == "place_two" else 1
    kinds = [kind for kind, count in counts.items() if count >= needed]
    if task_type == "examine":
        pairs = [(kind, "desklamp") for kind in kinds]
    else:
        pairs = [(k, target) for target, fits in room.accepts.items() for k in kinds if k in fits]
    if not pairs:
        return None
    kind, target = rng.choice(pairs)
    return Goal(type=task_type, object=kind, target=target)
