"""Answers the audit's plays with a world's model, as a server would under `checked`."""

import asyncio
import itertools
import zlib
from collections.abc import Sequence
from typing import Any

from maskworld.wire import Steering, Task
from maskworld_envs import Outcome, World
from maskworld_envs.audit import Play, Played
from maskworld_server.backends.backend import Backend
from maskworld_server.episodes.capabilities import Audits
from maskworld_server.episodes.grounding import NoAnswerError, StepConfig, conditions_for, run_step

_MAX_PLAYS_AT_ONCE = 128

_Steps = dict[tuple[int, tuple[str, ...]], asyncio.Task[Outcome[Any]]]


class ModelPlayer:
    """The plays of a batch run concurrently, so that the engine batches their steps.

    Plays of one task share the steps of a common prefix, and each step's seed depends only on the
    task and the step's number.
    """

    def __init__(self, world: World[Any], backend: Backend) -> None:
        self._world, self._backend = world, backend

    def __call__(self, plays: Sequence[Play]) -> list[Played]:
        return asyncio.run(self._play_all(plays))

    async def _play_all(self, plays: Sequence[Play]) -> list[Played]:
        steps: _Steps = {}
        tasks = {id(play.task): play.task for play in plays}
        starts = {key: self._world.start(task) for key, task in tasks.items()}
        room = asyncio.Semaphore(_MAX_PLAYS_AT_ONCE)

        async def play_one(play: Play) -> Played:
            async with room:
                return await self._play(play, starts[id(play.task)], steps)

        return await asyncio.gather(*map(play_one, plays))

    async def _play(self, play: Play, state: Any, steps: _Steps) -> Played:
        observations = [self._world.opening(state)]
        for number, action in enumerate(play.actions, start=1):
            if self._world.finished(state):
                break
            key = id(play.task), play.actions[:number]
            if key not in steps:
                steps[key] = asyncio.create_task(self._step(play.task, state, action, number))
            outcome = await steps[key]
            state = outcome.state
            observations.append(outcome.observation)
        return Played(self._world.success(state), observations)

    async def _step(self, task: Task, state: Any, action: str, number: int) -> Outcome[Any]:
        world, backend = self._world, self._backend
        seed = zlib.crc32(f"{task.id}/{number}".encode())
        conditions = conditions_for(
            "checked", seed, number, Steering(), strict=False, large=backend.large
        )
        turn = world.prepare(state, action, conditions)
        config = StepConfig("checked", itertools.count(seed))
        try:
            outcome = (await run_step(world, backend, world.briefing(state), turn, config)).outcome
        except NoAnswerError as error:  # A server would fail the step, and keep the state.
            return Outcome("", state, str(error))
        if isinstance(world, Audits) and (work := world.audit(outcome.state)):
            outcome.state = work()
        return outcome
