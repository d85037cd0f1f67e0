"""Reads data sets for world models, whose rows ask for the observation that follows an action."""

import re

from maskworld_envs.traces.rows import LogError, Row, as_list, content_text
from maskworld_envs.traces.trace import Trace, Transition

_CODE_FENCE = re.compile(r"```\w*\n(.*?)\n?```", re.DOTALL)
_HEADING = re.compile(r"^## (.+)\n", re.MULTILINE)
_OBSERVATION_MARKUP = re.compile(
    r"<think>.*?</think>|</?tool_response>|\*\*Environment Observation:\*\*", re.DOTALL
)


def read_mdlm_row(system: str, user: str, assistant: str, trace_id: str) -> Trace:
    """Read a training row of "MDLM world models": a state, an action and its observation."""
    preamble, *parts = _HEADING.split(system.partition("PREDICTION TARGET:")[0])
    sections = {
        heading.strip().upper(): body.strip()
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }
    history, _, action = f"\n{user}".rpartition("\nAction: ")
    state = {
        "state": sections.pop("ENVIRONMENT STATE", ""),
        "history": history.strip().removeprefix("State:").strip(),
    }
    return Trace(
        id=trace_id,
        instruction=sections.pop("TASK CONTEXT", ""),
        rules="\n\n".join(filter(None, (preamble.strip(), *sections.values()))),
        state={key: text for key, text in state.items() if text} or None,
        steps=[Transition(action=action.strip(), observation=_strip_markup(assistant))],
    )


def read_agentworld(row: Row, trace_id: str) -> Trace:
    """Read an AgentWorldBench row. Only turn `turn_idx` is scored; earlier ones are history."""
    prompts, replies = ([*map(content_text, as_list(row[key]))] for key in ("prompt", "response"))
    turn = row.get("turn_idx", len(prompts))
    if not isinstance(turn, int) or not 1 <= turn <= min(len(prompts), len(replies)):
        raise LogError(f"it has no turn {turn}")
    steps = []
    for prompt, reply in zip(prompts[:turn], replies, strict=False):
        action = prompt.rpartition("**Action:**")[2].strip()
        if fenced := _CODE_FENCE.fullmatch(action):
            action = fenced[1]
        steps.append(Transition(action=action, observation=_strip_markup(reply)))
    return Trace(
        id=f"{trace_id}/{turn}",
        group=f"{row.get('task')}/{row.get('id', prompts[0])}",
        rules=row.get("system_str", ""),
        steps=steps,
        history=turn - 1,
    )


def _strip_markup(observation: str) -> str:
    return _OBSERVATION_MARKUP.sub("", observation).strip()
