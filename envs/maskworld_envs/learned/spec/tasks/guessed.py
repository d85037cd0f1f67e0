"""Keeps the composed calls of a write whose effect is guessed close to its logged calls."""

import random
from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Any

from maskworld.wire import Task
from maskworld_envs.learned.spec.calls import ToolEpisode, leaves
from maskworld_envs.learned.spec.tasks.goals import Argument, is_prose
from maskworld_envs.learned.spec.tasks.solutions import calls_in
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.matching import timestamp


class LoggedArguments:
    """The ids and names that the real tools are known to accept, where an effect is guessed.

    The logs show little of such a tool, so the world may accept a call that the real one refuses.
    """

    def __init__(self, episodes: Iterable[ToolEpisode], guessed: Set[str]) -> None:
        self._guessed = guessed
        self._names: dict[Argument, list[str]] = defaultdict(list)
        for call in (call for episode in episodes for call in episode.calls):
            for name, value in call.args.items() if call.tool in guessed and not call.error else ():
                self._names[call.tool, name] += filter(_is_a_name, leaves(value))

    def with_logged_names(self, task: Task, rng: random.Random) -> Task:
        """Replace each unknown name that the request states once by a logged one.

        A call that consists only of names is left alone, since it would repeat a logged call.
        """
        calls = calls_in(task.solution or ())
        swaps = {
            old: rng.choice(self._names[argument])
            for call in calls
            for argument, old in self._unknown_names(call)
            if self._names[argument] and task.instruction.count(old) == 1
            if not all(map(_is_a_name, leaves(call.arguments)))
        }
        if not swaps:
            return task
        instruction = task.instruction
        for old, new in swaps.items():
            instruction = instruction.replace(f'"{old}"', f'"{new}"')
        if any(old in instruction for old in swaps):
            return task
        solution = [str(ToolCall(call.name, _swapped(call.arguments, swaps))) for call in calls]
        goal = _swapped(task.goal, swaps)
        return task.model_copy(
            update={"instruction": instruction, "goal": goal, "solution": solution}
        )

    def tools_with_unknown_names(self, task: Task) -> set[str]:
        return {call.name for call in calls_in(task.solution or ()) if self._unknown_names(call)}

    def _unknown_names(self, call: ToolCall) -> list[tuple[Argument, str]]:
        given = call.arguments.items() if call.name in self._guessed else ()
        return [
            ((call.name, name), leaf)
            for name, value in given
            for leaf in filter(_is_a_name, leaves(value))
            if leaf not in self._names[call.name, name]
        ]


def _is_a_name(value: Any) -> bool:
    """Return whether the value may identify something, which no number, date or prose does."""
    return isinstance(value, str) and timestamp(value) is None and not is_prose(value)


def _swapped(value: Any, swaps: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _swapped(inner, swaps) for name, inner in value.items()}
    if isinstance(value, list):
        return [_swapped(inner, swaps) for inner in value]
    return swaps.get(value, value) if isinstance(value, str) else value
