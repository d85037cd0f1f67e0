"""One attempt: the policy plays an episode to its end."""

import contextlib
import re
from typing import Any, NamedTuple

from maskworld import AsyncClient, wire
from maskworld.alfworld_games import goal_type_of
from maskworld.errors import InvalidRequestError, MaskworldError
from maskworld_server.rollouts.chat import Chat
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.log import Attempt, StopReason
from maskworld_server.rollouts.policy import ContextOverflowError, Policy

_GENERATED_ID = re.compile(r"(?P<template>.+)-(?:train|test)-\d+(?:-d[\d.]+)?")


class Job(NamedTuple):
    episode: int
    attempt: int
    reset: dict[str, Any]


async def play(job: Job, client: AsyncClient, policy: Policy, config: RolloutConfig) -> Attempt:
    """An outage of the policy or of the world raises, so it never becomes an `Attempt`."""
    opening = await client.reset(**job.reset)
    try:
        chat = Chat(opening, config)
        stop_reason = await _converse(opening.episode_id, chat, client, policy)
        transcript = await client.transcript(opening.episode_id)
        failed_checks = []
        if stop_reason in ("lost", "max_steps"):
            failed_checks = (await client.state(opening.episode_id)).failed_checks
    finally:
        with contextlib.suppress(MaskworldError):  # It expires.
            await client.close_episode(opening.episode_id)
    steps = transcript.steps
    return Attempt(
        messages=chat.training_messages(),
        tools=chat.tools or None,
        reward=sum(step.reward for step in steps),
        success=stop_reason == "won",
        progress=steps[-1].info["progress"],
        steps=len(steps),
        invalid_steps=sum(not step.info["valid"] for step in steps),
        stop_reason=stop_reason,
        failed_checks=failed_checks,
        final_observation=steps[-1].observation,
        episode=job.episode,
        attempt=job.attempt,
        task_id=transcript.task_id,
        task_type=_task_type(transcript, job.reset.get("task")),
        instruction=transcript.instruction,
    )


async def _converse(episode_id: str, chat: Chat, client: AsyncClient, policy: Policy) -> StopReason:
    steps = 0
    while True:
        try:
            reply = await policy.reply(chat.messages, chat.tools)
        except ContextOverflowError as error:
            if steps:
                return "context_length"
            raise InvalidRequestError(
                f"the opening alone overflows the policy's context window: {error}"
            ) from None
        for action in chat.add_reply(reply):
            steps += 1
            step = await client.step(episode_id, _within_limit(action.text), step=steps)
            chat.add_observation(action, step)
            if step.info["success"]:
                return "won"
            if step.terminated or step.truncated:
                return "lost" if step.terminated else "max_steps"


def _within_limit(action: str) -> str:
    """An overlong action is a wasted step. Cut short, it might do what was not meant."""
    return action if len(action) <= wire.MAX_ACTION_CHARS else "(overlong action)"


def _task_type(transcript: wire.Transcript, task: dict[str, Any] | None) -> str:
    """A household's goal type or a generated task's template. Other tasks go by their world."""
    if transcript.world == "household":
        return str(task["goal"]["type"]) if task else goal_type_of(transcript.instruction)
    generated = _GENERATED_ID.fullmatch(transcript.task_id)
    return generated["template"] if generated else transcript.world
