"""Generates tasks from a spec's tools and records, by rejection sampling.

The solution comes first: it is built call by call on the real world. The instruction is worded
along with it, and the goal is the state that it leaves.
"""

import itertools
import json
import math
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property, partial
from typing import Any, NamedTuple

from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.auditing import MAX_MUTANTS_AT_RESET, audit_task
from maskworld_envs.tools.composing import phrasing, referring
from maskworld_envs.tools.composing.everyday import fields_named_in
from maskworld_envs.tools.composing.operations import Operation, operations_of
from maskworld_envs.tools.composing.requests import Request
from maskworld_envs.tools.composing.rollout import Filter, Play, RejectedError, Rollout, value_at
from maskworld_envs.tools.composing.solving import Playable, first_state, solved_task
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.runtime.calls import Signature
from maskworld_envs.tools.runtime.changes import Change, changes_between, wanted_changes
from maskworld_envs.tools.spec.matching import number
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Database, Record, Records, ToolGoal, ToolState, as_text
from maskworld_envs.tools.tasks import TaskMaker, rows_of
from maskworld_envs.tools.turns import ToolTurn
from maskworld_envs.tools.wanted import Lookup

_KINDS = {"change": 0.78, "question": 0.12, "count": 0.05, "missing": 0.05}
_EFFECT_WEIGHTS = {"update": 3, "delete": 1.5, "create": 1.5}
_BULK_RATE = 0.15
_MAX_REQUESTS = 3
_MAX_DRAWS, _PICKY_DRAWS = 14, 10
_TRIES = 8
_MAX_COUNT = 12
_MAX_SHARE_OF_ONE_SOLUTION = 0.005
_TEST_SHARE = 5
"""One in this many of a collection's literal records is the subject of test tasks only."""
_MIN_RECORDS_TO_SPLIT = 20


def is_composed(spec: Spec, seed: int, split: Split) -> bool:
    """Return whether the seed's task is composed, and not made from one of the spec's templates."""
    if not spec.composed_tasks:
        return False
    roll = random.Random(f"composed/{split}/{seed}").random()
    return not spec.tasks or roll < spec.composed_tasks


def is_a_composed_task(task: Task) -> bool:
    return "conversation" in task.state and task.id.partition("-")[0] in _KINDS


class _Draft(NamedTuple):
    """A draft is an instruction and a goal, whose solution has not yet been played to the end."""

    instruction: str
    goal: ToolGoal
    removed: Record | None = None
    """The task's database must lack this record."""
    guessable: float = 0.0
    """This estimates the chance that a guess gives the answer."""


class _Part(NamedTuple):
    """A part is one request of an instruction."""

    clause: str
    tool: str
    filters: tuple[Filter, ...]
    touched: list[Record]
    """This has each record that the request changes, both before and after the change."""
    guessable: float

    def interferes_with(self, other: "_Part") -> bool:
        """Return whether doing this part first could change what `other` refers to."""
        shared = {record.address for record in self.touched} & {r.address for r in other.touched}
        return bool(shared) or any(f.matches(r) for f in other.filters for r in self.touched)


class TaskComposer:
    """Makes tasks for a spec from its tools alone, with no template."""

    def __init__(
        self, world: Playable, signatures: Mapping[str, Signature], maker: TaskMaker
    ) -> None:
        self._world, self._signatures, self._maker = world, signatures, maker
        self._naming_fields: Mapping[str, Sequence[str]] = {}

    def name_records_as_in(self, requests: Iterable[str], records: Records) -> None:
        """From now on, name records by the fields that these logged requests name them by."""
        self._naming_fields = fields_named_in(requests, records)

    @cached_property
    def operations(self) -> list[Operation]:
        return operations_of(self._world.spec, self._signatures)

    def compose(self, seed: int, split: Split = "train", difficulty: float = 0.5) -> Task | None:
        """Return a task that passes the audit, or None if the spec's tools allow none."""
        tasks = self.candidates(seed, split, difficulty)
        return next((task for task in tasks if self.audit(task).is_sound), None)

    def audits(self, seeds: int) -> Iterator[TaskAudit]:
        """Yield the audit of each seed's first draw, whether or not it is sound."""
        for seed in range(seeds if self._world.spec.composed_tasks else 0):
            if task := next(self.candidates(seed, "train", 0.5), None):
                yield self.audit(task)

    def audit(self, task: Task) -> TaskAudit:
        """Audit a composed task. It states each required argument, so none may be ignored."""
        writers = {operation.tool for operation in self.operations if operation.effect != "read"}
        lookups = {operation.tool for operation in self.operations} - writers
        return audit_task(
            self._world,
            task,
            lookups=lookups,
            trusts_effects=False,
            max_mutants=MAX_MUTANTS_AT_RESET,
        )

    def candidates(
        self,
        seed: int,
        split: Split,
        difficulty: float,
        database: Database | None = None,
        without_tools: Set[str] = frozenset(),
    ) -> Iterator[Task]:
        """Yield the seed's tasks, each of which its solution wins. They are not yet audited.

        By default, the database is sampled from the spec's `records` and `data`.
        """
        if not (operations := [op for op in self.operations if op.tool not in without_tools]):
            return
        world, rng = self._world, random.Random(f"compose/{self._world.spec.name}/{split}/{seed}")
        if database is None:
            sampled = self._maker.sample_state(rng, difficulty)
            database = Database(
                seed=sampled.seed, records=rows_of(sampled), conversation=Conversation()
            )
        start, play = first_state(world, database), _memoised(world)
        for draw in range(_MAX_DRAWS):
            [kind] = rng.choices(list(_KINDS), list(_KINDS.values()))
            rollout = Rollout(
                world.spec,
                operations,
                play,
                rng,
                start,
                self._naming_fields,
                is_picky=draw < _PICKY_DRAWS,
            )
            if (draft := _Sampler(rollout, split).sample(kind, difficulty)) is None:
                continue
            if _is_too_easy(kind, draft.guessable, rng):
                continue
            task = solved_task(
                world,
                f"{kind}-{split}-{seed}-d{difficulty:g}",
                " ".join([draft.instruction, *rollout.credentials]),
                _without(database, start, draft.removed) if draft.removed else database,
                draft.goal,
                rollout.calls,
            )
            if task:
                yield task


def _memoised(world: Playable) -> Play:
    """Cache the world's turns, since backtracking repeats the same slow searches."""
    turns: dict[tuple[int, str], tuple[ToolState, ToolTurn]] = {}

    def play(state: ToolState, action: str) -> ToolTurn:
        if (key := (id(state), action)) not in turns:  # Holding the state keeps its id from reuse.
            turns[key] = state, world.prepare(state, action, Conditions())
        return turns[key][1]

    return play


def _without(database: Database, state: ToolState, removed: Record) -> Database:
    rows = [dict(row) for row in state.records[removed.collection].values() if row is not removed]
    return database.model_copy(update={"records": database.records | {removed.collection: rows}})


class _Sampler:
    """Samples a draft of one kind of task, and adds its solution's calls to the rollout."""

    def __init__(self, rollout: Rollout, split: Split) -> None:
        self.rollout, self._split = rollout, split

    def sample(self, kind: str, difficulty: float) -> _Draft | None:
        samplers = {
            "change": lambda: self._changes(difficulty),
            "question": self._question,
            "count": self._count,
            "missing": self._missing_record,
        }
        return self.rollout.attempt(samplers[kind], _TRIES)

    def _changes(self, difficulty: float) -> _Draft:
        """Draft up to three requests for changes, which can be carried out in any order."""
        rollout, before = self.rollout, self.rollout.state.records
        count = 1 + sum(rollout.rng.random() < 0.6 * difficulty for _ in range(_MAX_REQUESTS - 1))
        parts: list[_Part] = []
        for drawn in range(_MAX_REQUESTS):
            # The parts may be done in any order.
            guessable = math.factorial(len(parts)) * math.prod(part.guessable for part in parts)
            if drawn >= count and not _is_too_easy("change", guessable, rollout.rng):
                break
            operation, in_bulk = self._write(), rollout.rng.random() < _BULK_RATE
            if part := rollout.attempt(partial(self._part, operation, in_bulk, parts), _TRIES):
                parts.append(part)
        if not parts:
            raise RejectedError
        goal = ToolGoal(changes=wanted_changes(before, rollout.state.records, self._is_free))
        instruction = phrasing.instruction([part.clause for part in parts], rollout.rng)
        return _Draft(instruction, goal)

    def _part(self, operation: Operation, in_bulk: bool, earlier: list[_Part]) -> _Part:
        """Sample a request for a change that does not interfere with the `earlier` ones."""
        rollout, before = self.rollout, self.rollout.state.records
        rollout.filters, request = (), Request(rollout, operation)
        if operation.effect == "create":
            if any(other.tool == operation.tool for other in earlier) and not request.makes_a_thing:
                raise RejectedError  # The second, such as another password, may undo the first.
            clause = request.create()
        else:
            clause = request.change(self._record(operation.collection), in_bulk=in_bulk)
        changes = changes_between(before, rollout.state.records)
        touched = list(filter(None, itertools.chain(*changes)))
        part = _Part(clause, operation.tool, rollout.filters, touched, request.guessable)
        if not part.touched or rollout.state.presumed or not self._reads_well(clause):
            raise RejectedError
        if any(part.interferes_with(other) or other.interferes_with(part) for other in earlier):
            raise RejectedError
        return part

    def _question(self) -> _Draft:
        """Draft a question about one field of a record."""
        rollout = self.rollout
        record = self._record(rollout.choose(self._reads()).collection)
        field = rollout.choose(referring.attributes(rollout, record))
        target = referring.refer(rollout, record, {field}, hide={field})
        name = phrasing.field_label(rollout.noun(record.collection), field)
        instruction = phrasing.question(name, target, rollout.rng)
        answer = value_at(record, field)
        siblings = rollout.records(record.collection)
        column = (value_at(other, field) for other in siblings)
        others = {as_text(value).casefold() for value in column if value not in (None, "")}
        text, asked = as_text(answer).casefold(), instruction.casefold()
        if text in asked or all(other in f"{text} {asked}" for other in others):
            raise RejectedError  # The instruction gives the answer away, or it is the only value.
        if not self._reads_well(instruction):
            raise RejectedError
        same = sum(value_at(other, field) == answer for other in siblings)
        # A generated value that no other record has will not come up in another task either.
        may_recur = same > 1 or rollout.spec.collections[record.collection].records
        share = same / len(siblings) if may_recur else 0.0
        goal = self._after_a_read(record, ToolGoal(answer=answer))
        return _Draft(instruction, goal, guessable=max(share, _guessable(answer)))

    def _count(self) -> _Draft:
        """Draft a question about how many records share an attribute."""
        rollout = self.rollout
        record = self._record(rollout.choose(self._reads()).collection)
        key = {rollout.key_field(record.collection)}
        group = referring.refer_to_group(rollout, record, key, _MAX_COUNT)
        count = len(group.records)
        if str(count) in group.phrase.split():
            raise RejectedError
        goal = self._after_a_read(record, ToolGoal(answer=count))
        question = phrasing.count_question(group.phrase, rollout.rng)
        return _Draft(question, goal, guessable=_guessable(count))

    def _missing_record(self) -> _Draft:
        """Draft a request about a record that is not there, to decline after a lookup."""
        rollout, operation = self.rollout, self._write()
        if operation.effect == "create":
            raise RejectedError
        record, start = self._record(operation.collection), rollout.state
        clause = Request(rollout, operation).change(record, by_search=True)
        if not self._reads_well(clause):
            raise RejectedError
        rollout.calls, rollout.state = rollout.calls[:-1], start
        goal = self._after_a_read(record, ToolGoal(decline=True))
        return _Draft(phrasing.instruction([clause], rollout.rng), goal, record)

    def _reads_well(self, clause: str) -> bool:
        return phrasing.is_readable(clause) or not self.rollout.is_picky

    def _after_a_read(self, record: Record, goal: ToolGoal) -> ToolGoal:
        """Demand that the agent has read the collection, so that a guess does not win."""
        tools = sorted({op.tool for op in self._reads() if op.collection == record.collection})
        return goal.model_copy(update={"lookup": Lookup(tools=tools)})

    def _is_free(self, change: Change, field: str) -> bool:
        """Return whether the instruction leaves a new record's key or default open."""
        rollout, collection = self.rollout, change.record.collection
        are_given = [
            argument in call["arguments"]
            for operation, call in itertools.product(
                rollout.operations, map(json.loads, rollout.calls)
            )
            if (operation.effect, operation.collection) == ("create", collection)
            and operation.tool == call["name"]
            for argument, assigned in operation.assignments.items()
            if assigned == field
        ]
        is_optional = bool(are_given) or field == rollout.key_field(collection)
        return change.old is None and is_optional and not any(are_given)

    def _write(self) -> Operation:
        """Choose a write.

        Its effect is drawn first, so that many updates do not crowd out the rest.
        """
        rollout = self.rollout
        effects = [e for e in _EFFECT_WEIGHTS if any(op.effect == e for op in rollout.operations)]
        if not effects:
            raise RejectedError
        [effect] = rollout.rng.choices(effects, [_EFFECT_WEIGHTS[e] for e in effects])
        return rollout.choose([op for op in rollout.operations if op.effect == effect])

    def _reads(self) -> list[Operation]:
        return [operation for operation in self.rollout.operations if operation.effect == "read"]

    def _record(self, collection: str) -> Record:
        records = self.rollout.records(collection)
        if len(self.rollout.spec.collections[collection].records) >= _MIN_RECORDS_TO_SPLIT:
            records = [record for record in records if _split_of(record) == self._split]
        return self.rollout.choose(records)


def _is_too_easy(kind: str, guessable: float, rng: random.Random) -> bool:
    """Thin out the solutions that many tasks would share, so that no fixed guess pays."""
    return rng.random() * _KINDS[kind] * guessable > _MAX_SHARE_OF_ONE_SOLUTION


def _guessable(answer: Any) -> float:
    """Return the chance of guessing a small whole number, which falls as in Zipf's law."""
    value = number(answer)
    return 1 / max(abs(value), 1) if value is not None and value.is_integer() else 0.0


def _split_of(record: Record) -> Split:
    return "train" if zlib.crc32(record.key.encode()) % _TEST_SHARE else "test"
