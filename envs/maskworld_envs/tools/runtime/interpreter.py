"""The interpreter of a spec's steps. It works on a copy-on-write view of the state."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from maskworld_envs.core.text import Text
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import Evaluator, ExpressionError, Functions, parse
from maskworld_envs.tools.expressions.indexes import candidates
from maskworld_envs.tools.naming import singular
from maskworld_envs.tools.runtime import preconditions
from maskworld_envs.tools.runtime.queries import page_of, ranked_by, sorted_by, with_words
from maskworld_envs.tools.spec import models as steps
from maskworld_envs.tools.state import Record, ToolState, as_text

_MAX_SUBJECT = 100
_MAX_CONDITIONS = 16
_STEP_COST = 30
_INDEX = re.compile(r"\d{1,18}")
_DOT = re.compile(r"\.(?![^{]*\})")  # It skips the dots inside an `{expression}`.


class Event(NamedTuple):
    """The content of a message: a success's verb or an error's code, and its subject."""

    kind: str
    about: str
    exact: str | None = None
    """The message itself, if the spec gives one in `error`."""
    reply: str | None = None
    """The whole observation, if the spec gives one in `reply`."""


class Interpreter:
    """Runs the steps of one tool call, or of one task's setup.

    After a refusal the remaining steps still run, and the caller discards their changes. A model
    reads `conditions`, and must not be able to tell the outcome from where that list ends.
    """

    def __init__(
        self, spec: steps.Spec, state: ToolState, functions: Functions, budget: Budget | None = None
    ) -> None:
        self.spec, self._state = spec, state
        self.evaluator = Evaluator(functions, self._look_up, budget)
        self.names, self.budget = self.evaluator.names, self.evaluator.budget
        self.weight_read = 0
        """The size of the records read so far. A reply of that size gets the budget to print it."""
        self._read: set[str | tuple[str, str]] = set()
        self._tables: dict[str, list[Record]] = {}
        self._copies: dict[int, Any] = {}
        self.refusal: Event | None = None
        self.effect: Event | None = None
        self.has_invented = False
        """Whether the reply holds a value from the seeded generator."""
        self.conditions: list[tuple[Text, Event]] = []
        """Each precondition so far as text, with the refusal that follows if it fails."""

    @property
    def state(self) -> ToolState:
        """The current state. Later steps change it in place, so keep it only when they are done."""
        return self._state

    @state.setter
    def state(self, state: ToolState) -> None:
        self._state = state
        self._tables.clear()
        self.evaluator.outer_changed()

    def perform(self, program: Iterable[steps.Step]) -> None:
        """Run the steps, and bind each one's result to its `as` name."""
        for step in program:
            name = getattr(step, "as_", None)
            try:
                results = [self._perform(step) for _ in self.repeats(step)]
            except ExpressionError:
                if self.refusal is None:
                    raise
                results = []
            if name:
                self.names[name] = results if step.each else next(iter(results), None)

    def repeats(self, step: steps.Step | steps.Call) -> Iterator[None]:
        """Yield once for each time that `step` is to run, with `item` and `index` set."""
        for index, item in enumerate(self._list(step.each) if step.each else [None]):
            self.budget.spend(_STEP_COST)
            if step.each:
                self.names.update(item=item, index=index)
            if step.if_ is None or self.evaluator.value(step.if_, whole=False):
                yield

    def noun(self, collection: str) -> str:
        return self.spec.collections[collection].noun or singular(collection).replace("_", " ")

    def table(self, collection: str) -> list[Record]:
        """Return a collection's records. The first reading grants budget in proportion to them."""
        if collection not in self._tables:
            records = self._tables[collection] = list(self.state.records[collection].values())
            if collection not in self._read:
                self._read.add(collection)
                self.budget.grant_passes(records)
                self.weight_read += sum(record.weight for record in records)
            self.budget.spend(len(records) / 8)
        return self._tables[collection]

    def _look_up(self, name: str) -> Any:
        if name in self.spec.collections:
            return self.table(name)
        if name in self.spec.constants:
            return self.spec.constants[name]
        raise ValueError(f"there is no name `{name}`")

    def _perform(self, step: steps.Step) -> Any:
        value = self.evaluator.value
        match step:
            case steps.Get():
                return self._get(step)
            case steps.Find():
                return self._find(step)
            case steps.Page():
                page = page_of(self._list(step.page), value(step.number), value(step.size))
                self.budget.spend(len(page["items"]) / 8)
                return page
            case steps.Require():
                refusal = self._event(step, step.code, "request")
                holds = self.refusal is not None or bool(value(step.require, whole=False))
                for line in preconditions.describe(parse(step.require), self.evaluator):
                    self._record_condition(line, holds, refusal)
            case steps.Let():
                for name, source in step.let.items():
                    self.names[name] = value(source, whole=False)
            case steps.Create():
                return self._create(step)
            case steps.Update():
                for record in self._records(step.update):
                    self._update(record, step.set)
            case steps.Delete():
                for record in self._records(step.delete):
                    self._store(record, "deleted")
            case steps.Login():
                return self._login(step)
            case steps.Authenticate():
                return self._authenticate(step)
            case steps.Logout():
                sessions = self._writable(self.state.sessions, dict)
                realm, *_ = sessions.pop(as_text(value(step.logout)), [""])
                self._change(sessions=sessions)
                self.effect = Event("logged_out", realm or self.spec.name)
            case steps.Finish():
                self._change(finished=True, answer=value(step.finish))
                self.effect = Event("finished", "task")
        return None

    def _get(self, step: steps.Get) -> Record | None:
        about = self.noun(step.get)
        if step.key is None:
            candidates = self.table(step.get)
        else:
            key = self.evaluator.value(step.key)
            about, collection = f"{about} {as_text(key)}", self.spec.collections[step.get]
            record = self.state.records[step.get].get(as_text(key))
            if record is not None and (step.get, record.key) not in self._read:
                self._read.add((step.get, record.key))
                self.weight_read += record.weight
            was_deleted = (step.get, as_text(key)) in self.state.deleted
            if record is None and collection.open and not was_deleted:
                self._store(record := Record(step.get, key, {collection.key: key}), None)
                presumed = self._writable(self.state.presumed, dict)
                presumed[step.get, record.key] = record
                self._change(presumed=presumed)
            candidates = [record] if record else []
        found = next(self._accepted(candidates, step.where), None)
        self._record_lookup("look up: ", found, self._event(step, "not_found", about))
        return found

    def _find(self, step: steps.Find) -> list[Record]:
        found = list(self._accepted(self._candidates(step.find, step.where), step.where))
        query = as_text(self.evaluator.value(step.query) or "")
        self.budget.spend(len(query) / 4)
        words = list(dict.fromkeys(query.casefold().split()))
        if words and not step.rank:
            found = with_words(found, step.fields, words, self.budget)
        if step.sort:
            found = sorted_by(found, step.sort, self.budget)
        return ranked_by(found, step.fields, words, self.budget) if words and step.rank else found

    def _candidates(self, collection: str, where: str | None) -> list[Record]:
        """Return the records that `where` must test. A hash index may rule out the others."""
        table = self.state.records[collection]
        may_change = id(table) in self._copies
        found = None if may_change or not where else candidates(table, where, self.evaluator)
        if found is None:
            return self.table(collection)
        unread = [record for record in found if record.address not in self._read]
        self._read.update(record.address for record in unread)
        self.budget.grant_passes(unread)
        self.weight_read += sum(record.weight for record in unread)
        return found

    def _create(self, step: steps.Create) -> Record:
        collection, existing = self.spec.collections[step.create], self.state.records[step.create]
        fields = self._mapping(step.values)
        if (key := fields.get(collection.key)) is None:
            key = self._new_key(step.create)
        else:
            refusal = self._event(step, "duplicate", f"{self.noun(step.create)} {as_text(key)}")
            taken = as_text(key) in existing
            self._record_condition(
                ("the key must be free", ", and is taken" if taken else ", and is free"),
                not taken,
                refusal,
            )
        record = Record(step.create, key, {collection.key: key} | fields | {collection.key: key})
        self._store(record, "created")
        return record

    def _new_key(self, name: str) -> int | str:
        """Return the first key that no record has, or has had."""
        taken, deleted = self.state.records[name], self.state.deleted
        return next(
            key
            for key in self._key_candidates(name)
            if as_text(key) not in taken and (name, as_text(key)) not in deleted
        )

    def _key_candidates(self, name: str) -> Iterator[int | str]:
        collection = self.spec.collections[name]
        yield from self.state.new_ids.get(name, collection.new_ids)
        while True:
            number = self._next_serial(name, collection.first_id)
            if collection.id_format or collection.id_digits:
                digits = str(number).zfill(collection.id_digits)
                yield (collection.id_format or "{n}").replace("{n}", digits)
            else:
                yield number

    def _update(self, record: Record, changes: Any) -> None:
        self.names["it"] = fields = self.state.records[record.collection].get(record.key, record)
        written = self._mapping(changes)
        for path, value in written.items():
            # Only paths that the spec wrote are templates; an argument's name is just a name.
            route = (
                map(self.evaluator.text, _DOT.split(path)) if isinstance(changes, dict) else [path]
            )
            fields = self._with(fields, list(route), value)
        key_field = self.spec.collections[record.collection].key
        if as_text(fields[key_field]) != record.key:
            raise ExpressionError(f"an update cannot change the key `{key_field}`")
        self._store(Record(record.collection, record.key, fields), "updated")

    def _login(self, step: steps.Login) -> str | None:
        realm = step.realm or self.spec.name
        account = next(self._accepted(self.table(step.login), step.where), None)
        self._record_lookup(
            "account with these credentials: ", account, self._event(step, "bad_credentials", realm)
        )
        self.effect = Event("logged_in", realm)
        if account is None:
            return None
        session = (step.realm, account.collection, account.key)
        secret = f"{self.state.seed}/{session}/{self._next_serial(str(session))}"
        token = hashlib.sha256(secret.encode()).hexdigest()[:24]
        sessions = self._writable(self.state.sessions, dict)
        sessions[token] = session
        self._change(sessions=sessions)
        return token

    def _authenticate(self, step: steps.Authenticate) -> Record | None:
        token = as_text(self.evaluator.value(step.authenticate))
        realm, collection, key = self.state.sessions.get(token, (None, "", ""))
        account = self.state.records[collection].get(key) if realm == step.realm else None
        refusal = self._event(step, "unauthorized", step.realm or self.spec.name)
        self._record_lookup("holder of the token: ", account and account.key, refusal)
        return account

    def _event(self, step: Any, kind: str, about: str) -> Event:
        """Return a step's refusal, with the `about`, `error` and `reply` that the step declares."""
        try:
            about = self.evaluator.text(step.about) if step.about else about
            exact = step.error and self.evaluator.text(step.error)
            reply = None if step.reply is None else as_text(self.evaluator.value(step.reply))
        except TooMuchWorkError:
            raise
        # The message may name something that exists only if the step fails.
        except ExpressionError:
            exact = reply = None
        return Event(kind, about[:_MAX_SUBJECT], exact, reply)

    def _record_lookup(self, label: str, found: Any, refusal: Event) -> None:
        """Record the precondition that a lookup finds something."""
        if found is not None and len(self.conditions) >= _MAX_CONDITIONS:
            return
        line = (label, "none") if found is None else (label, preconditions.shown(found))
        self._record_condition(line, found is not None, refusal)

    def _record_condition(self, line: Text, holds: bool, refusal: Event) -> None:
        """Add a precondition to the prompt. The first one that fails refuses the call."""
        self.budget.spend(_STEP_COST)
        # The model must see the condition that decides the outcome, so that one gets more room.
        is_deciding = not holds and self.refusal in (None, refusal)
        room = 2 * _MAX_CONDITIONS if is_deciding else _MAX_CONDITIONS
        if len(self.conditions) < room:
            self.conditions.append((line, refusal))
        if not holds:
            self.refusal = self.refusal or refusal

    def _store(self, record: Record, verb: str | None) -> None:
        """Write or delete a record. `verb` is the effect to report, or None for no effect."""
        self.budget.spend(_STEP_COST + len(self.names))
        members = self._writable(self.state.records[record.collection], dict)
        if verb == "deleted":
            members.pop(record.key, None)
            deleted = self._writable(self.state.deleted, set)
            deleted.add(record.address)
            if deleted is not self.state.deleted:
                self._change(deleted=deleted)
        else:
            self.budget.spend(record.weight)
            members[record.key] = record
        if members is not self.state.records[record.collection]:
            self._change(records={**self.state.records, record.collection: members})
        self._tables.pop(record.collection, None)
        self.evaluator.outer_changed()
        for name, bound in self.names.items():
            if isinstance(bound, Record) and bound.address == record.address:
                self.names[name] = record
        if verb:
            self.effect = Event(verb, f"{self.noun(record.collection)} {record.key}"[:_MAX_SUBJECT])

    def _writable(self, container: Any, copy: type[dict[Any, Any] | set[Any]]) -> Any:
        """Return a container that this run may change. It is copied on the first write only."""
        if id(container) not in self._copies:
            container = copy(container)
            self._copies[id(container)] = container
        return container

    def _change(self, **fields: Any) -> None:
        self.budget.spend(_STEP_COST)
        self._state = replace(self._state, **fields)

    def _next_serial(self, counter: str, first: int | None = None) -> int:
        self.budget.spend(8)
        serials = self._writable(self.state.serials, dict)
        number: int = max(serials.get(counter, 0) + 1, first or 0)
        serials[counter] = number
        if serials is not self.state.serials:
            self._change(serials=serials)
        return number

    def _with(self, holder: Any, route: list[str], value: Any) -> Any:
        """Return a copy of `holder`, with `value` at the end of `route`."""
        if not route:
            return value
        step, *rest = route
        self.budget.spend(8 + (len(holder) / 8 if isinstance(holder, list | dict) else 0))
        if isinstance(holder, list) and _INDEX.fullmatch(step) and int(step) < len(holder):
            at = int(step)
            return [*holder[:at], self._with(holder[at], rest, value), *holder[at + 1 :]]
        if not isinstance(holder, dict | None):
            raise ExpressionError(f"there is no `{step}` to set")
        return {**(holder or {}), step: self._with((holder or {}).get(step), rest, value)}

    def _accepted(self, records: Iterable[Record], where: str | None) -> Iterator[Record]:
        for record in records:
            self.names["it"] = record
            self.budget.spend(2)
            if where is None or self.evaluator.value(where, whole=False):
                yield record

    def _list(self, source: str) -> list[Any]:
        if not isinstance(items := self.evaluator.value(source, whole=False), list):
            raise ExpressionError(f"`{source}` is not a list")
        return items

    def _mapping(self, source: Any) -> dict[str, Any]:
        if not isinstance(fields := self.evaluator.value(source), dict):
            raise ExpressionError(f"`{source}` is not a mapping")
        return fields

    def _records(self, source: str) -> list[Record]:
        found = self.evaluator.value(source, whole=False)
        records = found if isinstance(found, list) else [found]
        if not all(isinstance(record, Record) for record in records):
            raise ExpressionError(f"`{source}` is neither a record nor a list of them")
        return records
