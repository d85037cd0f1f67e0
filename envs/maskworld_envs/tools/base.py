"""`BaseToolWorld`: what all tool worlds share, whether a spec or Python code runs their tools."""

import contextlib
import datetime
import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from maskworld.actions import StoredAction, code_in
from maskworld.wire import Info
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Canvas
from maskworld_envs.core.world import Briefing, Outcome, World
from maskworld_envs.tools import faults, wording
from maskworld_envs.tools.customer import completion
from maskworld_envs.tools.customer import turns as customer
from maskworld_envs.tools.rendering.notations import printed
from maskworld_envs.tools.rendering.templates import RULES
from maskworld_envs.tools.runtime.calls import (
    CALL_FORMAT,
    BadCallError,
    CallListError,
    Signature,
    ToolCall,
    read_call,
    unknown_tool,
)
from maskworld_envs.tools.runtime.goals import Judge
from maskworld_envs.tools.runtime.leniency import read_leniently
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.scripts import python
from maskworld_envs.tools.scripts.apis import DOCS_TOOLS, Apis
from maskworld_envs.tools.scripts.call_list import CallList
from maskworld_envs.tools.scripts.responses import http_error
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import ToolState, Verdict, as_json
from maskworld_envs.tools.turns import ToolTurn, fixed_turn, refuse_call

DEFAULT_TODAY = datetime.date(2025, 1, 1)
_USAGE = f"Call one tool at a time, as {CALL_FORMAT}"
_USAGE_WITH_API_DOCS = (
    f"Call a tool as {CALL_FORMAT}, or several as a JSON list. Tools are named APP__API, and "
    "api_docs__show_app_descriptions lists the apps."
)


class BaseToolWorld(World[ToolState]):
    """Reads actions, and routes each to the user, to a script or to a tool.

    The spec gives the tools' schemas and the format of errors. A subclass makes and starts the
    tasks, runs one call, and judges a state.
    """

    small_model = "tools-small"
    can_lose_replies = True

    def __init__(self, spec: Spec) -> None:
        self.spec, self.name, self.description = spec, spec.name, spec.description
        schemas = SpecSchemas(spec.schemas)
        self.signatures = {key: Signature(key, tool, schemas) for key, tool in spec.tools.items()}
        self._inputs = {name: signature.input for name, signature in self.signatures.items()}
        self.completion = completion.signature_beside(self.signatures)
        # `respond` is a tool too, since some trainers pass on only calls.
        self._user_tools = {tool.name: tool for tool in (customer.RESPOND, self.completion)}
        self._signatures_with_user = self.signatures | self._user_tools
        self._inputs_with_user = {name: s.input for name, s in self._signatures_with_user.items()}
        self._tools = [signature.in_openai_format() for signature in self.signatures.values()]
        self._tools_text = "\n".join(signature.text for signature in self.signatures.values())

    @abstractmethod
    def run_tool(self, state: ToolState, call: ToolCall, conditions: Conditions) -> ToolTurn:
        """Run a call of one of `signatures`. Raise `BadCallError` if it cannot be carried out.

        A fault in `conditions` must refuse the call. To lose a reply, this is called twice.
        """

    @abstractmethod
    def _verdict(self, state: ToolState) -> Verdict:
        """Judge the state. This is asked several times in each step."""

    def with_shell(self, state: ToolState) -> ToolState:
        return replace(state, shell=b"")

    def opening(self, state: ToolState) -> str:
        if state.dialogue:
            return customer.opening(state, self.spec.intro, python.USAGE, self.completion.name)
        json_usage = _USAGE_WITH_API_DOCS if self.spec.api_docs else _USAGE
        usage = json_usage if state.shell is None else python.USAGE
        return "\n\n".join(
            filter(None, (self.spec.intro.strip(), usage, f"Task: {state.instruction}"))
        )

    def briefing(self, state: ToolState) -> Briefing:
        rules = f"{self.description}\n{RULES}".strip()
        return Briefing(task=state.instruction, rules=rules, tools=self._tools_text)

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn:
        if state.shell is not None and not conditions.call:
            return self._python_turn(state, action, conditions)
        if conditions.call and self.finished(state):
            late = BadCallError("episode_over", "An earlier call has ended the episode.")
            return refuse_call(self.spec, state, late, None, Conditions())
        tool, inputs = None, self._inputs_in(state)
        try:
            if state.dialogue and (
                message := customer.message_in(action, inputs, strict=conditions.strict)
            ):
                return customer.user_turn(state, message, self.completion.name)
            call = read_call(action, strict=conditions.strict, schemas=inputs)
            if state.dialogue and call.name == self.completion.name:
                return completion.completion_turn(state, self.completion, call)
            if call.name not in self.signatures:
                offers_docs = self.spec.api_docs or state.shell is not None
                if offers_docs and call.name in DOCS_TOOLS:
                    docs = fixed_turn(state, as_json(self._apis_in(state).look_up(call)))
                    return replace(docs, is_reproducible=False)  # They may change in mid-episode.
                raise unknown_tool(call.name, list(inputs))
            tool = call.name
            if self.spec.lenient_arguments:
                call = read_leniently(call, self._inputs[tool])
            turn = faults.take_call(self.run_tool, self.spec, state, call, conditions)
        except CallListError as error:
            return self._call_list_turn(state, action, conditions, error)
        except BadCallError as error:
            return refuse_call(self.spec, state, error, tool, conditions)
        turn = customer.note_call(state, turn, is_stored=isinstance(action, StoredAction))
        return self._noting_call(state, call, turn)

    def resolve(self, turn: ToolTurn, answer: str) -> Outcome[ToolState]:
        # The rules' own text needs no check, and checking is the slow part.
        is_from_a_model = turn.context is not None and answer != turn.rules_text
        problem = self.check(turn, answer) if is_from_a_model else None
        state = turn.after if problem else wording.remembering(turn, answer)
        return Outcome(self.observation(turn, answer), state, turn.reason, problem)

    def check(self, turn: ToolTurn, observation: str) -> str | None:
        return wording.problem_with(turn, observation)

    def repair(self, turn: ToolTurn) -> Canvas:
        return wording.pinned_canvas(turn)

    def observation(self, turn: ToolTurn, answer: str) -> str:
        """Print a reply as the policy sees it, under the spec's `http_errors` and `notation`."""
        if self.spec.http_errors and turn.reason is not None:
            return http_error(answer, turn.reason)
        notation = self.spec.tools[turn.call.name].notation if turn.call else None
        if notation and turn.reason is None and isinstance(turn.reply.template, dict | list):
            # Under `free`, the answer may not be JSON.
            with contextlib.suppress(ValueError, RecursionError):
                return printed(json.loads(answer), notation)
        return answer

    def success(self, state: ToolState) -> bool:
        return self._may_end(state) and self._verdict(state).won

    def progress(self, state: ToolState) -> float:
        """Return the share of subgoals met. Winning, which needs no damage, counts as one more."""
        if state.goal.decline and not state.finished:
            return 0.0  # Progress after a mere look would show that it is to be declined.
        subgoals, won, damage = self._verdict(state)
        if damage and self.spec.strict_judging:  # It cannot be won any more.
            return 0.0
        return (sum(subgoals) + won) / (len(subgoals) + 1)

    def finished(self, state: ToolState) -> bool:
        return state.finished or self.success(state)

    def hints(self, state: ToolState, *, opening: bool) -> Info:
        if not opening or state.shell is not None:
            return {}
        if state.dialogue:
            tools = [
                tool for tool in self._tools if tool["function"]["name"] not in self._user_tools
            ]
            tools += [signature.in_openai_format() for signature in self._user_tools.values()]
            return customer.opening_info(state.dialogue.conversation, tools)
        return {
            "tools": [*self._apis.docs_tools, *self._tools] if self.spec.api_docs else self._tools
        }

    def facts(self, state: ToolState) -> dict[str, str]:
        return {
            f"{name}/{key}": as_json(row)
            for name, rows in state.records.items()
            for key, row in rows.items()
        }

    def tool_names(self) -> frozenset[str]:
        return frozenset(self.signatures)

    def _noting_call(self, before: ToolState, call: ToolCall, turn: ToolTurn) -> ToolTurn:
        """Return the turn, with whatever its state must remember of the call for judging."""
        return turn

    def _verdict_by(self, judge: Judge, state: ToolState) -> Verdict:
        subgoals = judge.subgoals()
        all_met = bool(subgoals) and all(subgoals) and self._may_end(state)
        all_met &= state.declined == state.goal.decline
        damage = judge.damage() if all_met or self.spec.strict_judging else None
        return Verdict(subgoals, all_met and damage is None, damage)

    def _may_end(self, state: ToolState) -> bool:
        """Whether a state that meets the goal wins now, with no goodbye to wait for."""
        return state.finished or not state.dialogue

    def _today(self, state: ToolState) -> datetime.date:
        """Return the date on which the episode's clock stands still."""
        today = state.dialogue and state.dialogue.conversation.today
        return datetime.date.fromisoformat(today) if today else DEFAULT_TODAY

    def _python_turn(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn:
        """Return a turn that holds the action as a script, and a refusal if that is not run."""
        code = action.strip() if conditions.strict else code_in(action)
        error = BadCallError("malformed_call", "Only a server runs Python.")
        turn = refuse_call(self.spec, state, error, None, Conditions())
        script = python.PythonScript(code, state, self._apis_in(state), self._today(state))
        return replace(turn, script=script)

    def _call_list_turn(
        self, state: ToolState, action: str, conditions: Conditions, refusal: BadCallError
    ) -> ToolTurn:
        """Return a turn whose script makes the listed calls, with `refusal` if it is not run."""
        try:
            calls = CallList.read(action, state, self._inputs_in(state), strict=conditions.strict)
        except BadCallError as error:
            return refuse_call(self.spec, state, error, None, conditions)
        return replace(refuse_call(self.spec, state, refusal, None, conditions), script=calls)

    @cached_property
    def _apis(self) -> Apis:
        return Apis(self.signatures.values(), self._api_name, self._app_description)

    @cached_property
    def _apis_with_user(self) -> Apis:
        def api_name(tool: str) -> tuple[str, str]:
            if tool not in self._user_tools:
                return self._api_name(tool)
            return customer.PYTHON_APP, tool.removeprefix(f"{customer.PYTHON_APP}__")

        def describe(app: str) -> str:
            is_user = app == customer.PYTHON_APP
            return "The person whom you work for." if is_user else self._app_description(app)

        return Apis(self._signatures_with_user.values(), api_name, describe)

    def _apis_in(self, state: ToolState) -> Apis:
        return self._apis_with_user if state.dialogue else self._apis

    def _inputs_in(self, state: ToolState) -> Mapping[str, Schema]:
        return self._inputs_with_user if state.dialogue else self._inputs

    def _api_name(self, tool: str) -> tuple[str, str]:
        """Return the app and the API by which a Python action calls the tool."""
        if "__" in tool.strip("_"):
            app, _, api = tool.partition("__")
        else:
            app = next((app for app in self.spec.apps if tool.startswith(f"{app}_")), "")
            app, api = (app, tool.removeprefix(f"{app}_")) if app else (self.name, tool)
        return re.sub(r"\W", "_", app), re.sub(r"\W", "_", api)

    def _app_description(self, app: str) -> str:
        return self.spec.apps.get(app, self.description)
