"""Builds a solution, and runs each call on the world as it is added."""

import json
import operator
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeVar

from maskworld_envs.tools.composing import phrasing
from maskworld_envs.tools.composing.operations import Operation, noun_of
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Record, ToolState, as_text
from maskworld_envs.tools.turns import ToolTurn

Result = TypeVar("Result")
Play = Callable[[ToolState, str], ToolTurn]

_MAX_ACCOUNTS_TRIED = 30


class RejectedError(Exception):
    """The sampled choices give no fair task, so they are sampled again."""


class Filter(NamedTuple):
    """A filter matches the records that a phrase in the instruction stands for."""

    collection: str
    conditions: dict[str, Any]

    def matches(self, record: Record) -> bool:
        return record.collection == self.collection and bool(self.among([record]))

    def among(self, records: list[Record]) -> list[Record]:
        """Return those of the collection's records that match, testing a column at a time."""
        for path, wanted in self.conditions.items():
            agrees = operator.contains if isinstance(wanted, phrasing.Fragment) else operator.eq
            texts = map(str.casefold, column_texts(records, path))
            flags = map(agrees, texts, repeat(as_text(wanted).casefold()))
            records = list(compress(records, flags))
        return records


@dataclass
class Rollout:
    """A rollout holds the calls so far, their state, and what the instruction refers to."""

    spec: Spec
    operations: Sequence[Operation]
    play: Play
    rng: random.Random
    state: ToolState
    naming_fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By collection, these are the fields by which logged users name a record."""
    is_picky: bool = True
    """This says whether to reject a request that is fair, but that no person would make."""
    calls: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()
    credentials: tuple[str, ...] = ()
    """These sentences of the instruction give what the logins need."""
    tokens: Mapping[str, str] = field(default_factory=dict)

    def noun(self, collection: str) -> str:
        return noun_of(self.spec, collection)

    def key_field(self, collection: str) -> str:
        return self.spec.collections[collection].key

    def records(self, collection: str) -> list[Record]:
        return list(self.state.records[collection].values())

    def choose(self, options: Sequence[Result]) -> Result:
        if not options:
            raise RejectedError
        return self.rng.choice(options)

    def attempt(self, build: Callable[[], Result], tries: int = 1) -> Result | None:
        """Run `build` up to `tries` times, and undo its calls each time that it is rejected."""
        saved = dict(vars(self))
        for _ in range(tries):
            try:
                return build()
            except RejectedError:
                vars(self).update(saved)
        return None

    def call(self, operation: Operation, arguments: dict[str, Any]) -> Any:
        """Add the call to the solution, and return its parsed reply."""
        if operation.token_argument and operation.realm is not None:
            arguments = {operation.token_argument: self._token(operation.realm)} | arguments
        action = str(ToolCall(operation.tool, operation.fixed | arguments))
        turn = self.play(self.state, action)
        if turn.reason:
            raise RejectedError
        if operation.effect != "read" or action not in self.calls[-1:]:
            self.calls += (action,)
        self.state = turn.after
        try:
            return json.loads(turn.rules_text)
        except ValueError:
            return turn.rules_text

    def disclose(self, sentence: str) -> None:
        if sentence not in self.credentials:
            self.credentials += (sentence,)

    def _token(self, realm: str) -> str:
        """Return a token for the realm. The first use adds a login to the solution."""
        if realm not in self.tokens:
            logins = [op for op in self.operations if op.effect == "login" and op.realm == realm]
            login = self.choose(logins)
            if not self.attempt(lambda: self._log_in(login, realm), _MAX_ACCOUNTS_TRIED):
                raise RejectedError
        return self.tokens[realm]

    def _log_in(self, login: Operation, realm: str) -> bool:
        account, known = self.choose(self.records(login.collection)), set(self.state.sessions)
        arguments = {name: value_at(account, paths[0]) for name, paths in login.selectors.items()}
        self.call(login, arguments)
        token = self.choose([token for token in self.state.sessions if token not in known])
        self.tokens = {**self.tokens, realm: token}
        self.disclose(phrasing.credentials(realm, arguments))
        return True


def column_texts(records: Sequence[Record], path: str) -> list[str]:
    """Return each record's value at the path, as text. A plain text field needs no call."""
    return [
        value if type(value := record.get(path)) is str else as_text(value_at(record, path))
        for record in records
    ]


def value_at(record: Mapping[str, Any], path: str) -> Any:
    """Return the value at a dotted path such as `address.zip`, or None."""
    if path in record:
        return record[path]
    first, _, rest = path.partition(".")
    inner = record.get(first)
    return value_at(inner, rest) if isinstance(inner, dict) else None


def scalars(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the texts, numbers and booleans of a record and its direct sub-objects, by path."""
    found: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            found |= {f"{name}.{inner}": part for inner, part in value.items()}
        else:
            found[name] = value
    return {path: value for path, value in found.items() if isinstance(value, str | int | float)}
