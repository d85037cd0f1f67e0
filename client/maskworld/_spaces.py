"""Defines a Gymnasium space of any text, which works with `AsyncVectorEnv`'s shared memory."""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Text
from gymnasium.vector import utils

MAX_SHARED_BYTES = 1 << 18
_END = b"\xff"  # This byte never occurs in UTF-8, so it can end a text.


class AnyText(Text):
    """Contains every string. Samples are short and printable.

    The stock `Text` space admits only its own charset, and one with all of Unicode takes seconds
    to build.
    """

    def __init__(self) -> None:
        super().__init__(64, min_length=0, charset=string.ascii_letters + string.digits + " .,")

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "AnyText()"


class _SharedTexts(Sequence[str]):
    """Decodes on each read. The stock reader decodes once, before any text has been written."""

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers = buffers

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        return self._buffers[index].raw.partition(_END)[0].decode()

    def __deepcopy__(self, memo: object) -> tuple[str, ...]:
        return tuple(self)


@utils.create_shared_memory.register(AnyText)
def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> list[Any]:
    return [ctx.RawArray("c", MAX_SHARED_BYTES) for _ in range(n)]


@utils.read_from_shared_memory.register(AnyText)
def _read(space: AnyText, shared_memory: list[Any], n: int = 1) -> _SharedTexts:
    return _SharedTexts(shared_memory)


@utils.write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, value: str, shared_memory: list[Any]) -> None:
    raw = value.encode() + _END
    if len(raw) > MAX_SHARED_BYTES:
        raise ValueError(f"an observation of {len(raw)} bytes needs `shared_memory=False`")
    shared_memory[index][: len(raw)] = raw
