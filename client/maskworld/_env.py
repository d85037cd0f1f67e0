"""One episode at a time, as a Gymnasium environment."""

import contextlib
import copy
import json
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import gymnasium

from maskworld import wire
from maskworld._calls import validated
from maskworld._client import DEFAULT_TIMEOUT, Client, SteeringLike
from maskworld._embedded import find_server
from maskworld._spaces import AnyText
from maskworld._tasks import load_tasks
from maskworld.errors import InvalidRequestError, MaskworldError, from_problem

TaskLike = wire.Task | Mapping[str, Any]
Request = dict[str, Any]


class WorldEnv(gymnasium.Env[str, str]):
    """Observations and actions are strings. Reward is 1 on reaching the goal, else 0.

    `settings` are the fields of `wire.ResetRequest`; `reset(options=…)` overrides them for one
    episode. With `tasks`, a list or a file, a reset plays task number `seed % len(tasks)`.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        tasks: Sequence[TaskLike] | str | os.PathLike[str] | None = None,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        request = validated(wire.ResetRequest, settings)
        if request.world is None and request.task is None and tasks is None:
            raise InvalidRequestError('name a world, as in `world="household"`')
        self.settings = settings
        self._tasks = load_tasks(tasks) if isinstance(tasks, str | os.PathLike) else tasks
        if self._tasks is not None and not self._tasks:
            raise InvalidRequestError("`tasks` is empty")
        # Start an embedded server now, so that a vector env's workers find it and start none.
        find_server(url, api_key)
        self._url, self._api_key, self._timeout = url, api_key, timeout
        self._clients: dict[int, Client] = {}
        self.observation_space, self.action_space = AnyText(), AnyText()
        self.episode_id: str | None = None
        self._steps = 0
        self._new_steering: wire.Steering | None = None

    @property
    def client(self) -> Client:
        """This process's client: a forked process must not use its parent's sockets."""
        if (pid := os.getpid()) not in self._clients:
            self._clients[pid] = Client(self._url, api_key=self._api_key, timeout=self._timeout)
        return self._clients[pid]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        *_, reply = exchange(self.client, self._reset_requests(seed, options))
        assert isinstance(reply, wire.ResetReply)
        self._note(reply)
        return reply.observation, reply.info

    def step(self, action: str) -> tuple[str, float, bool, bool, wire.Info]:
        reply = self.client.step(**self._step_request(action))
        self._note(reply)
        return reply.observation, reply.reward, reply.terminated, reply.truncated, reply.info

    def steer(self, steering: SteeringLike) -> None:
        """Replaces the steering from the next step to the end of this episode."""
        self._new_steering = validated(wire.Steering, dict(steering))

    def fork(self, count: int = 1) -> list[Self]:
        """Independent copies of this environment, from where it stands."""
        twins = []
        for episode_id in self.client.fork(self._live_episode(), count):
            twin = copy.copy(self)
            twin.episode_id, twin._np_random = episode_id, copy.deepcopy(self._np_random)
            twins.append(twin)
        return twins

    def transcript(self) -> wire.Transcript:
        return self.client.transcript(self._live_episode())

    def close(self) -> None:
        close_episodes(self, [self])

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_clients": {}}

    def _live_episode(self) -> str:
        if self.episode_id is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.episode_id

    def _reset_requests(self, seed: int | None, options: Mapping[str, Any] | None) -> list[Request]:
        """Closes the last episode, if there was one, and starts the next."""
        seed = None if seed is None else operator.index(seed)  # NumPy's integers too.
        super().reset(seed=seed)
        settings = self.settings | dict(options or {})
        seed = settings.get("seed") if seed is None else seed
        seed = int(self.np_random.integers(1 << 31)) if seed is None else seed
        if self._tasks and settings.get("task") is None:
            settings["task"] = self._tasks[seed % len(self._tasks)]
        request = validated(wire.ResetRequest, settings | {"seed": seed})
        closing = self._close_requests()
        return [
            *closing,
            {"op": "reset"} | {k: getattr(request, k) for k in request.model_fields_set},
        ]

    def _close_requests(self) -> list[Request]:
        episode_id, self.episode_id = self.episode_id, None
        return [{"op": "close", "episode_id": episode_id}] if episode_id else []

    def _step_request(self, action: str | Mapping[str, Any]) -> Request:
        return {
            "episode_id": self._live_episode(),
            "action": json.dumps(action) if isinstance(action, Mapping) else action,
            "step": self._steps + 1,
            "steering": self._new_steering,
        }

    def _note(self, reply: wire.ResetReply | wire.StepReply) -> None:
        if isinstance(reply, wire.ResetReply):
            self.episode_id = reply.episode_id
        self._steps, self._new_steering = reply.step, None


def exchange(client: Client, requests: list[Request]) -> list[wire.ResetReply | wire.StepReply]:
    """The replies to the resets and steps of one batch. Raises its first error."""
    replies = []
    for result in client.batch(requests):
        if isinstance(result, wire.ErrorReply):
            raise from_problem(result.error)
        if not isinstance(result, wire.CloseReply):
            replies.append(result)
    return replies


def close_episodes(connected: WorldEnv, envs: Sequence[WorldEnv]) -> None:
    """Never raises or waits long: what a lost server still holds will expire."""
    if requests := [request for env in envs for request in env._close_requests()]:
        connected.client.timeout = min(connected.client.timeout, 1)
        with contextlib.suppress(MaskworldError):
            connected.client.batch(requests)
    if client := connected._clients.pop(os.getpid(), None):
        client.close()
