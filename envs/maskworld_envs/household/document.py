"""Defines the `state` and `goal` of a household task, as they are stored in task files."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Trait = Literal[
    "pickupable", "cleanable", "heatable", "coolable", "sliceable", "toggleable", "container"
]
Mark = Literal["clean", "hot", "cool", "sliced", "lit"]
TaskType = Literal["place", "place_two", "clean", "heat", "cool", "examine"]

_NAME = re.compile(r"\S{1,40} [0-9]{1,4}")


def _check_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name != name.lower():
        raise ValueError(f"{name[:60]!r} is not one lower-case word and a number, such as 'mug 2'")
    return name


EntityName = Annotated[str, AfterValidator(_check_name)]


def kind_of(name: str) -> str:
    return name.partition(" ")[0]


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ReceptacleEntry(_Document):
    """A receptacle holds objects. Those with the same `location` are in reach together."""

    name: EntityName
    location: int
    door: Literal["open", "closed"] | None = None
    kind: str | None = Field(default=None, description="Default: the name's first word.")


class ObjectEntry(_Document):
    """An object's `traits` say what can be done to it, and its `marks` what has been done."""

    name: EntityName
    inside: list[str] = Field(default=[], description="The receptacles that list it.")
    locations: list[int] | None = Field(default=None, description="Default: its receptacles'.")
    traits: list[Trait] = []
    marks: list[Mark] = []
    contains: list[str] = []
    kind: str | None = None


class Room(_Document):
    start: int = Field(default=0, description="The agent's location.")
    receptacles: list[ReceptacleEntry] = Field(min_length=1, max_length=1000)
    objects: list[ObjectEntry] = Field(max_length=1000)
    accepts: dict[str, list[str]] = Field(description="Object kinds, by receptacle kind.")

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        receptacles = {entry.name for entry in self.receptacles}
        objects = {entry.name for entry in self.objects}
        if len(receptacles | objects) < len(self.receptacles) + len(self.objects):
            raise ValueError("two things have the same name")
        for entry in self.objects:
            if unknown := (set(entry.inside) - receptacles) | (set(entry.contains) - objects):
                raise ValueError(f"`{entry.name}` refers to `{min(unknown)}`, which is missing")
        return self


class Goal(_Document):
    type: TaskType
    object: str = Field(description="The kind of object to handle.")
    target: str = Field(description="The kind of receptacle, or of lamp for `examine`.")
