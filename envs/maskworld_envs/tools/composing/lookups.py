"""Adds to a solution the calls with which an agent finds a record and reads its fields."""

from collections.abc import Iterator, Set
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing import phrasing
from maskworld_envs.tools.composing.operations import Operation
from maskworld_envs.tools.composing.rollout import RejectedError, Rollout, value_at
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.state import Record, as_text

_MAX_PAGES = 4
_LARGE_PAGE = 50


def searches_for(rollout: Rollout, record: Record) -> list[Operation]:
    """Return the reads that find a record by something other than its key."""
    by_key = (rollout.key_field(record.collection),)

    def selects_otherwise(operation: Operation) -> bool:
        return bool(operation.selectors) and by_key not in operation.selectors.values()

    return [
        operation
        for operation in rollout.operations
        if operation.reads(record.collection) and (operation.lists or selects_otherwise(operation))
    ]


def scope_of(search: Operation, record: Record) -> dict[str, Any]:
    """Return the filters that a search requires, which the instruction must then give."""
    scope = {}
    for argument, paths in search.selectors.items():
        has_default = search.parameters[argument].get("default") not in (None, "", "all")
        always_filters = argument in search.required or has_default or not search.lists
        if len(paths) == 1 and always_filters:
            scope[paths[0]] = value_at(record, paths[0])
    if not all(isinstance(value, str | int | float) for value in scope.values()):
        raise RejectedError
    return scope


def add_search(
    rollout: Rollout,
    search: Operation,
    conditions: dict[str, Any],
    wanted: list[Record],
    needs: Set[str],
) -> None:
    """Call `search`, page by page, until it has shown every wanted record."""
    arguments, filtered = _search_arguments(rollout, search, conditions)
    known = {f for f, value in conditions.items() if not isinstance(value, phrasing.Fragment)}
    to_see = (conditions.keys() - filtered) | (needs - known)
    key_field, missing = rollout.key_field(search.collection), list(wanted)
    partly_seen: list[Record] = []
    for page in _pages(search):
        reply = rollout.call(search, arguments | page)
        for record in list(missing):
            is_whole = _shows(reply, record, to_see)
            if is_whole or _shows(reply, record, conditions.keys() - filtered | {key_field}):
                missing.remove(record)
                if not is_whole:
                    partly_seen.append(record)
        if not missing:
            for record in partly_seen:
                read_if_needed(rollout, record, {key_field, *known}, needs)
            return
    raise RejectedError


def _search_arguments(
    rollout: Rollout, search: Operation, conditions: dict[str, Any]
) -> tuple[dict[str, Any], set[str]]:
    """Return the arguments that search for `conditions`, and the fields that they filter by."""
    arguments, filtered = {}, set()
    for argument, paths in search.selectors.items():
        is_text = search.parameters[argument].get("type", "string") == "string"
        for field in paths or [name for name in conditions if isinstance(conditions[name], str)]:
            is_partial = isinstance(conditions.get(field), phrasing.Fragment)
            if field in conditions and not (is_partial and len(paths) == 1):
                arguments[argument] = as_text(conditions[field]) if is_text else conditions[field]
                if len(paths) == 1:
                    filtered.add(field)
                break
    return arguments | _free_arguments(rollout, search, arguments), filtered


def _free_arguments(rollout: Rollout, read: Operation, given: dict[str, Any]) -> dict[str, Any]:
    """Invent a read's other required arguments. Reject the sample if one selects records."""
    names = sorted(read.required - {*given, *read.fixed, read.token_argument})
    if any(name in read.selectors for name in names):
        raise RejectedError
    return {name: invent(read.parameters[name], name, rollout.rng) for name in names}


def _pages(search: Operation) -> Iterator[dict[str, Any]]:
    """Yield the extra arguments of each page to try, starting with none."""
    yield {}
    if "page" in search.parameters:
        first = int(search.parameters["page"].get("default", 1) != 0)
        yield from ({"page": first + later} for later in range(1, _MAX_PAGES))
    elif size := next((n for n in naming.PAGE_SIZE_ARGUMENTS if n in search.parameters), None):
        yield {size: _LARGE_PAGE}


def read_if_needed(rollout: Rollout, record: Record, known: Set[str], needs: Set[str]) -> None:
    """Add a call that shows the record's `needs`, unless those fields are `known` already."""
    if needs <= known:
        return
    reads = [
        operation
        for operation in rollout.operations
        if operation.reads(record.collection) and _finds_one_by(operation, known)
    ]
    read = rollout.choose(reads)
    arguments = {name: value_at(record, paths[0]) for name, paths in read.selectors.items()}
    reply = rollout.call(read, arguments | _free_arguments(rollout, read, arguments))
    if not _shows(reply, record, needs - known):
        raise RejectedError


def _finds_one_by(operation: Operation, known: Set[str]) -> bool:
    """Return whether the operation finds a single record, given only the `known` fields."""
    selectors = operation.selectors.values()
    are_known = all(paths and paths[0] in known for paths in selectors)
    return bool(selectors) and are_known and not operation.lists


def _shows(reply: Any, record: Record, fields: Set[str]) -> bool:
    """Return whether one object in the reply holds all these values of the record."""
    values = {field: value_at(record, field) for field in fields}
    if not isinstance(reply, dict | list):
        return list(map(as_text, values.values())) == [as_text(reply)]
    if isinstance(reply, list):
        return any(_shows(item, record, fields) for item in reply)

    def holds(field: str, value: Any) -> bool:
        renamed = (found for name, found in reply.items() if name not in record)
        return value_at(reply, field) == value or (naming.is_id(field) and value in renamed)

    if all(holds(field, value) for field, value in values.items()):
        return True
    return any(
        _shows(part, record, fields) for part in reply.values() if isinstance(part, dict | list)
    )
