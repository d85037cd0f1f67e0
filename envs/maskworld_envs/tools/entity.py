"""Defines a kind of record, which `world init` guesses from tool names and `learn` from logs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.state import Record, as_text

JOINED_KEY = "_key"
"""This field holds a composite key, with its parts joined."""
_MAX_KEY_LENGTH = 120


@dataclass(eq=False)
class Entity:
    """A kind of record, which becomes one collection of a spec."""

    collection: str
    noun: str
    """This is what one record is called, such as `pull_request`."""
    key_fields: tuple[str, ...]
    fields: dict[str, Schema] = field(default_factory=dict)
    """A field's schema is empty if only logs show the field."""
    keys: set[str] = field(default_factory=set)
    """These are the keys of the records that are known to exist."""

    @property
    def key(self) -> str:
        """Return the name of the field that holds the key."""
        return self.key_fields[0] if len(self.key_fields) == 1 else JOINED_KEY

    @property
    def is_singleton(self) -> bool:
        """Return whether there is only one such record, such as the caller's own account."""
        return not self.key_fields

    @property
    def title(self) -> str | None:
        """Return the field by which people know a record, such as `name`."""
        return naming.title_field(self.noun, self.fields)

    def record(self, fields: Mapping[str, Any]) -> Record | None:
        """Make a record of these fields, or return None if they hold no usable key."""
        parts = [fields.get(name) for name in self.key_fields]
        if len(parts) == 1 and not is_key_like(parts[0]):
            return None
        key = parts[0] if len(parts) == 1 else "/".join(map(as_text, parts)) or self.noun
        return Record(self.collection, key, {**fields, self.key: key})


def is_key_like(value: Any) -> bool:
    """Return whether the value could be a key: an integer, or a short text that is not empty."""
    is_scalar = isinstance(value, str | int) and not isinstance(value, bool)
    return is_scalar and 0 < len(str(value)) <= _MAX_KEY_LENGTH
