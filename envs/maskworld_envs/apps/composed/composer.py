"""Makes a task of a structure: it writes the records, states the goal, and plays the solution.

Each condition of the instruction decides about some subject, so a policy that ignores one loses.
"""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from maskworld.wire import Split, Task
from maskworld_envs.apps.composed.parts import FILTERS, SOURCES, TEXTS, TOPICS
from maskworld_envs.apps.composed.structure import Structure
from maskworld_envs.apps.composed.views import Agent, Entry, Key, Row, Scene, Terms
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.state import ToolGoal
from maskworld_envs.tools.tasks import rows_of

_MORE_PEOPLE = 16
_AMPLE_MONEY = 2000
_DECOYS = 2
"""This many subjects miss being targets in each way."""
_MIN_TARGETS, _MAX_TARGETS = 4, 20
_MAX_WORK = 30
"""At difficulty 1, the calls that grow with the entries add up to about this many.

With the logins and the pages, a solution then fits into an episode's default 50 steps.
"""


class Composed(NamedTuple):
    task: Task
    structure: Structure
    terms: Terms


def is_composed(seed: int, split: Split, difficulty: float) -> bool:
    """Whether a seed's task is composed. None is up to difficulty 0.5, and all are at 1."""
    share = 2 * round(difficulty, 2) - 1  # The spec rounds too, when it decides on the accounts.
    return random.Random(f"apps/is composed/{split}/{seed}").random() < share


def compose(world: ToolWorld, seed: int, split: Split, difficulty: float) -> Composed:
    """Make a seed's task, and play it as an agent would to find its solution."""
    task, structure, terms = compose_without_solution(world, seed, split, difficulty)
    episode = Episode(world, task)
    agent = Agent(episode.step, terms)
    structure.finish(agent, structure.targets(agent))
    if not world.success(episode.state):
        raise RuntimeError(f"the solution of {task.id} loses: {world.failed_checks(episode.state)}")
    return Composed(task.model_copy(update={"solution": agent.actions}), structure, terms)


def compose_without_solution(
    world: ToolWorld, seed: int, split: Split, difficulty: float
) -> Composed:
    rng = random.Random(f"apps/composed/{split}/{seed}")
    structure = Structure.draw(rng, split)
    state = world.tasks.sample_state(rng, difficulty)
    records = rows_of(state)
    _add_people(world, records, rng)
    scene = Scene(records, _draw_terms(structure, records, rng), rng)
    targets = _write_sources(scene, structure, _target_count(structure, difficulty, rng))
    task = Task(
        id=f"composed_{structure.action}-{split}-{seed}-d{difficulty:g}",
        world=world.name,
        instruction=structure.instruction(scene.terms, rng),
        state={"seed": state.seed, "records": records},
        goal=_goal(scene, structure, targets).model_dump(exclude_defaults=True),
    )
    return Composed(task, structure, scene.terms)


class Episode:
    """An episode of a task under the world's rules."""

    def __init__(self, world: ToolWorld, task: Task) -> None:
        self._world, self.state = world, world.start(task)

    def step(self, action: str) -> str:
        turn = self._world.prepare(self.state, action, Conditions(has_model=False))
        self.state = turn.after
        return turn.rules_text


def _add_people(world: ToolWorld, records: dict[str, list[Row]], rng: random.Random) -> None:
    """Add enough contacts for a second page, and enough money for any task."""
    names = world.spec.constants
    taken = {row["name"].split()[0] for row in (*records["profiles"], *records["people"])}
    for first in rng.sample([n for n in names["FIRST_NAMES"] if n not in taken], _MORE_PEOPLE):
        last, relationship = rng.choice(names["LAST_NAMES"]), rng.choice(names["RELATIONSHIPS"])
        email = f"{first}.{last}@example.com".lower()
        records["people"].append(
            {"email": email, "name": f"{first} {last}", "relationship": relationship}
        )
        records["wallets"].append({"owner": email, "balance": 0})
    for wallet in records["wallets"]:
        wallet["balance"] = round(wallet["balance"] + _AMPLE_MONEY, 2)
    for card in records["cards"]:
        card["available"] += _AMPLE_MONEY


def _draw_terms(structure: Structure, records: dict[str, list[Row]], rng: random.Random) -> Terms:
    topic = rng.choice(TOPICS)
    return Terms(
        kind=SOURCES[structure.selection].kind,
        topic=topic,
        days=rng.randint(7, 20),
        limit=rng.randrange(20, 50, 5),
        fee=rng.randint(5, 40),
        text=rng.choice(TEXTS).format(topic=topic),
        address=rng.choice(records["addresses"])["name"],
        card=rng.choice(records["cards"])["name"],
    )


def _target_count(structure: Structure, difficulty: float, rng: random.Random) -> int:
    """Return how many targets fit into the work that a task of this difficulty may take."""
    selection, join = SOURCES[structure.selection], SOURCES[structure.join]
    for_decoys = 3 * _DECOYS * (selection.calls_per_entry + join.calls_per_entry)
    for_each = selection.calls_per_entry + structure.keeps * join.calls_per_entry
    for_each += sum(bool(action.tool) for action in structure.actions)
    most = min(_MAX_TARGETS, (_MAX_WORK - for_decoys) // max(1, for_each))
    return max(_MIN_TARGETS, round(most * difficulty * rng.uniform(0.75, 1)))


def _write_sources(scene: Scene, structure: Structure, count: int) -> list[Entry]:
    """Write both sources with their decoys, and return the entries of the `count` targets."""
    rng, holds = scene.rng, FILTERS[structure.filter].holds
    other_topic = rng.choice([topic for topic in TOPICS if topic != scene.terms.topic])
    cast = iter(rng.sample(list(scene.subjects), len(scene.subjects)))

    def take(number: int) -> list[Key]:
        return list(itertools.islice(cast, number))

    def entries(subjects: Sequence[Key], *, pass_filter: bool = True) -> list[Entry]:
        def fits(entry: Entry) -> bool:
            return holds(entry, scene.terms) == pass_filter

        return [_draw_entry(scene, structure, subject, fits) for subject in subjects]

    def off_topic(subjects: Sequence[Key]) -> list[Entry]:
        return [replace(entry, topic=other_topic) for entry in entries(subjects)]

    def near_misses(subjects: Sequence[Key]) -> list[Entry]:
        return [replace(entry, counts=False) for entry in entries(subjects)]

    targets, failing_join = take(count), take(_DECOYS + rng.randrange(2))
    filtered_out = take(0 if structure.filter == "all" else _DECOYS)
    elsewhere, missing, only_joined = take(_DECOYS), take(_DECOYS), take(_DECOYS)
    found = entries(targets)
    selection = [
        *found,
        *entries(failing_join),
        *entries(filtered_out, pass_filter=False),
        *off_topic(elsewhere + targets[:_DECOYS]),
        *near_misses(missing),
    ]
    # The selection's decoys pass the join, so that only the selection rules them out.
    passing_join = targets + filtered_out + elsewhere + missing
    inside, outside = (
        (passing_join, failing_join) if structure.keeps else (failing_join, passing_join)
    )
    join = [*entries(inside + only_joined), *off_topic(outside[:1]), *near_misses(outside[1:2])]

    _forget_likes_and_wishes(scene, targets)
    for name, written in ((structure.selection, selection), (structure.join, join)):
        rng.shuffle(written)  # The order of the records must not give the targets away.
        SOURCES[name].write(scene, written)
    return found


def _draw_entry(
    scene: Scene, structure: Structure, subject: Key, fits: Callable[[Entry], bool]
) -> Entry:
    """Draw an entry that `fits`. No value is so near a filter's bound that it could be debated."""
    rng, terms = scene.rng, scene.terms
    has_quantities = "quantity" in SOURCES[structure.selection].tags
    while True:
        entry = Entry(
            subject,
            terms.topic,
            amount=rng.randint(500, 6500) / 100,
            quantity=rng.randint(1, 4) if has_quantities else 1,
            days_ago=rng.randint(1, 30),
            due_in=rng.randint(-12, 12),
            is_urgent=rng.choice((True, False)),
        )
        is_clear = abs(entry.days_ago - terms.days) > 1 and entry.amount != terms.limit
        if is_clear and entry.due_in != 0 and fits(entry):
            return entry


def _forget_likes_and_wishes(scene: Scene, targets: Sequence[Key]) -> None:
    """Make sure that a target can still be liked or wished for."""
    for collection, key in (("likes", "song_id"), ("wishes", "product_id")):
        rows = scene.records[collection]
        scene.records[collection] = [row for row in rows if row[key] not in targets]


def _goal(scene: Scene, structure: Structure, targets: list[Entry]) -> ToolGoal:
    goals = [action.goal(scene, targets) for action in structure.actions]
    return ToolGoal(
        checks=[check for goal in goals for check in goal.checks],
        answer=goals[0].answer,
        allow=[allowance for goal in goals for allowance in goal.allow],
        values={name: value for goal in goals for name, value in goal.values.items()},
    )
