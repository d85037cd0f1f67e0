"""Replays a learned folder's logs, and scores each tool on the episodes that are kept back.

Counterexamples come only from `train.jsonl`, so `test.jsonl` tests whether a repair generalises.
Two things would still flatter a tool there, and neither counts:

- A repair may memorise the shown calls, which many kept-back calls repeat. So a changed tool scores
  no better than it does on the kept-back calls that are new.
- The served spec was induced from all the logs. So an unchanged tool loses the calls that it gets
  right only because of that, which `learn` has measured.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.python.functions import PythonTools
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.spec.models import Create, Delete, Tool, Update
from maskworld_server.learning.spec.replay import Replayed, replay


@dataclass(frozen=True)
class Count:
    right: int
    calls: int

    @classmethod
    def of(cls, steps: Sequence[Replayed]) -> "Count":
        return cls(sum(step.is_right for step in steps), len(steps))

    @property
    def is_perfect(self) -> bool:
        return self.right == self.calls


@dataclass(frozen=True)
class ToolScore:
    """How many of a tool's logged replies the world gives, without any recorded reply."""

    by: Literal["spec", "python"]
    writes: bool
    shown: Count
    kept_back: Count
    """This is the score that the verdict rests on."""
    new: Count | None
    """These kept-back calls repeat no shown call and its reply. An unchanged tool has None."""


class _Logs(NamedTuple):
    shown: list[ToolEpisode]
    kept_back: list[ToolEpisode]


class Replay:
    """The replay of all the logs in a world that serves no recorded replies."""

    def __init__(
        self, world: SpecWorld, logs: _Logs, learned: Mapping[str, Any], by_spec: Self | None
    ) -> None:
        self.world, self.logs, self._learned = world, logs, learned
        self._by_spec = by_spec or self
        self.shown = list(replay(world, logs.shown))
        self.kept_back = list(replay(world, logs.kept_back))

    @classmethod
    def of(cls, world: SpecWorld, learned: Mapping[str, Any]) -> Self:
        """Replay a world's own logs. `learned` is the `tools` section of `learn`'s report."""
        train, test = world.episodes["train"], world.episodes["test"]
        episodes = read_episodes([*train, *test])
        logs = _Logs(episodes[: len(train)], episodes[len(train) :])
        logged = world.logged.model_copy(update={"recordings": []})
        by_spec = cls(SpecWorld(world.spec, logged, world.episodes), logs, learned, None)
        return by_spec.with_python(world.python) if world.python else by_spec

    def with_python(self, python: PythonTools) -> Self:
        """Replay the same logs with these functions in place of the present ones."""
        world = SpecWorld(self.world.spec, self.world.logged, self.world.episodes, python=python)
        return type(self)(world, self.logs, self._learned, self._by_spec)

    @property
    def source(self) -> str:
        """The text of the `tools.py` that was replayed, which is empty if there is none."""
        return self.world.python.source if self.world.python else ""

    @cached_property
    def scores(self) -> dict[str, ToolScore]:
        shown, kept_back = by_tool(self.shown), by_tool(self.kept_back)
        seen = {(step.call.signature, step.call.text) for step in self.shown}
        fitted = self._by_spec._fitted_calls
        scores = {}
        for tool, spec in self.world.spec.tools.items():
            steps, is_python = kept_back[tool], self.world.runs_python(tool)
            count, new = Count.of(steps), None
            if tool in fitted and not is_python:
                right = max(0, count.right - fitted[tool])
            else:
                new = Count.of([s for s in steps if (s.call.signature, s.call.text) not in seen])
                at_that_rate = count.calls * new.right // new.calls if new.calls else count.calls
                right = min(count.right, at_that_rate)
            writes = self._learned.get(tool, {}).get("writes") or has_effects(spec)
            scores[tool] = ToolScore(
                by="python" if is_python else "spec",
                writes=writes or any(map(has_written, shown[tool] + steps)),
                shown=Count.of(shown[tool]),
                kept_back=Count(right, count.calls),
                new=new,
            )
        return scores

    @cached_property
    def _fitted_calls(self) -> dict[str, int]:
        """Count the kept-back calls that each tool gets right only since it was induced on them.

        A tool that no longer replays as `learn` reported has been edited, and is left out.
        """
        shown, kept_back = by_tool(self.shown), by_tool(self.kept_back)
        fitted = {}
        for tool, row in self._learned.items():
            now = Count.of(shown[tool] + kept_back[tool])
            if now.right == round((row["replayed"] or 0) * row["calls"]):
                unseen = round((row["exact_match_given_records"] or 0) * row["steps"])
                fitted[tool] = max(0, Count.of(kept_back[tool]).right - unseen)
        return fitted


def by_tool(steps: Iterable[Replayed]) -> dict[str, list[Replayed]]:
    found = defaultdict(list)
    for step in steps:
        found[step.call.tool].append(step)
    return found


def has_effects(tool: Tool) -> bool:
    return any(isinstance(step, Create | Update | Delete) for step in tool.steps)


def has_written(step: Replayed) -> bool:
    return step.turn.after.records != step.state.records
