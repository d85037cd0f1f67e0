"""Samples one request to change records: its words, and the calls that carry it out."""

from typing import Any, NamedTuple

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing import phrasing, referring
from maskworld_envs.tools.composing.actions import action_of, is_about
from maskworld_envs.tools.composing.operations import Operation, Selectors
from maskworld_envs.tools.composing.phrasing import Link, Phrase
from maskworld_envs.tools.composing.rollout import RejectedError, Rollout, value_at
from maskworld_envs.tools.composing.values import (
    is_categorical,
    is_plausible,
    is_speakable,
    new_value,
)
from maskworld_envs.tools.naming import words_of
from maskworld_envs.tools.runtime.changes import changes_between
from maskworld_envs.tools.state import Record

_COPY_RATE = 0.25
_CHANCE_OF_A_CATEGORY = 0.5
_MAX_OPTIONAL_ARGUMENTS = 3


class _Reference(NamedTuple):
    """A reference is the noun and the phrase by which a request mentions a record."""

    noun: str
    phrase: str
    role: str = ""
    """This is the argument's word for the record, such as `reviewer`, if it is not the noun."""


class Request:
    """This words a request for one operation. Each public method returns an imperative clause."""

    def __init__(self, rollout: Rollout, operation: Operation) -> None:
        self._rollout, self._operation = rollout, operation
        self._noun = rollout.noun(operation.collection)
        description = rollout.spec.tools[operation.tool].description
        self._action = action_of(operation, rollout.operations, description, self._noun)
        self._arguments: dict[str, Any] = {}
        self._stated: dict[str, Any] = {}
        """This maps each argument to what the instruction says for it: its value, or a `Phrase`."""
        self._referred: list[_Reference] = []
        self.guessable = 1.0
        """This estimates the chance that an agent makes the right call without being told."""

    @property
    def makes_a_thing(self) -> bool:
        """Return whether the tool's name says so. Others store only a note of their call."""
        return self._action.verb in naming.CREATE_VERBS and not self._action.place

    def create(self) -> str:
        operation, rollout = self._operation, self._rollout
        self._refer_to_others({})
        fields = list(operation.assignments.values())
        title = referring.title_of(rollout, operation.collection, fields)
        # A new record's status is the world's to set.
        optional = [
            n for n in self._optional_arguments() if naming.STATUS_WORDS.isdisjoint(words_of(n))
        ]
        titles = [name for name in optional if operation.assignments[name] == title]
        count = min(len(optional), rollout.rng.randint(1, _MAX_OPTIONAL_ARGUMENTS))
        optional = titles + rollout.rng.sample(optional, count)
        for name in self._unset(operation.required.union(optional)):
            self._state(name, None, may_copy=name in optional)
        if not self._stated and not self._referred:
            raise RejectedError
        rollout.call(operation, self._arguments)

        if self.makes_a_thing:
            return self._new_thing(self._action.thing or self._noun, title)
        return self._with_slots()

    def _new_thing(self, thing: str, title: str | None) -> str:
        """Word a request for a new record, by the name that the tool gives it."""
        verb = "create" if self._action.verb in ("new", "insert", "make") else self._action.verb
        head, _, last = thing.rpartition(" ")
        thing = f"{head} {naming.singular(last)}".strip()
        self._name_ids()
        links = {}
        for number, (noun, phrase, role) in enumerate(self._referred):
            preposition = phrasing.preposition_for(verb if number == 0 else "", thing, noun)
            links[f"link {number}"] = Link(phrasing.in_role(phrase, role, preposition))
        values = links | self._take_assignments()
        described = phrasing.with_article(phrasing.described(thing, values, title))
        return f"{verb} {described}{phrasing.using(self._stated)}"

    def _with_slots(self) -> str:
        """Put the arguments into the tool's name, as in `add user "Ann" to channel 3`."""
        verb, thing, preposition, place = self._action
        if any(isinstance(value, Phrase) for value in self._stated.values()):
            raise RejectedError
        if verb in naming.UPDATE_VERBS and thing in self._stated:
            new = phrasing.spoken(self._stated.pop(thing))
            return f"change the {thing} to {new}{self._remainder()}"
        if not thing and self._referred:
            return self._by_tool_name(self._referred.pop(0))
        parts = [verb, self._slot(thing) or phrasing.with_article(thing or self._noun)]
        if place:
            parts += [
                preposition,
                self._slot(place) or (f"the {place}" if place.islower() else place),
            ]
        return " ".join(parts) + self._remainder()

    def _slot(self, noun: str) -> str | None:
        """Take the record or the argument that stands for a noun in the tool's name."""
        for reference in self._referred:
            if is_about(noun, reference.noun) or is_about(noun, reference.role):
                self._referred.remove(reference)
                return reference.phrase
        for name in self._stated:
            *subject, last = words_of(name) or [""]
            is_key = last in (*naming.ID_WORDS, "name")
            if is_about(noun, " ".join(subject) if is_key else name) or name == "id":
                return f"{noun} {phrasing.spoken(self._stated.pop(name))}"
        return None

    def _name_ids(self) -> None:
        """Word an id of something that has no records here as that thing: `user "a7"`."""
        for name, value in list(self._stated.items()):
            noun = " ".join(words_of(name)[:-1])
            if naming.is_id(name) and noun and isinstance(value, str | int):
                phrase = f"{noun} {phrasing.spoken(self._stated.pop(name))}"
                self._referred.append(_Reference(noun, phrase))

    def change(self, record: Record, *, in_bulk: bool = False, by_search: bool = False) -> str:
        """Update or delete the record, or with `in_bulk` all that share an attribute with it."""
        operation, rollout = self._operation, self._rollout
        taken = self._choose_values(record)
        self.guessable /= len(rollout.records(record.collection))
        needs = set(taken.values())
        if in_bulk and not all(is_categorical(rollout, operation, name) for name in self._stated):
            raise RejectedError  # Nobody gives several records the same name.
        if in_bulk:
            group = referring.refer_to_group(rollout, record, needs, referring.MAX_GROUP)
            target, records = f"all the {group.phrase}", group.records
        else:
            refer = referring.by_search if by_search else referring.refer
            target, records = refer(rollout, record, needs), [record]
        self._refer_to_others({name: value_at(record, path) for name, path in taken.items()})
        for member in records:
            own = {name: value_at(member, path) for name, path in taken.items()}
            before = rollout.state.records
            rollout.call(operation, self._arguments | own)
            if operation.lists and len(list(changes_between(before, rollout.state.records))) > 1:
                raise RejectedError  # The request would name only one of the records.
            # A lookup by name may have hit a namesake, or the record was already as asked.
            if rollout.state.records[member.collection].get(member.key) == member:
                raise RejectedError

        verb, thing = self._action.verb, self._action.thing
        is_whole = not thing or is_about(thing, self._noun)
        is_setter = any(f in operation.fixed.values() for f in operation.assignments.values())
        if operation.effect == "delete" and verb in naming.DELETE_VERBS and is_whole:
            clause = f"{'remove' if verb == 'remove' else 'delete'} {target}"
        elif (is_setter or verb in naming.UPDATE_VERBS) and (changes := self._take_assignments()):
            title = referring.title_of(rollout, operation.collection, list(record))
            clause = phrasing.update(self._noun, target, changes, title, rollout.rng)
        else:
            return self._by_tool_name(self._reference(record, target, operation.selectors))
        return clause + self._remainder()

    def _choose_values(self, record: Record) -> dict[str, str]:
        """Choose what to change. Return the arguments that only repeat a field of the record."""
        operation, rng = self._operation, self._rollout.rng
        taken = {name: paths[0] for name, paths in operation.selectors.items() if paths}
        if not taken:
            raise RejectedError
        referring = {name for _, selectors in operation.references for name in selectors}
        settable = [
            name for name in self._optional_arguments(or_required=True) if name not in taken
        ]
        present = [n for n in settable if value_at(record, operation.assignments[n]) is not None]
        settable = present or settable
        changed = rng.sample(settable, min(len(settable), rng.choice((1, 1, 2))))
        if any(operation.parameters[name].get("type") == "boolean" for name in changed):
            changed = changed[:1]  # A flag has a wording of its own.
        for name in self._unset(operation.parameters.keys() - taken.keys() - referring):
            field, schema = operation.assignments.get(name), operation.parameters[name]
            is_sent = name in operation.required or schema.get("default") is not None
            if name in changed:
                self._state(name, record, may_copy=len(changed) == 1)
            elif is_sent and field and value_at(record, field) is not None:
                taken[name] = field
            elif name in operation.required:
                self._state(name, record, may_copy=False)
        return taken

    def _optional_arguments(self, *, or_required: bool = False) -> list[str]:
        """Return the stored arguments that a person would think of giving."""
        operation = self._operation
        return [
            name
            for name in self._unset(set(operation.assignments))
            if (or_required or name not in operation.required)
            and is_speakable(operation.parameters[name])
            and not naming.is_id(name)
            and not _is_option(operation, name)
            and (is_plausible(self._rollout, operation, name) or not self._rollout.is_picky)
        ]

    def _unset(self, names: set[str] | frozenset[str]) -> list[str]:
        """Return those of `names` that have no value yet, in the order of the tool's parameters."""
        operation = self._operation
        settled = {*self._arguments, *operation.fixed, operation.token_argument}
        return [name for name in operation.parameters if name in names and name not in settled]

    def _state(self, argument: str, about: Record | None, *, may_copy: bool) -> None:
        """Choose an argument's value.

        At times the instruction gives it as that of another record.
        """
        rollout = self._rollout
        is_copy = may_copy and rollout.rng.random() < _COPY_RATE
        if is_copy and rollout.attempt(lambda: self._copy(argument, about)):
            return
        value = new_value(rollout, self._operation, argument, about)
        self._arguments[argument] = self._stated[argument] = value
        is_a_flag = isinstance(value, bool)
        has_few_values = is_a_flag or is_categorical(rollout, self._operation, argument)
        # In a small table, a value that another record holds is easy to guess too.
        others = rollout.records(about.collection) if about else []
        share = sum(value in other.values() for other in others) / (len(others) or 1)
        self.guessable *= _CHANCE_OF_A_CATEGORY if has_few_values else share

    def _copy(self, argument: str, about: Record | None) -> bool:
        """Take an argument's value from another record, which the agent must then look up."""
        rollout, operation = self._rollout, self._operation
        field = operation.assignments[argument]
        source = rollout.choose(rollout.records(operation.collection))
        value = value_at(source, field)
        is_shared = field in referring.attributes(rollout, source) and is_categorical(
            rollout, operation, argument
        )
        has_copy = any(isinstance(stated, Phrase) for stated in self._stated.values())
        is_title = field == referring.title_of(rollout, operation.collection, list(source))
        changes_nothing = bool(about and value_at(about, field) == value)
        if not is_shared or has_copy or is_title or changes_nothing:
            raise RejectedError
        other = referring.refer(rollout, source, {field}, hide={field}, depth=1)
        name = phrasing.field_label(self._noun, field)
        words = f"{'' if about else 'and give it '}the same {name} as {other}"
        self._arguments[argument], self._stated[argument] = value, Phrase(words)
        return True

    def _refer_to_others(self, taken: dict[str, Any]) -> None:
        """Choose the other records that the arguments name. The most specific comes first."""
        rollout = self._rollout
        references = sorted(self._operation.references, key=lambda entry: -len(entry[1]))
        for collection, selectors in references:
            given = taken | self._arguments
            unset = selectors.keys() - given.keys()
            is_optional_in_a_change = bool(taken) and not unset & self._operation.required
            if not unset or is_optional_in_a_change:
                continue
            fitting = [r for r in rollout.records(collection) if _fits(r, selectors, given)]
            record = rollout.choose(fitting)
            self.guessable /= len(fitting)
            paths = {name: paths[0] for name, paths in selectors.items()}
            phrase = referring.refer(rollout, record, set(paths.values()), depth=1)
            self._arguments |= {name: value_at(record, path) for name, path in paths.items()}
            self._referred.append(self._reference(record, phrase, selectors))

    def _reference(self, record: Record, phrase: str, selectors: Selectors) -> _Reference:
        fields = [field for paths in selectors.values() for field in paths]
        own = words_of(" ".join([self._rollout.noun(record.collection), *fields]))
        role = [word for word in words_of(min(selectors)) if word not in {*own, *naming.ID_WORDS}]
        return _Reference(referring.noun_for(self._rollout, record), phrase, " ".join(role))

    def _take_assignments(self) -> dict[str, Any]:
        """Remove the stated arguments that set fields, and return them by field."""
        assignments = self._operation.assignments
        names = [name for name in self._stated if name in assignments and not _is_access_key(name)]
        names.sort(key=lambda name: isinstance(self._stated[name], Phrase))
        # A field such as `from/to` has two meanings, and the argument's name says which.
        fields = [
            name if "/" in assignments[name] or name == self._noun else assignments[name]
            for name in names
        ]
        return dict(zip(fields, map(self._stated.pop, names), strict=True))

    def _by_tool_name(self, subject: _Reference) -> str:
        """Word the request with the verb in the tool's name, where no common verb fits."""
        if any(isinstance(value, Phrase) for value in self._stated.values()):
            raise RejectedError
        action = self._action
        if action.preposition and (is_about(action.place, subject.noun) or not action.place):
            if thing := self._slot(action.thing):  # As in `add_song_to_playlist`.
                clause = f"{action.verb} {thing} {action.preposition} {subject.phrase}"
                return clause + self._remainder()
        elif action.place and (place := self._slot(action.place)):
            action = action._replace(place=place)
        return phrasing.verb_phrase(action, *subject) + self._remainder()

    def _remainder(self) -> str:
        """Word the records and arguments that the main clause has left out."""
        if self._rollout.is_picky and not all(role for _, _, role in self._referred):
            raise RejectedError  # Nothing would say what that record has to do with it.
        others = (phrasing.in_role(phrase, role, "with") for _, phrase, role in self._referred)
        return "".join(f", {other}" for other in others) + phrasing.using(self._stated)


def _fits(record: Record, selectors: Selectors, given: dict[str, Any]) -> bool:
    shared = selectors.keys() & given.keys()
    return all(value_at(record, selectors[name][0]) == given[name] for name in shared)


def _is_option(operation: Operation, argument: str) -> bool:
    """Return whether the argument only adjusts the call, as `allow_overwrite` does.

    An argument such as `new_name` counts too, if the call creates the record.
    """
    words = words_of(argument)
    if operation.parameters[argument].get("type") == "boolean":
        return len(words) > 1 and words[0] != "is"
    return operation.effect == "create" and words[:1] == ["new"]


def _is_access_key(argument: str) -> bool:
    return naming.is_secret(argument) and "password" not in words_of(argument)
