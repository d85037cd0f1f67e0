"""Induces a condition for each logged error, by sequential covering."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import SLOT, Call, split_text, texts_in
from maskworld_envs.learned.spec.episodes import message_in
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.naming import options_in
from maskworld_server.learning.predicates import indexes_of, mask_of
from maskworld_server.learning.spec.atoms import Atom, atoms_of
from maskworld_server.learning.spec.conditions import Conjunction, separate
from maskworld_server.learning.spec.program import Program, Step, distinct
from maskworld_server.learning.spec.terms import BoundCall, Frame, literal
from maskworld_server.learning.spec.wording import Wording, as_template

_MAX_RULES_PER_ERROR = 4
_MAX_EXAMPLES_PER_ERROR = 40
_MAX_QUOTED = 80


@dataclass
class Rule:
    """A precondition: a call is refused unless `require` holds (for every item of `each`)."""

    require: str
    wording: Step
    """This holds the step's `error` or `reply`."""
    each: str | None = None
    atom: Atom | None = None
    """This is the atom that triggers the error, if there is only one."""
    explains: frozenset[Call] = field(default_factory=frozenset)
    """The rule was learned from these logged refusals. A guessed rule has none."""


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
        left = learner.cover(errors[error], error)
        if 2 * len(left) > len(errors[error]):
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
    """Learns rules from the atoms about a call, and about the items of its list arguments."""

    def __init__(self, program: Program, wording: Wording, refused: list[BoundCall]) -> None:
        self.rules: list[Rule] = []
        self._program, self._wording = program, wording
        whole = program.frame([*distinct(program.accepted), *refused])
        self._frames: dict[str | None, Frame] = {None: whole}
        for items in (term for term in whole.terms if term.is_given and term.holds(list)):
            self._frames[items.source] = whole.each(items, "item")
        texts = [program.tool.description, *(_without_arguments(e.call) for e in refused)]
        for schema in program.tool.properties.values():
            texts += [str(schema.get("description", "")), literal(schema.get("enum"))]
        declared = literal([program.tool.description, program.tool.properties])
        self._declared_words = set(conventions.stems(declared))
        self._accepted = {
            each: mask_of(example.call.error is None for example in frame.examples)
            for each, frame in self._frames.items()
        }
        self._atoms = {
            each: atoms_of(frame, self._accepted[each], dict.fromkeys(texts))
            for each, frame in self._frames.items()
        }

    def cover(self, examples: list[BoundCall], error: str) -> list[Call]:
        """Add rules for one error, and return the calls that they do not explain."""
        left = [example.call for example in examples]
        for _ in range(_MAX_RULES_PER_ERROR):
            if not left or not (rule := self._best_rule(left, error, len(examples))):
                break
            self.rules.append(rule)
            left = [call for call in left if call not in rule.explains]
        return left

    def _best_rule(self, calls: list[Call], error: str, total: int) -> Rule | None:
        options, stated = [], self._declared_words.union(conventions.stems(error))
        for each, frame in self._frames.items():
            taken = {rule.require for rule in self.rules if rule.each == each}
            atoms = [
                atom
                for atom in self._atoms[each]
                if not (atom.is_miss and atom.negation in taken)
                # A guard names one value only if the tool does. Otherwise it memorises the logs.
                and stated.issuperset(conventions.stems(atom.singles_out))
            ]
            groups = [
                mask_of(_is_at_fault(e, call, each) for e in frame.examples) for call in calls
            ]
            if condition := separate(frame, atoms, groups, self._accepted[each], error):
                options.append((condition, each))
        if not options:
            return None
        condition, each = max(options, key=lambda option: option[0].score)
        return self._rule(condition, each, calls, total)

    def _rule(
        self, condition: Conjunction, each: str | None, calls: list[Call], total: int
    ) -> Rule | None:
        """Turn a condition into a rule, by explaining the error texts that it covers."""
        frame = self._frames[each]
        rows: dict[Call, BoundCall] = {}
        for row in (frame.examples[index] for index in indexes_of(condition.mask)):
            if row.call in calls and _is_at_fault(row, row.call, each):
                rows.setdefault(row.call, row)
        wording = self._explain(replace(frame, examples=list(rows.values())))
        is_fixed = wording == self._as_logged(next(iter(rows)))
        varies = len({call.text for call in calls}) > 1
        if (wording is None or (is_fixed and varies)) and 2 * len(rows) <= total:
            return None  # It fits a few of the calls, and cannot say what they were told.
        if wording is None:
            self._program.notes.gaps.append(f"the values in `{calls[0].text[:_MAX_QUOTED]}`")
            wording = self._explain(replace(frame, examples=list(rows.values())[:1]))
        atom = condition.atoms[0] if len(condition.atoms) == 1 else None
        wording = wording or self._as_logged(calls[0])
        return Rule(condition.negation, wording, each, atom, frozenset(rows))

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


def _is_at_fault(example: BoundCall, call: Call, each: str | None) -> bool:
    """Return whether this example, which is a call or one item of its list, may be the cause.

    If the error quotes one item of the list, only that item is at fault. Otherwise any may be.
    """
    if example.call is not call or each is None:
        return example.call is call
    quoted = set(split_text(call.text, sorted(call.given))[1::2])
    return quoted & texts_in(example.evaluate(each)) <= texts_in(example.names["item"])
