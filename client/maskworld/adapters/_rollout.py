"""Holds the episode state and the helpers that the trainer adapters share."""

import contextlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Self

from maskworld import wire
from maskworld._actions import action_text
from maskworld._client import AsyncClient
from maskworld.actions import has_reasoning_tag, opens_reasoning
from maskworld.errors import EpisodeNotFoundError, InvalidRequestError, MaskworldError

INSTRUCTIONS = "Complete the task. Answer each observation with one action, and nothing else."
_OPENING_TAG_TOKENS = 16


@dataclass
class Rollout:
    """Tracks one episode's latest observation and its return."""

    episode_id: str | None = None
    observation: str = ""
    info: wire.Info = field(default_factory=dict)
    steps: int = 0
    reward: float | None = 0.0
    """This is the return so far, or None after an outage, which must not count as a loss."""
    last_reward: float = 0.0
    done: bool = False

    @classmethod
    def of(cls, reply: wire.ResetReply) -> Self:
        return cls(reply.episode_id, reply.observation, reply.info)

    def step_fields(self, action: str) -> dict[str, Any]:
        action = action_text(action)
        return {"episode_id": self.episode_id, "action": action, "step": self.steps + 1}

    def note(self, reply: wire.StepReply) -> None:
        """Update the rollout with a step's reply."""
        self.observation, self.info, self.steps = reply.observation, reply.info, reply.step
        self.reward, self.last_reward = (self.reward or 0) + reply.reward, reply.reward
        self.done = reply.terminated or reply.truncated

    def exclude(self, error: MaskworldError) -> None:
        """Drop the rollout from training if `error` is an outage. Raise any other error."""
        if not is_outage(error):
            raise error
        self.reward, self.done = None, True

    def scores(self) -> dict[str, float]:
        """Return the metrics that a trainer logs beside the reward."""
        outcome = {name: float(self.info.get(name, 0)) for name in ("success", "progress")}
        return outcome | {"steps": self.steps}

    def text(self, *, commands: bool = True, tools: bool = True) -> str:
        """Return the observation as a prompt, followed by the tools or the admissible commands."""
        parts = [self.observation]
        if tools and (offered := self.info.get("tools")):
            parts.append("\n".join(["Tools:", *(json.dumps(t["function"]) for t in offered)]))
        if commands and (admissible := self.info.get("admissible_commands")):
            parts.append(f"Admissible commands: {', '.join(admissible)}")
        return "\n\n".join(parts)


@contextlib.asynccontextmanager
async def open_episode(
    client: AsyncClient, fields: Mapping[str, Any]
) -> AsyncIterator[wire.ResetReply]:
    """Reset with these fields, yield the reply, and close the episode afterwards."""
    opening = await client.reset(**fields)
    try:
        yield opening
    finally:
        with contextlib.suppress(MaskworldError):  # An unclosed episode expires anyway.
            await client.close_episode(opening.episode_id)


def escape_special_tokens(tokenizer: Any, observation: str) -> str:
    """Break up special tokens, or an action that is echoed back could inject chat turns."""
    for token in getattr(tokenizer, "all_special_tokens", ()):  # Not all of Tinker's list them.
        observation = observation.replace(token, f"{token[0]}\u200b{token[1:]}")
    return observation


def decode_action(tokenizer: Any, prompt: Sequence[int], reply: Sequence[int]) -> str:
    """Decode the policy's reply, keeping the tags that set its reasoning apart from its action.

    The chat template may have written the opening tag, and some tokenizers hold the tags as
    special tokens. Without them, a call that the reasoning only quotes would run.
    """
    whole: str = tokenizer.decode(reply)
    plain: str = tokenizer.decode(reply, skip_special_tokens=True)
    if opens_reasoning(tokenizer.decode(prompt[-_OPENING_TAG_TOKENS:])):
        return f"<think>{whole}"
    return whole if has_reasoning_tag(whole) and not has_reasoning_tag(plain) else plain


def is_outage(error: MaskworldError) -> bool:
    """Return whether the error is the server's fault, rather than a mistake in the request."""
    return error.status >= HTTPStatus.TOO_MANY_REQUESTS or isinstance(error, EpisodeNotFoundError)


def reset_fields(settings: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the adapter's settings, overridden by the row's columns that name reset settings."""
    names = wire.ResetRequest.model_fields.keys() - {"episode_id"}
    fields = {**settings, **{k: v for k, v in row.items() if k in names and v is not None}}
    for name in ("task", "steering"):  # Arrow tables store these as JSON text.
        if isinstance(fields.get(name), str):
            try:
                fields[name] = json.loads(fields[name])
            except ValueError:
                raise InvalidRequestError(f"the column `{name}` must hold JSON") from None
    if fields.get("seed") is None and fields.get("task") is None:
        raise InvalidRequestError("each row needs a `seed` or a `task`, for its group to share")
    return {"seed": 0} | fields
