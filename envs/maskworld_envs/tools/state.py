"""A tool world's state and goal. Both are immutable: a step copies what it changes."""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from maskworld_envs.tools.conversation import Conversation, Dialogue
from maskworld_envs.tools.wanted import Lookup, WantedChange

CHARACTERS_PER_UNIT = 16

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def as_json(value: Any) -> str:
    return _ENCODER.encode(value)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    # Most keys are integers, for which the encoder is slow.
    return str(value) if type(value) is int else as_json(value)


class Record(dict[str, Any]):
    """A row of a collection. It carries its collection and key, so that steps can update it."""

    def __init__(self, collection: str, key: Any, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self.collection, self.key = collection, as_text(key)

    @property
    def address(self) -> tuple[str, str]:
        return self.collection, self.key

    @cached_property
    def weight(self) -> int:
        return weight_of(self)

    @cached_property
    def fingerprint(self) -> int:
        return fingerprint_of(dict(self))


def weight_of(value: Any) -> int:
    """Return a value's size in budget units: one for each part, and more if a part is long."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_UNIT
    if isinstance(value, int):
        return 1 + value.bit_length() // 32
    if isinstance(value, dict):
        keys = sum(map(len, value)) // CHARACTERS_PER_UNIT
        return 1 + keys + sum(map(weight_of, value.values()))
    return 1 + sum(map(weight_of, value)) if isinstance(value, list) else 1


def fingerprint_of(value: Any) -> int:
    """Return a hash of a JSON value. Equal values get the same one."""
    if isinstance(value, Record):
        return value.fingerprint
    if isinstance(value, dict):
        return hash(frozenset(zip(value, map(fingerprint_of, value.values()), strict=True)))
    if isinstance(value, list):
        return hash(tuple(map(fingerprint_of, value)))
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        # The number is hashed as text, since a policy could pick integers whose hashes collide.
        return hash((hex(int(value)),))
    return hash(value)


Records = Mapping[str, Mapping[str, Record]]
"""Records are held by collection, then by their key as text, so `7` and `"7"` find the same one."""


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Database(_Document):
    """The records that an episode starts with. This is the format of a task's `state`."""

    seed: int = Field(default=0, description="Tokens and invented values come from it.")
    records: dict[str, list[dict[str, Any]]] = {}
    records_digest: str = Field(
        default="", description="Identifies the world's own records, if the task relies on them."
    )
    conversation: Conversation | None = None
    new_ids: dict[str, list[int | str]] = Field(
        default={}, description="By collection, keys to give out first, in place of the spec's."
    )


class Allowance(_Document):
    """A change that a task permits. Any other is damage."""

    change: Literal["create", "update", "delete"]
    collection: str
    where: str | None = None
    fields: list[str] | None = None
    most: int | None = None


class ToolGoal(_Document):
    """What wins an episode. This is the format of a task's `goal`.

    A goal with nothing to check, answer or decline cannot be won.
    """

    checks: list[str] = []
    changes: list[WantedChange] = Field(default=[], description="What must change.")
    lookup: Lookup | None = None
    answer: Any = Field(default=None, description="What the call that ends the task must give.")
    decline: bool = Field(default=False, description="Whether that call's status must be `fail`.")
    allow: list[Allowance] = []
    values: dict[str, Any] = Field(default={}, description="Names that the expressions use.")

    @property
    def expressions(self) -> list[str]:
        return [*self.checks, *(allowance.where for allowance in self.allow if allowance.where)]

    def mentions(self, name: str) -> bool:
        """Whether the text `name` occurs in any of the goal's expressions."""
        return any(name in expression for expression in self.expressions)


class Verdict(NamedTuple):
    """The judgement of a state: which subgoals hold, whether it wins, and its first damage."""

    subgoals: list[bool]
    won: bool
    damage: str | None


@dataclass(frozen=True)
class ToolState:
    """One moment of an episode. `before` holds the records at its start, and `records` now."""

    seed: int
    instruction: str
    goal: ToolGoal
    before: Records
    records: Records
    serials: Mapping[str, int] = field(default_factory=dict)
    """The number of the last key of each collection, and of the last token of each account."""
    deleted: Set[tuple[str, str]] = frozenset()
    presumed: Mapping[tuple[str, str], Record] = field(default_factory=dict)
    """The records that `open` collections made up when they were first asked for."""
    sessions: Mapping[str, tuple[str, str, str]] = field(default_factory=dict)
    """This maps each valid token to its realm, and to its account's collection and key."""
    calls: tuple[dict[str, Any], ...] = ()
    """The calls that took effect. They are kept only if the goal reads them."""
    invented: Mapping[str, Any] = field(default_factory=dict)
    """The values that a large model made up.

    They are no part of the records, so no goal reads them.
    """
    harm: str | None = None
    """Under `strict_judging`, this is the first damage so far, even if it has been undone."""
    shell: bytes | None = None
    """The sandbox's dump of its variables, if actions are Python. It starts empty."""
    finished: bool = False
    answer: Any = None
    declined: bool = False
    """Whether the agent has called `complete_task` with the status `fail`."""
    dialogue: Dialogue | None = None
    new_ids: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """The keys that each collection gives out first in this episode, in place of the spec's."""
    verdicts: dict[int, Verdict] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """This caches `ToolWorld`'s verdict, by the world's `id`. A changed copy starts without it."""
