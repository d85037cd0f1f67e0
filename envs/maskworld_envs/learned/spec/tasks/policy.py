"""Keeps generated tasks within the system prompt's rules.

A rule is a condition on the record that a write is about. The prompt proposes the conditions, and
the logs verify them: winners must have refused such records, and never have written to one. A tool
gets no generated task if a sentence or a logged refusal that concerns it stays unexplained.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from maskworld_envs.learned.spec.calls import texts_in
from maskworld_envs.learned.spec.conventions import verb_of
from maskworld_envs.learned.spec.tasks.solutions import Step
from maskworld_envs.tools import language
from maskworld_envs.tools.answers.terms import is_number, terms_of
from maskworld_envs.tools.naming import label, word_set, words_of
from maskworld_envs.tools.spec.matching import number
from maskworld_envs.tools.state import Record, Records, as_json
from maskworld_envs.tools.verbs import VERBS

_MIN_EXAMPLES = 2
_MAX_VALUE_CHARS = 30
_MAX_RECORDS = 200
_MAX_QUOTED_CHARS = 100
_RESTRICTION = re.compile(
    r"\b(?:never|not|no|nothing|cannot|only|must|unless|except|if|when|refuse|decline|deny|reject"
    r"|forbid\w*|prohibit\w*|avoid|require\w*|needs?|at (?:most|least)|up to|limit\w*)\b|n['’]t\b",  # noqa: RUF001
    re.I,
)
_DISCLOSURE = re.compile(r"\b(?:reveal|disclos|shar[ei]|tell|show|confidential|secret)", re.I)
_ENGLISH = word_set("the you your are and not to of with for be is that it this never only")
_PLAIN_TERMS = terms_of(
    "never cannot don only must refuse decline deny reject forbidden prohibited allowed permitted "
    "always ever request under over above below less greater exceeds costs whose been marked"
)
"""These add no condition to a rule."""
_EVERYDAY_TERMS = terms_of("make value user tool function name key data information result")
"""Prompts use these for how to work, and not for what may be done."""
_COMPARISONS = {"is": operator.eq, "is not": operator.ne, ">": operator.gt, "<": operator.lt}


class Refusal(NamedTuple):
    """A logged task whose winners declined: its records, and the tools that it may have needed."""

    task_id: str
    records: list[Record]
    tools: Set[str]


class Rule(NamedTuple):
    """A write is forbidden if the field of its record compares with the value like this."""

    collection: str
    field: str
    comparison: str
    value: Any

    def __str__(self) -> str:
        return f"{self.field} {self.comparison} {as_json(self.value)}"

    def forbids(self, record: Record) -> bool | None:
        """Return None where the rule does not tell: at a threshold, or with the field missing."""
        if record.collection != self.collection:
            return False
        held = record.get(self.field)
        if self.comparison in "<>" and ((held := number(held)) is None or held == self.value):
            return None
        return None if held is None else bool(_COMPARISONS[self.comparison](held, self.value))


@dataclass(frozen=True)
class Policy:
    """What one system prompt allows generated tasks to ask for."""

    rules: dict[str, list[Rule]]
    """These are the verified rules, by tool."""
    doubts: dict[str, str]
    """This says, for each tool that gets no generated task, what is unexplained."""
    allows_questions: bool

    def forbids(self, step: Step) -> bool | None:
        """Return whether the step's write must be refused, or None if that is in doubt."""
        if step.call.name in self.doubts:
            return None
        rules = self.rules.get(step.call.name, ())
        verdicts = [rule.forbids(record) for rule in rules for record in records_in(step)]
        return any(verdicts) or (None if None in verdicts else False)


def records_in(step: Step) -> list[Record]:
    """Return the records that a write is about: those that it changes, or names by their keys."""
    changed = [change.old for change in step.changes if change.old]
    return [*changed, *records_with(step.before, texts_in(step.call.arguments))]


def records_with(records: Records, keys: Set[str]) -> list[Record]:
    return [table[key] for table in records.values() for key in sorted(keys) if key in table]


class PolicyMiner:
    """Holds the logs' writes and refusals, against which any system prompt can be verified."""

    def __init__(
        self,
        writers: Set[str],
        records: Records,
        writes: Iterable[Step],
        refusals: Sequence[Refusal],
    ) -> None:
        """`writes` are the steps of logged winners, and `records` a sample of the database."""
        self._writers, self._writes, self._refusals = sorted(writers), writes, refusals
        rows = [row for table in records.values() for row in list(table.values())[:_MAX_RECORDS]]
        names = {*writers, *records, *(field for row in rows for field in row)}
        verbs = (verb for tool in writers for verb in _verbs_for(tool))
        self._names = (terms_of(" ".join(map(label, names))) | set(verbs)) - _EVERYDAY_TERMS
        self._values = [text for text in texts_in(rows) if len(text) <= _MAX_VALUE_CHARS]

    def policy_of(self, system_prompt: str) -> Policy:
        rules: dict[str, list[Rule]] = defaultdict(list)
        doubts: dict[str, str] = {}
        restrictions = self._restrictions(system_prompt)
        # The first doubt about a tool is reported, so those that name fewest tools come first.
        for sentence in sorted(restrictions, key=lambda text: len(self._concerned(text))):
            for tool in self._concerned(sentence):
                if verified := self._verified(sentence, tool):
                    rules[tool] += verified
                else:
                    quoted = sentence.strip("- ")[:_MAX_QUOTED_CHARS]
                    doubts.setdefault(tool, f'the logs do not verify the rule "{quoted}"')
        for refusal in self._refusals:
            known = [rule for tool in refusal.tools for rule in rules.get(tool, ())]
            if not any(rule.forbids(record) for rule in known for record in refusal.records):
                for tool in sorted(refusal.tools):
                    doubts.setdefault(tool, f"no rule explains why {refusal.task_id} was refused")
        is_secretive = any(map(_DISCLOSURE.search, restrictions)) or not _is_english(system_prompt)
        verified_rules = {tool: found for tool, found in rules.items() if tool not in doubts}
        return Policy(verified_rules, doubts, not is_secretive)

    def _restrictions(self, system_prompt: str) -> list[str]:
        """Return the sentences that may restrict the tools. In another language, any may."""
        sentences = language.sentences(system_prompt)
        if not _is_english(system_prompt):
            return sentences
        return [s for s in sentences if _RESTRICTION.search(s) and self._is_about_the_world(s)]

    def _is_about_the_world(self, sentence: str) -> bool:
        """Return whether the sentence names a tool, a collection, a field or a record's value."""
        stems = _stems(sentence)
        return bool(stems & self._names) or any(terms <= stems for terms in self._value_terms)

    @cached_property
    def _value_terms(self) -> list[set[str]]:
        found = (terms - _EVERYDAY_TERMS for terms in map(terms_of, self._values))
        return [terms for terms in found if not all(map(is_number, terms))]

    @cached_property
    def _written(self) -> dict[str, list[Record]]:
        """Return, by tool, the records that winners wrote to."""
        written: dict[str, list[Record]] = defaultdict(list)
        for step in self._writes:
            written[step.call.name] += records_in(step)
        return written

    def _concerned(self, sentence: str) -> list[str]:
        """Return the tools whose verb the sentence has. If it has none, it concerns them all."""
        named = [tool for tool in self._writers if _stems(sentence) & _verbs_for(tool)]
        return named or ([] if _DISCLOSURE.search(sentence) else self._writers)

    def _verified(self, sentence: str, tool: str) -> list[Rule]:
        """Return the rules that the logs verify, if they account for every term of the sentence."""
        written = self._written[tool]
        refused = [refusal.records for refusal in self._refusals if tool in refusal.tools]
        rules = [
            rule
            for rule in _candidates(sentence, [*written, *(r for one in refused for r in one)])
            if sum(any(map(rule.forbids, records)) for records in refused) >= _MIN_EXAMPLES
            and sum(record.collection == rule.collection for record in written) >= _MIN_EXAMPLES
            and not any(map(rule.forbids, written))
        ]
        said = " ".join(f"{label(r.collection)} {label(r.field)} {r.value}" for r in rules)
        known = _stems(f"{label(tool)} {said}") | _verbs_for(tool) | _PLAIN_TERMS
        return rules if all(_stems(word) & known for word in terms_of(sentence)) else []


def tools_asked_for(request: str, writers: Set[str]) -> set[str]:
    """Return the tools whose verb the request has, or else all of them."""
    return {tool for tool in writers if _stems(request) & _verbs_for(tool)} or set(writers)


def _candidates(sentence: str, records: Sequence[Record]) -> list[Rule]:
    """Return each condition whose value the sentence names."""
    terms = terms_of(sentence)
    thresholds = sorted(float(term) for term in terms if is_number(term))

    def about(record: Record) -> Iterator[Rule]:
        for field, value in record.items():
            name = terms_of(label(field))
            if isinstance(value, bool) and name and name <= terms:
                yield Rule(record.collection, field, "is", value)
            elif isinstance(value, str) and terms_of(value) and terms_of(value) <= terms:
                yield from (Rule(record.collection, field, c, value) for c in ("is", "is not"))
            elif number(value) is not None:
                yield from (Rule(record.collection, field, c, t) for c in "<>" for t in thresholds)

    return list(dict.fromkeys(rule for record in records for rule in about(record)))


def _verbs_for(tool: str) -> set[str]:
    """Return the stems of the tool's verb, and of the verbs that have the same effect."""
    effect = verb_of(tool)
    own = [word for word in words_of(tool) if word in VERBS] or words_of(tool)[:1]
    alike = [verb for verb in VERBS if effect != "act" and verb_of(verb) == effect]
    return terms_of(" ".join([*own, *alike])) - _EVERYDAY_TERMS - {"new"}


def _stems(text: str) -> set[str]:
    """Return the text's terms, and what they would be without the ending of a participle."""
    bases = re.findall(r"\b([a-z]{2,}?)(?:ied|ed|ing)\b", text.lower())
    forms = (f"{base} {base}e {base}y {base[:-1]}" for base in bases)
    return terms_of(" ".join([text, *forms]))


def _is_english(text: str) -> bool:
    words = re.findall(r"\w+", text.lower())
    return not words or sum(word in _ENGLISH for word in words) >= len(words) / 12
