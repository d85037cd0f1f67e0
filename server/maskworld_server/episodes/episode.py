"""One episode's record, and the store that keeps it while it is in use."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from maskworld import wire
from maskworld.errors import EpisodeExpiredError, EpisodeNotFoundError
from maskworld_envs import Briefing, World
from maskworld_server.backends.backend import Backend

_REMEMBERED_EXPIRIES = 100_000


@dataclass(frozen=True, slots=True)
class Step:
    action: str
    steering: wire.Steering | None
    request_id: str | None
    reply: wire.StepReply


@dataclass(frozen=True)
class Setup:
    """What a reset fixes. Forks share it."""

    request: wire.ResetRequest
    world: World[Any]
    backend: Backend
    task: wire.Task
    seed: int
    strict: bool
    briefing: Briefing
    observation: str
    info: wire.Info


@dataclass
class Episode:
    id: str
    setup: Setup
    state: Any
    steering: wire.Steering
    steps: list[Step] = field(default_factory=list)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    stepping: asyncio.Task[Any] | None = None

    @property
    def progress(self) -> float:
        return float((self.steps[-1].reply.info if self.steps else self.setup.info)["progress"])

    def fork(self, new_id: str) -> "Episode":
        return replace(self, id=new_id, steps=list(self.steps), lock=asyncio.Lock())

    def transcript(self) -> wire.Transcript:
        setup = self.setup
        return wire.Transcript(
            episode_id=self.id,
            world=setup.world.name,
            task_id=setup.task.id,
            instruction=setup.task.instruction,
            seed=setup.seed,
            grounding=setup.request.grounding,
            steering=setup.request.steering or wire.Steering(),
            observation=setup.observation,
            info=setup.info,
            steps=[
                wire.TranscriptStep(action=step.action, steering=step.steering, **dict(step.reply))
                for step in self.steps
            ],
        )


class EpisodeStore:
    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._idle_seconds, self._clock = idle_seconds, clock
        self._live: OrderedDict[str, tuple[Episode, float]] = OrderedDict()  # Longest idle first.
        self._expired: OrderedDict[str, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._live)

    def put(self, episode: Episode) -> None:
        self._live[episode.id] = (episode, self._clock())
        self._live.move_to_end(episode.id)

    def find(self, episode_id: str) -> Episode | None:
        self.expire()
        if episode_id not in self._live:
            return None
        episode, _ = self._live[episode_id]
        self.put(episode)
        return episode

    def get(self, episode_id: str) -> Episode:
        if episode := self.find(episode_id):
            return episode
        if episode_id in self._expired:
            raise EpisodeExpiredError(
                f"episode {episode_id} expired after {self._idle_seconds:g} idle seconds"
            )
        raise EpisodeNotFoundError(f"there is no episode {episode_id}; reset to start one")

    def remove(self, episode_id: str) -> None:
        self._live.pop(episode_id, None)
        self._expired.pop(episode_id, None)

    def expire(self) -> None:
        oldest_allowed = self._clock() - self._idle_seconds
        while self._live:
            episode, used = next(iter(self._live.values()))
            if used >= oldest_allowed:
                return
            if episode.lock.locked():  # Waiting for a slow model is not idling.
                self.put(episode)
                continue
            del self._live[episode.id]
            self._expired[episode.id] = None
            if len(self._expired) > _REMEMBERED_EXPIRIES:
                self._expired.popitem(last=False)
