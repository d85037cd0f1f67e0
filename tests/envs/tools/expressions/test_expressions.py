import pytest

from maskworld_envs.tools.expressions.evaluator import Evaluator, ExpressionError
from maskworld_envs.tools.spec.functions import PURE

NAMES = {"order": {"items": [{"price": 2.5}, {"price": 4}], "status": "open"}}


def value(source):
    return Evaluator(PURE, NAMES.__getitem__).value(source)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("sum(line.price for line in order.items if line.price > 3) * 2", 8),
        ("order.missing.deeper", None),
        ("order.__class__", None),
        ("{**only(order, 'status'), 'n': len(order.items)}", {"status": "open", "n": 2}),
        ("f'{order.status}: ${money(order.items[-1].price)}'", "open: $4.00"),
        ("'yes' if 1 < 2 <= 2 and not null else 'no'", "yes"),
        ("{k: v for k, v in zip(['a'], [true])}", {"a": True}),
        ("[calculate('(1 + 2) * 3'), calculate('1 / 0'), calculate('order')]", [9, None, None]),
    ],
)
def test_values(source, expected):
    assert value(source) == expected


DOUBLING = "[[x, x, x, x] for x in " * 40 + "[1]" + "]" * 40


@pytest.mark.parametrize(
    "source",
    [
        "__import__('os')",
        "open('spec.yaml')",
        "'x'.upper()",
        "'x'.__class__",
        "(lambda: 1)()",
        "(x := 1)",
        "9 ** 9 ** 9",
        "'x' * 9999999999",
        "'%9999999999d' % 1",
        "range(9999999999)",
        "[a for a in range(9999) for b in range(9999) if false]",
        "float('nan')",
        f"str({DOUBLING})",
        "-" * 3000 + "1",
    ],
    ids=range(14),
)
def test_an_expression_can_neither_run_code_nor_run_away(source):
    with pytest.raises(ExpressionError):
        value(source)
