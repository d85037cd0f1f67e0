"""Looks up a span's attributes, which exports store flat, nested, or partly each."""

from collections import defaultdict
from typing import Any

from maskworld_envs.traces.rows import Row, decode_json, fold_key, fold_keys


class Attributes:
    """`a.b` finds its value in {"a.b": 1} and in {"a": {"b": 1}}. Underscores do not count."""

    def __init__(self, values: Row) -> None:
        self._values = fold_keys(values)

    def with_defaults(self, values: Row) -> "Attributes":
        return Attributes(values | self._values)

    def get(self, *names: str) -> Any:
        """Return the value of the first of these attributes that the span has."""
        for name in map(fold_key, names):
            if name in self._values:
                return self._values[name]
            head = name
            while head := head.rpartition(".")[0]:
                if isinstance(nested := self._values.get(head), dict):
                    value = Attributes(nested).get(name.removeprefix(f"{head}."))
                    if value is not None:
                        return value
        return None

    def items(self, name: str) -> list["Attributes"]:
        """Return the objects in a list, which may be flattened as `name.0.key`, `name.1.key`."""
        if isinstance(listed := decode_json(self.get(name)), list):
            return [Attributes(item) for item in listed if isinstance(item, dict)]
        prefix = f"{fold_key(name)}."
        by_index: defaultdict[int, Row] = defaultdict(dict)
        for key, value in self._values.items():
            if key.startswith(prefix):
                index, _, rest = key.removeprefix(prefix).partition(".")
                if index.isdecimal():
                    by_index[int(index)][rest] = value
        return [Attributes(by_index[index]) for index in sorted(by_index)]
