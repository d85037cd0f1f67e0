"""Matches terms against target values: one term, or a choice between two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.arithmetic import lengths
from maskworld_server.learning.spec.atoms import atoms_of
from maskworld_server.learning.spec.conditions import separate
from maskworld_server.learning.spec.terms import Frame, Term, literal

MAX_WRONG = 0.1
_MAX_OPTIONS = 6
_MAX_TRIED_PAIRS = 4
_MAX_MISSED = 0.25
"""Both branches may miss this share of the examples, in which records may be unknown."""
_CONVERSION_COST = 2
_CONVERSIONS: dict[type, tuple[str, ...]] = {
    str: ("lower({})", "upper({})", "str({})"),
    int: ("int({})", "-{}", "calculate({})"),
    float: ("float({})", "-{}", "round(float(calculate({})), 2)", "float(calculate({}))"),
    list: ("sorted({})",),
}


class Match(NamedTuple):
    """A term, with the masks of the examples in which it gives the target or another value.

    In an example that is in neither mask, the term is null.
    """

    term: Term
    right: int
    wrong: int

    @classmethod
    def of(cls, term: Term, targets: Sequence[Any]) -> "Match":
        right = wrong = 0
        for index, (value, target) in enumerate(zip(term.values, targets, strict=True)):
            if _same(value, target):
                right |= 1 << index
            elif value is not None:
                wrong |= 1 << index
        return cls(term, right, wrong)

    @property
    def is_exact(self) -> bool:
        return self.right.bit_count() == len(self.term.values)

    @property
    def is_close(self) -> bool:
        """Return whether the term is right in most examples, and wrong in very few."""
        count = len(self.term.values)
        return 2 * self.right.bit_count() > count and self.wrong.bit_count() <= MAX_WRONG * count


def is_close(values: Sequence[Any], targets: Sequence[Any]) -> bool:
    return Match.of(Term("", list(values)), targets).is_close


def matches_for(frame: Frame, targets: Sequence[Any], label: str) -> list[Match]:
    """Return the terms that give some of the targets, the best first."""
    found = (Match.of(term, targets) for term in _candidates(frame, targets))
    return sorted(
        (match for match in found if match.right and match.term.present),
        key=lambda m: (-m.right.bit_count(), m.term.cost - (m.term.label == label) / 2),
    )


def branch(frame: Frame, targets: Sequence[Any], matches: list[Match]) -> str | None:
    """Explain the targets by two terms or constants, as `coalesce(a, b)` or `a if test else b`."""
    matches = [m for m in matches if m.term.is_given or len(set(map(as_text, m.term.present))) > 1]
    options = matches[:_MAX_OPTIONS]
    taken = options[0].right if options else 0
    options += sorted(matches[_MAX_OPTIONS:], key=lambda m: -(m.right & ~taken).bit_count())[:3]
    scalars = Counter(literal(t) for t in targets if not isinstance(t, dict | list))
    constants = [source for source, count in scalars.most_common(2) if count > 1]
    options += [Match.of(frame.term(source), targets) for source in constants]

    everything = (1 << len(targets)) - 1
    pairs = []
    for first, second in permutations(options, 2):
        missed = everything & ~(first.right | second.right)
        is_needed = first.right & ~second.right and second.right & ~first.right
        both_wrong = missed & first.wrong & second.wrong
        is_refuted = both_wrong or missed.bit_count() > _MAX_MISSED * len(targets)
        if is_needed and not is_refuted:
            pairs.append((missed.bit_count(), bool(first.wrong), first, second))
    atoms = atoms_of(frame, everything) if pairs else []
    for _, is_ever_wrong, first, second in sorted(pairs, key=lambda p: p[:2])[:_MAX_TRIED_PAIRS]:
        # Only an argument has a default. A null field is one that the logs do not show.
        if not is_ever_wrong and (first.term.is_given or second.term.source not in constants):
            return f"coalesce({first.term.source}, {second.term.source})"
        only_first, only_second = first.right & ~second.right, second.right & first.wrong
        if min(only_first.bit_count(), only_second.bit_count()) > 1:
            atom = separate(frame, atoms, only_first, only_second)
            if atom and not atom.fails_in(only_first):
                return f"({first.term.source} if {atom.condition} else {second.term.source})"
    return None


def _same(value: Any, target: Any) -> bool:
    """Return whether two values are equal as JSON, where `true` is not 1."""
    return bool(value == target) and isinstance(value, bool) == isinstance(target, bool)


def _candidates(frame: Frame, targets: Sequence[Any]) -> Iterator[Term]:
    """Yield the frame's terms, and conversions such as `lower(x)` that give an early target."""
    yield from frame.terms
    kind = type(next((target for target in targets if target is not None), None))
    if kind is int:
        yield from lengths(frame)
    for term in frame.terms:
        if (term.is_given or term.cost < 2) and term.present and not term.holds(dict, Record, bool):
            for form in _CONVERSIONS.get(kind, ()):
                source = form.format(term.source)
                probes = zip(frame.examples[:_MAX_OPTIONS], targets, strict=False)
                if any(_same(example.evaluate(source), target) for example, target in probes):
                    yield frame.term(source, term.cost + _CONVERSION_COST)
