"""Plays one attempt, in which the policy runs an episode to its end."""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from maskworld import AsyncClient, wire
from maskworld.alfworld_games import goal_type_of
from maskworld.chat import Chat
from maskworld.errors import MaskworldError
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.log import Attempt, StopReason
from maskworld_server.rollouts.policy import ChatRefusedError, Policy

_GENERATED_ID = re.compile(r"(?P<template>.+)-(?:train|test)-\d+(?:-d[\d.]+)?")


class Job(NamedTuple):
    episode: int
    attempt: int
    reset: dict[str, Any]


async def play(job: Job, client: AsyncClient, policy: Policy, config: RolloutConfig) -> Attempt:
    """Play one attempt. An outage of either server raises, so it never becomes an `Attempt`."""
    async with _episode(client, job.reset) as opening:
        chat = Chat(
            opening,
            system_prompt=config.system_prompt,
            native_tools=config.tool_calls == "native",
            action_format=config.reset_settings().get("action_format"),
        )
        try:
            stop_reason, refusal = await _converse(opening.episode_id, chat, client, policy), None
        except ChatRefusedError as error:
            stop_reason, refusal = error.stop_reason, str(error)
        transcript = await client.transcript(opening.episode_id)
        failed_checks = []
        if stop_reason in ("lost", "max_steps"):
            failed_checks = (await client.state(opening.episode_id)).failed_checks
    if refusal is not None:
        transcript = transcript.model_copy(update={"task_id": await _task_id(job, client)})
    steps = transcript.steps
    last = steps[-1] if steps else opening
    return Attempt(
        messages=chat.training_messages(),
        tools=chat.tools or None,
        reward=sum(step.reward for step in steps),
        success=stop_reason == "won",
        progress=last.info["progress"],
        steps=len(steps),
        invalid_steps=sum(not step.info["valid"] for step in steps),
        cut_off_replies=chat.cut_off_replies,
        unparsed_replies=chat.unparsed_replies,
        stop_reason=stop_reason,
        refusal=refusal,
        failed_checks=failed_checks,
        final_observation=last.observation,
        episode=job.episode,
        attempt=job.attempt,
        task_id=transcript.task_id,
        task_type=_task_type(transcript, job.reset.get("task")),
        instruction=transcript.instruction,
    )


async def _converse(episode_id: str, chat: Chat, client: AsyncClient, policy: Policy) -> StopReason:
    steps = 0
    while True:
        reply = await policy.reply(chat.messages, chat.tools)
        for action in chat.add_reply(reply):
            steps += 1
            step = await client.step(episode_id, _within_limit(action.text), step=steps)
            chat.add_observation(action, step)
            if step.info["success"]:
                return "won"
            if step.terminated or step.truncated:
                return "lost" if step.terminated else "max_steps"


async def _task_id(job: Job, client: AsyncClient) -> str:
    """End a spare episode of the task, since a transcript names its task only once it is over."""
    async with _episode(client, job.reset | {"max_steps": 1}) as spare:
        await client.step(spare.episode_id, "", step=1)
        return (await client.transcript(spare.episode_id)).task_id


@contextlib.asynccontextmanager
async def _episode(client: AsyncClient, reset: dict[str, Any]) -> AsyncIterator[wire.ResetReply]:
    opening = await client.reset(**reset)
    try:
        yield opening
    finally:
        with contextlib.suppress(MaskworldError):  # An episode that stays open expires.
            await client.close_episode(opening.episode_id)


def _within_limit(action: str) -> str:
    """Replace an overlong action whole, since a prefix might do what the policy did not mean."""
    return action if len(action) <= wire.MAX_ACTION_CHARS else "(overlong action)"


def _task_type(transcript: wire.Transcript, task: dict[str, Any] | None) -> str:
    """Return a household's goal type, a generated task's template, or else the world's name."""
    if transcript.world == "household":
        return str(task["goal"]["type"]) if task else goal_type_of(transcript.instruction)
    generated = _GENERATED_ID.fullmatch(transcript.task_id)
    return generated["template"] if generated else transcript.world
