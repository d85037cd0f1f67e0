"""Finds what an episode has changed, and holds it against the changes that its goal wants."""

import operator
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, compress, filterfalse
from typing import Any, Literal, NamedTuple

from maskworld_envs.tools.answers.expecting import matching, misfits
from maskworld_envs.tools.naming import label, singular
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Record, Records, ToolState, as_json, as_text
from maskworld_envs.tools.wanted import Expected, Lookup, WantedChange

_MAX_SHOWN = 120
_MAX_EXTRA_CHARS = 30
"""An argument may be this much longer than its subject, so pasting the request names nothing."""


class Change(NamedTuple):
    """One record before and after. `old` is None for a creation, and `new` for a deletion."""

    old: Record | None
    new: Record | None

    @property
    def kind(self) -> Literal["create", "update", "delete"]:
        return "create" if self.old is None else "delete" if self.new is None else "update"

    @property
    def record(self) -> Record:
        record = self.new if self.old is None else self.old
        assert record is not None
        return record

    @property
    def target(self) -> tuple[str, str, str | None]:
        """Return the kind, the collection and the key. All new records have the key None."""
        return self.kind, self.record.collection, None if self.old is None else self.old.key

    @property
    def fields(self) -> dict[str, Any]:
        """Return the fields that differ, with their new values. A deletion has none."""
        if self.new is None:
            return {}
        old: Mapping[str, Any] = self.old or {}
        new = self.new
        return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}

    def wanted(self, fields: dict[str, Expected | None]) -> WantedChange:
        collection, key = self.target[1:]
        return WantedChange(change=self.kind, collection=collection, key=key, fields=fields)


class Review(NamedTuple):
    """The judgement of a goal's `changes` and its `lookup`, each of which is a subgoal."""

    met: list[bool]
    complaints: list[str]
    """This has a sentence for each subgoal, which is empty if the subgoal is met."""
    unwanted: list[Change]
    """These changes are neither wanted, nor attempts at a wanted change that is still open."""


def changes_between(before: Records, after: Records) -> Iterator[Change]:
    for name in {**before, **after}:
        if (now := after.get(name, {})) is not (then := before.get(name, {})):
            # Most records are the very same objects, and this skips them without a Python loop.
            replaced = compress(then, map(operator.is_not, then.values(), map(now.get, then)))
            for key in chain(replaced, filterfalse(then.__contains__, now)):
                if (old := then.get(key)) != (new := now.get(key)):
                    yield Change(old, new)


def changes_in(state: ToolState) -> list[Change]:
    """Return the episode's changes. A record that a read made up was there all along."""
    before = dict(state.before)
    for (name, key), record in state.presumed.items():
        before[name] = {**before[name], key: record}
    return list(changes_between(before, state.records))


def wanted_changes(
    before: Records, after: Records, is_free: Callable[[Change, str], bool]
) -> list[WantedChange]:
    """Return the changes from `before` to `after`. A field that `is_free` may have any value."""
    return [
        change.wanted(
            {
                name: None if is_free(change, name) else Expected(one_of=[value])
                for name, value in change.fields.items()
            }
        )
        for change in changes_between(before, after)
    ]


def review(state: ToolState) -> Review:
    wanted = state.goal.changes
    made = changes_in(state) if wanted else []
    pairs = matching(wanted, made, _is_met_by)
    others = [change for at, change in enumerate(made) if at not in pairs]
    done = set(pairs.values())
    complaints = ["" if at in done else _complaint(w, others) for at, w in enumerate(wanted)]
    if state.goal.lookup:
        complaints.append(_lookup_complaint(state.goal.lookup, state))
    unmet = [one for at, one in enumerate(wanted) if at not in done]
    unwanted = [change for change in others if not any(_is_about(one, change) for one in unmet)]
    return Review([not complaint for complaint in complaints], complaints, unwanted)


def is_the_lookup(lookup: Lookup | None, call: ToolCall | None) -> bool:
    if lookup is None or call is None or call.name not in lookup.tools:
        return False
    texts = [as_text(value).lower() for value in call.arguments.values()]
    return not lookup.subjects or any(
        subject in text and len(text) <= len(subject) + _MAX_EXTRA_CHARS
        for subject in lookup.subjects
        for text in texts
    )


def _is_about(wanted: WantedChange, change: Change) -> bool:
    return change.target == (wanted.change, wanted.collection, wanted.key)


def _is_met_by(wanted: WantedChange, change: Change) -> bool:
    return _is_about(wanted, change) and not _wrong_fields(wanted, change)


def _wrong_fields(wanted: WantedChange, change: Change) -> list[str]:
    untouchable = change.fields.keys() - wanted.fields.keys() if change.kind == "update" else ()
    return [*misfits(wanted.fields, change.new or {}), *sorted(untouchable)]


def _complaint(wanted: WantedChange, others: list[Change]) -> str:
    """Say which values are wrong in the nearest change, or else that the change was not made."""
    noun = singular(label(wanted.collection))
    subject = f"The new {noun}" if wanted.key is None else f"The {noun} {wanted.key}"
    near = [change for change in others if _is_about(wanted, change)]
    if change := min(near, key=lambda change: len(_wrong_fields(wanted, change)), default=None):
        faults = []
        for name in _wrong_fields(wanted, change):
            right = wanted.fields.get(name) or Expected(one_of=[change.record.get(name)])
            value = _shown(change.new.get(name) if change.new else None)
            faults.append(f"its {label(name)} is {value}, and must be {_described(right)}")
        return f"{subject} is wrong: {'; '.join(faults)}."
    values = [f"{label(name)} {_described(e)}" for name, e in wanted.fields.items() if e]
    details = f", with {', '.join(values)}" if values else ""
    return f"{subject} was not {wanted.change}d{details}."


def _described(expected: Expected | None) -> str:
    if expected is None:
        return "anything"
    if expected.any_date:
        return "a date"
    if wording := expected.wording:
        needs = [f"with {', '.join(wording.facts)}"] if wording.facts else []
        needs += [f"with {wording.least} of the terms {_shown(wording.topic)}"] * bool(
            wording.least
        )
        return f"a short text {' and '.join(needs)}"
    if expected.fields is not None:
        parts = (f"{name}: {_described(inner)}" for name, inner in expected.fields.items())
        return f"{{{', '.join(parts)}}}"
    if expected.items is not None:
        return f"[{', '.join(map(_described, expected.items))}]"
    return " or ".join(map(_shown, expected.one_of))


def _lookup_complaint(lookup: Lookup, state: ToolState) -> str:
    dialogue = state.dialogue
    if dialogue and (tried := sorted(dialogue.refused_tools.intersection(lookup.not_tried))):
        return f"The agent tried {tried[0]}, though the task is to change nothing."
    if dialogue and dialogue.writes and lookup.not_tried:
        return "The agent changed a record, though the task is to change nothing."
    if dialogue and dialogue.has_looked:
        return ""
    about = f" about {' or '.join(lookup.subjects)}" if lookup.subjects else ""
    return f"The agent made no lookup{about}, with {' or '.join(lookup.tools)}."


def _shown(value: Any) -> str:
    text = as_json(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"
