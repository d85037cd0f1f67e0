"""Proposes a template from one logged task: its wording with slots, and a program for its calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from maskworld_envs.learned.spec.conventions import is_id_name
from maskworld_envs.learned.spec.tasks.logged import LoggedTask
from maskworld_envs.learned.spec.tasks.mentions import ARGUMENT_FORMS, FORMS, spans_of
from maskworld_envs.learned.spec.tasks.solutions import Solution
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Record, as_json, as_text


class Slot(NamedTuple):
    """A value that the instruction mentions."""

    role: Literal["filter", "argument"]
    name: str
    """This names the field that selects the targets, or the argument that takes the value."""
    form: str


class Source(NamedTuple):
    """Where an argument's value comes from."""

    kind: Literal["field", "slot", "constant"]
    where: str | int
    """This is the target's field, the slot's index, or the constant as JSON."""


class CallTemplate(NamedTuple):
    tool: str
    arguments: tuple[tuple[str, Source], ...]


class Program(NamedTuple):
    """A program makes its calls for each target, or just once if it has no collection."""

    collection: str | None
    slots: tuple[Slot, ...]
    calls: tuple[CallTemplate, ...]


class WordedProgram(NamedTuple):
    program: Program
    wording: tuple[str | int, ...]
    """This has pieces of text, and between them the indexes of slots."""
    values: tuple[Any, ...]
    """This has a value for each slot."""
    targets: list[Record]
    source: LoggedTask


class _Mention(NamedTuple):
    slot: Slot
    value: Any
    spans: list[tuple[int, int]]


def propose(logged: LoggedTask) -> WordedProgram | None:
    """Return the task's program, or None unless its solution does the same to each target."""
    instruction, solution = logged.task.instruction, logged.solution
    by_target: dict[tuple[str, str] | None, list[ToolCall]] = defaultdict(list)
    for call in solution.writes:
        by_target[_target_of(call, solution)].append(call)
    collections = {address and address[0] for address in by_target}
    if len(collections) != 1:
        return None
    targets = [solution.before[name][key] for name, key in filter(None, by_target)]
    mentions = _without_overlaps(
        [*_filters(instruction, targets), *_arguments(instruction, solution)]
    )
    subjects: list[Record | None] = [*targets] or [None]
    programs = {
        tuple(sorted((_call_template(c, target, mentions) for c in calls), key=repr))
        for target, calls in zip(subjects, by_target.values(), strict=True)
    }
    if len(programs) != 1 or not mentions:
        return None
    program = Program(collections.pop(), tuple(m.slot for m in mentions), programs.pop())
    values = tuple(mention.value for mention in mentions)
    return WordedProgram(program, _wording(instruction, mentions), values, targets, logged)


def _target_of(call: ToolCall, solution: Solution) -> tuple[str, str] | None:
    """Return the record whose key is an argument, preferring one that the solution changes."""
    named = [
        (collection, as_text(value))
        for argument, value in call.arguments.items()
        for collection, table in solution.before.items()
        if is_id_name(argument) and as_text(value) in table
    ]
    changed = {change.record.address for change in solution.changes}
    return max(named, key=changed.__contains__, default=None)


def _filters(instruction: str, targets: Sequence[Record]) -> Iterator[_Mention]:
    for field, value in targets[0].items() if targets else ():
        for form, words_for in FORMS.items():
            words = words_for(value)
            is_shared = len({(words_for(t.get(field)) or "").lower() for t in targets}) == 1
            if words and is_shared and (spans := spans_of(words, instruction)):
                yield _Mention(Slot("filter", field, form), value, spans)


def _arguments(instruction: str, solution: Solution) -> Iterator[_Mention]:
    for call in solution.writes:
        for argument, value in call.arguments.items():
            for form in ARGUMENT_FORMS:
                if (words := FORMS[form](value)) and (spans := spans_of(words, instruction)):
                    yield _Mention(Slot("argument", argument, form), value, spans)


def _without_overlaps(mentions: list[_Mention]) -> list[_Mention]:
    """The longest mention wins. The result is in one order for all wordings of a request."""
    kept: list[_Mention] = []
    for mention in sorted(mentions, key=lambda m: m.spans[0][0] - m.spans[0][1]):
        taken = [span for other in kept for span in other.spans]
        free = [(a, b) for a, b in mention.spans if all(b <= c or d <= a for c, d in taken)]
        if free:
            kept.append(mention._replace(spans=free))
    return sorted(kept, key=lambda mention: (mention.slot, mention.spans))


def _call_template(call: ToolCall, target: Record | None, mentions: list[_Mention]) -> CallTemplate:
    def source(argument: str, value: Any) -> Source:
        for index, mention in enumerate(mentions):
            if mention.slot[:2] == ("argument", argument) and mention.value == value:
                return Source("slot", index)
        fields = [field for field, held in (target or {}).items() if held == value]
        if fields:
            return Source("field", argument if argument in fields else fields[0])
        return Source("constant", as_json(value))

    arguments = sorted(call.arguments.items())
    return CallTemplate(call.name, tuple((name, source(name, value)) for name, value in arguments))


def _wording(instruction: str, mentions: list[_Mention]) -> tuple[str | int, ...]:
    parts: list[str | int] = []
    done = 0
    for (start, end), index in sorted((s, i) for i, m in enumerate(mentions) for s in m.spans):
        parts += [instruction[done:start], index]
        done = end
    return (*parts, instruction[done:])
