"""Runs the step in which a chat model words the simulated user's reply."""

import contextlib
from typing import Any

from maskworld.wire import Source
from maskworld_envs import Turn, World
from maskworld_server.backends.backend import Backend, DoesNotFitError, Message
from maskworld_server.backends.prompts import defused, read_answer
from maskworld_server.episodes.grounding import StepResult, step_by_rules
from maskworld_server.event_loop import pacing

_MAX_TOKENS = 160


async def run_user_step(
    world: World[Any], model: Backend, turn: Turn[Any], temperature: float | None
) -> StepResult:
    """Ask for the reply, and append any id that it lacks. The script replaces an unusable one."""
    prompt, written = turn.user_prompt, ""
    assert prompt is not None
    chat = [
        Message(role="system", content=defused(prompt.system)),
        Message(role="user", content=defused(prompt.request)),
    ]
    with contextlib.suppress(DoesNotFitError):
        reply = await model.chat(chat, _MAX_TOKENS, temperature or model.min_temperature)
        written = read_answer(reply.generated_text, tagged=False)
    await pacing.pause()
    if (pinned := prompt.pin(written)) is None:
        return step_by_rules(world, turn)._replace(source="fallback", confidence=0.0)
    words, anchors = pinned
    text = f"{words} {anchors}".rstrip()
    source: Source = "repaired" if anchors else "model"
    outcome, anchored = world.resolve(turn, text), len(anchors) / len(text)
    return StepResult(outcome, text, source, anchored=anchored, confidence=0.0)
