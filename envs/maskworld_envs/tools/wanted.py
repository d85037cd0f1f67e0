"""The parts of a goal that are plain data: the changes that it wants, and the lookup that it needs.

They name no expression, so any world whose state can be seen as records can judge them.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Wording(_Document):
    """What a text must hold if the agent words it. Terms are as `terms_of` gives them."""

    facts: list[str] = Field(default=[], description="Terms that it must all have.")
    topic: list[str] = Field(default=[], description="Terms of which it must have `least`.")
    least: int = 0
    max_chars: int | None = None


class Expected(_Document):
    """The values that a field may have. A value passes if it fits any one of these parts."""

    one_of: list[Any] = []
    match_case: bool = Field(default=False, description="Whether texts count letter for letter.")
    any_order: bool = Field(default=False, description="Whether `items` may have any order.")
    any_date: bool = False
    wording: Wording | None = None
    fields: "dict[str, Expected | None] | None" = Field(default=None, description="Of a mapping.")
    items: "list[Expected] | None" = Field(default=None, description="Of a list.")


class WantedChange(_Document):
    """A change to one record. An update may touch only `fields`; a new record may have more."""

    change: Literal["create", "update", "delete"]
    collection: str
    key: str | None = Field(default=None, description="A new record has none.")
    fields: dict[str, Expected | None] = Field(default={}, description="Null allows any value.")


class Lookup(_Document):
    """A call that the agent must make, so that a guess or a blind refusal does not win."""

    tools: list[str]
    subjects: list[str] = Field(default=[], description="If given, an argument must name one.")
    not_tried: list[str] = Field(
        default=[], description="If given, a refused call of these loses, as does an undone write."
    )
