"""Explains numbers by a short formula, such as `balance - amount` or `50 * (new - old)`.

It enumerates the amounts and their sums, differences and products, and fits at most one constant.
"""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from maskworld_envs.tools.expressions.scope import MAX_NUMBER
from maskworld_server.learning.spec.terms import Frame, Term

_MAX_AMOUNTS = 16
_MIN_EXACT = 0.9
_TOLERANCE = 0.006
"""Amounts of money are rounded to two decimals."""
_CONSTANT_COST = 2
_OPERATIONS = (
    ("+", operator.add, combinations),
    ("-", operator.sub, permutations),
    ("*", operator.mul, combinations),
)


def explain_number(frame: Frame, targets: Sequence[float]) -> str | None:
    """Return the cheapest formula that gives nearly all the targets."""
    if not all(abs(target) < MAX_NUMBER for target in targets):
        return None
    fits = [fit for term, operands in _formulas(frame) for fit in _fits(term, operands, targets)]
    if not fits:
        return None
    _, source = min(fits)
    return source if all(isinstance(target, int) for target in targets) else f"round({source}, 2)"


def lengths(frame: Frame) -> Iterator[Term]:
    """Yield the term `len(x)` for each term `x` that holds lists."""
    for term in frame.terms:
        if term.holds(list):
            values = [None if value is None else len(value) for value in term.values]
            yield Term(f"len({term.source})", values, term.cost + 1, term.label)


def _formulas(frame: Frame) -> Iterator[tuple[Term, int]]:
    """Yield each amount, and each combination of two, with its number of operands."""
    numbers = [*(term for term in frame.terms if term.holds(int, float)), *lengths(frame)]
    usable = (t for t in numbers if any(t.values) and max(map(abs, t.present)) < MAX_NUMBER)
    amounts = list(usable)[:_MAX_AMOUNTS]
    yield from ((amount, 1) for amount in amounts)
    for symbol, apply, pairs_of in _OPERATIONS:
        for left, right in pairs_of(amounts, 2):
            operands = zip(left.values, right.values, strict=True)
            values = [None if a is None or b is None else apply(a, b) for a, b in operands]
            yield Term(f"{left.source} {symbol} {right.source}", values, left.cost + right.cost), 2


def _fits(term: Term, operands: int, targets: Sequence[float]) -> Iterator[tuple[float, str]]:
    """Yield the cost and the source of each form of `factor * term + offset` that fits."""
    known = [(v, target) for v, target in zip(term.values, targets, strict=True) if v is not None]
    if 2 * len(known) < len(targets):
        return
    offset = _commonest([target - value for value, target in known])
    factor = _commonest([target / value for value, target in known if value])
    whole = f"({term.source})" if operands > 1 else term.source
    forms = (
        (1, 0, term.source, 0),
        (1, offset, f"{term.source} {'-' if offset < 0 else '+'} {abs(offset):.15g}", 1),
        (factor, 0, f"{factor:.15g} * {whole}", 1),
    )
    # Each operand and each constant can fit one value by chance.
    evidence = len({target for _, target in known} - {0})
    for times, plus, source, constants in forms:
        exact = sum(abs(times * value + plus - target) < _TOLERANCE for value, target in known)
        if exact >= _MIN_EXACT * len(known) and evidence >= operands + constants:
            yield term.cost + _CONSTANT_COST * constants, source


def _commonest(numbers: list[float]) -> float:
    counts = Counter(round(number, 2) for number in numbers)
    return max(counts, key=counts.__getitem__, default=0)
