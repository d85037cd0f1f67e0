"""Types unquoted YAML scalars: by YAML 1.2's core schema, or by YAML 1.1 in version-1 files.

PyYAML parses both, but its own resolver knows only YAML 1.1's types.
"""

import json
import re
from typing import Any, NamedTuple

import yaml

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"

_CORE_SCHEMA = {
    "null": re.compile(r"(?:~|null|Null|NULL|)\Z"),
    "bool": re.compile(r"(?:true|True|TRUE|false|False|FALSE)\Z"),
    "int": re.compile(r"(?:[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+)\Z"),
    "float": re.compile(
        r"(?:[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
        r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))\Z"
    ),
}
_VERSION_1_BOOL = re.compile(r"(?:true|false)\Z", re.IGNORECASE)
_LOOKS_LIKE_A_CODE = re.compile(r"0[0-9]+|\+[0-9]{7,}")
"""This matches a postcode or a phone number, which changes if it is read as a number."""


class AmbiguousValue(NamedTuple):
    """An unquoted value such as `02134` may be read differently from how it was meant."""

    mark: yaml.Mark
    problem: str


class Dumper(yaml.SafeDumper):
    """Quotes any text that YAML 1.1, YAML 1.2 or a version-1 file would take for something else."""


for _kind, _pattern in (*_CORE_SCHEMA.items(), ("bool", _VERSION_1_BOOL)):
    Dumper.add_implicit_resolver(_TAG + _kind, _pattern, None)


class Loader(_SafeLoader):  # type: ignore[misc]
    """Infers types after parsing, once the file's `version` is known. Keys are unique strings."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.is_version_1 = False
        self.ambiguous: list[AmbiguousValue] = []

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and implicit[0] and value != "<<":
            return _UNQUOTED
        return str(super().resolve(kind, value, implicit))

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> dict[str, Any]:
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            self.flatten_mapping(node)
            node = yaml.MappingNode(node.tag, [(self._key(k), v) for k, v in node.value])
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    def _key(self, node: yaml.Node) -> yaml.Node:
        if node.tag != _UNQUOTED:
            return node
        key = node.value
        if self.is_version_1 and (key := str(self._as_in_version_1(node))) != node.value:
            self._note_version_difference(node, key, node.value)
        return yaml.ScalarNode(_TAG + "str", key)

    def _unquoted(self, node: yaml.ScalarNode) -> Any:
        value = _as_in_core_schema(node.value)
        if self.is_version_1:
            old = self._as_in_version_1(node)
            if (type(old), repr(old)) != (type(value), repr(value)):
                self._note_version_difference(node, old, value)
                return old
        if _LOOKS_LIKE_A_CODE.fullmatch(node.value):
            problem = f"`{node.value}` is read as the number {value}; to keep it whole, quote it"
            self.ambiguous.append(AmbiguousValue(node.start_mark, problem))
        return value

    def _tagged_integer(self, node: yaml.ScalarNode) -> Any:
        if self.is_version_1 or not _CORE_SCHEMA["int"].match(self.construct_scalar(node)):
            return self.construct_yaml_int(node)
        return _as_in_core_schema(node.value)

    def _as_in_version_1(self, node: yaml.Node) -> Any:
        """Follow YAML 1.1, except that dates and `on`, `off`, `yes` and `no` are text."""
        if _VERSION_1_BOOL.match(node.value):
            return node.value.lower() == "true"
        tag = super().resolve(yaml.ScalarNode, node.value, (True, False))
        if tag in (_TAG + "int", _TAG + "float", _TAG + "null"):
            return self.yaml_constructors[tag](self, node)
        return node.value

    def _note_version_difference(self, node: yaml.Node, old: Any, new: Any) -> None:
        problem = (
            f"`{node.value}` is read as {json.dumps(old)}, as in YAML 1.1; under `version: 2` "
            f"it is {json.dumps(new)}. To mean text, quote it"
        )
        self.ambiguous.append(AmbiguousValue(node.start_mark, problem))


Loader.add_constructor(_UNQUOTED, Loader._unquoted)
Loader.add_constructor(_TAG + "int", Loader._tagged_integer)


def declared_version(root: yaml.Node) -> Any:
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    for key, node in pairs:
        if key.value == "version" and isinstance(node, yaml.ScalarNode):
            return _as_in_core_schema(node.value)
    return None


def _as_in_core_schema(text: str) -> Any:
    match next((kind for kind, pattern in _CORE_SCHEMA.items() if pattern.match(text)), None):
        case "null":
            return None
        case "bool":
            return text.lower() == "true"
        case "int":
            return int(text, 0) if text.startswith(("0o", "0x")) else int(text)
        case "float":
            return float(text.lower().replace(".inf", "inf").replace(".nan", "nan"))
    return text


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if isinstance(key.value, str) and key.value != "<<":
            if key.value in seen:
                problem = f"the key `{key.value}` comes twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
