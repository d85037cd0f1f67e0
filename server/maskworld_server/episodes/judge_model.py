"""Has a chat model extract the call that ends a task from the agent's last message."""

from maskworld.actions import ToolCall
from maskworld_envs.core.world import JudgePrompt
from maskworld_server.backends.backend import Backend, DoesNotFitError, Message
from maskworld_server.backends.prompts import defused, read_answer

_MAX_TOKENS = 400


async def extracted_call(model: Backend, prompt: JudgePrompt) -> ToolCall | None:
    """Return the call that the message amounts to. With None, the message goes to the user."""
    chat = [
        Message(role="system", content=prompt.system),
        Message(role="user", content=defused(prompt.request)),
    ]
    try:
        reply = await model.chat(chat, _MAX_TOKENS, model.min_temperature)
    except DoesNotFitError:  # The policy wrote too much, which is no outage.
        return None
    return prompt.call_in(read_answer(reply.generated_text, tagged=False))
