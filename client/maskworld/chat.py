"""Keeps an episode as an OpenAI chat: observations become messages, and replies become actions.

The names here are for maskworld's own packages, and may change between releases.
"""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from maskworld import wire
from maskworld._tool_names import ToolNames
from maskworld.actions import ends_in_reasoning

_TEXT_PROMPT = "Complete the task. Answer each observation with one action, and nothing else."
_PYTHON_PROMPT = "Complete the task. Answer each observation with one fenced block of Python."
_TOOLS_PROMPT = "Complete the task by calling the tools."

Message = dict[str, Any]
_Call = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """The policy wrote this message. Nothing in a reply that is cut off or broken may run."""

    message: Message
    is_cut_off: bool = False
    is_broken: bool = False
    """The server reports that it could not parse the policy's call."""


class Action(NamedTuple):
    text: str
    call_id: str | None = None
    """This is set for a native tool call, whose observation goes back as a `tool` message."""


class Chat:
    """Holds the `messages` and `tools` of the next chat request."""

    def __init__(
        self,
        opening: wire.ResetReply,
        *,
        system_prompt: str | None = None,
        native_tools: bool = True,
        action_format: str | None = None,
    ) -> None:
        offered = opening.info.get("tools", [])
        native = offered if native_tools else []
        self._names = ToolNames(tool["function"]["name"] for tool in native)
        self.tools = [tool | {"function": self._aliased(tool["function"])} for tool in native]
        self.cut_off_replies = 0
        self.unparsed_replies = 0

        # A task's own system prompt also starts its opening, for agents that read only that.
        task_prompt = opening.info.get("system_prompt", "").strip()
        prompts = [prompt for prompt in (task_prompt, system_prompt) if prompt]
        default_prompt = _TOOLS_PROMPT if self.tools else _TEXT_PROMPT
        if action_format == "python":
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
        """Append the policy's message whole, and return the actions in it, one for each step."""
        # Servers write unused fields as null or [], and some refuse to take those back.
        message = {name: value for name, value in reply.message.items() if value not in (None, [])}
        calls = message.pop("tool_calls", [])
        message |= {"role": "assistant", "content": message.get("content", None if calls else "")}
        self.messages.append(message)
        self.cut_off_replies += reply.is_cut_off
        self.unparsed_replies += reply.is_broken

        text = text_of(message)
        # A server that parses calls but not reasoning also finds the calls that reasoning quotes.
        if reply.is_cut_off or reply.is_broken or (calls and ends_in_reasoning(text)):
            _keep_as_text(calls, message)
            return [Action("")]
        if broken := [call for call in calls if not _has_object_arguments(call)]:
            _keep_as_text(calls, message)
            return [Action(self._action_text(broken[0]))]  # The world says what is wrong with it.
        if not calls:
            return [Action(text)]
        message["tool_calls"] = [self._as_kept(call, index) for index, call in enumerate(calls)]
        return [
            Action(self._action_text(call), kept["id"])
            for call, kept in zip(calls, message["tool_calls"], strict=True)
        ]

    def add_observation(self, action: Action, step: wire.StepReply) -> None:
        content = _with_commands(step.observation, step.info)
        if action.call_id is None:
            self.messages.append({"role": "user", "content": content})
        else:
            self.messages.append(
                {"role": "tool", "tool_call_id": action.call_id, "content": content}
            )

    def training_messages(self) -> list[Message]:
        """Return the chat up to the policy's last message, as fine-tuning APIs demand."""
        replies = [i for i, message in enumerate(self.messages) if message["role"] == "assistant"]
        return self.messages[: replies[-1] + 1] if replies else self.messages

    def _aliased(self, function: dict[str, Any]) -> dict[str, Any]:
        name = self._names.for_world(function.get("name") or "")
        return function | {"name": self._names.for_provider(name)}

    def _as_kept(self, call: _Call, index: int) -> _Call:
        """Complete the call for the next request. Its other fields, such as a signature, stay."""
        return call | {
            # Mistral needs ids of nine characters.
            "id": call.get("id") or f"c{len(self.messages):05}{index:03}",
            "type": "function",
            "function": self._aliased(call["function"]) | {"arguments": _arguments_text(call)},
        }

    def _action_text(self, call: _Call) -> str:
        return _call_text(self._names.for_world(call["function"].get("name") or ""), call)


def text_of(message: Message) -> str:
    """Return the message's text, without the parts that hold reasoning."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    parts = (part for part in content if part.get("type", "text") in ("text", "output_text"))
    return "".join(str(part.get("text", "")) for part in parts)


def _keep_as_text(calls: list[_Call], message: Message) -> None:
    """Add the calls to the content, since servers refuse a broken or unanswered call."""
    if not calls:
        return
    text = "\n".join(_call_text(call["function"].get("name") or "", call) for call in calls)
    if isinstance(content := message["content"], list):
        message["content"] = [*content, {"type": "text", "text": text}]
    else:
        message["content"] = f"{content}\n{text}" if content else text


def _with_commands(observation: str, info: wire.Info) -> str:
    if commands := info.get("admissible_commands"):
        return f"{observation}\n\nAdmissible commands: {', '.join(commands)}"
    return observation


def _call_text(name: str, call: _Call) -> str:
    return f'{{"name": {json.dumps(name)}, "arguments": {_arguments_text(call)}}}'


def _arguments_text(call: _Call) -> str:
    arguments = call["function"].get("arguments") or "{}"
    if not isinstance(arguments, str):  # Some servers parse them.
        return json.dumps(arguments)
    return arguments if arguments.strip() else "{}"


def _has_object_arguments(call: _Call) -> bool:
    try:
        return isinstance(json.loads(_arguments_text(call)), dict)
    except (ValueError, RecursionError):
        return False
