"""The stored form of a transcript model's memory: which numbers it keeps, and what changes them."""

from typing import Literal

from pydantic import BaseModel

Effect = Literal["add", "subtract", "set"]
PlaceEffect = Literal["move", "address"]


class Register(BaseModel):
    """A register keeps a number for each name in each place, such as how much wood the barn holds.

    Its keys are *roles*. A role says where a name or number stands, such as after "using" in a
    "craft" action. All of this is fitted to the logs, and the network only reads the result.
    """

    by_name: bool = True
    """If this is false, the register is a single number, such as a purse."""
    effects: dict[str, Effect] = {}
    places: dict[str, PlaceEffect] = {}
    """A name in one of these roles is the place: from then on (`move`), or for one step only."""
    needs: dict[str, int] = {}
    """An action was accepted only if the register exceeded its amounts in this role by so much."""
    goals: dict[str, int] = {}
    """This is like `needs`, but for a win, and for amounts that the opening states."""
    is_shown: bool = False
    """Whether replies state its numbers, or list its names."""
    order: Literal["gained", "met"] | list[tuple[int, ...]] = "gained"
    """Lists have names in the order in which they were last gained or first met, or in this one."""
