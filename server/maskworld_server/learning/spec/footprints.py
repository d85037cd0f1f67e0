"""A footprint says which fields a write changes, and how to guess what they held before it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from maskworld_envs.learned.spec.calls import Call
from maskworld_envs.tools.state import Record, as_json

Revert = Callable[[Any], Any]
"""This maps a field's value after a write to its likeliest value before, or to None if absent."""


@dataclass
class Footprint:
    """What one tool does to the records of one collection."""

    fields: dict[str, Revert] = field(default_factory=dict)
    selector: str | None = None
    """This argument names the field to set, if the tool has such an argument."""


@dataclass
class Footprints:
    """The footprints of all writes, and which writes create records, by (tool, collection)."""

    updates: dict[tuple[str, str], Footprint] = field(default_factory=dict)
    creators: set[tuple[str, str]] = field(default_factory=set)

    def undo(self, record: Record, writes: Sequence[Call]) -> tuple[Record, Record]:
        """Return the fields that the writes left alone, and the record with the others reverted."""
        kept, reverted = dict(record), dict(record)
        for write in reversed(writes):
            footprint = self.updates.get((write.tool, record.collection), Footprint())
            selected = write.args.get(footprint.selector or "")
            for name in record:
                if name in footprint.fields or name == selected:
                    kept.pop(name, None)
                if name in footprint.fields and name in reverted:
                    reverted[name] = footprint.fields[name](reverted[name])
                    if reverted[name] is None:
                        del reverted[name]
        return Record(*record.address, kept), Record(*record.address, reverted)


def learn_revert(changes: Sequence[tuple[Any, Any]]) -> Revert:
    """Learn to undo a write from one field's (before, after) values.

    Items that were appended to a list are dropped. Any other field gets its usual old value, or
    stays as it is if there is none.
    """
    olds = [old for old, _ in changes]
    if all(isinstance(o, list) and isinstance(n, list) and n[: len(o)] == o for o, n in changes):
        if all(len(new) == 2 * len(old) for old, new in changes):
            return lambda new: new[: (len(new) + 1) // 2] if isinstance(new, list) else new
        [(added, _)] = Counter(len(new) - len(old) for old, new in changes).most_common(1)
        return lambda new: (new[:-added] or new) if isinstance(new, list) else new
    [(usual, count)] = Counter(map(as_json, olds)).most_common(1)
    if 2 * count > len(olds) and (count > 1 or olds[0] is None):
        old = next(old for old in olds if as_json(old) == usual)
        return lambda _: old
    return lambda new: new
