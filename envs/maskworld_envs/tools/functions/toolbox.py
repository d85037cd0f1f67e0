"""Runs the user's code: it makes a task, runs a call or applies a check, and returns plain data.

A request names its state by the task's number and the calls that led to it. Any process can
therefore answer it, and what a process remembers is only a cache.
"""

import contextlib
import copy
import datetime
import faulthandler
import functools
import hashlib
import inspect
import json
import signal
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from maskworld.errors import InvalidRequestError
from maskworld.validation import validated
from maskworld.wire import Split, Task, explain
from maskworld_envs.tools.base import DEFAULT_TODAY
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.functions.heap import Heap, Version
from maskworld_envs.tools.functions.objects import as_data
from maskworld_envs.tools.functions.outside import OutsideData
from maskworld_envs.tools.functions.records import Changes, Projection, Rows
from maskworld_envs.tools.functions.repeatable import Randomness, pinned
from maskworld_envs.tools.functions.tool import FunctionTool
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.interpreter import Event
from maskworld_envs.tools.scripts.call_list import MAX_REPLY_CHARS
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import as_json

_CACHED_TASKS = 256
_CACHED_VERSIONS = 4096
_CACHED_COPIES = 64
_MIN_SECONDS_FOR_A_TASK = 60
_MAX_MESSAGE = 2000


@dataclass(frozen=True)
class FunctionTask:
    """A request, and the state that it starts from. The world never changes this `state` itself.

    Without `check`, the goal is the state that `solution` leaves, with `answer` if that is given.
    """

    instruction: str
    state: Any
    _: KW_ONLY
    check: Callable[..., Any] | None = None
    """It takes the last state and the answer, and may have the parameters `calls` or `attempts`."""
    solution: Sequence[Mapping[str, Any]] | None = None
    """The calls that win, each as `{"name", "arguments"}`. The world adds `complete_task`."""
    answer: Any = None
    decline: bool = False
    """Whether the right ending is `complete_task(status="fail")`."""
    free: Sequence[str] = ()
    """The arguments, as `TOOL.ARGUMENT`, whose value the agent may choose, such as a message."""
    lookups: Sequence[str] = ()
    """The tools that only read, though they leave a trace in the state. The audit may skip them."""
    allow_refusals: bool = False
    """Whether the solution may have calls that are refused. They are then left out of it."""
    conversation: Mapping[str, Any] = field(default_factory=dict)
    """The fields of a `Conversation`, such as the user's later `turns` and the date `today`."""
    split: Split | None = None
    id: str | None = None


class Outline(NamedTuple):
    """What the server must know of a world."""

    spec: Spec
    splits: list[Split | None] | None
    """This has each listed task's split. It is None if a function makes the tasks."""
    timeout: float
    logged: Mapping[Split, Sequence[Task]] | None
    """These tasks were made from logs, and take the place of the world's own."""


class Draft(NamedTuple):
    """A `FunctionTask` as plain data, with a digest of its state."""

    number: int
    id: str
    instruction: str
    digest: str
    conversation: Conversation
    solution: list[ToolCall] | None
    answer: Any
    decline: bool
    free: frozenset[tuple[str, str]]
    lookups: frozenset[str]
    allow_refusals: bool
    has_check: bool


class Past(NamedTuple):
    """A state is named by its task, its date and the calls that led to it."""

    task: int
    today: datetime.date
    calls: tuple[str, ...] = ()
    """These are the calls that changed the state or drew a random number."""


class Result(NamedTuple):
    """What a call came to, and the name of the state after it."""

    reply: str | Event
    """This is the reply's text, or a refusal."""
    past: Past
    changes: Changes | None = None
    """This is how the state differs from the first, if the call changed it."""


class _Start:
    """A first state, which any number of tasks may share."""

    def __init__(self, state: Any) -> None:
        self.original, self.heap = state, Heap(state)
        self.projection = Projection(self.heap.state)
        text = json.dumps(self.projection.first)
        self.digest = hashlib.sha256(text.encode()).hexdigest()[:16]


class _Moment(NamedTuple):
    """The real state that a `Past` names."""

    start: _Start
    version: Version
    draws: tuple[str, ...] = ()
    """These calls have drawn random numbers. A call that is repeated gets other numbers."""


class Toolbox:
    """A world's own code, with caches of its tasks and of the states that calls have led to."""

    def __init__(
        self,
        spec: Mapping[str, Any],
        tools: Sequence[Callable[..., Any]],
        tasks: Sequence[FunctionTask] | Callable[[int], FunctionTask],
        render: Callable[[Any], str] | None,
        render_error: Callable[[BaseException], str] | None,
        timeout: float,
    ) -> None:
        self._tools = {tool.name: tool for tool in map(FunctionTool, tools)}
        if len(self._tools) < len(tools):
            raise InvalidRequestError("two tools have the same name")
        self._tasks, self._timeout, self._outside_data = tasks, timeout, OutsideData(tools)
        self._render, self._render_error = render or _rendered, render_error
        declared = {name: tool.declared for name, tool in self._tools.items()}
        self._spec = validated(Spec, {**spec, "version": 2, "tools": declared})
        self._logged: Mapping[Split, Sequence[Task]] | None = None
        self._task = functools.lru_cache(_CACHED_TASKS)(self._make_task)
        self._starts: weakref.WeakValueDictionary[int, _Start] = weakref.WeakValueDictionary()
        self._moments: OrderedDict[Past, _Moment] = OrderedDict()

    def use_logged_tasks(self, name: str, tasks: Mapping[Split, Sequence[Task]]) -> None:
        self._spec, self._logged = self._spec.model_copy(update={"name": name}), tasks

    def outline(self) -> Outline:
        splits = None if callable(self._tasks) else [_as_task(t).split for t in self._tasks]
        return Outline(self._spec, splits, self._timeout, self._logged)

    def draft(self, number: int) -> Draft:
        task, start = self._task(number)
        solution = None if task.solution is None else list(map(_call_from, task.solution))
        return Draft(
            number,
            f"task-{number}" if task.id is None else str(task.id),
            task.instruction,
            start.digest,
            validated(Conversation, task.conversation),
            solution,
            to_jsonable_python(task.answer),
            task.decline,
            frozenset(map(self._argument_named, task.free)),
            frozenset(task.lookups),
            task.allow_refusals,
            task.check is not None,
        )

    def rows(self, number: int) -> Rows:
        return self._task(number)[1].projection.first

    def call(self, past: Past, call: ToolCall) -> Result:
        moment = self._moment(past)
        with self._outside_data.unchanged_by(call.name):
            result, moment = self._run(past, moment, call)
        self._remember(result.past, moment)
        return result

    def check(self, past: Past, answer: Any, attempts: Sequence[dict[str, Any]]) -> str | None:
        """Say why the task's check does not pass, or return None. One that raises does not."""
        check, (start, version, _) = self._task(past.task)[0].check, self._moment(past)
        assert check is not None
        offered = {"attempts": list(attempts), "calls": [c for c in attempts if not c["refused"]]}
        extra = {
            name: offered[name] for name in offered.keys() & inspect.signature(check).parameters
        }

        def apply(state: Any) -> str | None:
            with pinned(past.today, "check"), _deadline(self._timeout):
                try:
                    passes = bool(check(state, copy.deepcopy(answer), **copy.deepcopy(extra)))
                except Exception as error:
                    return f"The task's check raised {type(error).__name__}: {error}"
            return None if passes else "The task's check does not pass."

        with (
            self._outside_data.changed_by_task("check"),
            start.heap.after(version, apply) as (problem, _),
        ):
            return problem

    def _argument_named(self, name: str) -> tuple[str, str]:
        tool, _, argument = name.partition(".")
        if tool not in self._tools or argument not in self._spec.tools[tool].input["properties"]:
            raise InvalidRequestError(
                f"`free` has `{name}`, which is no TOOL.ARGUMENT of the world"
            )
        return tool, argument

    def _make_task(self, number: int) -> tuple[FunctionTask, _Start]:
        if not callable(self._tasks):
            if number >= len(self._tasks):
                raise InvalidRequestError(f"the world has only {len(self._tasks)} tasks")
            task = self._tasks[number]
        else:
            seconds = max(self._timeout, _MIN_SECONDS_FOR_A_TASK)
            with (
                self._outside_data.changed_by_task("making"),
                pinned(DEFAULT_TODAY, f"task/{number}"),
                _deadline(seconds),
            ):
                task = _as_task(self._tasks(number))
        start = self._starts.get(id(task.state))
        # A function may fill in the same object anew for each seed.
        if start is None or (callable(self._tasks) and not _is_unchanged(start)):
            start = self._starts[id(task.state)] = _Start(task.state)
        return task, start

    def _moment(self, past: Past) -> _Moment:
        """Return the state that `past` names, by replaying the calls since the last known one."""
        known = past
        while known.calls and known not in self._moments:
            known = known._replace(calls=known.calls[:-1])
        if (moment := self._moments.get(known)) is None:
            start = self._task(past.task)[1]
            moment = _Moment(start, start.heap.first)
        for call in past.calls[len(known.calls) :]:
            result, moment = self._run(known, moment, ToolCall(**json.loads(call)))
            if result.past == known:
                raise InvalidRequestError(
                    f"{call} did something else when it was run again. A tool must keep all that "
                    "it changes in the state"
                )
            known = result.past
        self._remember(past, moment)
        return moment

    def _remember(self, past: Past, moment: _Moment) -> None:
        self._moments[past] = moment
        self._moments.move_to_end(past)
        room = _CACHED_COPIES if moment.version.has_opaque else _CACHED_VERSIONS
        while len(self._moments) > room:
            self._moments.popitem(last=False)

    def _run(self, past: Past, moment: _Moment, call: ToolCall) -> tuple[Result, _Moment]:
        start, version, changes = moment.start, moment.version, None
        attempt = functools.partial(self._attempt, past, moment.draws, call)
        with start.heap.after(version, attempt) as ((reply, draws), edited):
            if isinstance(reply, str) and edited is not version:
                version = edited
                changes = start.projection.changes(start.heap.state, version.edits.keys())
        if changes is not None or draws != moment.draws:
            past = past._replace(calls=(*past.calls, str(call)))
        return Result(reply, past, changes), _Moment(start, version, draws)

    def _attempt(
        self, past: Past, draws: tuple[str, ...], call: ToolCall, state: Any
    ) -> tuple[str | Event, tuple[str, ...]]:
        """Run the call on `state`. Return its reply, and the calls that have now drawn numbers."""
        tool = self._tools[call.name]
        with pinned(past.today, str(call)), _deadline(self._timeout):
            try:
                arguments = tool.bind(copy.deepcopy(call.arguments))
            except Exception as error:  # A validator of the user's may raise anything.
                return Event("invalid_arguments", call.name, _message_of(error)), draws
            # Other calls do not enter the seed, so the policy gets the ids that the solution got.
            request = json.dumps([call.name, as_data(arguments, {})], sort_keys=True)
            randomness = Randomness(f"{past.task}/{request}/{draws.count(request)}")
            reply = self._reply(tool, state, arguments)
            return reply, (*draws, request) if randomness.was_used() else draws

    def _reply(self, tool: FunctionTool, state: Any, arguments: dict[str, Any]) -> str | Event:
        try:
            result = tool.run(state, arguments)
        except BaseException as error:  # That includes `exit()` and a cancelled coroutine.
            whole = _encodable(self._render_error(error)) if self._render_error else None
            return Event("invalid", tool.name, _message_of(error), whole)
        try:
            text = _encodable(self._render(result))
        except Exception as error:
            return Event("tool_failed", tool.name, f"Its result cannot be shown: {error!r}")
        if len(text) > MAX_REPLY_CHARS:
            return Event("tool_failed", tool.name, "Its result is too long. Ask for less")
        return text


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """End this process if the block takes too long, and print where it was stuck.

    The signal's default action does that, so no Python code has to get a turn.
    """
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.unregister(signal.SIGALRM)


def _as_task(task: object) -> FunctionTask:
    if not isinstance(task, FunctionTask):
        raise InvalidRequestError(f"a task must be a FunctionTask, not {type(task).__name__}")
    return task


def _is_unchanged(start: _Start) -> bool:
    return not start.heap.first.has_opaque and bool(start.heap.state == start.original)


def _call_from(step: Any) -> ToolCall:
    match step:
        case {"name": str(name), **rest} if rest.keys() <= {"arguments"}:
            return ToolCall(name, to_jsonable_python(rest.get("arguments", {})))
    raise InvalidRequestError(f'a step of a solution is {{"name", "arguments"}}, unlike {step!r}')


def _rendered(result: Any) -> str:
    if isinstance(result, str):
        return result
    return as_json(to_jsonable_python(result, inf_nan_mode="null", fallback=_unknown_as_data))


def _unknown_as_data(obj: Any) -> Any:
    return obj.tolist() if hasattr(obj, "tolist") else getattr(obj, "__dict__", None) or str(obj)


def _message_of(error: BaseException) -> str:
    """Return an exception's message, with its type if the message alone would say nothing."""
    text = explain(error) if isinstance(error, ValidationError) else str(error)
    message = _encodable(text[:_MAX_MESSAGE]).replace(" keyword only argument", " argument")
    if isinstance(error, KeyError | SystemExit) or not message:
        return f"{type(error).__name__}: {message}".removesuffix(": ")
    return message


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
