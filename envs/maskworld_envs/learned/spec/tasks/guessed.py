"""Keeps the composed calls of a write whose effect is guessed close to its logged calls."""

from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Any

from maskworld_envs.learned.spec.calls import ToolEpisode, leaves
from maskworld_envs.learned.spec.tasks.goals import Argument, is_prose
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.state import as_text


class LoggedArguments:
    """The values that the real tools are known to accept, for writes whose effect is guessed.

    The logs show little of such a tool, so the world may accept a call that the real one refuses.
    """

    def __init__(self, episodes: Iterable[ToolEpisode], guessed: Set[str]) -> None:
        self._guessed = guessed
        self._known: dict[Argument, set[str]] = defaultdict(set)
        for call in (call for episode in episodes for call in episode.calls):
            for name, value in call.args.items() if call.tool in guessed and not call.error else ():
                self._known[call.tool, name].update(map(_kind_of, leaves(value)))

    def cover(self, call: ToolCall) -> bool:
        return call.name not in self._guessed or all(
            _kind_of(leaf) in self._known[call.name, name]
            for name, value in call.arguments.items()
            for leaf in leaves(value)
        )


def _kind_of(value: Any) -> str:
    """Return what a value stands for. Any number, date or prose is as good as another."""
    if not isinstance(value, str):
        return "a flag" if isinstance(value, bool) else "a number"
    return "a date" if timestamp(value) else "prose" if is_prose(value) else as_text([value])
