"""Loads YAML or JSON files, and maps each value back to its line and column for errors."""

import json
import logging
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import json_mistake, read_text
from maskworld_envs.core.yaml_syntax import AmbiguousValue, Dumper, Loader, declared_version

Place = tuple[str | int, ...]
"""A place is the path of keys and indices from a document's root to one value."""

_Model = TypeVar("_Model", bound=BaseModel)
_MAX_VALUES = 2_000_000
_MAX_WARNINGS = 20

_log = logging.getLogger("maskworld")


def on_one_line(value: Any) -> str:
    """Write `value` as flow-style YAML."""
    text = yaml.dump(
        [value],
        None,
        Dumper,
        default_flow_style=True,
        sort_keys=False,
        width=10**6,
        allow_unicode=True,
    )
    return str(text).strip()[1:-1]


@dataclass(frozen=True)
class Document:
    """A document is a parsed file. It keeps its text, so that errors can give a line and column."""

    path: Path
    text: str
    data: Any
    is_version_1: bool = False
    ambiguous: tuple[AmbiguousValue, ...] = ()

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Load a third-party file, as JSON or YAML 1.2."""
        return cls._read(path, is_version_1=False)

    @classmethod
    def read_versioned(cls, path: Path) -> "Document":
        """Load a file in one of our formats. Without `version: 2`, numbers follow YAML 1.1."""
        return cls._read(path, is_version_1=None)

    def read_included(self, path: Path) -> "Document":
        """Load a file that this one includes, under this one's version."""
        return self._read(path, self.is_version_1)

    @classmethod
    def _read(cls, path: Path, is_version_1: bool | None) -> "Document":
        text, ambiguous = read_text(path), []
        try:
            if path.suffix.lower() == ".json":
                data = json.loads(text)
                if is_version_1 is None:
                    is_version_1 = not isinstance(data, dict) or data.get("version", 1) == 1
            else:
                loader = Loader(text)
                root = loader.get_single_node()
                if is_version_1 is None:
                    is_version_1 = declared_version(root) in (None, 1)
                loader.is_version_1, ambiguous = is_version_1, loader.ambiguous
                data = loader.construct_document(root) if root else None
            _check_plain(data)
        except json.JSONDecodeError as error:
            place = f"{path}:{error.lineno}:{error.colno}"
            raise InvalidRequestError(f"{place}: {json_mistake(error)}") from None
        except yaml.MarkedYAMLError as error:
            raise InvalidRequestError(f"{_at(path, error.problem_mark)}: {error.problem}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"{path}: {error}") from None
        return cls(path, text, data, is_version_1, tuple(ambiguous))

    def warn(self) -> None:
        """Log a warning for each ambiguous unquoted value."""
        by_position = {(value.mark.line, value.mark.column): value for value in self.ambiguous}
        for position in sorted(by_position)[:_MAX_WARNINGS]:
            mark, problem = by_position[position]
            _log.warning("%s: %s", _at(self.path, mark), problem)
        if len(by_position) > _MAX_WARNINGS:
            _log.warning("%s: and %d more such values", self.path, len(by_position) - _MAX_WARNINGS)

    def validated(self, model: type[_Model]) -> _Model:
        """Validate the data as `model`. An error gives each bad value's line and column."""
        self.warn()
        try:
            return model.model_validate(self.data or {})
        except ValidationError as error:
            lines = (
                f"{self.locate(found['loc'])}: {'.'.join(map(str, found['loc']))}: {found['msg']}"
                for found in error.errors()
            )
            raise InvalidRequestError("\n".join(lines)) from None

    def locate(self, place: Place) -> str:
        """Return `file:line:column` of the value at `place`, or of the nearest one around it."""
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
        try:  # JSON is valid YAML, except that YAML forbids tabs.
            tree: yaml.Node | None = yaml.compose(self.text.replace("\t", " "), yaml.SafeLoader)
        except yaml.YAMLError:
            return None
        return tree


def _at(path: Path, mark: Any) -> str:
    return f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else str(path)


def _check_plain(data: Any) -> None:
    """Reject values that JSON cannot hold, and aliases that expand without bound."""
    pending = [data]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif not _is_json_scalar(value):
            raise ValueError(f"{value!r} is no JSON value")
    raise ValueError("it is too large, or an alias contains itself")


def _is_json_scalar(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int | None)
