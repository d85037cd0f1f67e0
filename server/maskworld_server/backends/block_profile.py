"""Reads the profile of block sizes that `maskworld blocks` writes."""

import functools
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from maskworld.errors import InvalidRequestError
from maskworld_envs import Context
from maskworld_envs.core.documents import Document
from maskworld_envs.state.actions import read_action

Size = Annotated[int, Field(ge=1, le=128)]


class WorldSizes(BaseModel):
    """Holds one world's block sizes, for serving and for training."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(default="", description="The model that the sizes were measured with.")
    default: Size | None = Field(default=None, description="Serving size. None: the model's own.")
    kinds: dict[str, Size | None] = Field(default={}, description="Serving sizes by verb or tool.")
    most_improvable: Size | None = Field(default=None, description="Training size.")
    samples: dict[str, Size] = Field(default={}, description="Training sizes by episode and step.")

    def for_serving(self, context: Context) -> int | None:
        return self.kinds.get(kind_of(context), self.default) if self.kinds else self.default

    def for_training(self, sample: str) -> int | None:
        return self.samples.get(sample, self.most_improvable)


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    worlds: dict[str, WorldSizes] = {}

    @classmethod
    def read(cls, path: Path, names: list[str]) -> Self:
        """Read a profile, and raise if it has sizes for none of the worlds in `names`."""
        profile = Document.read(path).validated(cls)
        if not profile.worlds.keys() & set(names):
            raise InvalidRequestError(f"{path} has sizes for none of: {', '.join(names)}")
        return profile

    def of(self, world: str) -> WorldSizes:
        return self.worlds.get(world) or WorldSizes()


def kind_of(context: Context) -> str:
    """Return the verb or the tool name of the context's action."""
    return _kind(context.action[0][:2000]) if context.action else ""


@functools.lru_cache(1024)
def _kind(start_of_action: str) -> str:
    return read_action(start_of_action).kind.lower()
