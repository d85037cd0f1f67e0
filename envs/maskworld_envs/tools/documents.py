"""Reads YAML or JSON, and can say where in the file each value stands."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from maskworld._files import read_text
from maskworld.errors import InvalidRequestError

Place = tuple[str | int, ...]

_Model = TypeVar("_Model", bound=BaseModel)
_MOST_VALUES = 2_000_000
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEXT_AFTER_ALL = (
    "tag:yaml.org,2002:bool",
    "tag:yaml.org,2002:timestamp",
    "tag:yaml.org,2002:value",
)


class _Loader(_SafeLoader):  # type: ignore[misc]
    """As in YAML 1.2, dates and `on`, `off`, `yes` and `no` are text. Keys are too, and unique."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] not in _TEXT_AFTER_ALL]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key `{key.value}` comes twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


class _Dumper(yaml.SafeDumper):
    """Quotes any text that `_Loader`, or a reader of YAML 1.1, would take for something else."""


for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(
        "tag:yaml.org,2002:bool", re.compile("^(?:true|false)$", re.IGNORECASE), list("tTfF")
    )


def on_one_line(value: Any) -> str:
    text = yaml.dump(
        [value],
        None,
        _Dumper,
        default_flow_style=True,
        sort_keys=False,
        width=10**6,
        allow_unicode=True,
    )
    return str(text).strip()[1:-1]


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: Any

    @classmethod
    def read(cls, path: Path) -> "Document":
        text = read_text(path)
        try:
            is_json = path.suffix.lower() == ".json"
            data = json.loads(text) if is_json else yaml.load(text, _Loader)
            _check_plain(data)
        except json.JSONDecodeError as error:
            raise InvalidRequestError(f"{path}:{error.lineno}:{error.colno}: {error.msg}") from None
        except yaml.MarkedYAMLError as error:
            raise InvalidRequestError(f"{_at(path, error.problem_mark)}: {error.problem}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"{path}: {error}") from None
        return cls(path, text, data)

    def validated(self, model: type[_Model]) -> _Model:
        """Raises with each mistake's place in the file."""
        try:
            return model.model_validate(self.data or {})
        except ValidationError as error:
            lines = (
                f"{self.locate(found['loc'])}: {'.'.join(map(str, found['loc']))}: {found['msg']}"
                for found in error.errors()
            )
            raise InvalidRequestError("\n".join(lines)) from None

    def locate(self, place: Place) -> str:
        """`file:line:column` of the value at `place`, or of the nearest one around it."""
        node = self._tree
        mark = node and node.start_mark
        for step in place:
            if isinstance(node, yaml.MappingNode):
                key, node = next(((k, v) for k, v in node.value if k.value == step), (None, node))
                mark = key.start_mark if key else mark
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[int(step)]
                mark = node.start_mark
        return _at(self.path, mark)

    @cached_property
    def _tree(self) -> yaml.Node | None:
        try:  # JSON is YAML too, but for its tabs.
            tree: yaml.Node | None = yaml.compose(self.text.replace("\t", " "), yaml.SafeLoader)
        except yaml.YAMLError:
            return None
        return tree


def _at(path: Path, mark: Any) -> str:
    return f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else str(path)


def _check_plain(data: Any) -> None:
    pending = [data]
    for _ in range(_MOST_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif not (
            math.isfinite(value)
            if isinstance(value, float)
            else isinstance(value, str | int | None)
        ):
            raise ValueError(f"{value!r} is no JSON value")
    raise ValueError("it is too large, or an alias contains itself")
