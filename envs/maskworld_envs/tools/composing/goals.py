"""Turns the difference between two states into a goal: these changes, and no other."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Allowance, Record, Records, ToolGoal, as_text


class Change(NamedTuple):
    """One record before and after. `old` is None for a creation, and `new` for a deletion."""

    old: Record | None
    new: Record | None

    @property
    def record(self) -> Record:
        record = self.new if self.old is None else self.old
        assert record is not None
        return record

    @property
    def fields(self) -> dict[str, Any]:
        """The fields that differ, with their new values. A deletion has none."""
        if self.new is None:
            return {}
        old: dict[str, Any] = self.old or {}
        new = self.new
        return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}


def changes_between(before: Records, after: Records) -> Iterator[Change]:
    for name, now in after.items():
        if now is not (then := before[name]):
            for key in {**then, **now}:
                if then.get(key) != now.get(key):
                    yield Change(then.get(key), now.get(key))


def goal_for(
    spec: Spec,
    before: Records,
    after: Records,
    is_free: Callable[[Change, str], bool],
    is_unordered: Callable[[Change, str], bool] | None = None,
    *,
    ignore_case: bool = False,
) -> ToolGoal:
    """Return a goal that demands the changes from `before` to `after`, and allows no other.

    A changed or new record may have any value in a field for which `is_free` is true. A list for
    which `is_unordered` is true may have its items in any order.
    """
    checks: list[str] = []
    allow: list[Allowance] = []
    values: dict[str, Any] = {}
    created: Counter[str] = Counter()
    twins: Counter[str] = Counter()
    for number, change in enumerate(changes_between(before, after), start=1):
        name, wanted = change.record.collection, f"wanted_{number}"
        key = spec.collections[name].key
        pinned = {f: value for f, value in change.fields.items() if not is_free(change, f)}
        values[wanted] = pinned if change.old is None else {key: change.old[key]} | pinned
        is_wanted = f"it[{key!r}] == {wanted}[{key!r}]"
        is_equal = f"it[f] == {wanted}[f]"
        if ignore_case:
            is_equal += f" or lower(str(it[f])) == lower(str({wanted}[f]))"
        if unordered := [f for f in pinned if is_unordered and is_unordered(change, f)]:
            is_equal += f" or (f in {unordered} and same_items(it[f], {wanted}[f]))"
        has_fields = f"all({is_equal} for f in {wanted})"
        if change.new is None:
            checks.append(f"not any({is_wanted} for it in {name})")
            allow.append(Allowance(change="delete", collection=name, where=is_wanted))
        elif change.old is None:
            created[name] += 1
            twins[content := as_text([name, pinned])] += 1  # One record must not count for two.
            is_new = f"it[{key!r}] not in [old[{key!r}] for old in before.{name}]"
            matches = f"[it for it in {name} if {is_new} and {has_fields}]"
            checks.append(f"len({matches}) >= {twins[content]}")
        else:
            is_changed = f"it not in before.{name}"
            checks.append(f"any({is_wanted} and {has_fields} and {is_changed} for it in {name})")
            fields = list(change.fields)
            allow.append(
                Allowance(change="update", collection=name, where=is_wanted, fields=fields)
            )
    allow += [Allowance(change="create", collection=n, most=most) for n, most in created.items()]
    return ToolGoal(checks=checks, allow=allow, values=values)
