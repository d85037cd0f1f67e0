"""Where an episode stands. It is a value, so a fork shares it and a failed step leaves it whole."""

from dataclasses import dataclass, field
from typing import Any

from maskworld import wire
from maskworld_envs import Briefing, World
from maskworld_server.backends.backend import Backend
from maskworld_server.blocks.profile import WorldSizes
from maskworld_server.episodes.records import Move

_REMEMBERED_REQUESTS = 64


@dataclass(frozen=True)
class Hosted:
    world: World[Any]
    backend: Backend
    block_sizes: WorldSizes = field(default_factory=WorldSizes)


@dataclass(frozen=True)
class Setup:
    """What a reset fixes."""

    request: wire.ResetRequest
    world: World[Any]
    backend: Backend
    block_sizes: WorldSizes
    seed: int
    strict: bool
    briefing: Briefing
    first_progress: float


@dataclass(frozen=True, slots=True)
class Episode:
    setup: Setup
    state: Any
    steering: wire.Steering
    progress: float
    steps: int = 0
    over: bool = False
    request_ids: tuple[str | None, ...] = ()
    """Of the latest steps, newest first."""

    def after(self, move: Move, state: Any) -> "Episode":
        return Episode(
            self.setup,
            state,
            move.steering or self.steering,
            move.reply.info["progress"],
            move.reply.step,
            move.reply.terminated or move.reply.truncated,
            (move.request_id, *self.request_ids[: _REMEMBERED_REQUESTS - 1]),
        )

    def step_repeated_by(self, request: wire.StepRequest) -> int | None:
        if request.step is not None:
            return request.step if request.step <= self.steps else None
        if request.request_id and request.request_id in self.request_ids:
            return self.steps - self.request_ids.index(request.request_id)
        return None
