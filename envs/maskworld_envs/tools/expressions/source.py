"""Writes small pieces of expression source for drafted and induced specs."""

import keyword


def field_source(holder: str, name: str) -> str:
    """Write a field's lookup, as `args.name` or as `args['odd name']`."""
    if name.isidentifier() and name.isascii() and not keyword.iskeyword(name):
        return f"{holder}.{name}"
    return f"{holder}[{name!r}]"


def argument_source(name: str) -> str:
    return field_source("args", name)


def is_given(name: str) -> str:
    return f"{name!r} in args"


def literal(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)
