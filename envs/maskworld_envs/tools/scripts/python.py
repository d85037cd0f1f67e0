"""Runs Python as an action. As in AppWorld, the observation is what the code prints."""

import datetime
import json
import re
from dataclasses import dataclass, replace

from maskworld.actions import MalformedCallError, ToolCall, parse_call
from maskworld.wire import MAX_ACTION_CHARS
from maskworld_envs.core.world import STOPPED, MadeCalls, Outcome, Play
from maskworld_envs.tools import sandbox
from maskworld_envs.tools.runtime.calls import BadCallError
from maskworld_envs.tools.scripts import shell
from maskworld_envs.tools.scripts.apis import Apis
from maskworld_envs.tools.scripts.responses import http_error, parsed_reply
from maskworld_envs.tools.scripts.stored_calls import stored_play
from maskworld_envs.tools.state import ToolState

USAGE = (
    "Each action is Python, run in a shell that keeps its variables. You see what it prints. Call "
    "apis.APP.API(**arguments). To look the APIs up, print apis.api_docs.show_app_descriptions(), "
    "apis.api_docs.show_api_descriptions(app_name=...) and "
    "apis.api_docs.show_api_doc(app_name=..., api_name=...)."
)
MAX_CALLS = 1000
MAX_OBSERVATION_CHARS = 20_000
LIMITS = sandbox.Limits()

_FAILED = "Execution failed. Traceback:\n"
_FAILED_TO_PARSE = f"{_FAILED}Syntax error in line:\n"
_SYNTAX_ERROR = re.compile(r"  File .*\n    (.*)\n(?:Syntax|Indentation|Tab)Error: (.*)")
_MAX_REASON_CHARS = 200
_REPLAY_MARGIN = 4  # Code that kept within another release's limits must do so again.
_TOP_LEVEL_FRAME = re.compile(r'  File "<python-input>", line (\d{1,9}), in <module>\n')
# Earlier releases stored this error for code that they refused whole, before any of it ran.
_UNPARSED = "\nNotImplementedError: The monty syntax parser"


@dataclass(frozen=True)
class PythonScript:
    """One action's code, which runs in the shell that `state` holds."""

    code: str
    state: ToolState
    apis: Apis
    today: datetime.date

    async def run(self, play: Play[ToolState]) -> Outcome[ToolState]:
        return await self._run(play, LIMITS)

    async def replay(
        self, calls: MadeCalls[ToolState], state: ToolState, observation: str
    ) -> Outcome[ToolState]:
        """Run the code again, only to get its variables back.

        Another release's interpreter may have failed where this one does not. The code is then
        stopped at the same line, so the variables are those that the policy has seen.
        """
        limits = sandbox.Limits(*(limit * _REPLAY_MARGIN for limit in LIMITS))
        again = await self._run(stored_play(calls), limits)
        line = _failed_line(observation)
        never_ran = _UNPARSED in observation or observation.startswith(_FAILED_TO_PARSE)
        if again.observation != observation and never_ran:
            return Outcome(observation, state)
        if line and line != _failed_line(again.observation):
            again = await self._run(stored_play(calls), limits, shell.stop_at_line(line))
        return Outcome(observation, replace(state, shell=again.state.shell))

    async def _run(
        self, play: Play[ToolState], limits: sandbox.Limits, setup: str = ""
    ) -> Outcome[ToolState]:
        if not self.code:
            return Outcome("No code available to execute.", self.state, "execution_failed: no code")
        if not (snapshot := self.state.shell or b""):
            setup = shell.new_shell(self.apis.names()) + setup
        noon = datetime.datetime.combine(self.today, datetime.time(12), datetime.UTC)
        cell = sandbox.Cell(self.code, snapshot, setup, noon, self.state.seed, limits)
        caller = _Caller(self.state, self.apis, play)
        try:
            result = await sandbox.run(cell, caller.answer)
        except sandbox.LimitError as limit:
            note = "Its API calls stand, but its variables were not kept."
            return Outcome(_failure(f"{limit}\n{note}"), caller.state, f"{STOPPED}{limit}")

        state = replace(caller.state, shell=result.snapshot)
        if result.error:
            text = _failure(result.frames + result.error)
            return Outcome(text, state, caller.reason_for(result.error))
        printed = result.printed if result.printed.strip() else "Execution successful."
        return Outcome(_shortened(printed), state)


class _Caller:
    """Makes the API calls of one action."""

    def __init__(self, state: ToolState, apis: Apis, play: Play[ToolState]) -> None:
        self.state, self._apis, self._play = state, apis, play
        self._calls = self._argument_chars = 0
        self._reasons: dict[str, str] = {}

    async def answer(self, request: str) -> str:
        """Answer the shell's request, `APP API ARGUMENTS`, with a JSON `value` or `error`."""
        app, _, rest = request.partition(" ")
        api, _, arguments = rest.partition(" ")
        self._count(arguments)
        try:
            name = self._apis.signature(app, api).name
            call = parse_call(f'{{"name": "", "arguments": {arguments}}}', strict=True)
        except BadCallError as error:
            return self._refusal(str(error), f"{error.code}: {error}")
        except MalformedCallError:
            problem = "The arguments must be JSON values, with finite numbers and little nesting."
            return self._refusal(problem, f"invalid_arguments: {problem}")
        outcome = await self._play(self.state, ToolCall(name, call.arguments))
        self.state = outcome.state
        if outcome.reason is not None:
            return self._refusal(outcome.observation, outcome.reason)
        return json.dumps({"value": parsed_reply(outcome.observation)})

    def reason_for(self, error: str) -> str:
        """Return why the step failed. For an uncaught refusal, that is the call's own reason."""
        own = f"execution_failed: {error[:_MAX_REASON_CHARS]}"
        return self._reasons.get(error.removeprefix("Exception: "), own)

    def _count(self, arguments: str) -> None:
        """Limit the calls, so that code stores no more in a step than a JSON action can."""
        self._calls += 1
        self._argument_chars += len(arguments)
        if self._calls > MAX_CALLS:
            raise sandbox.LimitError(f"RuntimeError: the code made more than {MAX_CALLS} API calls")
        if self._argument_chars > MAX_ACTION_CHARS:
            raise sandbox.LimitError(
                f"RuntimeError: the code sent more than {MAX_ACTION_CHARS} characters to the APIs"
            )

    def _refusal(self, reply: str, reason: str) -> str:
        message = http_error(reply, reason)
        self._reasons[message] = reason
        return json.dumps({"error": message})


def _failure(traceback: str) -> str:
    """Return the observation of code that failed. As in AppWorld, what it printed is lost."""
    if syntax_error := _SYNTAX_ERROR.fullmatch(traceback):
        return _shortened(f"{_FAILED_TO_PARSE}{syntax_error[1]}\nMessage: {syntax_error[2]}")
    return _shortened(_FAILED + traceback)


def _failed_line(observation: str) -> int | None:
    """Return the line of the code's top level in the observation's traceback, if it has one."""
    _, failed, traceback = observation.rpartition(_FAILED)
    frame = _TOP_LEVEL_FRAME.match(traceback) if failed else None
    return int(frame[1]) if frame else None


def _shortened(text: str) -> str:
    half = MAX_OBSERVATION_CHARS // 2
    if len(text) <= MAX_OBSERVATION_CHARS:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half} characters are left out]\n{text[-half:]}"
