"""Makes the audit's cases of a `references` world, from logs and the checks declared for them.

A log holds the real verdicts and states, so it shows whether its episode meets the checks. Where it
does, the model must pay for its actions too. Where it does not, the model must not.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from maskworld.wire import Task
from maskworld_envs.audit import Case, TextCommands, ToolCalls
from maskworld_envs.audit.cases import Mutant, Win
from maskworld_envs.learned.rewards import DeclaredGoal, Rewards
from maskworld_envs.state.actions import Action, read_action
from maskworld_envs.traces.trace import Trace


class _LoggedWin(NamedTuple):
    """This holds a log's accepted actions up to its win, and those that met a check."""

    actions: list[Action]
    decisive: list[Action]

    @property
    def texts(self) -> list[str]:
        return [action.text for action in self.actions]


class _DecisiveCalls:
    """Mutates only the calls that met a check, since any other may be beside the task."""

    def __init__(self, trace: Trace, win: _LoggedWin) -> None:
        tools = [tool["function"] for tool in trace.tools if isinstance(tool.get("function"), dict)]
        schemas = {str(tool.get("name")): tool.get("parameters") or {} for tool in tools}
        lookups = {action.kind for action in win.actions} - {a.kind for a in win.decisive}
        # The log's other calls are a source of wrong values that the model may accept.
        passed = [read_action(step.action, trace.tools).arguments for step in trace.steps]
        self._calls = ToolCalls(schemas, records=[passed, trace.state], lookups=lookups)
        self._decisive = [action.text for action in win.decisive]

    def mutants(self, task: Task, steps: tuple[str, ...], wins: Sequence[Win]) -> Iterator[Mutant]:
        for mutant in self._calls.mutants(task, steps, wins):
            if any(mutant.actions.count(call) < steps.count(call) for call in self._decisive):
                yield mutant


def cases_of(
    traces: Iterable[Trace],
    training: Sequence[Trace],
    rewards: Rewards,
    task_of: Callable[[Trace], Task],
) -> Iterator[Case]:
    """Yield a case for each trace that has checks. A replay in the simulator needs no audit."""
    wins = (_win_in(trace, _goal_of(trace, rewards)) for trace in training)
    commands = TextCommands(win.texts for win in wins if win)
    for trace in traces:
        if not (goal := _goal_of(trace, rewards)).checks:
            continue
        task = task_of(trace).model_copy(update={"solution": None})
        if win := _win_in(trace, goal):
            is_text = win.actions[-1].template is not None
            yield Case(task, commands if is_text else _DecisiveCalls(trace, win), [win.texts])
        else:
            yield Case(task, commands, losers=[[step.action for step in trace.steps]])


def _goal_of(trace: Trace, rewards: Rewards) -> DeclaredGoal:
    return rewards.goal(trace.id, trace.instruction, trace.solution or ())


def _win_in(trace: Trace, goal: DeclaredGoal) -> _LoggedWin | None:
    """Follow the log until it meets all the checks. Return None if it never does."""
    facts, accepted = trace.state or {}, set[int]()
    met = {n for n, check in enumerate(goal.checks) if check.holds_in(facts)}
    win = _LoggedWin([], [])
    for step in (step for step in trace.steps if step.accepted and goal.checks):
        action, facts = read_action(step.action, trace.tools), step.state or facts
        accepted |= goal.met_by(action)
        now = accepted | {n for n, check in enumerate(goal.checks) if check.holds_in(facts)}
        win.actions.append(action)
        if now - met:
            win.decisive.append(action)
        if len(met := now) == len(goal.checks):
            return win
    return None
