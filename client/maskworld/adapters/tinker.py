"""Provides an `Env`, a group builder and a dataset builder for tinker-cookbook's RL loop."""

# The trainer lives in an environment of its own, where mypy does not see it.
# mypy: disable-error-code="import-not-found"

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import chz
from tinker_cookbook import renderers, tokenizer_utils
from tinker_cookbook.rl import rollout_limits, rollout_strategy, types

from maskworld import wire
from maskworld._client import DEFAULT_TIMEOUT
from maskworld.adapters._rollout import (
    INSTRUCTIONS,
    Rollout,
    decode_action,
    escape_special_tokens,
    open_episode,
    reset_fields,
)
from maskworld.adapters._sharing import loop_client
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated

__all__ = ["DatasetBuilder", "Env", "GroupBuilder"]


class Env(types.Env):  # type: ignore[misc]
    """Plays one episode of a group's task, as a chat that the group's renderer formats."""

    def __init__(self, group: "GroupBuilder") -> None:
        self._group, self._resources = group, contextlib.AsyncExitStack()
        self._tokenizer = tokenizer_utils.get_tokenizer(group.model_name)
        self._renderer = renderers.get_renderer(group.renderer_name, self._tokenizer)
        self._messages = [{"role": "system", "content": group.instructions}]
        self.rollout = Rollout()
        # The cookbook's runner reads this attribute, and ends a rollout that reaches the limit.
        self.rollout_limits = rollout_limits.RolloutLimits(max_trajectory_tokens=group.max_context)

    async def initial_observation(self) -> tuple[Any, Any]:
        group, enter = self._group, self._resources.enter_async_context
        self._client = await enter(loop_client(group.url, timeout=group.timeout))
        self.rollout = Rollout.of(await enter(open_episode(self._client, group.reset)))
        self._observe()
        if self._prompt.length >= group.max_context - 1:
            raise InvalidRequestError(
                f"the opening has {self._prompt.length} tokens, which leaves no room for an "
                "action; raise max_context"
            )
        return self._prompt, self._renderer.get_stop_sequences()

    async def step(self, action: list[int], *, extra: Any = None) -> Any:
        text = decode_action(self._tokenizer, self._prompt.to_ints(), action)
        self.rollout.note(await self._client.step(**self.rollout.step_fields(text)))
        message, _ = self._renderer.parse_response(action)
        self._messages.append(message)
        self._observe()
        return types.StepResult(
            reward=self.rollout.last_reward,
            episode_done=self.rollout.done,
            next_observation=self._prompt,
            next_stop_condition=self._renderer.get_stop_sequences(),
            logs={"action": text, "observation": self.rollout.observation},
        )

    async def aclose(self) -> None:
        await self._resources.aclose()

    def _observe(self) -> None:
        text = escape_special_tokens(self._tokenizer, self.rollout.text())
        self._messages.append({"role": "user", "content": text})
        self._prompt = self._renderer.build_generation_prompt(self._messages)


@dataclass
class GroupBuilder(types.EnvGroupBuilder):  # type: ignore[misc]
    """Builds `size` environments on one task. `reset` holds its settings, with a `seed` or `task`.

    The cookbook may pickle or log a builder, so the key is read from MASKWORLD_API_KEY instead.
    """

    reset: dict[str, Any]
    model_name: str
    renderer_name: str
    size: int = 8
    max_context: int = 32_768
    instructions: str = INSTRUCTIONS
    url: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    _envs: list[Env] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        self.reset = reset_fields(self.reset, {})
        validated(wire.ResetRequest, self.reset)

    async def make_envs(self) -> Sequence[Env]:
        envs = [Env(self) for _ in range(self.size)]
        self._envs += envs
        return envs

    def rollout_strategy(self) -> Any:
        """Replay or leave out a rollout that met an outage, where the default would end the run."""
        return rollout_strategy.MinViableGroup()

    async def compute_group_rewards(
        self, trajectory_group: list[Any], env_group: Sequence[Env]
    ) -> list[tuple[float, dict[str, float]]]:
        """Report each episode's outcome. The steps have paid all of the reward already."""
        return [(0.0, env.rollout.scores()) for env in env_group]

    async def cleanup(self) -> None:
        while self._envs:
            await self._envs.pop().aclose()


@chz.chz
class DatasetBuilder(types.RLDatasetBuilder):  # type: ignore[misc]
    """Builds `batches` batches of groups. Each group has a seed of its own, counted from 0."""

    model_name: str
    renderer_name: str
    settings: dict[str, Any] = chz.field(default_factory=dict)
    batches: int = 100
    groups_per_batch: int = 16
    group_size: int = 8
    max_context: int = 32_768
    instructions: str = INSTRUCTIONS
    url: str | None = None
    timeout: float = DEFAULT_TIMEOUT

    async def __call__(self) -> tuple[Any, None]:
        # The cookbook only logs a failed group, so try one opening to find a wrong setting now.
        async with contextlib.aclosing(Env(self.group(0))) as env:
            await env.initial_observation()
        return _Dataset(self), None

    def group(self, seed: int) -> GroupBuilder:
        return GroupBuilder(
            self.settings | {"seed": seed},
            self.model_name,
            self.renderer_name,
            size=self.group_size,
            max_context=self.max_context,
            instructions=self.instructions,
            url=self.url,
            timeout=self.timeout,
        )


@dataclass
class _Dataset(types.RLDataset):  # type: ignore[misc]
    builder: DatasetBuilder

    def get_batch(self, index: int) -> list[GroupBuilder]:
        size = self.builder.groups_per_batch
        return [self.builder.group(seed) for seed in range(index * size, (index + 1) * size)]

    def __len__(self) -> int:
        return self.builder.batches
