"""Induces a condition for each logged error, by sequential covering."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import SLOT, Call
from maskworld_envs.learned.spec.episodes import message_in
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.naming import options_in
from maskworld_server.learning.predicates import indexes_of, mask_of
from maskworld_server.learning.spec.atoms import Atom, atoms_of
from maskworld_server.learning.spec.conditions import separate
from maskworld_server.learning.spec.program import Program, Step, distinct
from maskworld_server.learning.spec.terms import BoundCall, Frame, literal
from maskworld_server.learning.spec.wording import Wording, as_template

_MAX_RULES_PER_ERROR = 4
_MAX_EXAMPLES_PER_ERROR = 40
_MAX_QUOTED = 80


@dataclass(eq=False)
class Rule:
    """A precondition: a call is refused unless `require` holds."""

    require: str
    wording: Step
    """This holds the step's `error` or `reply`."""
    atom: Atom | None = None
    """This is the atom that triggers the error. A guessed rule has none."""
    explains: frozenset[Call] = field(default_factory=frozenset)
    """The rule was learned from these logged refusals."""


def learn_rules(program: Program, wording: Wording) -> list[Rule]:
    """Learn the tool's preconditions from its logged errors, and note those left unexplained."""
    errors = defaultdict(list)
    for example in distinct_errors(program):
        errors[example.call.error or ""].append(example)
    for error, examples in errors.items():
        if SLOT in error:  # Its condition is likely to compare the numbers that it quotes.
            program.synthesizer.explain(program.frame(examples), [e.call.reply for e in examples])
    _name_setter_inputs(program)
    if not errors:
        return []
    learner = _Learner(program, wording, [e for examples in errors.values() for e in examples])
    # A failed lookup explains any call with an unknown key, so the likeliest error claims it first.
    for error in sorted(
        errors, key=lambda e: (not conventions.NOT_FOUND.search(e), -len(errors[e]))
    ):
        if 2 * learner.cover(errors[error], error) > len(errors[error]):
            program.notes.gaps.append(f"when it answers `{error.replace(SLOT, '…')[:_MAX_QUOTED]}`")
    return learner.rules


def distinct_errors(program: Program) -> list[BoundCall]:
    """Return the refused examples without repeats, and only so many for each error."""
    groups = defaultdict(list)
    for example in program.examples:
        if example.call.error is not None:
            groups[example.call.error].append(example)
    return [e for group in groups.values() for e in distinct(group)[:_MAX_EXAMPLES_PER_ERROR]]


def _name_setter_inputs(program: Program) -> None:
    """Give a setter's value a name for each field, since each field may be checked differently."""
    if program.setter:
        record, selector, value = program.setter
        for name in program.records[record].fields:
            source = (
                f"{argument_source(value)} if {argument_source(selector)} == {name!r} else null"
            )
            program.inputs[name] = program.define(conventions.NEW + name, source)


class _Learner:
    """Learns the rules for a tool's errors, from the atoms about its calls."""

    def __init__(self, program: Program, wording: Wording, refused: list[BoundCall]) -> None:
        self.rules: list[Rule] = []
        self._program, self._wording, tool = program, wording, program.tool
        self._frame = program.frame([*distinct(program.accepted), *refused])
        self._accepted = mask_of(example.call.error is None for example in self._frame.examples)
        declared = [tool.description]
        for schema in tool.properties.values():
            declared += [str(schema.get("description", "")), literal(schema.get("enum"))]
        self._declared_words = set(conventions.stems(" ".join(declared)))
        texts = dict.fromkeys([*declared, *(_without_arguments(e.call) for e in refused)])
        self._atoms = atoms_of(self._frame, self._accepted, texts)

    def cover(self, examples: list[BoundCall], error: str) -> int:
        """Add rules for one error, and return how many of its examples they do not explain."""
        left = mask_of(example in examples for example in self._frame.examples)
        for _ in range(_MAX_RULES_PER_ERROR):
            atom = separate(self._frame, self._candidates(error), left, self._accepted, error)
            if atom is None or (rule := self._rule(atom, left, len(examples))) is None:
                break
            self.rules.append(rule)
            if not (left := left & ~atom.mask):
                break
        return left.bit_count()

    def _candidates(self, error: str) -> Iterator[Atom]:
        taken = {rule.require for rule in self.rules}
        stated = self._declared_words.union(conventions.stems(error))
        for atom in self._atoms:
            # A guard names one value only if the tool does. Otherwise it memorises the logs.
            is_general = stated.issuperset(conventions.stems(atom.singles_out))
            if is_general and not (atom.is_miss and atom.negation in taken):
                yield atom

    def _rule(self, atom: Atom, left: int, total: int) -> Rule | None:
        """Turn an atom into a rule, by explaining the errors that it covers of those `left`."""
        covered = self._frame.subset(indexes_of(atom.mask & left))
        first, wording = covered.examples[0].call, self._explain(covered)
        varies = len({self._frame.examples[index].call.text for index in indexes_of(left)}) > 1
        is_too_fixed = varies and wording == self._as_logged(first)
        if (wording is None or is_too_fixed) and 2 * len(covered) <= total:
            return None  # It fits a few of the calls, and cannot say what they were told.
        if wording is None:
            self._program.notes.gaps.append(f"the values in `{first.text[:_MAX_QUOTED]}`")
            wording = self._explain(covered.subset([0])) or self._as_logged(first)
        calls = frozenset(example.call for example in covered.examples)
        return Rule(atom.requirement, wording, atom, calls)

    def _explain(self, frame: Frame) -> Step | None:
        """Synthesise the `error` template or `reply` expression that gives these calls' replies."""
        calls, explain = [e.call for e in frame.examples], self._program.synthesizer.explain
        messages = list(map(self._wording.message_of, calls))
        source = explain(frame, messages) if all(messages) else None
        if source and (template := as_template(source)):
            return {"error": template}
        is_data = calls[0].notation == "json" and not isinstance(calls[0].reply, str)
        source = explain(frame, [call.reply if is_data else call.text for call in calls])
        return {"reply": source} if source else None

    def _as_logged(self, call: Call) -> Step:
        """Return this call's error as a fixed text."""
        message = self._wording.message_of(call)
        return {"error": as_template(repr(message))} if message else {"reply": repr(call.text)}


def _without_arguments(call: Call) -> str:
    """Return an error's message, minus any refused value that it quotes before the valid ones."""
    message = message_in(call.reply)
    first = next(iter(options_in(message)), "")
    is_refused_value = first and first in call.given and ":" in message.partition(first)[2]
    return re.sub(f"['\"`]{re.escape(first)}['\"`]", "", message) if is_refused_value else message
