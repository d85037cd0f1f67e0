"""Lifts logged tasks into templates over other records, where several tasks confirm a template.

Tasks confirm each other if they have the same program and the same words of order and time, differ
in their values, and one selector explains the targets of them all.
"""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

from maskworld_envs.learned.spec.tasks.mentions import FORMS
from maskworld_envs.learned.spec.tasks.selection import (
    Choice,
    Selector,
    agreed,
    consistent_selectors,
)
from maskworld_envs.learned.spec.tasks.templates import Program, Slot, Source, WordedProgram
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.matching import at_most, below
from maskworld_envs.tools.state import Record, Records, as_text

_MIN_EXAMPLES = 2
_MAX_TARGETS = 8
_CONDITION = re.compile(r"\b(?:if|unless|whether|otherwise|except)\b", re.I)
_CUE = re.compile(
    r"\b(?:\d[\d.:]*|first|second|third|next|future|upcoming|past|last|latest|newest|oldest|earliest"
    r"|recent|before|after|since|until|today|tomorrow|yesterday|week|month|year|\w+day|overdue"
    r"|fewest|least|\w+est)\b",
    re.I,
)
_SYNONYMS = dict.fromkeys(("latest", "newest", "recent"), "last")


class Instance(NamedTuple):
    instruction: str
    lookups: list[ToolCall]
    """These are the example's lookups, with the new values."""
    targets: list[Record]
    writes: list[ToolCall]


@dataclass(frozen=True)
class Template:
    program: Program
    examples: list[WordedProgram]
    selectors: list[Selector]
    shared: dict[str, Any]
    """All the examples' targets agree in these fields, so the request may imply them."""

    def sample(self, example: WordedProgram, rng: random.Random) -> Instance | None:
        """Return a request in this example's wording, with other values."""
        records, collection = example.source.solution.before, self.program.collection
        anchor = rng.choice(list(records[collection].values())) if collection else None
        columns = [list(column) for column in zip(*(e.values for e in self.examples), strict=True)]
        values: list[Any] = []
        for slot, logged in zip(self.program.slots, columns, strict=True):
            if (twin := columns.index(logged)) < len(values):  # One value, said in two ways.
                values.append(values[twin])
            elif len({_words(slot, value).lower() for value in logged}) < _MIN_EXAMPLES:
                values.append(logged[0])  # No task confirms that it may vary.
            elif slot.role == "filter" and anchor:
                values.append(anchor.get(slot.name))
            else:
                values.append(rng.choice(_pool(slot, logged, records)))
        return self._instance(example, values, records) if _keeps_order(columns, values) else None

    def instance_for(self, instruction: str, records: Records) -> Instance | None:
        """Read an instruction that has the wording of one of the examples."""
        for example in self.examples:
            if (said := _slot_words(example, instruction)) is None:
                continue
            values = []
            for index, slot in enumerate(self.program.slots):
                if slot.role == "filter":
                    rows = records[self.program.collection or ""].values()
                    options = [row.get(slot.name) for row in rows]
                else:
                    options = _pool(slot, [other.values[index] for other in self.examples], records)
                fitting = (v for v in options if _words(slot, v).lower() == said[index].lower())
                values.append(next(fitting, None))
            if instance := self._instance(example, values, records):
                return instance
        return None

    def _instance(
        self, example: WordedProgram, values: Sequence[Any], records: Records
    ) -> Instance | None:
        """Return None if the request is ambiguous, or the examples leave its targets in doubt."""
        program = self.program
        words = [_words(slot, value) for slot, value in zip(program.slots, values, strict=True)]
        if not all(words) or len({word.lower() for word in words}) < len(words):
            return None
        targets: list[Record] | None = []
        if program.collection:
            matches = _matches(program, values, records)
            targets = None if matches is None else agreed(self.selectors, matches)
            if not targets or len(targets) > _MAX_TARGETS:
                return None
            if any(t.get(field) != value for t in targets for field, value in self.shared.items()):
                return None
        assert targets is not None
        subjects: list[Record | None] = [*targets] or [None]
        writes = [
            ToolCall(call.tool, {n: _value(source, target, values) for n, source in call.arguments})
            for target in subjects
            for call in program.calls
        ]
        instruction = "".join(words[p] if isinstance(p, int) else p for p in example.wording)
        return Instance(instruction, _lookups(example, values), targets, writes)


def confirmed_templates(examples: Iterable[WordedProgram]) -> list[Template]:
    groups: dict[tuple[Program, frozenset[str]], list[WordedProgram]] = defaultdict(list)
    programs: dict[tuple[str | int, ...], set[Program]] = defaultdict(set)
    for example in examples:
        text = " ".join(part for part in example.wording if isinstance(part, str))
        programs[example.wording].add(example.program)
        if not _CONDITION.search(text):  # The logs may show only one of its branches.
            cues = frozenset(_SYNONYMS.get(cue, cue) for cue in _CUE.findall(text.lower()))
            groups[example.program, cues].append(example)
    templates = (
        _confirmed(program, [e for e in group if len(programs[e.wording]) == 1])
        for (program, _), group in groups.items()
    )
    return list(filter(None, templates))


def _confirmed(program: Program, examples: list[WordedProgram]) -> Template | None:
    said = {tuple(map(str.lower, map(_words, program.slots, e.values))) for e in examples}
    if len(said) < _MIN_EXAMPLES:
        return None
    if program.collection is None:
        return Template(program, examples, [], {})
    choices = []
    for example in examples:
        if (
            matches := _matches(program, example.values, example.source.solution.before)
        ) is not None:
            choices.append(Choice(matches, example.targets))
    if len({choice.targets[0].key for choice in choices}) < _MIN_EXAMPLES:
        return None
    mentioned = {slot.name for slot in program.slots if slot.role == "filter"}
    if not (selectors := consistent_selectors(choices, mentioned)):
        return None
    first, *others = (target for example in examples for target in example.targets)
    shared = {f: value for f, value in first.items() if all(o.get(f) == value for o in others)}
    return Template(program, examples, selectors, shared)


def _keeps_order(columns: Sequence[Sequence[Any]], values: Sequence[Any]) -> bool:
    """A value that is below another in every example, as a start is below an end, stays so."""
    return not any(
        below(second, first) and all(map(at_most, lows, highs))
        for (lows, first), (highs, second) in permutations(zip(columns, values, strict=True), 2)
    )


def _words(slot: Slot, value: Any) -> str:
    return FORMS[slot.form](value) or ""


def _slot_words(example: WordedProgram, instruction: str) -> dict[int, str] | None:
    texts = [part for part in example.wording if isinstance(part, str)]
    slots = [part for part in example.wording if isinstance(part, int)]
    if not instruction.startswith(texts[0]) or not instruction.endswith(texts[-1]):
        return None
    rest, said = instruction.removeprefix(texts[0]).removesuffix(texts[-1]), {}
    for slot, separator in zip(slots, texts[1:-1], strict=False):
        said[slot], _, rest = rest.partition(separator or " ")
    return said | {slots[-1]: rest}


def _matches(program: Program, values: Sequence[Any], records: Records) -> list[Record] | None:
    """Return the records that fit, or None if a name fits two people or two titles."""
    assert program.collection is not None
    matches = list(records[program.collection].values())
    for slot, value in zip(program.slots, values, strict=True):
        if slot.role != "filter":
            continue
        wanted = _words(slot, value).lower()
        words = [_words(slot, record.get(slot.name)).lower() for record in matches]
        matches = [record for record, word in zip(matches, words, strict=True) if word == wanted]
        if slot.form == "whole" and any(wanted in word and wanted != word for word in words):
            return None
        if slot.form == "first_name" and len({record[slot.name] for record in matches}) > 1:
            return None
    return matches


def _pool(slot: Slot, logged: list[Any], records: Records) -> list[Any]:
    """Return an argument's logged values, and those of the column that holds most of them."""
    columns: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for name, table in records.items():
        for record in table.values():
            for field, value in record.items():
                columns[name, field].append(value)

    wanted = Counter(map(as_text, logged))

    def held(column: list[Any]) -> int:
        return sum(wanted[text] for text in set(map(as_text, column)))

    column = max(columns.values(), key=held, default=[])
    values = [*logged, *column] if 2 * held(column) > len(logged) else logged
    by_words = defaultdict(list)
    for value in {as_text(value).lower(): value for value in values}.values():
        by_words[_words(slot, value).lower()].append(value)
    return [same[0] for words, same in by_words.items() if words and len(same) == 1] or logged


def _value(source: Source, target: Record | None, values: Sequence[Any]) -> Any:
    match source:
        case Source("slot", int(index)):
            return values[index]
        case Source("field", str(field)) if target:
            return target.get(field)
    return json.loads(str(source.where))


def _lookups(example: WordedProgram, values: Sequence[Any]) -> list[ToolCall]:
    """Return the example's reads before its first write, with the new values in them."""
    replacements = {
        old_words.lower(): new_words
        for old, new in zip(example.values, values, strict=True)
        for words_for in FORMS.values()
        if (old_words := words_for(old)) and (new_words := words_for(new))
    }
    pattern = re.compile(
        "|".join(map(re.escape, sorted(replacements, key=len, reverse=True))), re.I
    )

    def replaced(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return pattern.sub(lambda hit: replacements.get(hit[0].lower(), hit[0]), value)

    solution = example.source.solution
    reads = solution.calls[: solution.calls.index(solution.writes[0])]
    return [ToolCall(c.name, {n: replaced(v) for n, v in c.arguments.items()}) for c in reads]
