"""The errors of a spec's expressions."""


class ExpressionError(Exception):
    """An expression is malformed, or failed on the values that it met."""


class TooMuchWorkError(ExpressionError):
    """The budget ran out, so the expression's value is not known."""
