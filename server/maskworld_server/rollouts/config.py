"""The configuration of `maskworld rollout`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from maskworld import wire
from maskworld.validation import validated

DEFAULT_EPISODES = 100

ToolCalls = Literal["native", "text"]


@dataclass(frozen=True, kw_only=True)
class RolloutConfig:
    """There is a field for each flag of `maskworld rollout`, whose `--help` describes them."""

    out: Path
    world: str | None = None
    tasks: Path | None = None
    episodes: int | None = None
    attempts: int = 1
    seed: int = 0
    only_wins: bool = False

    policy_url: str = field(repr=False)
    policy_model: str
    policy_api_key: str | None = field(default=None, repr=False)
    system_prompt: str | None = None
    tool_calls: ToolCalls = "native"
    temperature: float | None = None
    max_tokens: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int = 16
    timeout: float = 600
    retries: int = 6

    url: str | None = None
    split: wire.Split | None = None
    difficulty: float | None = None
    grounding: wire.Grounding | None = None
    action_format: wire.ActionFormat | None = None
    max_steps: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """This holds any other fields of `wire.ResetRequest`."""

    def reset_settings(self) -> dict[str, Any]:
        """Return the settings that differ from the defaults, so that equal ones compare equal."""
        flags = self._given("split", "difficulty", "grounding", "action_format", "max_steps")
        request = validated(wire.ResetRequest, {**self.settings, **flags})
        return request.model_dump(mode="json", exclude_defaults=True)

    def request_fields(self) -> dict[str, Any]:
        """Return what every request to the policy holds, besides the chat."""
        return {**self._given("temperature", "max_tokens"), **self.extra_body}

    def scored_settings(self) -> dict[str, Any]:
        """Return what a score depends on. A resumed run must have the same."""
        return {
            "seed": self.seed,
            "policy_model": self.policy_model,
            "system_prompt": self.system_prompt,
            "tool_calls": self.tool_calls,
            "request": self.request_fields(),
            "reset": self.reset_settings(),
        }

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}
