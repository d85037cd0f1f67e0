"""Keeps only what replaying the logs agrees with."""

from collections import defaultdict
from collections.abc import Sequence

from maskworld_envs.core.steering import Conditions
from maskworld_envs.learned.spec.calls import same_reply
from maskworld_envs.tools.spec.lint import lint
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.world import ToolWorld
from maskworld_server.learning.spec.assembly import world_of
from maskworld_server.learning.spec.induction import Induced
from maskworld_server.learning.spec.program import Notes, Step
from maskworld_server.learning.spec.replay import Replayed, replay


def verify(induced: Induced) -> tuple[Induced, list[Replayed]]:
    """Drop each guard that refuses more logged calls than it explains. Also return the replay."""
    for (_, name, *_), problem in lint(Spec.model_validate(induced.spec)):
        induced = _left_to_the_model(induced, str(name), problem)
    replayed = list(replay(world_of(induced), induced.episodes))
    by_tool = defaultdict(list)
    for step in replayed:
        by_tool[step.call.tool].append(step)
    verified = induced
    for name in induced.spec["tools"]:
        if any(step.turn.reason and step.call.error is None for step in by_tool[name]):
            verified = _without_false_guards(verified, name, by_tool[name])
    if verified is not induced:
        replayed = list(replay(world_of(verified), verified.episodes))
    return verified, replayed


def _left_to_the_model(induced: Induced, name: str, problem: str) -> Induced:
    """Strip a tool that the spec format cannot express, such as one with a broken schema."""
    tool = induced.spec["tools"][name]
    arguments: Step = {argument: {} for argument in tool["input"]["properties"]}
    induced.notes[name] = Notes(gaps=[f"all of it, since {problem}"])
    schema = {"type": "object", "properties": arguments}
    return induced.with_tool(name, {"description": tool["description"], "input": schema})


def _without_false_guards(induced: Induced, name: str, replayed: Sequence[Replayed]) -> Induced:
    refused = list({s.situation: s for s in replayed if s.turn.reason}.values())
    tool = induced.spec["tools"][name]
    best = _agreement(induced, name, tool, refused)
    for guard in [step for step in tool.get("steps", ()) if "require" in step]:
        candidate = tool | {"steps": [step for step in tool["steps"] if step is not guard]}
        if (score := _agreement(induced, name, candidate, refused)) > best:
            tool, best = candidate, score
            notes = induced.notes[name]
            notes.guesses = [text for text in notes.guesses if f"`{guard['require']}`" not in text]
    return induced if tool is induced.spec["tools"][name] else induced.with_tool(name, tool)


def _agreement(induced: Induced, name: str, tool: Step, replayed: Sequence[Replayed]) -> int:
    """Count the right verdicts and the right replies, each in its call's own state."""
    world = ToolWorld(Spec.model_validate(induced.spec | {"tools": {name: tool}}))
    score = 0
    for step in replayed:
        turn = world.prepare(step.state, step.call.action, Conditions())
        score += (turn.reason is None) == (step.call.error is None)
        score += same_reply(world.resolve(turn, turn.rules_text).observation, step.call.text)
    return score
