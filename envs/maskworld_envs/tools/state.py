"""A tool world's state. It is a value: a step copies what it changes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


class Record(dict[str, Any]):
    """A collection's member. It knows where it is from, so that steps can update it."""

    def __init__(self, collection: str, key: Any, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self.collection, self.key = collection, as_text(key)

    @cached_property
    def size(self) -> int:
        return len(as_json(self))


Records = Mapping[str, Mapping[str, Record]]
"""By collection, then by key as text, so that `7` and `"7"` find the same record."""


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Database(_Document):
    """A task's `state`."""

    seed: int = Field(default=0, description="Tokens and invented values come from it.")
    records: dict[str, list[dict[str, Any]]] = {}


class Allowance(_Document):
    """A change that a task permits. Any other is damage."""

    change: Literal["create", "update", "delete"]
    collection: str
    where: str | None = None
    fields: list[str] | None = None
    most: int | None = None


class Goal(_Document):
    """A task's `goal`. With no check and no answer it cannot be won."""

    checks: list[str] = []
    answer: Any = None
    allow: list[Allowance] = []
    values: dict[str, Any] = Field(default={}, description="Names that the expressions use.")


@dataclass(frozen=True)
class ToolState:
    seed: int
    instruction: str
    goal: Goal
    before: Records
    records: Records
    serials: Mapping[str, int] = field(default_factory=dict)
    """How many ids or tokens each collection or account has been given."""
    deleted: frozenset[tuple[str, str]] = frozenset()
    presumed: Mapping[tuple[str, str], Record] = field(default_factory=dict)
    """Records that open collections made up when they were first asked for."""
    sessions: Mapping[str, tuple[str, str, str]] = field(default_factory=dict)
    """For each token: its realm, and its account's collection and key."""
    calls: tuple[dict[str, Any], ...] = ()
    """The calls that took effect. Kept only where the goal reads them."""
    invented: Mapping[str, Any] = field(default_factory=dict)
    """What a large model made up. It is kept apart from the records, so no goal can read it."""
    finished: bool = False
    answer: Any = None
