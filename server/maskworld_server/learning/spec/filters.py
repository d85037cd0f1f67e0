"""Enumerates the filters by which a search may compare records with an argument."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.entity import JOINED_KEY
from maskworld_envs.tools.expressions.source import argument_source, field_source
from maskworld_envs.tools.spec.matching import (
    at_most,
    below,
    contains,
    has_words,
    number,
    timestamp,
)
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.catalog import Path

_Test = Callable[[Any, Any], Any]

_MAX_TEXT_FIELDS = 5
_NAME_WORDS = frozenset({"name", "title", "subject"})
_NAME_BONUS = 0.25
_DATE = len("2000-01-01")


class _Form(NamedTuple):
    """How a field, `{0}`, is compared with an argument, `{1}`."""

    kind: str
    source: str
    test: _Test
    cost: float


@dataclass(frozen=True, eq=False)
class Filter:
    """A candidate filter, both as spec source and as a fast Python test of a record and a value."""

    kind: str
    source: str
    test: Callable[[Record, Any], Any]
    cost: float
    field: str | None = None
    """This is the field that the filter tests, if it tests only one."""

    def may_pass(self, record: Record, value: Any) -> bool:
        """Return whether the record passes, or might: the logs may not show the tested field."""
        return self.is_unknown(record) or bool(self.test(record, value))

    def is_unknown(self, record: Record) -> bool:
        return self.field is not None and self.field not in record


EQUAL = _Form("equal", "{0} == {1}", operator.eq, 0)
_IN_FIELD = _Form("member", "{1} in ({0} or [])", lambda a, b: isinstance(a, list) and b in a, 0)
_IN_ARGUMENT = _Form("member", "{0} in {1}", lambda a, b: isinstance(b, list) and a in b, 0)
_TEXT_FORMS = (
    _Form(
        "equal in any case",
        "lower(str({0})) == lower(str({1}))",
        lambda own, given: as_text(own).lower() == as_text(given).lower(),
        0.1,
    ),
    _Form("substring", "contains({0}, {1})", contains, 0.2),
    _Form("exact substring", "str({1}) in str({0})", lambda a, b: as_text(b) in as_text(a), 0.4),
    _Form(
        "prefix",
        "starts_with(str({0}), str({1}))",
        lambda own, given: as_text(own).startswith(as_text(given)),
        0.5,
    ),
)
_BOUNDS = (
    _Form("lower bound", "at_most({1}, {0})", lambda own, given: at_most(given, own), 0.6),
    _Form("upper bound", "at_most({0}, {1})", at_most, 0.6),
    _Form("lower bound", "below({1}, {0})", lambda own, given: below(given, own), 0.8),
    _Form("upper bound", "below({0}, {1})", below, 0.8),
)


def fields_of(records: Sequence[Record]) -> dict[Path, Any]:
    """Map the path of each field, down to one level of nesting, to a sample value."""
    found: dict[Path, Any] = {}
    for record in records:
        for name, value in record.items():
            inner = value.items() if isinstance(value, dict) else ()
            found |= {(name, key): v for key, v in inner if not isinstance(v, dict | list)}
            if value is not None and not isinstance(value, dict) and name != JOINED_KEY:
                found.setdefault((name,), value)
    return found


def value_at(record: Any, path: Path) -> Any:
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    return record


def on_field(form: _Form, path: Path, argument: str, cost: float = 0) -> Filter:
    """Return the filter that compares the field at `path` with the argument."""
    source = form.source.format(_path_source(path), argument_source(argument))

    def test(record: Record, given: Any) -> Any:
        return form.test(value_at(record, path), given)

    return Filter(form.kind, source, test, form.cost + cost, path[0])


def filters_for(
    argument: str, sample: Any, fields: dict[Path, Any], about: str, *, lists: bool = False
) -> list[Filter]:
    """Return the candidate filters for an argument, the cheapest first.

    `sample` is one of the argument's values. `about` is its description, and a field that this
    mentions costs less. `lists` says that the tool returns a list, not a single record.
    """
    named, said = set(conventions.stems(argument)), set(conventions.stems(about))

    def cost_of(path: Path) -> float:
        words = set(conventions.stems(path[-1]))
        mentioned = len(words & (named | said)) / max(1, len(words))
        return 2 - mentioned - (path[-1] == argument) - bool(words & named) / 4

    filters = []
    for path, value in fields.items():
        # Where the logs cannot tell, a tool that `lists` finds a name by any part of it.
        is_name = lists and bool(_NAME_WORDS.intersection(conventions.stems(path[-1])))
        for form in _forms(value, sample):
            bonus = _NAME_BONUS if is_name and form.kind == "substring" else 0
            filters.append(on_field(form, path, argument, cost_of(path) - bonus))
    if isinstance(sample, str) and timestamp(sample) is None:
        texts = sorted((path for path, value in fields.items() if _is_text(value)), key=cost_of)
        for size in range(1, _MAX_TEXT_FIELDS + 1):
            for paths in combinations(texts[:_MAX_TEXT_FIELDS], size):
                cost = 2.5 + sum(cost_of(path) - 1.6 for path in paths) / 4
                filters += _text_searches(paths, argument, cost)
    return sorted(filters, key=lambda found: found.cost)


def filter_by_name(argument: str, fields: dict[Path, Any], usual_kind: str) -> Filter | None:
    """Guess a filter from an argument's name alone: `min_price` is a lower bound on `price`.

    A text is compared as the tool's other filters compare theirs, which is by `usual_kind`.
    """
    words = set(conventions.stems(argument))
    subject = words - conventions.LOWER_BOUNDS - conventions.UPPER_BOUNDS
    for path, value in fields.items():
        own = set(conventions.stems(path[-1]))
        if subject and subject <= own:
            kind = "lower bound" if (words - own) & conventions.LOWER_BOUNDS else "upper bound"
            forms = (f for f in _forms(value, value) if words <= own or f.kind == kind)
            if form := min(forms, key=lambda f: f.kind != usual_kind or f in _BOUNDS, default=None):
                return on_field(form, path, argument)
    return None


def _path_source(path: Path, holder: str = "it") -> str:
    return _path_source(path[1:], field_source(holder, path[0])) if path else holder


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and number(value) is None and timestamp(value) is None


def _forms(value: Any, sample: Any) -> Iterator[_Form]:
    """Yield the comparisons that suit the types of a field's value and an argument's sample."""
    if isinstance(value, list) or isinstance(sample, list):
        yield _IN_FIELD if isinstance(value, list) else _IN_ARGUMENT
        return
    yield EQUAL
    if isinstance(value, str) or isinstance(sample, str):
        yield from _TEXT_FORMS
    if timestamp(value) is not None and timestamp(sample) is not None:
        yield from _BOUNDS
        yield from map(_by_day, _BOUNDS)
    elif number(value) is not None and number(sample) is not None:
        yield from _BOUNDS


def _by_day(form: _Form) -> _Form:
    """Return the same comparison on the dates of two timestamps, ignoring the time of day."""
    source = form.source.format(*(f"str({{{side}}})[:{_DATE}]" for side in (0, 1)))

    def test(own: Any, given: Any) -> Any:
        return form.test(as_text(own)[:_DATE], as_text(given)[:_DATE])

    return _Form(form.kind, source, test, form.cost + 0.05)


def _text_searches(paths: Sequence[Path], argument: str, cost: float) -> Iterator[Filter]:
    """Yield the filters that look for the argument's words, or its text, in any of these fields."""
    sources, given = [_path_source(path) for path in paths], argument_source(argument)
    yield Filter(
        "words",
        f"has_words([{', '.join(sources)}], {given})",
        lambda record, query: has_words([value_at(record, path) for path in paths], query),
        cost + 0.05,
    )
    if len(paths) > 1:
        yield Filter(
            "any field",
            " or ".join(f"contains({source}, {given})" for source in sources),
            lambda record, query: any(contains(value_at(record, path), query) for path in paths),
            cost,
        )
