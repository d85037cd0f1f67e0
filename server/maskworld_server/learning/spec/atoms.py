"""Enumerates atoms: the simple conditions that an error or a branch may depend on.

An example is `order.status != 'pending'`. The logs show only part of some records, so an atom about
an unknown value does not hold. `valid_values` is a term's values in the valid examples.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.evaluator import parse, source_of
from maskworld_envs.tools.naming import options_in
from maskworld_envs.tools.spec import matching
from maskworld_envs.tools.state import Record
from maskworld_server.learning.predicates import Predicate, indexes_of, mask_of
from maskworld_server.learning.spec.terms import Frame, Term, literal

# An atom needs this many bits of evidence. A kind of atom with many members needs more, because one
# of them is likelier to fit by chance.
ROUTINE, COMMON, ARBITRARY = 0, 5, 13

_MAX_CATEGORIES = 8
_MIN_USES_PER_OPTION = 4
"""Once the accepted values repeat this often on average, unseen options are unlikely."""
_MAX_NUMBERS = 32
_ORDERINGS: tuple[tuple[str, str, Callable[[Any, Any], bool]], ...] = (
    (">", "<=", operator.gt),
    ("<", ">=", operator.lt),
    ("<=", ">", operator.le),
    ("!=", "==", operator.ne),
)


@dataclass(frozen=True)
class Atom(Predicate[str]):
    """A predicate whose condition is an expression of the spec language."""

    negation: str
    cost: float
    bits: int
    about: str = ""
    """This holds the names of its fields and values, which an error message may repeat."""
    is_miss: bool = False
    """This is true if the atom says that a lookup finds nothing."""
    subject: str = ""
    test: str = ""
    """If the atom checks an input's format or options, `subject` is the input that fails `test`."""
    singles_out: str = ""
    """This is the one input, or the value of one record, that the atom compares with, if any."""

    @property
    def requirement(self) -> str:
        """Return the negation as a whole expression, which needs no outer parentheses."""
        return source_of(parse(self.negation))

    def negated(self, known: int) -> "Atom":
        """Return the opposite atom, which can hold only in the examples of the mask `known`."""
        bits = max(self.bits, COMMON)
        return Atom(
            self.negation, known & ~self.mask, self.condition, self.cost + 1, bits, self.about
        )


def atoms_of(frame: Frame, valid: int, texts: Iterable[str] = ()) -> list[Atom]:
    """Return the atoms that hold in some of the frame's examples, but not in all.

    `valid` is the mask of the accepted examples. `texts`, such as descriptions and error messages,
    are searched for lists of options.
    """
    option_lists = [options for text in texts if len(options := options_in(text)) > 1]
    atoms: list[Atom] = []
    for term in frame.terms:
        valid_values = [term.values[index] for index in indexes_of(valid)]
        atoms += _about_presence(term)
        if term.is_given:
            atoms += _about_input(term, valid_values, option_lists)
            atoms += _about_columns(frame, term, valid_values)
            atoms += _about_relations(term, frame.terms)
        if term.holds(str):
            atoms += _about_category(frame, term, valid_values)
    atoms += _about_numbers([term for term in frame.terms if term.holds(int, float)])
    nothing = mask_of(not any(example.names["args"].values()) for example in frame.examples)
    atoms.append(Atom("not any(values(args))", nothing, "any(values(args))", 1, ROUTINE))
    return [atom for atom in atoms if 0 < atom.mask.bit_count() < len(frame)]


def _about_presence(term: Term) -> Iterator[Atom]:
    """Yield atoms that say that the term is missing, empty or not positive."""
    source, label, everything = term.source, term.label, (1 << len(term.values)) - 1
    absent = mask_of(value is None for value in term.values)
    if source == "found":
        falsy = mask_of(not value for value in term.values)
        yield Atom("not found", falsy, source, term.cost, ROUTINE, "found", is_miss=True)
    elif term.holder and term.key and term.holder.holds(Record):  # Its fields may be null.
        pairs = zip(term.holder.values, term.key.values, strict=True)
        lacks = mask_of(record and name and name not in record for record, name in pairs)
        missing, present = (f"{term.key.source} {s} {term.holder.source}" for s in ("not in", "in"))
        yield Atom(missing, lacks, present, term.cost, ROUTINE, label, is_miss=True)
    elif term.holder or (term.holds(Record) and source.isidentifier()):
        is_object = term.holds(dict, Record)
        missing, present = (
            (f"not {source}", source) if is_object else (f"{source} == null", f"{source} != null")
        )
        atom = Atom(missing, absent, present, term.cost, ROUTINE, label, is_miss=True)
        yield from (atom, atom.negated(everything))
    elif term.is_given and term.holds(int, float) and not absent:  # 0 stands for negatives too.
        mask = mask_of(value <= 0 for value in term.values)
        yield Atom(f"{source} <= 0", mask, f"{source} > 0", term.cost, ROUTINE, label)
    elif term.is_given and not source.isidentifier():
        bits = ROUTINE if absent or term.holds(str, list) else ARBITRARY
        falsy = mask_of(not value for value in term.values)
        atom = Atom(f"not {source}", falsy, source, term.cost, bits, label)
        yield from (atom, atom.negated(everything))
    elif term.holds(bool, list):
        falsy = mask_of(value is not None and not value for value in term.values)
        atom = Atom(f"not {source}", falsy, source, term.cost, COMMON, label)
        yield from (atom, atom.negated(everything & ~absent))


def _invalid_input(term: Term, test: str, flags: Iterable[Any], cost: float, bits: int) -> Atom:
    """Return the atom "this input is given and fails `test`". `flags` marks where it passes."""
    mask = mask_of(v not in (None, "") and not ok for v, ok in zip(term.values, flags, strict=True))
    source, negation = f"not ({test})", test
    if not all(term.values):
        source, negation = f"{term.source} and {source}", f"(not {term.source} or {test})"
    return Atom(
        source, mask, negation, term.cost + cost, bits, term.label, False, term.source, test
    )


def _about_input(
    term: Term, valid_values: list[Any], option_lists: list[list[str]]
) -> Iterator[Atom]:
    """Yield atoms that say that an input has the wrong format, or is no allowed option."""
    source, values = term.source, term.values
    for function, test in (("is_email", matching.is_email), ("timestamp", matching.timestamp)):
        if any(map(test, valid_values)):
            yield _invalid_input(term, f"{function}({source})", map(test, values), 1, ROUTINE)
    texts = [value for value in valid_values if isinstance(value, str) and value]
    allowed = sorted(set(texts))
    for options in option_lists:
        if allowed and set(allowed) <= set(options):
            flags = (value in options for value in values)
            yield _invalid_input(term, f"{source} in {literal(options)}", flags, 0.5, ROUTINE)
    has_seen_all = len(texts) >= _MIN_USES_PER_OPTION * len(allowed)
    if len(allowed) > 1 and _are_categories(allowed) and has_seen_all:
        flags = (value in allowed for value in values)
        yield _invalid_input(term, f"{source} in {literal(allowed)}", flags, 4, COMMON)


def _about_columns(frame: Frame, term: Term, valid_values: list[Any]) -> Iterator[Atom]:
    """Yield atoms on whether some record's field holds the input: a foreign key or a duplicate."""
    if not any(isinstance(value, str) for value in valid_values):
        return
    words = set(conventions.stems(term.label))
    for entity in frame.entities.values():
        tables = [example.tables[entity.collection] for example in frame.examples]
        for name in (name for name in entity.fields if words & set(conventions.stems(name))):
            columns = {
                identity: {row[name] for row in table.values() if isinstance(row.get(name), str)}
                for identity, table in {id(table): table for table in tables}.items()
            }
            for form, fold in (("{}", str), ("lower(str({}))", lambda v: str(v).lower())):
                pairs = zip(term.values, tables, strict=True)
                flags = [fold(value) in columns[id(table)] for value, table in pairs]
                found = f"lookup({entity.collection}, {name!r}, {form.format(term.source)})"
                cost = 3 if fold is str else 3.5
                yield _invalid_input(term, found, flags, cost, COMMON)
                yield Atom(found, mask_of(flags), f"not {found}", term.cost + cost, COMMON, name)


def _about_relations(given: Term, terms: Sequence[Term]) -> Iterator[Atom]:
    """Yield atoms on whether an input equals another term, or is a member of one."""
    for other in terms if given.holds(str, int) else ():
        pairs = list(zip(given.values, other.values, strict=True))
        known = mask_of(a is not None and b is not None for a, b in pairs)
        if other is not given and other.holds(str):
            holds, symbols = mask_of(a == b for a, b in pairs), ("!=", "==")
        elif other.holds(list, dict, Record) and not other.is_given:
            holds, symbols = mask_of(b and a in b for a, b in pairs), ("not in", "in")
        else:
            continue
        if holds & known:
            source, negation = (f"{given.source} {symbol} {other.source}" for symbol in symbols)
            if None in other.values and not other.holds(Record):
                source = f"{other.source} != null and {source}"
                negation = f"({other.source} == null or {negation})"
            cost, about = given.cost + other.cost, f"{given.label} {other.label}"
            atom = Atom(source, known & ~holds, negation, cost, COMMON, about)
            yield from (atom, atom.negated(known))


def _are_categories(values: Sequence[str]) -> bool:
    """Return whether the values look like an enum: they are few, and have no digits."""
    return len(values) <= _MAX_CATEGORIES and not any(map(str.isdigit, "".join(values)))


def _about_category(frame: Frame, term: Term, valid_values: list[Any]) -> Iterator[Atom]:
    """Yield atoms that compare an enum-like term with each of its values."""
    source, seen = term.source, sorted(set(term.present))
    for value in seen if _are_categories(seen) else ():
        if term.is_given and value not in valid_values:
            continue  # One refused value says nothing about the other wrong ones.
        equal, unequal = f"{source} == {value!r}", f"{source} != {value!r}"
        about = f"{term.label} {value}"
        mask = mask_of(other == value for other in term.values)
        single = value if term.is_given or _is_of_one_record(frame, term.label, value) else ""
        yield Atom(equal, mask, unequal, term.cost + 1, ARBITRARY, about, singles_out=single)
        if None in valid_values:
            equal, unequal = (f"{source} {s} [null, {value!r}]" for s in ("in", "not in"))
        mask = mask_of(other not in (None, value) for other in term.values)
        is_only = set(valid_values) - {None} == {value}
        cost, bits = (0.5, COMMON) if is_only else (2, ARBITRARY)
        about = " ".join([term.label, *seen]) if is_only else about
        yield Atom(unequal, mask, equal, term.cost + cost, bits, about, singles_out=single)


def _is_of_one_record(frame: Frame, field: str, value: str) -> bool:
    """Return whether the value tells a record from all others, as a name does."""
    tables = {id(table): table for e in frame.examples for table in e.tables.values()}
    rows = (row for table in tables.values() if len(table) > 1 for row in table.values())
    holders = (row.address for row in rows if row.get(field) == value)
    first = next(holders, None)
    return first is not None and all(other == first for other in holders)


def _about_numbers(numbers: list[Term]) -> Iterator[Atom]:
    """Yield comparisons with zero, and between two numbers unless both are plain stored fields."""
    numbers = numbers[:_MAX_NUMBERS]
    free = [term for term in numbers if term.is_given or term.source.isidentifier()]
    for term in numbers:
        zero = Term("0", [0] * len(term.values), 0.5)
        yield from _comparisons(term, zero, COMMON if term in free else ARBITRARY)
    for first, second in combinations(numbers, 2):
        if first in free or second in free:
            yield from _comparisons(first, second, ARBITRARY)


def _comparisons(first: Term, second: Term, bits: int) -> Iterator[Atom]:
    pairs = list(zip(first.values, second.values, strict=True))
    about = f"{first.label} {second.label}"
    for symbol, opposite, test in _ORDERINGS:
        mask = mask_of(a is not None and b is not None and test(a, b) for a, b in pairs)
        source, negation = (f"{first.source} {s} {second.source}" for s in (symbol, opposite))
        for term in (first, second):
            if None in term.values:  # Null cannot be ordered.
                source = f"{term.source} != null and {source}"
                negation = f"{term.source} == null or {negation}"
        yield Atom(source, mask, negation, first.cost + second.cost + 1, bits, about)
