"""`FunctionWorld`: the `World` whose tools, state and tasks are plain Python."""

import copy
import functools
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, Self

from pydantic import ValidationError

from maskworld.errors import BackendError, InvalidRequestError
from maskworld.wire import Split, Task, explain
from maskworld_envs.audit import Player, TaskAudit
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.base import BaseToolWorld
from maskworld_envs.tools.functions.files import toolbox_in
from maskworld_envs.tools.functions.goals import CHECK
from maskworld_envs.tools.functions.processes import (
    Answer,
    Arguments,
    ProcessEndedError,
    ToolProcesses,
)
from maskworld_envs.tools.functions.records import OBJECTS, Changes
from maskworld_envs.tools.functions.tasks import Tasks
from maskworld_envs.tools.functions.toolbox import Draft, FunctionTask, Outline, Past, Toolbox
from maskworld_envs.tools.runtime.calls import BadCallError, ToolCall
from maskworld_envs.tools.runtime.failures import failed_checks
from maskworld_envs.tools.runtime.goals import Judge
from maskworld_envs.tools.runtime.interpreter import Event
from maskworld_envs.tools.spec.models import Collection, Spec
from maskworld_envs.tools.state import Database, Record, Records, ToolGoal, ToolState, Verdict
from maskworld_envs.tools.tasks import NO_TASK_INSTRUCTION, open_database
from maskworld_envs.tools.turns import ToolTurn, code_turn

_CACHED_STARTS = 256
_SETTINGS = (
    *("description", "intro", "apps", "api_docs"),
    *("error_reply", "http_errors", "lenient_arguments", "lasting_faults"),
)


@dataclass(frozen=True, kw_only=True)
class FunctionState(ToolState):
    """The real state is in another process, and `records` shows it as JSON."""

    past: Past
    changes: Changes
    has_check: bool
    spec: Spec
    """This is the world's spec, with this task's collections."""


class _Start(NamedTuple):
    records: Records
    spec: Spec


class CodeWorld(BaseToolWorld):
    """The server's side of a world in Python. It runs none of the user's code itself."""

    blocks = True
    reports_failed_checks = True
    drops_unsound_tasks = True

    def __init__(self, processes: ToolProcesses, outline: Outline) -> None:
        super().__init__(outline.spec)
        self.processes, self.outline = processes, outline
        self.draft: Callable[[int], Draft] = functools.lru_cache(_CACHED_STARTS)(self._draft)
        self._starts: dict[str, _Start] = {}
        self._refuses_failures = False
        self.tasks = Tasks(self, outline)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "CodeWorld":
        """Run a Python file in another process, and return the `world` that it defines."""
        processes = ToolProcesses(functools.partial(toolbox_in, Path(path).resolve()))
        try:
            return CodeWorld(processes, processes.ask(Toolbox.outline))
        except ProcessEndedError:
            raise InvalidRequestError(f"{path} ended the process that was loading it") from None

    def for_auditing(self) -> Self:
        """Return this world with hangs and crashes as refusals, since a mutant may cause them."""
        world = copy.copy(self)
        world._refuses_failures = True
        return world

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        return self.tasks.for_seed(seed, split)

    def audit_tasks(self, player: Player | None = None) -> list[TaskAudit]:
        return self.tasks.audits()

    def audit_task(self, task: Task) -> TaskAudit:
        return self.tasks.audit_of(task)

    def start(self, task: Task) -> FunctionState:
        parts = dict(task.goal)
        has_check = bool(parts.pop(CHECK, False))
        try:
            database, goal = Database.model_validate(task.state), ToolGoal.model_validate(parts)
        except ValidationError as error:
            raise InvalidRequestError(f"the task is malformed: {explain(error)}") from error
        if database.records or database.seed < 0 or goal.expressions:
            raise InvalidRequestError(f"the task was not made by `{self.name}`")
        draft = self.draft(database.seed)
        is_another = has_check and (draft.instruction, draft.has_check) != (task.instruction, True)
        if is_another or draft.digest != database.records_digest:
            raise InvalidRequestError(f"`{self.name}` has changed since the task was made")
        blank = open_database(self.spec, database, goal, task.instruction)
        records, spec = self._start_of(database.seed, draft.digest)
        return FunctionState(
            database.seed,
            task.instruction,
            goal,
            records,
            records,
            dialogue=blank.dialogue,
            past=Past(database.seed, self._today(blank)),
            changes={},
            has_check=has_check,
            spec=spec,
        )

    def run_tool(self, state: ToolState, call: ToolCall, conditions: Conditions) -> ToolTurn:
        assert isinstance(state, FunctionState)
        signature = self.signatures[call.name]
        try:
            reply, past, changes = self._ask(f"`{call.name}`", Toolbox.call, state.past, call)
        except BackendError as error:
            if self._refuses_failures:
                raise BadCallError("tool_failed", str(error)) from error
            raise
        if isinstance(reply, Event) and reply.kind != "invalid":
            usage = f". Use {signature.usage}" if reply.kind == "invalid_arguments" else ""
            raise BadCallError(reply.kind, f"{reply.exact}{usage}")
        after = state if past == state.past else replace(state, past=past)
        before = after if isinstance(reply, Event) else state  # A refusal uses up its draws too.
        if changes is not None and changes != state.changes:
            after = replace(after, changes=changes, records=_with_changes(state, changes))
        return code_turn(
            self.spec, signature, call, conditions, before=before, after=after, reply=reply
        )

    def audit(self, state: ToolState) -> Callable[[], ToolState] | None:
        """Return the work of running the task's check, if the episode is over and there is one."""

        def judged() -> ToolState:
            self._verdict(state)
            return state

        assert isinstance(state, FunctionState)
        return judged if state.has_check and state.finished else None

    def snapshot(self, state: FunctionState, previous: FunctionState) -> object:
        is_new = state.changes is not previous.changes
        changes = json.dumps(state.changes, sort_keys=True) if is_new else None
        return [changes, state.finished, state.answer, state.declined]

    def failed_checks(self, state: FunctionState) -> list[str]:
        verdict, has_ended = self._verdict(state), self._may_end(state)
        if not state.has_check:
            verdict = verdict._replace(damage=_judge_of(state).damage())
            return failed_checks(state.spec, state, verdict, has_ended=has_ended)
        return [verdict.damage or "The agent never ended the task."]

    def _noting_call(self, before: ToolState, call: ToolCall, turn: ToolTurn) -> ToolTurn:
        assert isinstance(before, FunctionState)
        if not before.has_check:
            return turn
        attempt = call._asdict() | {"refused": not turn.took_effect}
        return replace(turn, after=replace(turn.after, calls=(*before.calls, attempt)))

    def _verdict(self, state: ToolState) -> Verdict:
        assert isinstance(state, FunctionState)
        if id(self) not in state.verdicts:
            state.verdicts[id(self)] = (
                self._checked(state)
                if state.has_check
                else self._verdict_by(_judge_of(state), state)
            )
        return state.verdicts[id(self)]

    def _checked(self, state: FunctionState) -> Verdict:
        """Return the verdict of the task's own check. Its `damage` says why the task is lost."""
        if not state.finished:
            return Verdict([], False, None)
        if state.declined != state.goal.decline:
            status = "fail" if state.goal.decline else "success"
            return Verdict([], False, f'The task had to end with the status "{status}".')
        problem = self._ask("the check", Toolbox.check, state.past, state.answer, state.calls)
        return Verdict([], problem is None, problem)

    def _draft(self, number: int) -> Draft:
        return self._ask(f"making task {number}", Toolbox.draft, number)

    def _start_of(self, number: int, digest: str) -> _Start:
        """Return a first state's records. Tasks with equal states share them."""
        if (start := self._starts.get(digest)) is None:
            rows = self._ask(f"making task {number}", Toolbox.rows, number)
            records = {
                name: {key: Record(name, key, row) for key, row in table.items()}
                for name, table in rows.items()
            }
            nouns = {
                name: Collection.model_validate({"noun": "object"} if name == OBJECTS else {})
                for name in rows
            }
            if len(self._starts) >= _CACHED_STARTS:
                self._starts.clear()
            start = _Start(records, self.spec.model_copy(update={"collections": nouns}))
            self._starts[digest] = start
        return start

    def _ask(
        self,
        what: str,
        method: Callable[Concatenate[Toolbox, Arguments], Answer],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Answer:
        """Ask a tool process. If it ends, that is an error, since a replay might go otherwise."""
        started = time.monotonic()
        try:
            return self.processes.ask(method, *arguments, **options)
        except ProcessEndedError as error:
            timed_out = time.monotonic() - started >= self.outline.timeout
            how = f"ran out of time (timeout={self.outline.timeout:g})" if timed_out else "crashed"
            raise BackendError(f"in `{self.name}`, {what} {how}. Nothing has changed") from error


class FunctionWorld(CodeWorld):
    """A tool world that is made of functions. docs/reference/function-worlds.md is its manual."""

    def __init__(
        self,
        name: str,
        *,
        tools: Iterable[Callable[..., Any]],
        tasks: Iterable[FunctionTask] | Callable[[int], FunctionTask] = (),
        state: Any = None,
        render: Callable[[Any], str] | None = None,
        render_error: Callable[[BaseException], str] | None = None,
        timeout: float = 10,
        **settings: Any,
    ) -> None:
        """Give `tasks`, as a list or as a function of a seed, or else only a first `state`.

        The `settings` are those keys of a spec that say how tools are shown, such as `intro`.
        """
        if unknown := settings.keys() - _SETTINGS:
            raise InvalidRequestError(f"`{min(unknown)}` is none of: {', '.join(_SETTINGS)}")
        tasks = tasks if callable(tasks) else list(tasks)
        if bool(tasks) == (state is not None):
            raise InvalidRequestError(f"`{name}` needs either `tasks` or a `state`")
        if not timeout > 0:
            raise InvalidRequestError("`timeout` must be a positive number of seconds")
        make_toolbox = functools.partial(
            Toolbox,
            {"name": name, **settings},
            list(tools),
            tasks or [FunctionTask(NO_TASK_INSTRUCTION, state)],
            render,
            render_error,
            timeout,
        )
        self.toolbox = make_toolbox()
        super().__init__(ToolProcesses(make_toolbox), self.toolbox.outline())


def _judge_of(state: FunctionState) -> Judge:
    """Return a judge that sees only the changed records, so that the others cost nothing."""

    def changed(records: Records) -> Records:
        return {
            name: {key: records[name][key] for key in rows if key in records[name]}
            for name, rows in state.changes.items()
        }

    narrowed = replace(state, before=changed(state.before), records=changed(state.records))
    return Judge(state.spec, narrowed, {})


def _with_changes(state: FunctionState, changes: Changes) -> Records:
    """Return the first records with these changes. A table that the call left alone is shared."""
    records: dict[str, Mapping[str, Record]] = dict(state.before)
    for name, rows in changes.items():
        if rows == state.changes.get(name):
            records[name] = state.records[name]
            continue
        records[name] = table = dict(state.before[name])
        for key, row in rows.items():
            if row is None:
                del table[key]
            else:
                table[key] = Record(name, key, row)
    return records
