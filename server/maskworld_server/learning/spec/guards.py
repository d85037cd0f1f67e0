"""Guesses the errors that the logs do not show, and puts a tool's errors in order.

Logs mostly hold calls that succeeded. Without these guards, a policy could do what the real tool
would refuse. Each guess agrees with every accepted call, and borrows a logged wording if it can.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.state import as_json
from maskworld_server.learning.spec.program import Program, Step, distinct, names_in
from maskworld_server.learning.spec.refusals import Rule, distinct_errors
from maskworld_server.learning.spec.wording import Wording, reworded

_MIN_CALLS_TO_REQUIRE = 5


@dataclass(frozen=True)
class Guesser:
    """Adds guessed preconditions to the `learned` ones, which come from logged errors."""

    programs: Mapping[str, Program]
    learned: Mapping[str, list[Rule]]
    wording: Wording

    def steps(self, program: Program, body: list[Step]) -> list[Step]:
        """Return the steps of all preconditions, in order. `body` is the steps that follow them."""
        rules = {rule.require: rule for rule in self.learned[program.tool.name]}
        used = program.needs([*body, *map(_as_step, rules.values())])
        for guess in (
            *self._missing_arguments(program),
            *self._checks_of_other_tools(program),
            *self._failed_lookups(program, used),
            *self._unknown_members(program, body),
        ):
            if guess.require not in rules:
                rules[guess.require] = guess
                is_lookup = guess.require in program.arguments
                what = (
                    f"an unknown {guess.require}"
                    if is_lookup
                    else f"a failure of `{guess.require}`"
                )
                program.notes.guesses.append(f"the error for {what}")
        return [
            program.definitions[rule.require] | rule.wording
            if rule.require in program.arguments
            else _as_step(rule)
            for rule in _in_order(program, list(rules.values()))
        ]

    def _all_rules(self, first: Program) -> Iterator[tuple[Program, Rule]]:
        """Yield the learned rules of every tool, starting with those of `first`."""
        for name in sorted(self.programs, key=lambda name: name != first.tool.name):
            yield from ((self.programs[name], rule) for rule in self.learned[name])

    def _logged_wording(self, program: Program, require: str) -> Step | None:
        """Borrow the error that some tool gives for the same condition, if it suits this tool."""
        known = names_in({"require": require})
        for _, rule in self._all_rules(program):
            if rule.require == require and _can_borrow(program, rule.wording, known):
                return rule.wording
        return None

    def _missing_arguments(self, program: Program) -> Iterator[Rule]:
        """Require the arguments that every accepted call has, if the schema requires none."""
        accepted = distinct(program.accepted)
        if program.tool.required or not (program.is_write or program.subjects):
            return
        sources = {argument_source(name): name for name in program.tool.properties}
        logged = [rule for rule in self.learned[program.tool.name] if rule.require in sources]
        for source, name in sources.items():
            is_needed = name in (*program.arguments.values(), *(program.setter or ())[1:])
            is_usual = len(accepted) >= _MIN_CALLS_TO_REQUIRE
            if (is_needed or is_usual) and all(e.call.args.get(name) for e in accepted):
                general = (r.wording for r in logged if _also_covers(r, sources[r.require], name))
                wording = next(general, None) or self._logged_wording(program, source)
                yield Rule(source, wording or self.wording.invent(name, "not provided"))

    def _checks_of_other_tools(self, program: Program) -> Iterator[Rule]:
        """Copy another write's check of a format or of options to an input of the same name."""
        own = [(r.atom, r.wording) for r in self.learned[program.tool.name] if r.atom]
        checked = {atom.subject: (atom.test, wording) for atom, wording in own}
        for other, rule in self._all_rules(program) if program.is_write else ():
            if not (rule.atom and rule.atom.subject and other.is_write):
                continue
            meaning = next((m for m, s in other.inputs.items() if s == rule.atom.subject), "")
            source = program.inputs.get(meaning)
            if source is None:
                continue
            renaming = {rule.atom.subject: source}
            test = reworded({"": rule.atom.test}, renaming)[""]
            require, wording = f"not {source} or {test}", reworded(rule.wording, renaming)
            # One error in two tools has one cause, of which each tool's logs may show a part.
            if source in checked and (checked[source][0] == test or checked[source][1] != wording):
                continue
            if _can_borrow(program, wording, {"args", source}) and _holds_when_accepted(
                program, require
            ):
                checked[source] = test, wording
                yield Rule(require, wording)

    def _failed_lookups(self, program: Program, used: set[str]) -> Iterator[Rule]:
        """Require that each lookup which the tool relies on finds a record."""
        for name, argument in program.arguments.items():
            if name in used or all(argument in call.args for call in program.tool.accepted):
                yield Rule(name, self._not_found(program, name))
        if any("found" in example.names for example in program.examples):  # It finds one record.
            noun = program.catalog.entities[program.definitions["found"]["find"]].noun
            wording = self._logged_wording(program, noun)
            is_fixed = wording and not names_in(wording)
            yield Rule(
                "found", wording if wording and is_fixed else self.wording.invent(noun, "not found")
            )

    def _not_found(self, program: Program, name: str) -> Step:
        """Borrow another lookup's error, preferably for the same entity, or invent one."""
        entity, key = program.records[name], argument_source(program.arguments[name])
        lookups = [(p, rule) for p, rule in self._all_rules(program) if rule.require in p.arguments]
        for other, rule in sorted(lookups, key=lambda p: p[0].records[p[1].require] is not entity):
            theirs = other.records[rule.require]
            pairs = (theirs.noun, entity.noun), (theirs.collection, entity.collection)
            nouns = {old.replace("_", " "): new.replace("_", " ") for old, new in pairs}
            wording = reworded(rule.wording, {argument_source(other.arguments[rule.require]): key})
            if _can_borrow(program, wording, {"args"}) and theirs is entity:
                return wording
            if _can_borrow(program, wording, {"args"}) and reworded(wording, nouns) != wording:
                return reworded(wording, nouns)
        return self.wording.invent(entity.noun, "not found")

    def _unknown_members(self, program: Program, body: list[Step]) -> Iterator[Rule]:
        """Require that a record has the field or the entry that an argument selects."""
        pairs = re.findall(r"([\w.]+)\[(args\.\w+)\]", as_json(program.with_definitions(body)))
        if program.setter:
            pairs.append((program.setter.record, argument_source(program.setter.selector)))
        learned = [rule.require for rule in self.learned[program.tool.name]]
        for holder, key in dict.fromkeys(pairs):
            is_checked = any(f"{holder}[{key}]" in require for require in learned)
            if holder.partition(".")[0] in program.records and not is_checked:
                require = f"{key} in {holder}"
                wording = self._logged_wording(program, require)
                wording = wording or self._logged_wording(program, f"{holder}[{key}] != null")
                yield Rule(
                    require, wording or self.wording.invent(key[len("args.") :], "not found")
                )


def _also_covers(rule: Rule, own: str, other: str) -> bool:
    """Return whether the error for the missing argument `own` also names `other`, or neither."""
    words = set(conventions.stems(as_json(list(rule.wording.values()))))
    return set(conventions.stems(other)) <= words or not set(conventions.stems(own)) & words


def _can_borrow(program: Program, wording: Step, names: set[str]) -> bool:
    """Return whether a borrowed wording uses only these names and the tool's own arguments."""
    arguments = re.findall(r"\bargs\.(\w+)", as_json(wording))
    return names_in(wording) <= names and set(arguments) <= program.tool.properties.keys()


def _holds_when_accepted(program: Program, require: str) -> bool:
    """Return whether the condition holds in every accepted call."""
    return all(example.evaluate(require) for example in distinct(program.accepted))


def _as_step(rule: Rule) -> Step:
    return {"require": rule.require} | rule.wording


def _in_order(program: Program, rules: list[Rule]) -> list[Rule]:
    """Order the rules so that a call which breaks several gets the error that was logged.

    Where the logs do not decide, the arguments are checked first, then the lookups, and then the
    records' fields.
    """
    refused = distinct_errors(program)
    fires_on = {rule: {e.call for e in refused if not e.evaluate(rule.require)} for rule in rules}
    needs = {rule: program.needs([_as_step(rule)]) for rule in rules}
    ordered, left = [], list(rules)

    def rank(rule: Rule) -> tuple[int, ...]:
        rivals = [other for other in left if other.wording != rule.wording]
        stolen = sum(len(fires_on[rule] & other.explains) for other in rivals)
        reads_records = bool(needs[rule] & {*program.records, "found"})
        is_simple = rule.require in (*program.arguments, *program.inputs.values())
        return stolen, reads_records, not is_simple, len(needs[rule])

    while left:
        rule = min(left, key=rank)
        looked_up = needs[rule] & program.arguments.keys()
        rule = next((other for other in left if other.require in looked_up), rule)
        left.remove(rule)
        ordered.append(rule)
    return ordered
