"""Validates values against normalised schemas. It never fetches a reference."""

from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from fractions import Fraction
from typing import Any, NamedTuple

from jsonschema import (
    Draft7Validator,
    Draft202012Validator,
    FormatChecker,
    ValidationError,
    validators,
)
from jsonschema.exceptions import SchemaError, best_match

from maskworld_envs.tools.expressions.metering import metered
from maskworld_envs.tools.schemas.normalising import DEFS, Schema, options_of, plain, without
from maskworld_envs.tools.schemas.patterns import PatternError, compiled, matches


class _Scope(NamedTuple):
    definitions: dict[str, Schema]
    verdicts: dict[tuple[str, int], ValidationError | None]


_scope: ContextVar[_Scope] = ContextVar("scope")


def _reference(validator: Any, reference: str, value: Any, _: Schema) -> Iterator[ValidationError]:
    """Check `$ref`, with memoisation. A recursive union would otherwise take exponential time."""
    definitions, verdicts = _scope.get()
    key = (reference, id(value))
    if key not in verdicts:
        verdicts[key] = None  # Ends a cycle that comes back to the same value.
        target = definitions[reference.removeprefix(DEFS)]
        verdicts[key] = best_match(validator.descend(value, target))
    if error := verdicts[key]:
        yield ValidationError(error.message, path=error.absolute_path)


def _pattern(_: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(validator: Any, step: float, value: Any, _: Schema) -> Iterator[ValidationError]:
    """Check `multipleOf` in decimal, since in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    metered({"$ref": _reference, "pattern": _pattern, "multipleOf": _multiple_of}),
)
_FORMATS = FormatChecker(())
_FORMATS.checks("regex", PatternError)(
    lambda text: not isinstance(text, str) or bool(compiled(text))
)
# The metaschema of 2020-12 visits seven files for each subschema, which made it the slowest part of
# loading a spec. Draft 7's is one file, and differs in these keywords of a normalised schema.
_NEWER_KEYWORDS = {
    "items": {"$ref": "#"},
    "prefixItems": {"$ref": "#/definitions/schemaArray"},
    "dependentRequired": {
        "type": "object",
        "additionalProperties": {"$ref": "#/definitions/stringArray"},
    },
    "enum": {"type": "array"},
}
_METASCHEMA = without(dict(Draft7Validator.META_SCHEMA), "$id", "$schema")
_METASCHEMA["properties"] = _METASCHEMA["properties"] | _NEWER_KEYWORDS
_SCHEMA_CHECKER = Draft7Validator(_METASCHEMA, format_checker=_FORMATS)


class Validator:
    """The part of jsonschema's interface that tool worlds use."""

    def __init__(self, schema: Schema) -> None:
        self._definitions = schema.get("$defs", {})
        self._validator = _Validator(schema)

    @staticmethod
    def check_schema(schema: Schema) -> None:
        """Raise `jsonschema`'s `SchemaError` if a normalised schema is not valid."""
        if error := next(_SCHEMA_CHECKER.iter_errors(schema), None):
            raise SchemaError.create_from(error)

    def iter_errors(self, value: Any) -> Iterator[ValidationError]:
        errors, context = self._validator.iter_errors(value), copy_context()
        context.run(_scope.set, _Scope(self._definitions, {}))
        try:
            while error := context.run(next, errors, None):
                yield error
        except TimeoutError:
            yield ValidationError("a text takes too long to match against its pattern")
        except RecursionError:
            yield ValidationError("it is nested too deeply")

    def is_valid(self, value: Any) -> bool:
        return next(self.iter_errors(value), None) is None


def option_for(value: Any, schema: Schema) -> Schema:
    """Return the first option of a union that `value` fits, apart from any missing fields."""
    if "anyOf" in schema and isinstance(value, dict | list):
        for option in options_of(schema):
            if Validator(option | {"required": [], "additionalProperties": True}).is_valid(value):
                return plain(option)
    return plain(schema)
