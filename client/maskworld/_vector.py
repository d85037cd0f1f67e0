"""Many episodes, with one request for each vector step."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from maskworld import wire
from maskworld._env import Request, WorldEnv, close_episodes, exchange
from maskworld.errors import EpisodeOverError, InvalidRequestError

Texts = tuple[str, ...]


class WorldVectorEnv(VectorEnv[Texts, Sequence[str], np.ndarray]):
    """Behaves as a `SyncVectorEnv` of `WorldEnv`s does, and takes the same keywords.

    In `reset`, `options["task"]` may also be a list with one task for each environment. If a step
    raises, repeat it with the same actions: those that went through are not applied twice.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        first = WorldEnv(**settings)
        self.envs = [first, *(copy.copy(first) for _ in range(num_envs - 1))]
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.observation_space = batch_space(first.observation_space, num_envs)
        self.action_space = batch_space(first.action_space, num_envs)
        self._observations = [""] * num_envs
        self._over = np.zeros(num_envs, dtype=bool)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Texts, wire.Info]:
        """One seed `n` gives `n`, `n + 1` and so on. A rollout group wants a list of equal ones."""
        options = dict(options or {})
        chosen = np.flatnonzero(self._each("reset_mask", options.pop("reset_mask", True))).tolist()
        counted = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        seeds, tasks = self._each("seed", counted), self._each("task", options.pop("task", None))
        requests = {
            i: self.envs[i]._reset_requests(seeds[i], options | ({"task": task} if task else {}))
            for i in chosen
            for task in [tasks[i]]
        }
        infos = self._infos(self._exchange(requests))
        return tuple(self._observations), infos

    def step(
        self, actions: Sequence[str]
    ) -> tuple[Texts, np.ndarray, np.ndarray, np.ndarray, wire.Info]:
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InvalidRequestError(f"step() takes a sequence of {self.num_envs} actions")
        if self.autoreset_mode is AutoresetMode.DISABLED and self._over.any():
            raise EpisodeOverError(
                f"reset environments {np.flatnonzero(self._over).tolist()} first"
            )
        replies = self._exchange(
            {
                i: env._reset_requests(None, None)
                if over
                else [{"op": "step"} | env._step_request(a)]
                for i, (env, over, a) in enumerate(zip(self.envs, self._over, actions, strict=True))
            }
        )
        rewards, terminated, truncated = (
            np.array([getattr(reply, field, 0) for reply in replies.values()], dtype=dtype)
            for field, dtype in (("reward", float), ("terminated", bool), ("truncated", bool))
        )
        self._over = terminated | truncated

        infos: wire.Info = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._over.any():
            ended = np.flatnonzero(self._over).tolist()
            for i in ended:
                final = {"final_obs": replies[i].observation, "final_info": replies[i].info}
                infos = self._add_info(infos, final, i)
            replies |= self._exchange({i: self.envs[i]._reset_requests(None, None) for i in ended})
        return (
            tuple(self._observations),
            rewards,
            terminated,
            truncated,
            infos | self._infos(replies),
        )

    def close_extras(self, **kwargs: Any) -> None:
        if envs := getattr(self, "envs", None):  # Also called on one that failed to be built.
            close_episodes(envs[0], envs)

    def _exchange(
        self, requests: dict[int, list[Request]]
    ) -> dict[int, wire.ResetReply | wire.StepReply]:
        flat = [request for group in requests.values() for request in group]
        replies = dict(zip(requests, exchange(self.envs[0].client, flat), strict=True))
        for i, reply in replies.items():
            self.envs[i]._note(reply)
            self._observations[i], self._over[i] = reply.observation, False
        return replies

    def _infos(self, replies: dict[int, wire.ResetReply | wire.StepReply]) -> wire.Info:
        infos: wire.Info = {}
        for i, reply in replies.items():
            infos = self._add_info(infos, reply.info, i)
        return infos

    def _each(self, name: str, value: Any) -> Sequence[Any]:
        """A value for each environment, from one for all or from a list."""
        if not isinstance(value, list | tuple | range | np.ndarray):
            return [value] * self.num_envs
        if len(value) != self.num_envs:
            raise InvalidRequestError(f"`{name}` has {len(value)} entries for {self.num_envs} envs")
        return list(value)
