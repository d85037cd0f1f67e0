"""An episode's state in memory. It is immutable, so forks share it and a failed step leaves it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from maskworld import wire
from maskworld.errors import UnknownWorldError
from maskworld_envs import Briefing, World
from maskworld_server.backends.backend import Backend
from maskworld_server.backends.block_profile import WorldSizes
from maskworld_server.episodes.records import Move

_REMEMBERED_REQUESTS = 64


@dataclass(frozen=True)
class Hosted:
    """A world, with the models that the server plays it with."""

    world: World[Any]
    backend: Backend
    block_sizes: WorldSizes = field(default_factory=WorldSizes)
    user_model: Backend | None = None
    judge_model: Backend | None = None


def find_host(hosted: dict[str, Hosted], name: str) -> Hosted:
    if name not in hosted:
        raise UnknownWorldError(f"no world `{name}`; this server has: {', '.join(hosted)}")
    return hosted[name]


@dataclass(frozen=True)
class Setup:
    """The parts of an episode that its reset decides, and that never change."""

    request: wire.ResetRequest
    world: World[Any]
    backend: Backend
    block_sizes: WorldSizes
    seed: int
    strict: bool
    briefing: Briefing
    first_progress: float
    user_model: Backend | None = None
    judge_model: Backend | None = None


class Episode(NamedTuple):
    setup: Setup
    generation: str
    """The store's id for this episode, which tells it from an earlier one under the same key."""
    state: Any
    steering: wire.Steering
    progress: float
    digest: str | None
    """The last link of a hash chain over the episode's states, if the world gives snapshots."""
    steps: int = 0
    over: bool = False
    source: wire.Source = "rules"
    """Who wrote the latest observation."""
    request_ids: tuple[str | None, ...] = ()
    """The request ids of the latest steps, newest first."""

    def after(
        self,
        move: Move | wire.StepRequest,
        state: Any,
        digest: str | None,
        info: wire.Info,
        over: bool,
    ) -> "Episode":
        """Return the episode one step later."""
        return Episode(
            self.setup,
            self.generation,
            state,
            move.steering or self.steering,
            info["progress"],
            digest,
            self.steps + 1,
            over,
            info["source"],
            (move.request_id, *self.request_ids[: _REMEMBERED_REQUESTS - 1]),
        )

    def expects(self, request: wire.StepRequest) -> bool:
        """Return whether `request` is this episode's next step."""
        if request.step is None:
            return not self.over and not self.step_repeated_by(request)
        return not self.over and request.step == self.steps + 1

    def step_repeated_by(self, request: wire.StepRequest) -> int | None:
        """Return the number of the earlier step that `request` retries, if there is one."""
        if request.step is not None:
            return request.step if request.step <= self.steps else None
        if request.request_id and request.request_id in self.request_ids:
            return self.steps - self.request_ids.index(request.request_id)
        return None
