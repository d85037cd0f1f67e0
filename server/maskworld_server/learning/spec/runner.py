"""Runs a draft's effects and searches in the real interpreter, without their preconditions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from maskworld_envs.learned.spec.calls import Call
from maskworld_envs.tools.expressions.evaluator import ExpressionError
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec import models
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.state import Records, ToolGoal, ToolState
from maskworld_server.learning.spec.program import Program, Step, distinct
from maskworld_server.learning.spec.terms import BoundCall

NewKeys = dict[str, list[Any]]
"""This maps a collection to the keys that its new records were given."""

_STEPS = TypeAdapter(list[models.Step])


class Runner:
    def __init__(
        self,
        collections: Mapping[str, Step],
        programs: Mapping[str, Program],
        new_keys: Mapping[Call, NewKeys],
    ) -> None:
        document = {"version": 2, "name": "draft", "collections": collections, "tools": {"_": {}}}
        self._spec = models.Spec.model_validate(document)
        self._programs, self._new_keys = programs, new_keys
        self._steps: dict[tuple[str, int], list[models.Step]] = {}

    def apply(self, call: Call, tables: Records) -> Records:
        """Return the records after the call's induced effects."""
        program = self._programs.get(call.tool)
        if program is None or not program.effects:
            return tables
        interpreter = self.run(program, program.example(call, tables))
        return tables if interpreter.refusal else interpreter.state.records

    def after_steps(self, program: Program) -> list[BoundCall]:
        """Return the accepted examples, with the names and records that their reply can use."""
        examples = []
        for example in distinct(program.accepted):
            interpreter = self.run(program, example)
            names = {name: value for name, value in interpreter.names.items() if name != "it"}
            if "shown" in names:  # So that the reply prefers it to `found` where the two are equal.
                names = {"shown": names["shown"]} | names
            examples.append(replace(example, tables=interpreter.state.records, names=names))
        return examples

    def run(self, program: Program, example: BoundCall) -> Interpreter:
        """Run the steps on one example. If an expression fails, the state is unchanged."""
        key = (program.tool.name, len(program.definitions))
        if key not in self._steps:
            wanted = [n for n in (*program.records, "found", "shown") if n in program.definitions]
            steps = [*(program.definitions[name] for name in wanted), *program.effects]
            self._steps[key] = _STEPS.validate_python(program.with_definitions(steps))
        new_keys = self._new_keys.get(example.call, {})
        state = ToolState(0, "", ToolGoal(), example.tables, example.tables, new_ids=new_keys)
        interpreter = Interpreter(self._spec, state, PURE)
        interpreter.names["args"] = example.names["args"]
        try:
            interpreter.perform(self._steps[key])
        except ExpressionError:
            interpreter.state = state
        return interpreter
