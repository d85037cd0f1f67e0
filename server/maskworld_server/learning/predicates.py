"""Defines the predicate type that the miners of conditions share.

Each miner states its conditions in the language of the file that stores them: a spec's
expressions, the tests of `rules.yaml`, or a transcript world's win conditions. It evaluates each
candidate once, on a numbered list of examples. From then on it works with bit masks, in which bit
`n` stands for example `n`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Condition = TypeVar("Condition")


@dataclass(frozen=True)
class Predicate(Generic[Condition]):
    """A candidate condition, with the mask of the examples in which it holds."""

    condition: Condition
    mask: int

    def holds_in(self, examples: int) -> int:
        """Count the examples of this mask in which the condition holds."""
        return (examples & self.mask).bit_count()

    def fails_in(self, examples: int) -> int:
        """Count the examples of this mask in which the condition does not hold."""
        return (examples & ~self.mask).bit_count()


def mask_of(flags: Iterable[Any]) -> int:
    """Return the mask of the examples whose flag is true."""
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def indexes_of(mask: int) -> list[int]:
    """Return the indexes of the examples in a mask: `0b101` gives `[0, 2]`."""
    return [index for index, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]
