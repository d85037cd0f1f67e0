"""A hash index finds the same records as a scan."""

import random

import pytest

from maskworld_envs.tools.expressions.evaluator import Evaluator
from maskworld_envs.tools.expressions.indexes import candidates
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.state import Record

VALUES = [None, "", "a", "b", 0, 1, 1.0, True, [1], {"a": 1}]


@pytest.mark.parametrize(
    ("where", "is_narrowed"),
    [
        ("it.a == args.a", True),
        ("'b' in it and (not args.a or it.a == args.a) and it.b == args.b", True),
        ("args.a == null or (it.a == args.a and it.b != 1)", True),
        ("it.a == args.a or it.b == args.b", False),
        ("it.a == it.b", False),
        ("not (it.a == args.a)", False),
    ],
)
def test_an_index_leaves_out_no_match(where, is_narrowed):
    rng, evaluator = random.Random(0), Evaluator(PURE, lambda name: None)
    rows = [{"a": rng.choice(VALUES), "b": rng.choice(VALUES)} for _ in range(100)]
    table = {str(key): Record("rows", key, row) for key, row in enumerate(rows)}

    def matches(records):
        return [r.key for r in records if evaluator.names.update(it=r) or evaluator.value(where)]

    narrowed = 0
    for arguments in rows[:20]:
        evaluator.names["args"] = arguments
        if (found := candidates(table, where, evaluator)) is not None:
            assert matches(found) == matches(table.values())
            narrowed += len(found) < len(table) / 2
    assert bool(narrowed) == is_narrowed
