"""The catalog says what kinds of record exist, where replies show them, and what names them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, ToolLog
from maskworld_envs.tools.entity import Entity
from maskworld_envs.tools.state import Record, as_text

Path = tuple[str, ...]

EACH = "*"
"""In a path, this stands for each item of a list, as in `("orders", EACH)`."""
KEY, VALUE = "key", "value"


@dataclass(eq=False)
class Site:
    """A place in a tool's replies that shows records."""

    tool: str
    path: Path
    shape: Literal["object", "scalar", "entry", "value"]
    """A record is an object, a scalar in a list, an entry of a mapping, or the value of a name."""
    key_fields: tuple[str, ...] = ()
    from_args: dict[str, str] = field(default_factory=dict)
    """This maps each key field that the reply leaves out to the argument that gives it."""
    ignored: frozenset[str] = frozenset()
    """These fields of the reply are not part of the record."""
    entity: Entity = field(init=False)

    def rows(self, call: Call) -> list[dict[str, Any]]:
        found = list(at_path(call.reply, self.path))
        if self.shape in ("scalar", "value"):
            column = VALUE if self.shape == "value" else self.key_fields[0]
            found = [{column: value} for value in found]
        objects = [value for value in found if isinstance(value, dict)]
        if self.shape == "entry":
            objects = [{KEY: k, VALUE: v} for entries in objects for k, v in entries.items()]
        given = {name: call.args.get(argument) for name, argument in self.from_args.items()}
        rows = ({k: v for k, v in row.items() if k not in self.ignored} for row in objects)
        return [row | {k: v for k, v in given.items() if k not in row} for row in rows]

    def records(self, call: Call) -> list[Record]:
        return [record for row in self.rows(call) if (record := self.entity.record(row))]


@dataclass
class Catalog:
    """What the logs reveal about the tools and their records, before any step is induced."""

    writers: set[str]
    """These tools may change something."""
    is_shared: bool
    """This is true if all the episodes start from one database."""
    entities: dict[str, Entity] = field(default_factory=dict)
    sites: dict[str, list[Site]] = field(default_factory=dict)
    bindings: dict[str, dict[str, Entity]] = field(default_factory=dict)
    """This maps each tool to its arguments that are keys of existing records."""
    membership_sites: list[Site] = field(default_factory=list)
    """Each of these lists a group's members. Its key fields are the member and the group."""
    _sightings: dict[Call, list[Record]] = field(default_factory=dict)

    def sightings(self, call: Call) -> list[Record]:
        """Return the records that the call's reply shows, whole or in part."""
        if call not in self._sightings:
            sites = self.sites.get(call.tool, []) if call.error is None else []
            self._sightings[call] = [record for site in sites for record in site.records(call)]
        return self._sightings[call]

    def named(self, call: Call) -> list[Record]:
        """Return the records that the call's arguments name. They hold only their keys."""
        bound = self.bindings.get(call.tool, {}).items()
        found = (entity.record({entity.key: call.args.get(name)}) for name, entity in bound)
        return list(filter(None, found))

    def assigned_map(self, tool: ToolLog) -> Entity | None:
        """Return the map that a write seems to store in, since it takes a name and one value."""
        if tool.verb not in ("create", "update") or len(tool.properties) != 2:
            return None
        maps = (e for e in self.entities.values() if e.fields.keys() == {e.key, VALUE})
        return next((e for e in maps if e.key in tool.properties and e.key != VALUE), None)

    def is_write(self, call: Call) -> bool:
        """Return whether this is an accepted call of a tool that may change something."""
        return call.error is None and call.tool in self.writers


def field_for(entity: Entity, argument: str) -> str | None:
    """Find the field of `entity` that an argument is named after."""
    if argument in entity.fields and argument != entity.key:
        return argument
    words = set(conventions.stems(argument)) - {"new"}
    own = set(conventions.stems(entity.noun))
    fields = {name: set(conventions.stems(name)) for name in entity.fields if name != entity.key}
    same = [name for name, stems in fields.items() if words and stems - own == words - own]
    wider = [name for name, stems in fields.items() if words and words < stems]
    return next(iter(same or (wider if len(wider) == 1 else ())), None)


def is_distinctive(value: Any) -> bool:
    """Return whether a value is too long to equal a key by chance, as a small number may."""
    return len(as_text(value)) > 3


def at_path(value: Any, path: Path) -> Iterator[Any]:
    """Yield every value at a path. There may be several if the path holds `EACH`."""
    if not path:
        yield value
    elif path[0] == EACH and isinstance(value, list):
        for item in value:
            yield from at_path(item, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from at_path(value[path[0]], path[1:])
