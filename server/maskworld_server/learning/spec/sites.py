"""Finds the places in a tool's replies that show records, and the key of the records there.

A key is a field, or a few, on which the other fields depend functionally.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, ToolLog
from maskworld_envs.tools.entity import is_key_like
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.state import as_text
from maskworld_server.learning.spec.catalog import (
    EACH,
    KEY,
    VALUE,
    Path,
    Site,
    at_path,
    is_distinctive,
)

_Shown = Sequence[tuple[Call, dict[str, Any]]]

_MAX_DEPTH = 3
_MIN_DEPENDENCY = 0.9
_MAX_ENVELOPE_FIELDS = 4
_CODE = re.compile(r"\S*\d\S*")


@dataclass(frozen=True)
class SiteFinder:
    """Walks down one tool's replies until it finds objects, or lists, that have a key."""

    tool: ToolLog
    writes: bool
    uses: Mapping[str, Set[str]]
    """This maps each value to the tools that took it as an argument."""
    pristine: Set[Call]
    """No write came before these calls in their episodes."""
    is_shared: bool

    def sites(self, path: Path = ()) -> list[Site]:
        """Return the sites at or below `path`."""
        found = [(c, value) for c in self.tool.accepted for value in at_path(c.reply, path)]
        objects = [(call, value) for call, value in found if isinstance(value, dict) and value]
        if len(path) > _MAX_DEPTH or not found:
            return []
        if any(isinstance(value, list) and value for _, value in found):
            return self.sites((*path, EACH))
        if not objects:
            is_list = path[-1:] == (EACH,) and all(is_key_like(value) for _, value in found)
            return [Site(self.tool.name, path, "scalar", (VALUE,))] if is_list else []
        if path and all(value.keys() == call.args.keys() for call, value in objects):
            return []  # The reply only echoes the request.
        if not self.writes and all(_is_data(key, call) for call, value in objects for key in value):
            return self._entries(path, objects)
        return self._objects(path, objects)

    def _entries(self, path: Path, objects: _Shown) -> list[Site]:
        """Return the site of a mapping whose keys are data, such as a price for each name."""
        rows = [(call, {KEY: k, VALUE: v}) for call, entries in objects for k, v in entries.items()]
        scope = self._scope(rows, KEY, sizes=(0, 1, 2))
        if scope is None:
            return []
        return [Site(self.tool.name, path, "entry", (KEY, *scope), {name: name for name in scope})]

    def _objects(self, path: Path, objects: _Shown) -> list[Site]:
        """Return the objects' site if they have a key, or else the sites inside them."""
        ignored = conventions.ACKNOWLEDGEMENT_KEYS if self.writes else frozenset()
        site = Site(self.tool.name, path, "object", ignored=ignored)
        key = self._own_key(objects, in_list=EACH in path)
        dependency = self._dependency((c, row[key], row) for c, row in objects) if key else 0
        if key and (self.writes or EACH not in path or dependency >= _MIN_DEPENDENCY):
            site.key_fields = (key,)
        elif key and (scope := self._scope(objects, key, sizes=(1,))):
            site.key_fields, site.from_args = (key, *scope), {name: name for name in scope}
        elif key and conventions.is_id_name(key) and dependency > 0.5:
            site.key_fields = (key,)
        elif EACH in path and not self.writes:
            site.key_fields = self._composite_key(objects)
            if group := group_argument(self.tool, objects):
                site.key_fields, site.from_args = (*site.key_fields, group), {group: group}
        if site.key_fields:
            return [site]

        names = dict.fromkeys(name for _, value in objects for name in value)
        inner = [found for name in names for found in self.sites((*path, name))]
        argument = None if EACH in path else self._key_argument()
        if argument and (not inner or len(names) > _MAX_ENVELOPE_FIELDS):
            site.key_fields, site.from_args = (argument,), {argument: argument}
            return [site]
        return inner or ([site] if EACH not in path and self._may_be_singleton(objects) else [])

    def _may_be_singleton(self, objects: _Shown) -> bool:
        """Return whether a keyless object may be the only record of its kind, such as an account.

        That is so for a read without arguments whose reply varies, and for any write, which may
        show a part of such a record.
        """
        takes_nothing = all(map(conventions.is_credential, self.tool.properties))
        varies = len({as_text(row) for _, row in objects}) > 1
        return self.writes or (takes_nothing and varies)

    def _own_key(self, objects: _Shown, *, in_list: bool) -> str | None:
        """Return the field that is likeliest to be the objects' key, by its name and its values."""
        scores: dict[str, float] = {}
        first = objects[0][1]
        for position, name in enumerate(first):
            values = [row.get(name) for _, row in objects]
            if not all(map(is_key_like, values)) or not _is_unique(objects, name):
                continue
            distinct = set(map(as_text, values))
            used = sum(is_distinctive(v) and v in self.uses for v in distinct) / len(distinct)
            dependency = self._dependency((call, row[name], row) for call, row in objects)
            is_code = position == 0 and len(first) > 2 and all(map(_is_code, values))
            is_code &= len(distinct) > 1 or (used > 0 and bool(self.tool.properties))
            is_id = conventions.is_id_name(name) or is_code
            determines_rest = len(distinct) > 1 and len(first) > 1 and dependency >= _MIN_DEPENDENCY
            # Messages without an id have no key, even if no two so far have one sender.
            is_message = first.keys() & conventions.PROSE_FIELDS and name not in ("name", "title")
            if is_id or (not is_message and (in_list or (used > 0.5 and determines_rest))):
                subject = set(conventions.stems(name)[:-1])
                is_own = is_id and subject <= set(conventions.stems(self.tool.name))
                scores[name] = dependency + is_id + is_own + used / 2 - position / 10
        return max(scores, key=scores.__getitem__, default=None)

    def _composite_key(self, objects: _Shown) -> tuple[str, ...]:
        """Return an id and another field that determine the rest, or else all the scalar fields."""
        first = objects[0][1]
        names = [name for name, value in first.items() if not isinstance(value, dict | list)]
        ids = [name for name in names if conventions.is_id_name(name) or _is_code(first[name])]
        scores = {
            pair: self._dependency((c, as_text([*map(row.get, pair)]), row) for c, row in objects)
            for pair in product(ids[:1], names)
        }
        keys = (pair for pair, score in scores.items() if score >= _MIN_DEPENDENCY)
        return tuple(dict.fromkeys(max(keys, key=scores.__getitem__, default=names)))

    def _scope(self, rows: _Shown, key: str, sizes: Iterable[int]) -> tuple[str, ...] | None:
        """Find the arguments that complete the key, as `day` does in a list of free rooms."""
        for size in sizes:
            options = []
            for names in combinations(self.tool.properties, size):
                keyed = [
                    (call, as_text([row[key], *map(call.args.get, names)]), row)
                    for call, row in rows
                ]
                count = len({joined for _, joined, _ in keyed})
                if self._dependency(keyed) == 1 and (count < len(keyed) or not names):
                    options.append((count, names))
            if options:
                return min(options)[1]
        return None

    def _key_argument(self) -> str | None:
        """Find the argument that says which record a reply without a key is about."""
        calls = self.tool.accepted
        for name in calls[0].args:
            values = [call.args.get(name) for call in calls]
            if all(map(is_key_like, values)) and not conventions.is_credential(name):
                shared = sum(len(self.uses[as_text(v)]) > 1 and _is_code(v) for v in values)
                if conventions.is_id_name(name) or 2 * shared > len(calls):
                    return name
        return None

    def _dependency(self, rows: Iterable[tuple[Call, Hashable, dict[str, Any]]]) -> float:
        """Return the share of keys that always come with the same values before any write."""
        rows = list(rows)
        versions = defaultdict(set)
        for call, key, row in [row for row in rows if row[0] in self.pristine] or rows:
            versions[key, self.is_shared or call.task].add(as_text(row))
        return sum(len(seen) == 1 for seen in versions.values()) / len(versions)


def group_argument(tool: ToolLog, rows: _Shown) -> str | None:
    """Return the argument that says whose list a read shows, unless the rows hold its value."""
    if (name := tool.only_argument) is None or any(name in row for _, row in rows):
        return None
    holding = sum(as_text(call.args[name]).lower() in as_text(row).lower() for call, row in rows)
    return name if 2 * holding < len(rows) else None


def _is_data(key: str, call: Call) -> bool:
    """Return whether a mapping's key is a date, a number or a name asked for, and so no field."""
    lists = (value for value in call.args.values() if isinstance(value, list))
    return key[:1].isdigit() or any(key in names for names in lists)


def _is_code(value: Any) -> bool:
    """Return whether the value looks like an id such as `A17`, and is not a date."""
    return isinstance(value, str) and bool(_CODE.fullmatch(value)) and timestamp(value) is None


def _is_unique(objects: _Shown, name: str) -> bool:
    """Return whether no reply shows two different rows that agree on this field."""
    seen: dict[tuple[Call, str], dict[str, Any]] = {}
    return all(
        seen.setdefault((call, as_text([row.get(name)])), row) == row for call, row in objects
    )
