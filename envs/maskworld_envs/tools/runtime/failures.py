"""Says in words why an episode was lost."""

from collections.abc import Iterator, Mapping
from typing import Any

from maskworld_envs.tools.expressions.evaluator import free_names, parse
from maskworld_envs.tools.runtime.changes import review
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import ToolState, Verdict, as_json


def failed_checks(spec: Spec, state: ToolState, verdict: Verdict, *, has_ended: bool) -> list[str]:
    """Return a sentence for each reason for the loss. None gives a question's right answer."""
    if not (met := verdict.subgoals):
        return ["The task has no goal, so it cannot be won."]
    pairs = zip(_complaints(spec, state), met, strict=True)
    failed = list(dict.fromkeys(complaint for complaint, holds in pairs if not holds))
    if verdict.damage:
        failed.append(f"The task does not allow this change: {verdict.damage}.")
    if state.declined and not state.goal.decline:
        failed.append("The agent declined a request that can be done.")
    if not has_ended:
        failed.append("The agent never ended the task.")
    return failed


def _complaints(spec: Spec, state: ToolState) -> Iterator[str]:
    """Yield what to say of each subgoal if it is not met, in the order of `Judge.subgoals`."""
    goal = state.goal
    for check in goal.checks:
        yield f"This does not hold: {_description(spec, check) or _with_values(check, goal.values)}"
    yield from review(state).complaints
    if goal.answer is not None and state.answer is None:
        yield "The agent did not give the answer that the task needs."
    elif goal.answer is not None:
        yield f"The answer {as_json(state.answer)[:200]} is wrong."
    if goal.decline:
        yield 'The agent did not decline the request, with the status "fail".'


def _description(spec: Spec, check: str) -> str | None:
    """Return the comment that opens the check, or else a template's description of it."""
    if check.startswith("# "):
        return check.removeprefix("# ").partition("\n")[0]
    for template in spec.tasks.values():
        if isinstance(template.checks, dict):
            for description, expression in template.checks.items():
                if expression == check:
                    return description
    return None


def _with_values(check: str, values: Mapping[str, Any]) -> str:
    """Return a check that has no description, with the values of the task's names in it."""
    used = sorted(free_names(parse(check))[0] & values.keys())
    return "".join([check, *(f"; {name} is {as_json(values[name])[:200]}" for name in used)])
