"""Replays a learned folder's logs, and scores each tool on the episodes that are kept back.

Counterexamples come only from `train.jsonl`, so `test.jsonl` tests whether a repair generalises.
Two things would still flatter a tool there, and neither counts:

- A repair may memorise the shown calls, which many kept-back calls repeat. So a changed tool gets
  credit for repeats only as far as it is right on new calls of the same kind.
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
    unproven: int = 0
    """These repeats get the logged reply but do not count, since no new call is like them."""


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
        fitted = self._by_spec._fitted_calls
        scores = {}
        for tool, spec in self.world.spec.tools.items():
            steps, is_python = kept_back[tool], self.world.runs_python(tool)
            count, new, unproven = Count.of(steps), None, 0
            if tool in fitted and not is_python:
                right = max(0, count.right - fitted[tool])
            else:
                new = Count.of(list(filter(self._is_new, steps)))
                right, unproven = self._credit(tool)
            writes = self._learned.get(tool, {}).get("writes") or has_effects(spec)
            scores[tool] = ToolScore(
                by="python" if is_python else "spec",
                writes=writes or any(map(has_written, shown[tool] + steps)),
                shown=Count.of(shown[tool]),
                kept_back=Count(right, count.calls),
                new=new,
                unproven=unproven,
            )
        return scores

    def _credit(self, tool: str) -> tuple[int, int]:
        """Count a changed tool's kept-back calls that are right, and those that are unproven.

        Calls are of one kind if the logs accept or refuse both, and the induced spec gets both
        right or both wrong. An easy new call therefore does not vouch for a hard repeated one.
        """
        is_as_induced = tool in self._by_spec._fitted_calls
        kinds = defaultdict(list)
        for step, by_spec in zip(self.kept_back, self._by_spec.kept_back, strict=True):
            if step.call.tool == tool:
                kinds[step.call.error is None, is_as_induced and by_spec.is_right].append(step)
        proven = untested = no_gain = 0
        for (_, is_easy), steps in kinds.items():
            count, new = Count.of(steps), Count.of(list(filter(self._is_new, steps)))
            if new.calls:
                proven += min(count.right, count.calls * new.right // new.calls)
            else:
                untested += count.right
                no_gain += count.right if is_easy or not is_as_induced else 0
        kept = min(no_gain, _right_when_learned(self._learned.get(tool, {})))
        return proven + kept, untested - kept

    def _is_new(self, step: Replayed) -> bool:
        return (step.call.signature, step.call.text) not in self._shown_pairs

    @cached_property
    def _shown_pairs(self) -> set[tuple[str, str]]:
        return {(step.call.signature, step.call.text) for step in self.shown}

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
                fitted[tool] = max(0, Count.of(kept_back[tool]).right - _right_when_learned(row))
        return fitted


def _right_when_learned(row: Mapping[str, Any]) -> int:
    """Count the kept-back calls that a spec which `learn` induced without them got right."""
    share: float = row.get("exact_match_given_records") or 0
    return round(share * int(row.get("steps", 0)))


def by_tool(steps: Iterable[Replayed]) -> dict[str, list[Replayed]]:
    found = defaultdict(list)
    for step in steps:
        found[step.call.tool].append(step)
    return found


def has_effects(tool: Tool) -> bool:
    return any(isinstance(step, Create | Update | Delete) for step in tool.steps)


def has_written(step: Replayed) -> bool:
    return step.turn.after.records != step.state.records
