"""Keeps the logged replies that the spec gets wrong, and serves each until a write touches it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from maskworld_envs.learned.spec.calls import parse_reply, texts_in
from maskworld_envs.tools.state import Record, ToolState, as_json

JOURNAL_KEY = "call_number"
"""This is the key of a collection that keeps a tool's calls, in place of a hidden effect."""


class Recording(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int
    """This identifies the database that its episode started from."""
    call: str
    reply: str
    refused: bool
    exact: str
    """This is a digest of the spec's own reply, and of all the episode's changes so far."""
    loose: str
    """This is the same digest over only the changes that touch this reply."""

    @classmethod
    def of(cls, state: ToolState, call: str, spec_reply: str, reply: str, refused: bool) -> Self:
        changes = list(_changes(state))
        return cls(
            seed=state.seed,
            call=call,
            reply=reply,
            refused=refused,
            exact=_digest(spec_reply, changes),
            loose=_digest(spec_reply, _touching(changes, call, reply)),
        )


class Recordings:
    def __init__(self, recordings: Iterable[Recording]) -> None:
        self._by_call: dict[tuple[int, str], list[Recording]] = defaultdict(list)
        for recording in recordings:
            self._by_call[recording.seed, recording.call].append(recording)

    def has(self, state: ToolState, call: str) -> bool:
        return (state.seed, call) in self._by_call

    def find(self, state: ToolState, call: str, spec_reply: str) -> Recording | None:
        """Return the recording for this state. An edit that changes `spec_reply` retires it."""
        candidates, changes = self._by_call[state.seed, call], list(_changes(state))
        exact = _digest(spec_reply, changes)
        matches = [found for found in candidates if found.exact == exact] or [
            found
            for found in candidates
            if found.loose == _digest(spec_reply, _touching(changes, call, found.reply))
        ]
        return matches[0] if matches else None


_Change = tuple[Record, bool]
"""This pairs a record that differs from the start with whether it still exists."""


def _changes(state: ToolState) -> Iterator[_Change]:
    for name, now in state.records.items():
        if now is not (then := state.before[name]):
            yield from ((old, False) for key, old in then.items() if key not in now)
            yield from ((new, True) for key, new in now.items() if then.get(key) != new)


def _touching(changes: list[_Change], call: str, reply: str) -> list[_Change]:
    """Return the changes to records that the call or its reply names."""
    value = parse_reply(reply)[0]
    named = texts_in(parse_reply(call)[0]["arguments"]) | texts_in(value)
    if isinstance(value, str):
        named.update(word.strip(".,:;'\"") for word in value.split())
    return [change for change in changes if named & _names_of(change[0])]


def _names_of(record: Record) -> set[str]:
    if JOURNAL_KEY in record:
        return texts_in([value for name, value in record.items() if name != JOURNAL_KEY])
    return {record.key}


def _digest(spec_reply: str, changes: list[_Change]) -> str:
    content: Any = [spec_reply, sorted((r.address, exists, as_json(r)) for r, exists in changes)]
    return hashlib.sha256(as_json(content).encode(errors="replace")).hexdigest()[:16]
