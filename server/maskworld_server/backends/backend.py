"""Defines the interface through which a step calls a model."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from maskworld.errors import BackendError
from maskworld.wire import PredictReply
from maskworld_envs import Briefing, Canvas, Context


class Message(TypedDict):
    role: Literal["system", "user"]
    content: str


class Span(TypedDict):
    """A span is part of the canvas during denoising. A masked one has a `░` for each token."""

    text: str
    kind: Literal["pinned", "generated", "repaired", "masked"]


Frame = list[Span]


@dataclass(frozen=True, slots=True)
class FillRequest:
    """This asks a model to fill the holes of `canvas`, given the briefing and the context."""

    briefing: Briefing
    context: Context
    canvas: Canvas
    temperature: float = 0.0
    seed: int = 0
    block_size: int | None = None
    trace: bool = False


@dataclass(frozen=True, slots=True)
class FillResult:
    """This is the filled canvas. `frames` show the denoising, if the request set `trace`."""

    text: str
    pinned_chars: int
    confidence: float
    frames: list[Frame] = field(default_factory=list)
    cut_off: bool = False
    """This is set if the model reached its token limit before it had finished."""
    passes: int = 0
    """This counts the forward passes, if the model ran in our engine."""


@dataclass(frozen=True)
class Usage:
    passes: Counter[int]
    """This counts the forward passes of each batch size."""
    cached_tokens: int
    computed_tokens: int


class DoesNotFitError(Exception):
    """The request is longer than the model's context. A retry will not help."""


class Backend(ABC):
    """A back end writes observations with a model, which may be local or remote."""

    name: str
    large: bool = False
    """A large model follows directives, and can invent values that the state lacks."""
    min_temperature: float = 0.0
    """This temperature is used unless the episode asks for one, or the wording should vary."""
    samples: bool = False
    """If this is set, the model invents the world's contents, so the default temperature is 1."""

    @abstractmethod
    async def fill(self, request: FillRequest) -> FillResult:
        """Fill the canvas's holes. Raise `BackendError` if the model fails."""

    async def chat(self, chat: list[Message], max_tokens: int, temperature: float) -> PredictReply:
        """Return a plain chat completion. Only large models support this."""
        raise BackendError(f"{self.name} is no chat model")

    async def is_ready(self) -> bool:
        return True

    def usage(self) -> Usage | None:
        """Return the engine's counters for this model, or None if it does not run in our engine."""
        return None

    @abstractmethod
    async def close(self) -> None: ...
