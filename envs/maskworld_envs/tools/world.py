"""Defines `ToolWorld`, whose tools, records and tasks are declared in a spec."""

import contextlib
import datetime
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task, explain
from maskworld_envs.audit import Player, TaskAudit
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools import auditing, turns
from maskworld_envs.tools.base import BaseToolWorld
from maskworld_envs.tools.composing.composer import TaskComposer, is_a_composed_task, is_composed
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions, free_names, parse
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.failures import failed_checks
from maskworld_envs.tools.runtime.goals import Judge
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.spec.loading import SpecFiles
from maskworld_envs.tools.spec.models import Finish, Spec
from maskworld_envs.tools.state import Database, ToolGoal, ToolState, Verdict
from maskworld_envs.tools.stored_tasks import migrated_goal, migrated_state
from maskworld_envs.tools.tasks import TaskMaker, after_reset, choose_template, open_database
from maskworld_envs.tools.turns import ToolTurn

_MAX_INLINE_JUDGING = 50_000

_log = logging.getLogger("maskworld")


class ToolWorld(BaseToolWorld):
    """Plays a spec. Its steps decide each call's outcome, and a model words the messages."""

    drops_unsound_tasks = True
    """If this is set, a template's task is audited before it is served, as a composed one is."""

    def __init__(self, spec: Spec, functions: Functions | None = None) -> None:
        super().__init__(spec)
        self.reports_failed_checks = spec.strict_judging
        self.functions = {**PURE, **(functions or {})}
        self.tasks = TaskMaker(spec, self.functions, self._play, self.success)
        self.composer = TaskComposer(self, self.signatures, self.tasks)
        steps = (step for tool in spec.tools.values() for step in tool.steps)
        self._waits_for_finish = any(isinstance(step, Finish) for step in steps)
        self._failed_before: set[str] = set()

    @classmethod
    def load(cls, path: str | os.PathLike[str], functions: Functions | None = None) -> Self:
        """Read a spec, whose expressions may also call the given Python `functions`."""
        return cls(SpecFiles.read(Path(path)).spec(functions or ()), functions)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        if is_composed(self.spec, seed, split) and (
            task := self.composer.compose(seed, split, difficulty)
        ):
            return task
        if self.drops_unsound_tasks:
            return auditing.sound_template_task(self, seed, split, difficulty)
        template = choose_template(self.spec, seed, split, difficulty)
        return self.tasks.make(template, seed, split, difficulty)

    def audit_task(self, task: Task) -> TaskAudit:
        if is_a_composed_task(task):
            return self.composer.audit(task)
        return auditing.audit_solution(self, task, max_mutants=auditing.MAX_MUTANTS_AT_RESET)

    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        return auditing.audit_templates(self)

    def start(self, task: Task) -> ToolState:
        try:
            database = Database.model_validate(migrated_state(task.state))
            goal = ToolGoal.model_validate(migrated_goal(task.goal))
            known = {*self.spec.collections, *self.spec.constants, *goal.values, *self.functions}
            known |= {"it", "before", "calls", "refused_tools"}
            for source in goal.expressions:
                values, functions = free_names(parse(source))
                if unknown := (values | functions) - known:
                    raise ExpressionError(f"there is no name `{min(unknown)}`")
        except ValidationError as error:
            raise InvalidRequestError(f"the task is malformed: {explain(error)}") from error
        except ExpressionError as error:
            raise InvalidRequestError(f"the task's goal is wrong: {error}") from error
        state = open_database(self.spec, database, goal, task.instruction)
        return after_reset(self.spec, state, self.functions)

    def run_tool(self, state: ToolState, call: ToolCall, conditions: Conditions) -> ToolTurn:
        signature = self.signatures[call.name]
        return turns.take_call(self._interpreter(state), signature, call, conditions)

    def audit(self, state: ToolState) -> Callable[[], ToolState] | None:
        """Judge the state at once if that is quick, or else return that work for a thread."""

        def judged() -> ToolState:
            self._verdict(state)
            return state

        try:
            self._verdict(state, Budget(_MAX_INLINE_JUDGING))
        except TooMuchWorkError:
            return judged
        return None

    def facts(self, state: ToolState) -> dict[str, str]:
        logins = {
            f"login/{token}": f"{realm or self.name}, as {collection}/{key}"
            for token, (realm, collection, key) in state.sessions.items()
        }
        return logins | super().facts(state)

    def snapshot(self, state: ToolState, previous: ToolState) -> object:
        tables = {name: rows for name, rows in sorted(state.records.items()) if rows}
        return {
            "keys": {name: self.spec.collections[name].key for name in tables},
            "records": {name: _new(rows, previous.records[name]) for name, rows in tables.items()},
            "deleted": sorted(state.deleted - previous.deleted),
            "presumed": _new(state.presumed, previous.presumed),
            "serials": _new(state.serials, previous.serials),
            "sessions": list(state.sessions.items()),
            "invented": _new(state.invented, previous.invented),
            "calls": state.calls[len(previous.calls) :],
            "finished": state.finished,
            "answer": state.answer,
            **({"declined": True} if state.declined else {}),  # Earlier digests lack this key.
        }

    def failed_checks(self, state: ToolState) -> list[str]:
        verdict = self._verdict(state)
        # The verdict looks for damage only once all subgoals are met.
        if not self.spec.strict_judging:
            verdict = verdict._replace(damage=Judge(self.spec, state, self.functions).damage())
        return failed_checks(self.spec, state, verdict, has_ended=self._may_end(state))

    def _noting_call(self, before: ToolState, call: ToolCall, turn: ToolTurn) -> ToolTurn:
        after = turn.after
        if turn.took_effect and before.goal.mentions("calls"):
            after = replace(after, calls=(*before.calls, call._asdict()))
        if self.spec.strict_judging and after.records is not before.records:
            # This write might undo earlier damage, so the state remembers it.
            after = replace(after, harm=self._verdict(before).damage)
        return turn if after is turn.after else replace(turn, after=after)

    def _may_end(self, state: ToolState) -> bool:
        return state.finished if self._waits_for_finish else super()._may_end(state)

    def _today(self, state: ToolState) -> datetime.date:
        if self.spec.today:
            with contextlib.suppress(ExpressionError, ValueError):  # The records may give none.
                today = self._interpreter(state).evaluator.value(self.spec.today)
                return datetime.date.fromisoformat(str(today))
        return super()._today(state)

    def _verdict(self, state: ToolState, budget: Budget | None = None) -> Verdict:
        """Return the state's verdict, which is computed once and then cached in the state."""
        if id(self) not in state.verdicts:
            judge = Judge(self.spec, state, self.functions, budget)
            state.verdicts[id(self)] = self._verdict_by(judge, state)
            for check in judge.failures.keys() - self._failed_before:
                _log.warning(
                    "%s: `%s` counts as false: %s", self.name, check, judge.failures[check]
                )
                self._failed_before.add(check)
        return state.verdicts[id(self)]

    def _interpreter(self, state: ToolState) -> Interpreter:
        return Interpreter(self.spec, state, self.functions)

    def _play(self, state: ToolState, action: str) -> ToolTurn:
        return self.prepare(state, action, Conditions())


def _new(now: Mapping[Any, Any], then: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Return the items of `now` that `then` lacks or holds with another value."""
    return [] if now is then else [item for item in now.items() if item not in then.items()]
