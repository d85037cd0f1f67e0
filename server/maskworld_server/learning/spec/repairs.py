"""Tests repairs that someone else proposes for a tool, such as a chat model.

The proposer sees at most half of a tool's counterexamples. A repair is kept if it also explains
one of the others, and breaks no call that was right.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from maskworld_envs.tools.spec.lint import lint
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import as_json
from maskworld_server.learning.spec.assembly import world_of
from maskworld_server.learning.spec.induction import Induced
from maskworld_server.learning.spec.program import Notes
from maskworld_server.learning.spec.replay import Replayed, replay

_MAX_SHOWN = 3
_MAX_TEXT = 1200
_PROPOSED_KEYS = ("steps", "reply", "plain")
_KEPT_KEYS = ("description", "input", "lenient", "notation")


@dataclass(frozen=True)
class RepairRequest:
    tool: str
    shown: frozenset[str]
    """These are the signatures of the counterexamples in `text`."""
    text: str
    """The proposer reads this. It shows the collections, the tool and its counterexamples."""


def repair_requests(induced: Induced, replayed: Sequence[Replayed]) -> list[RepairRequest]:
    """Return a request for each tool that answers at least two distinct calls wrongly."""
    wrong: dict[str, dict[str, Replayed]] = defaultdict(dict)
    for step in replayed:
        if not step.is_right and step.call.tool in induced.spec["tools"]:
            wrong[step.call.tool].setdefault(step.call.signature, step)
    return [
        _request(induced, tool, list(steps.values())[: min(_MAX_SHOWN, len(steps) // 2)])
        for tool, steps in wrong.items()
        if len(steps) > 1
    ]


def repaired(induced: Induced, request: RepairRequest, answer: str, author: str) -> Induced:
    """Return `induced` with the repair in `answer`, or unchanged if the repair fails the test."""
    proposal, old = _first_object(answer), induced.spec["tools"][request.tool]
    tool = {key: old[key] for key in _KEPT_KEYS if key in old}
    tool |= {key: proposal[key] for key in _PROPOSED_KEYS if key in proposal}
    candidate = induced.with_tool(request.tool, tool)
    if "reply" not in tool or not _is_valid(candidate):
        return induced
    episodes = [e for e in induced.episodes if any(call.tool == request.tool for call in e.calls)]
    before, after = (replay(world_of(version), episodes) for version in (induced, candidate))
    changed = [new for old, new in zip(before, after, strict=True) if old.is_right != new.is_right]
    fixes_unseen = any(step.call.signature not in request.shown for step in changed)
    if not fixes_unseen or not all(step.is_right for step in changed):
        return induced
    note = f"its steps, which {author} proposed; they explain {len(changed)} more logged calls"
    candidate.notes[request.tool] = Notes(guesses=[note])
    return candidate


def _request(induced: Induced, tool: str, shown: list[Replayed]) -> RepairRequest:
    def cut(value: Any) -> str:
        return as_json(value)[:_MAX_TEXT]

    lines = [
        f"Collection {name}, key {settings['key']}, for example: {cut(rows[0])}"
        for name, settings in induced.spec["collections"].items()
        if name in induced.catalog.entities and (rows := induced.databases.rows(name))
    ]
    steps = {key: value for key, value in induced.spec["tools"][tool].items() if key != "output"}
    lines += [f"error_reply: {cut(induced.spec.get('error_reply'))}", f"Tool: {as_json(steps)}"]
    for step in shown:
        named = [
            step.state.records[r.collection].get(r.key) for r in induced.catalog.named(step.call)
        ]
        lines += [
            f"Arguments: {cut(step.call.args)}",
            f"Their records before the call: {cut(named)}",
            f"Wrong reply: {cut(step.turn.rules_text)}",
            f"Logged reply: {cut(step.call.text)}",
        ]
    return RepairRequest(tool, frozenset(step.call.signature for step in shown), "\n".join(lines))


def _first_object(text: str) -> dict[str, Any]:
    """Parse the JSON object that starts at the text's first brace, or return an empty one."""
    try:
        value, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
    except (ValueError, RecursionError):
        return {}
    return dict(value)


def _is_valid(induced: Induced) -> bool:
    try:
        return not lint(Spec.model_validate(induced.spec))
    except ValidationError:
        return False
