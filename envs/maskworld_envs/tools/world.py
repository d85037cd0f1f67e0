"""`ToolWorld`: the `World` whose tools, records and tasks are declared in a spec."""

import contextlib
import datetime
import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from maskworld.actions import StoredAction, code_in
from maskworld.errors import InvalidRequestError
from maskworld.wire import Info, Split, Task, explain
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Canvas, has_repetition
from maskworld_envs.core.world import Briefing, Outcome, World
from maskworld_envs.tools import faults
from maskworld_envs.tools.composing.composer import TaskComposer, is_composed
from maskworld_envs.tools.customer import completion
from maskworld_envs.tools.customer import turns as customer
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions, free_names, parse
from maskworld_envs.tools.expressions.scope import MAX_NUMBER
from maskworld_envs.tools.rendering.messages import message_problem
from maskworld_envs.tools.rendering.notations import printed
from maskworld_envs.tools.rendering.response_template import (
    Invented,
    Message,
    blanks,
    filled,
    hole_for,
)
from maskworld_envs.tools.rendering.templates import LEXICON, RULES
from maskworld_envs.tools.runtime.calls import (
    CALL_FORMAT,
    BadCallError,
    CallListError,
    Signature,
    read_call,
    unknown_tool,
)
from maskworld_envs.tools.runtime.failures import failed_checks
from maskworld_envs.tools.runtime.goals import Judge, JudgingError
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.scripts import python
from maskworld_envs.tools.scripts.apis import DOCS_TOOLS, Apis
from maskworld_envs.tools.scripts.call_list import CallList
from maskworld_envs.tools.scripts.responses import http_error
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.spec.loading import SpecFiles
from maskworld_envs.tools.spec.models import Finish, Spec
from maskworld_envs.tools.state import Database, ToolGoal, ToolState, Verdict, as_json
from maskworld_envs.tools.stored_tasks import migrated_goal, migrated_state
from maskworld_envs.tools.tasks import TaskMaker, after_reset, choose_template, open_database
from maskworld_envs.tools.turns import ToolTurn, fixed_turn, refuse_call

_MAX_INLINE_JUDGING = 50_000
_DEFAULT_TODAY = datetime.date(2025, 1, 1)
_USAGE = f"Call one tool at a time, as {CALL_FORMAT}"
_USAGE_WITH_API_DOCS = (
    f"Call a tool as {CALL_FORMAT}, or several as a JSON list. Tools are named APP__API, and "
    "api_docs__show_app_descriptions lists the apps."
)

_log = logging.getLogger("maskworld")


class ToolWorld(World[ToolState]):
    """Plays a spec. Its steps decide each call's outcome, and a model words the messages."""

    small_model = "tools-small"
    can_lose_replies = True

    def __init__(self, spec: Spec, functions: Functions | None = None) -> None:
        self.spec, self.name, self.description = spec, spec.name, spec.description
        self.reports_failed_checks = spec.strict_judging
        self.functions = {**PURE, **(functions or {})}
        schemas = SpecSchemas(spec.schemas)
        self.signatures = {key: Signature(key, tool, schemas) for key, tool in spec.tools.items()}
        self._inputs = {name: signature.input for name, signature in self.signatures.items()}
        self.completion = completion.signature_beside(self.signatures)
        # `respond` is a tool too, since some trainers pass on only calls.
        self._user_tools = {tool.name: tool for tool in (customer.RESPOND, self.completion)}
        self._signatures_with_user = self.signatures | self._user_tools
        self._inputs_with_user = {name: s.input for name, s in self._signatures_with_user.items()}
        self.tasks = TaskMaker(spec, self.functions, self._play, self.success)
        self.composer = TaskComposer(self, self.signatures, self.tasks)
        self._tools = [signature.in_openai_format() for signature in self.signatures.values()]
        self._tools_text = "\n".join(signature.text for signature in self.signatures.values())
        steps = (step for tool in spec.tools.values() for step in tool.steps)
        self._waits_for_finish = any(isinstance(step, Finish) for step in steps)

    @classmethod
    def load(cls, path: str | os.PathLike[str], functions: Functions | None = None) -> Self:
        """Read a spec, whose expressions may also call the given Python `functions`."""
        return cls(SpecFiles.read(Path(path)).spec(functions or ()), functions)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        if is_composed(self.spec, seed, split) and (
            task := self.composer.compose(seed, split, difficulty)
        ):
            return task
        template = choose_template(self.spec, seed, split, difficulty)
        return self.tasks.make(template, seed, split, difficulty)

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

    def with_shell(self, state: ToolState) -> ToolState:
        return replace(state, shell=b"")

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

    def _today(self, state: ToolState) -> datetime.date:
        """Return the date on which the clock of Python actions stands still."""
        if self.spec.today:
            with contextlib.suppress(ExpressionError, ValueError):  # The records may give none.
                today = self._interpreter(state).evaluator.value(self.spec.today)
                return datetime.date.fromisoformat(str(today))
        return _DEFAULT_TODAY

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
                    return fixed_turn(state, as_json(self._apis_in(state).look_up(call)))
                raise unknown_tool(call.name, list(inputs))
            tool = call.name
            turn = faults.take_call(
                self._interpreter, state, self.signatures[tool], call, conditions
            )
        except CallListError as error:
            return self._call_list_turn(state, action, conditions, error)
        except BadCallError as error:
            return refuse_call(self.spec, state, error, tool, conditions)
        turn = customer.note_call(state, turn, is_stored=isinstance(action, StoredAction))
        if turn.took_effect and state.goal.mentions("calls"):
            turn = replace(turn, after=replace(turn.after, calls=(*state.calls, call._asdict())))
        if self.spec.strict_judging and turn.after.records is not state.records:
            # This write might undo earlier damage, so the state remembers it.
            turn = replace(turn, after=replace(turn.after, harm=self._verdict(state).damage))
        return turn

    def resolve(self, turn: ToolTurn, answer: str) -> Outcome[ToolState]:
        # The rules' own text needs no check, and checking is the slow part.
        is_from_a_model = turn.context is not None and answer != turn.rules_text
        problem = self.check(turn, answer) if is_from_a_model else None
        state = turn.after if problem else _remembering(turn, answer)
        return Outcome(self.observation(turn, answer), state, turn.reason, problem)

    def check(self, turn: ToolTurn, observation: str) -> str | None:
        """Say how a model's reply changes a pinned value or misreports the call, if it does."""
        if turn.reply.template is None:
            return None if observation == turn.rules_text else "it is not the declared reply"
        try:
            found = list(blanks(turn.reply.template, json.loads(observation)))
        except (ValueError, RecursionError) as error:
            return str(error)
        known = f"{turn.call} {as_json(filled(turn.reply.template))}"
        for blank, value in found:
            if isinstance(blank, Message):
                if problem := message_problem(value, blank.event, known if blank.event else ""):
                    return problem
            elif not _is_sound(value, blank):
                return f"the invented value {as_json(value)[:80]} does not fit its field"
        return None

    def repair(self, turn: ToolTurn) -> Canvas:
        """Pin each message's facts, and replace each invented value by the seeded generator's."""
        canvas: Canvas = ()
        for piece in turn.reply.pieces:
            if isinstance(piece, Message):
                canvas += LEXICON.pin_facts(piece.wording, "string")
            else:
                canvas += hole_for(piece)[1] if isinstance(piece, Invented) else (piece,)
        return canvas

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

    def audit(self, state: ToolState) -> Callable[[], ToolState] | None:
        """Judge the state at once if that is quick.

        Otherwise return the work, for a thread to do.
        """

        def judged() -> ToolState:
            self._verdict(state)
            return state

        try:
            self._verdict(state, Budget(_MAX_INLINE_JUDGING))
        except JudgingError as error:
            if error.ran_out:
                return judged
            raise
        return None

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
        logins = {
            f"login/{token}": f"{realm or self.name}, as {collection}/{key}"
            for token, (realm, collection, key) in state.sessions.items()
        }
        return logins | {
            f"{name}/{key}": as_json(row)
            for name, rows in state.records.items()
            for key, row in rows.items()
        }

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
            with contextlib.suppress(JudgingError):
                verdict = verdict._replace(damage=Judge(self.spec, state, self.functions).damage())
        return failed_checks(self.spec, state, verdict, has_ended=self._may_end(state))

    def tool_names(self) -> frozenset[str]:
        return frozenset(self.signatures)

    def _may_end(self, state: ToolState) -> bool:
        """Whether a state that meets the goal wins now, with no `finish` or goodbye to wait for."""
        return state.finished or not (self._waits_for_finish or state.dialogue)

    def _verdict(self, state: ToolState, budget: Budget | None = None) -> Verdict:
        """Return the state's verdict, which is computed once and then cached in the state."""
        if id(self) not in state.verdicts:
            try:
                state.verdicts[id(self)] = self._judge(state, budget)
            except JudgingError as error:
                will_be_retried = error.ran_out and budget is not None
                if not will_be_retried:
                    _log.warning("%s: %s", self.name, error.detail)
                raise
        return state.verdicts[id(self)]

    def _judge(self, state: ToolState, budget: Budget | None) -> Verdict:
        judge = Judge(self.spec, state, self.functions, budget)
        subgoals = judge.subgoals()
        all_met = bool(subgoals) and all(subgoals) and self._may_end(state)
        all_met &= state.declined == state.goal.decline
        damage = judge.damage() if all_met or self.spec.strict_judging else None
        return Verdict(subgoals, all_met and damage is None, damage)

    def _python_turn(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn:
        """Return a turn that holds the action as a script.

        Its refusal is for callers that run none.
        """
        code = action.strip() if conditions.strict else code_in(action)
        error = BadCallError("malformed_call", "Only a server runs Python.")
        turn = refuse_call(self.spec, state, error, None, Conditions())
        script = python.PythonScript(code, state, self._apis_in(state), self._today(state))
        return replace(turn, script=script)

    def _call_list_turn(
        self, state: ToolState, action: str, conditions: Conditions, refusal: BadCallError
    ) -> ToolTurn:
        """Return a turn whose script makes the listed calls.

        `refusal` is for callers that run none.
        """
        try:
            calls = CallList.read(action, state, self._inputs_in(state), strict=conditions.strict)
        except BadCallError as error:
            return refuse_call(self.spec, state, error, None, conditions)
        return replace(refuse_call(self.spec, state, refusal, None, conditions), script=calls)

    def _interpreter(self, state: ToolState) -> Interpreter:
        return Interpreter(self.spec, state, self.functions)

    def _play(self, state: ToolState, action: str) -> ToolTurn:
        return self.prepare(state, action, Conditions())


def _remembering(turn: ToolTurn, answer: str) -> ToolState:
    """Return the next state, with the values or the user's message that the answer made up."""
    if not any(isinstance(piece, Invented) for piece in turn.reply.pieces):
        return customer.with_user_message(turn.after, answer)
    found = blanks(turn.reply.template, json.loads(answer))
    invented = {blank.memory: value for blank, value in found if isinstance(blank, Invented)}
    return replace(turn.after, invented={**turn.after.invented, **invented})


def _new(now: Mapping[Any, Any], then: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Return the items of `now` that `then` lacks or holds with another value."""
    return [] if now is then else [item for item in now.items() if item not in then.items()]


def _is_sound(value: object, blank: Invented) -> bool:
    """Whether a model's invented value fits its schema, and is neither garbled nor absurd."""
    if isinstance(value, str) and _is_garbled(value):
        return False
    is_finite = not isinstance(value, float) or abs(value) < MAX_NUMBER
    return is_finite and Validator(blank.schema).is_valid(value)


def _is_garbled(text: str) -> bool:
    return not text.strip() or has_repetition(text) or "\N{REPLACEMENT CHARACTER}" in text
