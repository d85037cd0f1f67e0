"""Holds the base class of the back ends whose model runs in our own engine."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from maskworld.errors import BackendError
from maskworld_server.backends.backend import Backend, DoesNotFitError, Frame, Span, Usage
from maskworld_server.engine.engine import BaseEngine
from maskworld_server.engine.requests import MASKED, Cell, Completion, Request, TooLongError
from maskworld_server.engine.thread import EngineThreads

EngineType = TypeVar("EngineType", bound=BaseEngine)


class LocalBackend(Backend, Generic[EngineType]):
    def __init__(self, name: str, engines: Sequence[EngineType], torch_threads: int) -> None:
        self.name = name
        self.engine = engines[0]
        self._schedulers = [engine.scheduler for engine in engines]
        self._threads = EngineThreads(engines, torch_threads)

    async def complete(self, request: Request) -> Completion:
        try:
            return await self._threads.complete(request)
        except TooLongError as error:
            raise DoesNotFitError(f"the step is too long for {self.name}: {error}") from error
        except Exception as error:
            raise BackendError(f"the model {self.name} failed: {error}") from error

    def usage(self) -> Usage:
        return Usage(
            sum((scheduler.passes.copy() for scheduler in self._schedulers), Counter()),
            sum(scheduler.cached_tokens for scheduler in self._schedulers),
            sum(scheduler.computed_tokens for scheduler in self._schedulers),
        )

    async def close(self) -> None:
        self._threads.close()


def readable(frames: list[list[Cell]], decode: Callable[[Sequence[int]], str]) -> list[Frame]:
    """Decode the engine's denoising frames into spans of text."""

    def span(masked: bool, pinned: bool, cells: list[Cell]) -> Span:
        if masked:
            return Span(text="░" * len(cells), kind="masked")
        text = decode([cell.token for cell in cells])
        return Span(text=text, kind="pinned" if pinned else "generated")

    def spans(frame: list[Cell]) -> Frame:
        runs = itertools.groupby(frame, lambda cell: (cell.token == MASKED, cell.pinned))
        return [found for kind, run in runs if (found := span(*kind, list(run)))["text"]]

    return list(map(spans, frames))
