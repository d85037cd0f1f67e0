"""Defines the examples that synthesis works on, and the terms that it builds expressions from.

A term is an expression, such as `order.total`, with its value on each example. A frame is a list of
examples with all their terms. A "source" is the text of an expression in the spec language.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from maskworld_envs.learned.spec.calls import Call
from maskworld_envs.tools.entity import JOINED_KEY, Entity
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.evaluator import Evaluator, ExpressionError
from maskworld_envs.tools.expressions.source import field_source
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.state import Record, Records, as_text

ITEM = "x"
"""This is the variable of a comprehension."""

_MAX_DEPTH = 3
_MAX_FIELDS = 40
_MAX_UNITS = 10**9
_MAX_DIGITS_IN_FIELD = 2
"""A key with more digits is an id or a date. `address1` is still a field."""
_MIN_FIELD_SHARE = 0.2
"""A nested key that fewer objects have is data, such as the name of a product's option."""
_MIN_MEMBER_SHARE = 1 / 3
"""An argument selects a mapping's entry if it is a key this often. Refused calls may miss."""


@dataclass(frozen=True, eq=False)
class BoundCall:
    """A logged call, the records as they were before it, and the names bound so far."""

    call: Call
    tables: Records
    names: dict[str, Any]

    def evaluate(self, source: str) -> Any:
        """Return the expression's value, or None if it fails."""
        evaluator = Evaluator(PURE, self._table, Budget(_MAX_UNITS))
        evaluator.names.update(self.names)
        try:
            return evaluator.value(source, whole=False)
        except ExpressionError:
            return None

    def _table(self, name: str) -> list[Record]:
        return list(self.tables[name].values())


@dataclass(frozen=True, eq=False)
class Term:
    """An expression with its value on each example. A value is None where it is unknown."""

    source: str
    values: list[Any]
    cost: float = 1
    """This measures the term's complexity. The cheapest term that fits is taken."""
    label: str = ""
    """This is the name of the last field, such as `total` in `order.total`."""
    is_given: bool = False
    """This is true if the term is an argument, or a part of one."""
    holder: "Term | None" = None
    key: "Term | None" = None
    """If the term has the form `holder[key]`, `holder` and `key` are its parts."""

    @cached_property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None]

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self.present))

    def holds(self, *kinds: type) -> bool:
        """Return whether the term has some non-null value, and all of them are of these types."""
        return bool(self._types) and self._types <= set(kinds)

    def field(self, name: str) -> "Term":
        values = [value.get(name) if isinstance(value, dict) else None for value in self.values]
        return Term(field_source(self.source, name), values, self.cost + 1, name, self.is_given)


def literal(value: Any) -> str:
    """Return the source of a JSON value."""
    if isinstance(value, dict):
        return object_source({key: literal(inner) for key, inner in value.items()})
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return repr(value) if isinstance(value, str) else as_text(value)


def object_source(fields: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{name!r}: {source}" for name, source in fields.items()) + "}"


def lookup_source(items: str, wanted: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{name!r}, {source}" for name, source in wanted.items())
    return f"lookup({items}, {pairs})"


def without_source(holder: str, hidden: Iterable[str]) -> str:
    """Return the source of `holder` with the `hidden` fields removed."""
    names = ", ".join(map(repr, hidden))
    return f"without({holder}, {names})" if names else holder


@dataclass(frozen=True)
class Frame:
    """Examples, with every term that their names lead to."""

    examples: Sequence[BoundCall]
    entities: Mapping[str, Entity]
    given: Set[str] = frozenset({"args"})
    """The values of these names come from the caller."""
    is_in_loop: bool = False
    """This is true if the examples are items of a list."""

    def __len__(self) -> int:
        return len(self.examples)

    def subset(self, indexes: Sequence[int]) -> "Frame":
        if len(indexes) == len(self):
            return self
        return replace(self, examples=[self.examples[index] for index in indexes])

    def each(self, items: Term) -> "Frame":
        """Return a frame with one example for each item of each example's list, bound to `x`."""
        examples = [
            BoundCall(example.call, example.tables, example.names | {ITEM: item})
            for example, value in zip(self.examples, items.values, strict=True)
            for item in (value if isinstance(value, list) else ())
        ]
        given = {*self.given, ITEM} if items.is_given else self.given
        return Frame(examples, self.entities, given, is_in_loop=True)

    def term(self, source: str, cost: float = 1) -> Term:
        return Term(source, [example.evaluate(source) for example in self.examples], cost)

    @cached_property
    def terms(self) -> list[Term]:
        """Return the bound names with their fields and entries, the cheapest first."""
        names = dict.fromkeys(name for example in self.examples for name in example.names)
        terms = [part for name in names for part in _parts(self._root(name), _MAX_DEPTH)]
        keys = [term for term in terms if term.is_given and term.holds(str)]
        terms += [p for t in terms for member in _members(t, keys) for p in _parts(member, 1)]
        return sorted(terms, key=lambda term: term.cost)

    def _root(self, name: str) -> Term:
        values = [example.names.get(name) for example in self.examples]
        cost = 0 if name == ITEM else 0.25 if name == "args" else 0.5
        return Term(name, values, cost, name, name in self.given)


def _parts(term: Term, depth: int) -> Iterator[Term]:
    """Yield the term and its fields, down to `depth`. Keys that look like data are skipped."""
    yield term
    if not depth:
        return
    objects = [value for value in term.present if isinstance(value, dict)]
    counts = Counter(name for value in objects for name in value)
    for name, count in counts.most_common(_MAX_FIELDS):
        is_rare = depth < _MAX_DEPTH and count < _MIN_FIELD_SHARE * len(objects)
        is_data = is_rare or sum(map(str.isdigit, name)) > _MAX_DIGITS_IN_FIELD
        if name != JOINED_KEY and (term.is_given or not is_data):
            yield from _parts(term.field(name), depth - 1)


def _members(holder: Term, keys: list[Term]) -> Iterator[Term]:
    """Yield `holder[key]` for each argument that is often a key of `holder`."""
    if not holder.holds(dict, Record) or holder.is_given:
        return
    for key in keys:
        values = [
            mapping.get(name) if mapping else None
            for mapping, name in zip(holder.values, key.values, strict=True)
        ]
        hits = sum(value is not None for value in values)
        chances = min(len(holder.present), len(key.present))
        if chances and hits >= _MIN_MEMBER_SHARE * chances:
            source = f"{holder.source}[{key.source}]"
            cost, label = holder.cost + 1, holder.label
            yield Term(source, values, cost, label, holder=holder, key=key)
