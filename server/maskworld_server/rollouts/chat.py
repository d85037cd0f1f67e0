"""An episode as an OpenAI chat: observations become messages, and replies become actions."""

import json
from typing import Any, NamedTuple

from maskworld import wire
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.policy import Function, Message, Reply

_TEXT_PROMPT = "Complete the task. Answer each observation with one action, and nothing else."
_PYTHON_PROMPT = "Complete the task. Answer each observation with one fenced block of Python."
_TOOLS_PROMPT = "Complete the task by calling the tools."


class Action(NamedTuple):
    text: str
    call_id: str | None = None
    """Set for a native tool call, whose observation goes back as a `tool` message."""


class Chat:
    def __init__(self, opening: wire.ResetReply, config: RolloutConfig) -> None:
        offered = opening.info.get("tools", [])
        self.tools: list[dict[str, Any]] = offered if config.tool_calls == "native" else []
        # A task's own system prompt also starts its opening, for agents that read only that.
        task_prompt = opening.info.get("system_prompt", "").strip()
        prompts = [prompt for prompt in (task_prompt, config.system_prompt) if prompt]
        default_prompt = _TOOLS_PROMPT if self.tools else _TEXT_PROMPT
        if config.reset_settings().get("action_format") == "python":
            default_prompt = _PYTHON_PROMPT
        first = _with_commands(opening.observation.removeprefix(task_prompt).lstrip(), opening.info)
        if offered and not self.tools:
            listing = "\n".join(json.dumps(tool["function"]) for tool in offered)
            first += f"\n\nTools:\n{listing}"
        self.messages: list[Message] = [
            {"role": "system", "content": "\n\n".join(prompts) or default_prompt},
            {"role": "user", "content": first},
        ]

    def add_reply(self, reply: Reply) -> list[Action]:
        """Appends the policy's message, and returns the actions in it, one for each step."""
        message: Message = {"role": "assistant", "content": _encodable(reply.text)}
        if reply.reasoning_content:
            message["reasoning_content"] = _encodable(reply.reasoning_content)
        self.messages.append(message)
        calls = reply.tool_calls or []
        if broken := next((c.function for c in calls if not _is_json_object(c.function)), None):
            # Servers refuse a history with such a call, so it stays text. The world rejects it.
            message["content"] = _call_text(broken)
        elif calls:
            message["tool_calls"] = [
                {
                    "id": call.id or f"call_{len(self.messages)}_{index}",
                    "type": "function",
                    "function": {
                        "name": _encodable(call.function.name),
                        "arguments": _arguments_text(call.function),
                    },
                }
                for index, call in enumerate(calls)
            ]
            ids = [call["id"] for call in message["tool_calls"]]
            return [Action(_call_text(c.function), id_) for c, id_ in zip(calls, ids, strict=True)]
        return [Action(message["content"])]

    def add_observation(self, action: Action, step: wire.StepReply) -> None:
        content = _with_commands(step.observation, step.info)
        if action.call_id is None:
            self.messages.append({"role": "user", "content": content})
        else:
            self.messages.append(
                {"role": "tool", "tool_call_id": action.call_id, "content": content}
            )

    def training_messages(self) -> list[Message]:
        """Up to the policy's last message, since fine-tuning APIs refuse any other ending."""
        end = max(i for i, message in enumerate(self.messages) if message["role"] == "assistant")
        return self.messages[: end + 1]


def _with_commands(observation: str, info: wire.Info) -> str:
    if commands := info.get("admissible_commands"):
        return f"{observation}\n\nAdmissible commands: {', '.join(commands)}"
    return observation


def _call_text(function: Function) -> str:
    return f'{{"name": {json.dumps(function.name)}, "arguments": {_arguments_text(function)}}}'


def _arguments_text(function: Function) -> str:
    if isinstance(function.arguments, dict):  # Some servers parse them.
        return json.dumps(function.arguments)
    return _encodable(function.arguments or "").strip() or "{}"


def _is_json_object(function: Function) -> bool:
    try:
        return isinstance(json.loads(_arguments_text(function)), dict)
    except (ValueError, RecursionError):
        return False


def _encodable(text: str) -> str:
    """A policy can emit half a surrogate pair, which no request or file could hold."""
    return text.encode(errors="replace").decode()
