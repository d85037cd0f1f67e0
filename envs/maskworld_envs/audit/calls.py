"""Makes the mutants of a win that consists of tool calls.

A value may change freely only if the task leaves it to the agent. The evidence for that is that
winners disagree on it and one of them made it up, or that it is the agent's own wording. Even then
a number must not be far off, and a text must keep the facts that all winners put into it.
"""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from maskworld.actions import MalformedCallError, ToolCall, parse_call
from maskworld.wire import Task
from maskworld_envs.audit import values
from maskworld_envs.audit.cases import Kind, Mutant, Win
from maskworld_envs.audit.values import JUNK, Path, field_of, folded, leaves

_TALK = "Done! No further action is needed."
_MAX_SHOWN = 80
_MAX_VALUES_A_CALL = 50
_LEFT_OUT = object()


@dataclass(frozen=True)
class ToolCalls:
    """This mutates tool calls."""

    schemas: Mapping[str, Mapping[str, Any]]
    """This holds each tool's input schema, which gives its enums, defaults and required keys."""
    ending: str | None = None
    """This tool ends the task and takes the answer, as `complete_task` does."""
    records: Sequence[Any] = ()
    """Wrong values are drawn from these JSON documents, such as the first state's tables."""
    lookups: Set[str] = frozenset()
    """These tools only read, even if they leave a trace in the state."""
    free: Set[tuple[str, str]] = frozenset()
    """These pairs of a tool and an argument are known from elsewhere to be the agent's choice."""
    trusts_effects: bool = True
    """This is false if the tools were induced, so that one may wrongly ignore an argument."""

    def mutants(self, task: Task, steps: tuple[str, ...], wins: Sequence[Win]) -> Iterator[Mutant]:
        evidence = _Evidence(task, wins)
        for mutant in self._idle(steps, wins[0]):
            yield mutant._replace(is_never_equivalent=True)
        for index, call in enumerate(map(_call_in, steps)):
            if call is None or call.name in self.lookups:
                continue
            before, after, is_write = steps[:index], steps[index + 1 :], call.name != self.ending
            if is_write and not evidence.does_without(call.name, steps):
                description = f"leaves out {_shown_call(call)}"
                yield Mutant("drop", (*before, *after), description, call.name)
            for kind, path, new in self._changes(call, evidence):
                is_required = path[0] in self.schemas.get(call.name, {}).get("required", ())
                changed = ToolCall(call.name, _with_value(call.arguments, path, new))
                yield Mutant(
                    kind if is_write else "answer",
                    (*before, str(changed), *after),
                    _describe(call, path, new),
                    f"{call.name}{field_of(path)}",
                    is_never_equivalent=is_required and is_write and not self.trusts_effects,
                )

    def _idle(self, steps: tuple[str, ...], win: Win) -> Iterator[Mutant]:
        """Yield the plays that do none of the work."""
        schema = self.schemas.get(self.ending or "", {})
        least = dict.fromkeys(schema.get("required", ()), _TALK)
        end = (str(ToolCall(self.ending, least)),) if self.ending else ()
        yield Mutant("talk", (_TALK, *end), "only says that the task is done")
        calls = [(action, call) for action in win.actions if (call := _call_in(action))]
        reads = (a for a, call in calls if a not in steps or call.name in self.lookups)
        if lookup := next(reads, None):
            yield Mutant("stop", (lookup, *end), "makes one lookup and stops")
        if self.ending is None:
            return
        properties = schema.get("properties", {})
        declines = any(c.name == self.ending and "fail" in c.arguments.values() for _, c in calls)
        if "fail" in properties.get("status", {}).get("enum", ()) and not declines:
            gives_up = str(ToolCall(self.ending, {"status": "fail"}))
            yield Mutant("talk", (gives_up,), "declines at once", "status")

    def _changes(self, call: ToolCall, evidence: "_Evidence") -> Iterator[tuple[Kind, Path, Any]]:
        """Yield each wrong value for each part of the call's arguments."""
        schema = self.schemas.get(call.name, {})
        for name, value in call.arguments.items():
            if (call.name, name) in self.free:
                continue
            is_optional = name not in schema.get("required", ())
            if is_optional and evidence.always_gives(call.name, name, value):
                yield "value", (name,), _LEFT_OUT
            if (
                isinstance(value, list)
                and evidence.shortest_list(call.name, name) >= len(value) > 1
            ):
                yield "value", (name,), value[:-1]
        for path, value in islice(leaves(call.arguments), _MAX_VALUES_A_CALL):
            for new in self._wrong_values(call.name, path, value, evidence):
                yield "junk" if new == JUNK else "value", path, new

    def _wrong_values(self, tool: str, path: Path, value: Any, evidence: "_Evidence") -> list[Any]:
        schema = _schema_at(self.schemas.get(tool, {}), path)
        given = evidence.values_at(tool, path, schema.get("default"))
        differing = [group for group in given if folded(value) not in map(folded, group)]
        used = [value, *(other for group in differing for other in group)]
        is_choice = isinstance(value, bool) or "enum" in schema
        is_free = (tool, path[0]) in self.free or (
            bool(differing) and (is_choice or not all(map(evidence.has_shown, used)))
        )
        if is_choice:
            wrong = [] if is_free else schema.get("enum", [not value])
        elif not isinstance(value, str):
            wrong = [values.far_off(value)]
            if not is_free:
                wrong += [*values.nearby(value), *self._siblings(value, evidence)]
        elif is_free and values.is_date(value):
            wrong = [JUNK]
        elif tool != self.ending and (is_free or evidence.is_own_wording(value)):
            texts = [value, *(" ".join(map(str, group)) for group in differing if any(group))]
            wrong = _without_facts(value, values.shared_facts(texts, evidence.seen))
        else:
            wrong = [*self._siblings(value, evidence), *values.nearby(value), JUNK]
        right = [folded(other) for other in used]
        return [other for other in wrong if folded(other) not in right]

    def _siblings(self, value: Any, evidence: "_Evidence") -> list[Any]:
        return values.siblings(value, (*evidence.replies, *self.records))


class _Evidence:
    """This holds what the known winners of a task saw and did."""

    def __init__(self, task: Task, wins: Sequence[Win]) -> None:
        self._wins = wins
        self._calls = [list(filter(None, map(_call_in, win.actions))) for win in wins]
        self._instruction = task.instruction

    @cached_property
    def seen(self) -> str:
        """Return the request, and every reply that is not the echo of a winner's own argument."""
        texts = [self._instruction]
        for win in self._wins:
            texts += win.observations[:1]
            own: list[str] = []
            for action, reply in zip(win.actions, win.observations[1:], strict=False):
                call, known = _call_in(action), "\n".join(texts).casefold()
                given = (str(leaf) for _, leaf in leaves(call.arguments if call else None))
                own += (text for text in given if text.casefold() not in known)
                if not any(text in reply for text in own if not text.isdigit()):
                    texts.append(reply)
        return "\n".join(dict.fromkeys(texts)).casefold()

    @cached_property
    def replies(self) -> list[Any]:
        """Return the first winner's replies that are JSON."""
        parsed = []
        for reply in self._wins[0].observations[1:]:
            try:
                parsed.append(json.loads(reply))
            except ValueError:
                continue
        return parsed

    def has_shown(self, value: Any) -> bool:
        """Return whether an agent could have copied the value from the request or from a reply."""
        if value is None:
            return False
        is_whole = isinstance(value, float) and value.is_integer()
        return str(int(value) if is_whole else value).casefold() in self.seen

    def is_own_wording(self, text: str) -> bool:
        """Return whether the agent worded the text itself. A date or an id does not count."""
        is_worded = any(word.isalpha() for word in text.split())
        return is_worded and not self.has_shown(text)

    def does_without(self, tool: str, steps: Iterable[str]) -> bool:
        """Return whether some winner calls the tool less often than `steps` do."""
        needed = sum(call.name == tool for call in filter(None, map(_call_in, steps)))
        return any(sum(call.name == tool for call in calls) < needed for calls in self._calls)

    def always_gives(self, tool: str, name: str, value: Any) -> bool:
        """Return whether all winners pass the argument, and it is more than a note of their own."""
        if isinstance(value, str) and self.is_own_wording(value):
            return False
        return all(any(name in call.arguments for call in calls) for calls in self._of(tool))

    def shortest_list(self, tool: str, name: str) -> int:
        """Return the fewest items with which a winner got by in this argument."""

        def longest(calls: Sequence[ToolCall]) -> int:
            lists = (call.arguments.get(name) for call in calls)
            return max(len(items) if isinstance(items, list) else 0 for items in lists)

        return min(map(longest, self._of(tool)), default=0)

    def values_at(self, tool: str, path: Path, default: Any) -> list[list[Any]]:
        """Return, for each winner that calls the tool, all that it passes in the path's field."""
        wanted = field_of(path)
        return [
            [v for call in calls for at, v in leaves(call.arguments) if field_of(at) == wanted]
            or [default]
            for calls in self._of(tool)
        ]

    def _of(self, tool: str) -> list[list[ToolCall]]:
        by_winner = ([call for call in calls if call.name == tool] for calls in self._calls)
        return list(filter(None, by_winner))


def _without_facts(text: str, facts: Sequence[str]) -> list[str]:
    """Return junk, and the text with a wrong number. A text that states no fact may be anything."""
    wrong = [JUNK] if facts else []
    for fact in facts:
        if fact in text and (others := values.nearby(fact)):
            return [*wrong, text.replace(fact, others[0])]
    return wrong


def _call_in(action: str) -> ToolCall | None:
    try:
        return parse_call(action, strict=True)
    except MalformedCallError:
        return None


def _schema_at(schema: Mapping[str, Any], path: Path) -> Mapping[str, Any]:
    for part in path:
        inner = (
            schema.get("items") if isinstance(part, int) else schema.get("properties", {}).get(part)
        )
        schema = inner if isinstance(inner, Mapping) else {}
    return schema


def _with_value(arguments: dict[str, Any], path: Path, new: Any) -> dict[str, Any]:
    changed = copy.deepcopy(arguments)
    parent: Any = changed
    for part in path[:-1]:
        parent = parent[part]
    if new is _LEFT_OUT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = new
    return changed


def _describe(call: ToolCall, path: Path, new: Any) -> str:
    old: Any = call.arguments
    for part in path:
        old = old[part]
    name = ".".join(map(str, path))
    if new is _LEFT_OUT:
        return f"calls {call.name} without {name}={_shown(old)}"
    return f"calls {call.name} with {name}={_shown(new)} in place of {_shown(old)}"


def _shown_call(call: ToolCall) -> str:
    arguments = ", ".join(f"{name}={_shown(value)}" for name, value in call.arguments.items())
    return f"{call.name}({arguments})"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"
