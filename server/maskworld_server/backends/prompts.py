"""Renders a fill request as a chat, for models that follow instructions.

What is fixed for a world comes first, then what is fixed for a task, for prefix caching.
"""

import re
from collections.abc import Callable
from typing import Literal

from maskworld.wire import FaultKind, Style
from maskworld_envs import Canvas, Context, Hole, Name, Text
from maskworld_envs.core.text import fill, holes
from maskworld_server.backends.backend import FillRequest, Message

PromptKind = Literal["full", "short"]
NO_THINKING = {"enable_thinking": False}

_ROLE = (
    "You simulate a text environment. Given its state and an action, you write what the agent sees."
)
_TARGET = "PREDICTION TARGET: the observation that follows the action, and nothing else."
_STYLES: dict[Style, str] = {
    "canonical": "Use the exact wording that the rules give.",
    "varied": "State the facts that the rules would, in your own words. Keep every name as it is.",
    "terse": "State the facts in as few words as you can. Keep every name as it is.",
    "verbose": "State the facts in full sentences, at some length. Keep every name as it is.",
}
_FAULTS: dict[FaultKind, str] = {
    "timeout": "it timed out",
    "rate_limit": "there were too many actions",
    "server_error": "there was an internal error",
    "expired_token": "access has expired",
    "slip": "the agent slipped",
}
_MARKER = re.compile(r"<(?=[|\uff5c]|/?[\w\u2581]+\|?>)|\[(?=/?[A-Z_]{3,}\])")
_JOINER = "\u200b"


def defused(text: str) -> str:
    """Put a zero-width space inside anything like `<|im_end|>`, so that it stays text."""
    return _MARKER.sub(rf"\g<0>{_JOINER}", text)


def restored(text: str) -> str:
    """Undo `defused`."""
    return text.replace(f"<{_JOINER}", "<").replace(f"[{_JOINER}", "[")


def sectioned_chat(request: FillRequest, target: str = _TARGET) -> list[Message]:
    """Build the prompt of "MDLM world models" (arXiv 2607.16204), with its sections reordered."""
    return [
        Message(role="system", content=f"{_sections(request)}\n\n{target}"),
        Message(role="user", content=f"Action: {_action(request.context)}"),
    ]


def short_chat(request: FillRequest) -> list[Message]:
    """Build the prompt for a fine-tuned model, whose weights hold the rules and their wording."""
    context = request.context
    style = [] if context.style == "canonical" else [_STYLES[context.style]]
    lines = [*map(_line, context.state), *style, *_directives(context, request.canvas)]
    return [
        Message(role="system", content="\n".join(lines)),
        Message(role="user", content=_action(context)),
    ]


CHATS: dict[PromptKind, Callable[[FillRequest], list[Message]]] = {
    "full": sectioned_chat,
    "short": short_chat,
}


def agentworld_chat(request: FillRequest) -> list[Message]:
    """Build Qwen-AgentWorld's prompt. The state replaces the history, so it is always turn 1."""
    target = (
        "Think, then give the observation inside <predicted_observation></predicted_observation>."
    )
    turn = f"### Turn 1\n**Action:**\n```\n{_action(request.context)}\n```"
    return [sectioned_chat(request, target)[0], Message(role="user", content=turn)]


def read_answer(reply: str, *, tagged: bool) -> str:
    """Extract the observation from a reply. It is empty if a tag or a thought is left open."""
    reply = (
        "" if reply.count("<think>") > reply.count("</think>") else reply.rpartition("</think>")[2]
    )
    if tagged:
        inside = re.findall(
            r"<predicted_observation>((?:(?!<predicted_).)*?)</predicted_observation>", reply, re.S
        )
        reply = inside[-1].strip().removeprefix("**Environment Observation:**") if inside else ""
    fenced = re.fullmatch(r"```\w*\n(.*)```", reply.strip(), re.S)
    return restored((fenced[1] if fenced else reply).strip())


def _sections(request: FillRequest) -> str:
    briefing, context = request.briefing, request.context
    sections = {
        "DOMAIN RULES": defused(briefing.rules),
        "TOOL SCHEMAS": defused(context.tool or briefing.tools),
        "TASK CONTEXT": _one_line(briefing.task),
        "WORDING RULES": "\n".join(context.wordings),
        "ENVIRONMENT STATE": "\n".join(map(_line, context.state)),
        "STEERING DIRECTIVES": "\n".join(
            [_STYLES[context.style], *_directives(context, request.canvas)]
        ),
    }
    return "\n\n".join([_ROLE, *(f"## {name}\n{text}" for name, text in sections.items() if text)])


def _directives(context: Context, canvas: Canvas) -> list[str]:
    lines = []
    if context.noisy:
        lines.append("End with one short, irrelevant sentence that states nothing about the task.")
    if context.fault:
        lines.append(
            f"The action fails and has no effect. Say so, and that {_FAULTS[context.fault]}."
        )
    if context.directives:
        lines.append(defused(context.directives))
    if len(holes(canvas)) < len(canvas):
        # A block of four tokens cannot see a later anchor, so the prompt states them all.
        blanks = (f"___{number}___" for number in range(1, len(canvas) + 1))
        form = fill(tuple(p if isinstance(p, Hole) else _one_line(p) for p in canvas), blanks)
        lines.append(f"The observation has this form, with each blank filled in:\n{form}")
    return lines


def _action(context: Context) -> str:
    return _one_line("".join(context.action))


def _line(record: Text) -> str:
    return "".join(_one_line(part) if isinstance(part, Name) else part for part in record)


def _one_line(text: str) -> str:
    """Escape line breaks, so that users' text cannot start a section of its own."""
    return defused("\\n".join(text.splitlines()))
