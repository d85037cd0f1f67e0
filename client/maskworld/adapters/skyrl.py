"""Provides a SkyRL-gym environment. Importing this module registers it as `maskworld`."""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import skyrl_gym
from omegaconf import OmegaConf
from skyrl_gym.envs.base_text_env import BaseTextEnv

from maskworld.adapters._rollout import Rollout, reset_fields
from maskworld.adapters._sharing import process_client
from maskworld.errors import InvalidRequestError, MaskworldError

__all__ = ["TextEnv"]

_Chat = list[dict[str, str]]


class TextEnv(BaseTextEnv):  # type: ignore[misc]
    """Plays one maskworld episode for SkyRL.

    `env_config` holds `url`, `api_key`, `timeout` and reset settings, and a dataset row overrides
    those settings. SkyRL-gym has no way to leave a rollout out, so an outage is raised.
    """

    def __init__(self, env_config: Any = None, extras: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        settings = OmegaConf.to_container(OmegaConf.create(env_config or {}), resolve=True)
        connection = {k: settings.pop(k) for k in ("url", "api_key", "timeout") if k in settings}
        row = {**(extras or {}), **((extras or {}).get("extra_info") or {})}
        self._in_generator = bool(row.get("max_turns"))  # SkyRL's generator always adds it.
        limit = {"max_steps": row["max_turns"]} if self._in_generator else {}
        self._fields = reset_fields(limit | settings, row)
        self.max_turns = self._fields.get("max_steps", 50)
        if self.max_turns == 1 and self._in_generator:
            warnings.warn("episodes end after one step; raise generator.max_turns", stacklevel=2)
        self._client, self._rollout = process_client(**connection), Rollout()

    def init(self, prompt: _Chat) -> tuple[_Chat, dict[str, Any]]:
        self._end_episode()
        self._rollout, self.turns = Rollout.of(self._client.reset(**self._fields)), 0
        return [*prompt, {"role": "user", "content": self._rollout.text()}], self._rollout.info

    def step(self, action: str) -> dict[str, Any]:
        rollout, reward = self._rollout, 0.0
        if not rollout.done:
            rollout.note(reply := self._client.step(**rollout.step_fields(action)))
            reward, self.turns = reply.reward, reply.step
        return {
            "observations": [] if rollout.done else [{"role": "user", "content": rollout.text()}],
            "reward": reward,
            "done": rollout.done,
            "metadata": rollout.info,
        }

    def get_metrics(self) -> dict[str, Any]:
        """Return the episode's metrics. Raise if SkyRL ended it before its first action."""
        if self._in_generator and self._rollout.episode_id and not self._rollout.steps:
            length = len(self._rollout.text())
            self._end_episode()
            raise InvalidRequestError(
                f"the rollout ended before its first action: its opening of {length} characters "
                "exceeds generator.max_input_length, which defaults to 512 tokens"
            )
        return self._rollout.scores()

    def close(self) -> None:
        self._end_episode()

    def _end_episode(self) -> None:
        episode_id, self._rollout.episode_id = self._rollout.episode_id, None
        if episode_id:
            with contextlib.suppress(MaskworldError):  # An unclosed episode expires anyway.
                self._client.close_episode(episode_id)


skyrl_gym.register("maskworld", entry_point=f"{__name__}:TextEnv")
