"""Plays many episodes at once, with one request for each vector step."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from maskworld import wire
from maskworld._actions import action_text
from maskworld._calls import Item, Result
from maskworld._env import (
    WorldEnv,
    close_episodes,
    commit,
    restart_sampler,
    send_items,
    with_resync,
)
from maskworld._state import EnvState
from maskworld.errors import EpisodeOverError, InvalidRequestError

Texts = tuple[str, ...]
Outcome = tuple[Texts, np.ndarray, np.ndarray, np.ndarray, wire.Info]


class WorldVectorEnv(VectorEnv[Texts, Sequence[str], np.ndarray]):
    """Behaves as a `SyncVectorEnv` of `WorldEnv`s does, and takes the same keywords.

    In `reset`, `options["task"]` may also be a list with one task for each environment. A step or
    reset that raised is safe to repeat, and then returns what it would have.

    With `tasks`, the environments go through the list together: none repeats a task until every
    task has been started by one of them.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        first = WorldEnv(**settings)
        self.envs = [first, *(first._clone(EnvState()) for _ in range(num_envs - 1))]
        for env in self.envs:
            env._clients, env._sampler = first._clients, first._sampler
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.observation_space = batch_space(first.observation_space, num_envs)
        self.action_space = batch_space(first.action_space, num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Texts, wire.Info]:
        """Reset the environments. A single seed `n` gives them `n`, `n + 1` and so on.

        To play one task in a whole rollout group, pass a list of equal seeds.
        """
        options = dict(options or {})
        chosen = np.flatnonzero(
            self._per_env("reset_mask", options.pop("reset_mask", True))
        ).tolist()
        counted = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        seeds, tasks = (
            self._per_env("seed", counted),
            self._per_env("task", options.pop("task", None)),
        )
        if len(chosen) == self.num_envs:
            restart_sampler(self.envs, seeds, tasks)
        planned = []
        for i in chosen:
            own_options = options | {"task": tasks[i]} if tasks[i] else options
            planned.append(self.envs[i]._plan_reset(seeds[i], own_options))
        for i, state in zip(chosen, planned, strict=True):
            self.envs[i]._state = state._replace(pending_reply=None)
        replies = self._send_resets(chosen)
        states = [env._state for env in self.envs]
        for i, reply in replies.items():
            states[i] = EnvState.after_reset(reply)
        observations = tuple(state.observation for state in states)
        infos = self._infos({i: reply["info"] for i, reply in replies.items()})
        return commit(self.envs, states, (observations, infos))

    def step(self, actions: Sequence[str]) -> Outcome:
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InvalidRequestError(f"step() takes a sequence of {self.num_envs} actions")
        if self.autoreset_mode is AutoresetMode.DISABLED and (
            over := [i for i, env in enumerate(self.envs) if env._state.over]
        ):
            raise EpisodeOverError(f"reset environments {over} first")
        # The action for an environment that is about to reset is ignored, whatever it is.
        texts = [
            None if env._state.over else action_text(action)
            for env, action in zip(self.envs, actions, strict=True)
        ]
        try:
            return commit(self.envs, *self._step(texts))
        except BaseException:
            for env in self.envs:
                env._state = env._state._replace(in_doubt=True)
            raise

    def close_extras(self, **kwargs: Any) -> None:
        if envs := getattr(self, "envs", None):  # This also runs if `__init__` failed.
            close_episodes(envs[0], envs)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _step(self, actions: list[str | None]) -> tuple[list[EnvState], Outcome]:
        """Return the new states and the result. Neither is committed, so a retry is idempotent."""
        replies = with_resync(self.envs, lambda: self._send_steps(actions))
        rewards, states = np.zeros(self.num_envs), []
        for i, (env, reply) in enumerate(zip(self.envs, replies, strict=True)):
            if "reward" in reply:
                rewards[i] = env._state.pending_reward + reply["reward"]
                states.append(env._state.after_step(reply))
            else:
                states.append(EnvState.after_reset(reply))
        terminated = np.array([reply.get("terminated", False) for reply in replies], dtype=bool)
        truncated = np.array([reply.get("truncated", False) for reply in replies], dtype=bool)
        each_info = {i: reply["info"] for i, reply in enumerate(replies)}

        infos: wire.Info = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended = np.flatnonzero(terminated | truncated).tolist()
            for i in ended:
                # The reset closes the episode, after which the server cannot repeat this reply.
                env = self.envs[i]
                env._state = env._plan_reset(None, None)._replace(pending_reply=replies[i])
                final = {"final_obs": replies[i]["observation"], "final_info": each_info[i]}
                infos = self._add_info(infos, final, i)
            for i, reply in self._send_resets(ended).items():
                states[i], each_info[i] = EnvState.after_reset(reply), reply["info"]
        observations = tuple([state.observation for state in states])
        infos |= self._infos(each_info)
        return states, (observations, rewards, terminated, truncated, infos)

    def _send_steps(self, actions: list[str | None]) -> list[Result]:
        """Return a reply for each environment. One whose action is None is reset instead."""
        items: list[Item] = []
        known: dict[int, Result] = {}
        for i, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            if action is None:
                env._state = env._plan_reset(None, None)
                items += env._state.reset_items()
            elif isinstance(planned := env._plan_step(action), bytes):
                items.append(("step", planned))
            else:
                known[i] = planned
        replies = send_items(self.envs[0].client, items)
        for i, reply in known.items():
            replies.insert(i, reply)
        return replies

    def _send_resets(self, chosen: list[int]) -> dict[int, Result]:
        items = [item for i in chosen for item in self.envs[i]._state.reset_items()]
        return dict(zip(chosen, send_items(self.envs[0].client, items), strict=True))

    def _infos(self, each_info: dict[int, wire.Info]) -> wire.Info:
        """Build Gymnasium's vector `info`, column by column if all have the same keys."""
        infos: wire.Info = {}
        layouts = set(map(tuple, each_info.values()))
        if len(layouts) > 1 or len(each_info) < self.num_envs:
            for i, info in each_info.items():
                infos = self._add_info(infos, info, i)
            return infos
        everywhere = np.ones(self.num_envs, dtype=bool)
        columns = zip(*map(dict.values, each_info.values()), strict=True)
        for key, values in zip(layouts.pop(), columns, strict=True):
            if (column := _column(values)) is not None:
                infos[key], infos[f"_{key}"] = column, everywhere.copy()
            else:
                for i, value in enumerate(values):
                    infos = self._add_info(infos, {key: value}, i)
        return infos

    def _per_env(self, name: str, value: Any) -> Sequence[Any]:
        """Return one value for each environment, given a list or a single value to broadcast."""
        if not isinstance(value, list | tuple | range | np.ndarray):
            return [value] * self.num_envs
        if len(value) != self.num_envs:
            raise InvalidRequestError(f"`{name}` has {len(value)} entries for {self.num_envs} envs")
        return list(value)


def _column(values: Sequence[Any]) -> np.ndarray | None:
    """Return the values as an array, or None for dicts and mixed types, which need `_add_info`."""
    kinds = set(map(type, values))
    if kinds <= {str, list, type(None)}:
        return np.fromiter(values, dtype=object, count=len(values))
    if kinds in ({bool}, {int}, {float}):
        return np.array(values, dtype=kinds.pop())
    return None
