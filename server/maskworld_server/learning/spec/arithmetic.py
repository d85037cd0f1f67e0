"""Explains numbers as short sums of products, such as `price * quantity + 0.5 * fee`.

This is sparse linear regression: a beam search chooses the features, and least squares fits their
weights. The chosen features' indexes are called the support.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.source import field_source
from maskworld_server.learning.spec.terms import Frame, Term

_MAX_SUMMANDS = 3
_MAX_QUANTITIES = 24
_MAX_FEATURES = 120
_BEAM = 12
_MIN_EXACT = 0.9
_TOLERANCE = 0.006
_MAX_MAGNITUDE = 1e15


def explain_number(frame: Frame, targets: Sequence[Any]) -> str | None:
    """Return the cheapest weighted sum of at most three features that gives the targets."""
    goal, features = np.array(targets, dtype=float), _features(frame)
    columns = np.array([[np.nan if v is None else v for v in f.values] for f in features], float).T
    if not np.abs([*goal, *np.nan_to_num(columns).flat]).max() < _MAX_MAGNITUDE:
        return None
    beam: list[tuple[int, ...]] = [()]
    for _ in range(_MAX_SUMMANDS):
        supports = {
            tuple(sorted({*old, new}))
            for old in beam
            for new in range(len(features))
            if new not in old
        }
        fits = [fit for s in sorted(supports) if (fit := _fit(columns[:, s], goal, s))]
        exact = [
            (_cost(features, support, weights), support, weights)
            for residual, support, weights in fits
            if residual == 0
        ]
        if exact:
            _, support, weights = min(exact)
            source = _sum_source([features[index] for index in support], weights)
            is_whole = all(isinstance(target, int) for target in targets)
            return source if is_whole else f"round({source}, 2)"
        beam = [support for _, support, _ in sorted(fits)[:_BEAM]]
    return None


def explain_magnitude(frame: Frame, targets: Sequence[Any]) -> str | None:
    """Return a difference, such as `new - old`, whose absolute value gives the targets."""
    for term in _differences(frame):
        pairs = [(v, t) for v, t in zip(term.values, targets, strict=True) if v is not None]
        exact = sum(abs(abs(value) - target) < _TOLERANCE for value, target in pairs)
        if exact >= max(_MIN_EXACT * len(pairs), len(targets) / 2, 2):
            return f"round({term.source[1:-1]}, 2)"
    return None


def _fit(
    columns: Any, goal: Any, support: tuple[int, ...]
) -> tuple[float, tuple[int, ...], list[float]] | None:
    """Fit weights to two decimals, and return the mean squared error, support and weights.

    The error is 0 if nearly every example is fitted exactly. The result is None if the features are
    collinear, or unknown in most examples.
    """
    known = ~np.isnan(columns).any(axis=1)
    if 2 * known.sum() < len(goal):
        return None
    columns, goal = columns[known], goal[known]
    try:
        weights = np.round(np.linalg.solve(columns.T @ columns, columns.T @ goal), 2)
    except np.linalg.LinAlgError:
        return None
    errors = columns @ weights - goal
    free_weights = int((np.abs(weights) != 1).sum())
    is_exact = (np.abs(errors) < _TOLERANCE).mean() >= _MIN_EXACT and weights.all()
    # Each free weight can fit one value by chance.
    if is_exact and len(set(goal.tolist()) - {0}) >= free_weights + len(support):
        return 0, support, weights.tolist()
    return float((errors**2).mean()) + _TOLERANCE, support, weights.tolist()


def _cost(features: list[Term], support: tuple[int, ...], weights: list[float]) -> float:
    """Return the features' total cost, plus a penalty for each weight other than 1 or -1."""
    return sum(features[i].cost for i in support) + 2 * sum(abs(w) != 1 for w in weights)


def _sum_source(features: list[Term], weights: list[float]) -> str:
    source = ""
    for feature, weight in sorted(zip(features, weights, strict=True), key=lambda p: -p[1]):
        product = feature.source if abs(weight) == 1 else f"{abs(weight):g} * {feature.source}"
        if source:
            source += f" - {product}" if weight < 0 else f" + {product}"
        else:
            source = f"-{product}" if weight < 0 else product
    return source


def _quantities(frame: Frame) -> list[Term]:
    return [*(term for term in frame.terms if term.holds(int, float)), *_totals(frame)]


def _differences(frame: Frame) -> list[Term]:
    """Return the terms `new - old`, for amounts of one name such as `price`."""
    return [
        _combined(f"({new.source} - {old.source})", new, old, "-", min(new.cost, old.cost) - 0.1)
        for new, old in permutations(_quantities(frame), 2)
        if new.label == old.label and _newness(new) >= max(1, _newness(old))
    ]


def _newness(term: Term) -> int:
    """Rank an amount: 2 if it is given or new, 1 if it is looked up, and 0 if it is stored."""
    if term.is_given or conventions.NEW in term.source:
        return 2
    return int(term.is_lookup)


def _features(frame: Frame) -> list[Term]:
    """Return the candidate summands: amounts, differences, counts, their products, and 1."""
    plain = [term for term in frame.terms if term.holds(int, float)]
    quantities = _distinct(_quantities(frame))[:_MAX_QUANTITIES]
    differences = _differences(frame)[:_MAX_QUANTITIES]
    counts = [*lengths(frame), *(term for term in plain if term.is_given)]
    products = [
        _combined(f"{amount.source} * {count.source}", amount, count, "*", amount.cost + count.cost)
        for count in counts
        for amount in (*differences, *quantities, *_indicators(frame))
        if amount is not count
    ]
    pairs = combinations(list(lengths(frame)), 2)
    products += [_combined(f"{a.source} * {b.source}", a, b, "*", 9) for a, b in pairs]
    one = Term("1", [1] * len(frame), 2)
    features = _distinct([*differences, *quantities, *counts, *_indicators(frame), *products])
    return [*features[:_MAX_FEATURES], one]


def lengths(frame: Frame) -> Iterator[Term]:
    """Yield the term `len(x)` for each term `x` that holds lists."""
    for term in frame.terms:
        if term.holds(list):
            values = [None if value is None else len(value) for value in term.values]
            yield Term(f"len({term.source})", values, term.cost + 1, term.label)


def _totals(frame: Frame) -> Iterator[Term]:
    """Yield the sum of each numeric field over each list of objects."""
    for term in frame.terms:
        for name, value in term.first_object.items():
            if type(value) in (int, float):
                total = frame.term(f"sum({field_source('y', name)} for y in {term.source})")
                is_lookup = term.source.isidentifier()
                yield Term(
                    total.source, total.values, term.cost + 1, name, term.is_given, is_lookup
                )


def _indicators(frame: Frame) -> Iterator[Term]:
    """Yield indicator features, which are 1 or 0, for each argument that has two values."""
    for term in frame.terms:
        if term.is_given and term.holds(str, bool) and len(set(term.present)) == 2:
            for option in sorted(set(term.present), key=str):
                test = f"{term.source} == {option!r}" if isinstance(option, str) else term.source
                if option is not False:
                    values = [int(value == option) for value in term.values]
                    yield Term(f"(1 if {test} else 0)", values, term.cost + 2)


def _combined(source: str, first: Term, second: Term, symbol: str, cost: float) -> Term:
    values: list[Any] = []
    for a, b in zip(first.values, second.values, strict=True):
        if a is None or b is None:
            values.append(None)
        else:
            values.append(a - b if symbol == "-" else a * b)
    return Term(source, values, cost)


def _distinct(terms: list[Term]) -> list[Term]:
    """Keep the cheapest of the terms that have equal values, and drop those that are all zero."""
    kept: dict[tuple[Any, ...], Term] = {}
    for term in sorted(terms, key=lambda term: term.cost):
        if any(term.values):
            kept.setdefault(tuple(term.values), term)
    return list(kept.values())
