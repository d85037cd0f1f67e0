"""Static checks of a spec: invalid schemas, unknown names and malformed expressions."""

import ast
import difflib
import random
from collections.abc import Callable, Iterable
from typing import Any

from jsonschema.exceptions import SchemaError as InvalidSchemaError

from maskworld_envs.core.documents import Place
from maskworld_envs.tools.expressions.evaluator import (
    ExpressionError,
    free_names,
    parse,
    template_fields,
)
from maskworld_envs.tools.schemas.normalising import Schema, SchemaError
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.spec import models as parts
from maskworld_envs.tools.spec.functions import PURE, sampling_functions
from maskworld_envs.tools.state import as_text

Mistake = tuple[Place, str]

_COLLECTION_KEYS = ("get", "find", "create", "login")
_TEMPLATE_KEYS = ("about", "error")
_PER_RECORD_KEYS = ("where", "set")
_EXPRESSION_KEYS = (
    *("if", "key", "query", "page", "number", "size", "require", "values", "update", "delete"),
    *("authenticate", "logout", "finish", "args", "reply"),
)


def lint(spec: parts.Spec, functions: Iterable[str] = ()) -> list[Mistake]:
    """Return each mistake with its place. `functions` names those that the loader adds."""
    linter = _Linter(spec, {*PURE, *functions})
    for name, schema in spec.schemas.items():
        linter.schema(("schemas", name), schema, linter.schemas.read)
    if linter.mistakes:  # The tools' schemas build on these.
        return linter.mistakes
    everywhere = {*spec.collections, *spec.constants}
    for name, collection in spec.collections.items():
        linter.collection(("collections", name), collection)
    for name, tool in spec.tools.items():
        linter.tool(("tools", name), tool, everywhere | {"args"})
    linter.steps(("on_reset",), spec.on_reset, everywhere | {"instruction"})
    linter.value(("today",), spec.today, everywhere)

    linter.functions |= set(sampling_functions(spec, random.Random(), 0))
    generated = linter.steps(("data",), spec.data, everywhere)
    for name, template in spec.tasks.items():
        linter.task(("tasks", name), template, generated)
    return linter.mistakes


class _Linter:
    """Collects mistakes. A method checks the part at `place`, which may use the given `names`."""

    def __init__(self, spec: parts.Spec, functions: set[str]) -> None:
        self.spec, self.functions = spec, functions
        self.mistakes: list[Mistake] = []
        self.schemas = SpecSchemas(spec.schemas)
        self._goal_functions = set(functions)
        self._arguments: set[str] | None = None

    def collection(self, place: Place, collection: parts.Collection) -> None:
        if collection.id_format is not None and "{n}" not in collection.id_format:
            self.mistakes.append(((*place, "id_format"), "it must hold `{n}`"))
        keys = set()
        for index, record in enumerate(collection.records):
            if collection.key not in record or as_text(record[collection.key]) in keys:
                problem = f"it needs a `{collection.key}` of its own"
                self.mistakes.append(((*place, "records", index), problem))
            keys.add(as_text(record.get(collection.key)))

    def tool(self, place: Place, tool: parts.Tool, names: set[str]) -> None:
        read = self.schemas.declared
        inputs = self.schemas.as_arguments(self.schema((*place, "input"), tool.input, read))
        outputs = self.schemas.folded(self.schema((*place, "output"), tool.output or {}, read))
        if inputs and inputs.get("type") != "object":
            self.mistakes.append(((*place, "input"), "arguments must be an object"))
        closed = inputs and not inputs.get("additionalProperties")
        self._arguments = set(inputs.get("properties", {})) if closed else None
        names = self.steps((*place, "steps"), tool.steps, names)
        self.value((*place, "reply"), tool.reply, names)
        if isinstance(tool.reply, dict) and (declared := outputs.get("properties")):
            for key in tool.reply:
                self._known((*place, "reply", key), key, declared, "field in `output` called")
        if tool.summary:
            self._template((*place, "summary", "about"), tool.summary.about, names)
        self._arguments = None

    def task(self, place: Place, task: parts.TaskTemplate, names: set[str]) -> None:
        names = self.steps((*place, "setup"), task.setup, names | set(task.constants))
        if isinstance(task.instruction, str):
            self._template((*place, "instruction"), task.instruction, names)
        else:
            for index, phrasing in enumerate(task.instruction):
                self._template((*place, "instruction", index), phrasing, names)
        self.value((*place, "answer"), task.answer, names)
        self.steps((*place, "solution"), task.solution, names)
        steps = (step for tool in self.spec.tools.values() for step in tool.steps)
        if task.answer and not any(isinstance(step, parts.Finish) for step in steps):
            self.mistakes.append(((*place, "answer"), "no tool has a `finish` step to take it"))

        generating, self.functions = self.functions, self._goal_functions
        names = names | {"before", "calls"}
        self.value((*place, "checks"), task.checks, names)
        for index, allow in enumerate(task.allow):
            for key, value in allow.model_dump(exclude_none=True).items():
                here = (*place, "allow", index, key)
                if key in ("create", "update", "delete"):
                    self._known(here, value, self.spec.collections, "collection")
                elif key != "fields":
                    self.value(here, value, names | {"it"})
        self.functions = generating

    def steps(
        self, place: Place, steps: Iterable[parts.Step | parts.Call], names: set[str]
    ) -> set[str]:
        """Check the steps, and return the names that are known after them."""
        names = set(names)
        for index, step in enumerate(steps):
            written = step.model_dump(by_alias=True, exclude_none=True)
            inner = names | ({"item", "index"} if step.each else set())
            for key, value in written.items():
                here = (*place, index, key)
                if key == "each":
                    self.value(here, value, names)
                elif key in _COLLECTION_KEYS:
                    self._known(here, value, self.spec.collections, "collection")
                elif key == "call":
                    self._known(here, value, self.spec.tools, "tool")
                elif key in _TEMPLATE_KEYS:
                    self._template(here, value, inner)
                elif key in _PER_RECORD_KEYS:
                    self.value(here, value, inner | {"it"})
                elif key in _EXPRESSION_KEYS:
                    self.value(here, value, inner)
            for path in written["set"] if isinstance(written.get("set"), dict) else ():
                self._template((*place, index, "set", path), path, inner | {"it"})
            for name, value in written.get("let", {}).items():
                self.value((*place, index, "let", name), value, inner | names)
                names.add(name)
            for name in filter(None, [written.get("as"), *written.get("let", {})]):
                names.add(name)
                if name in self.spec.collections:
                    self.mistakes.append(((*place, index), f"`{name}` would hide that collection"))
        return names

    def schema(self, place: Place, declared: Schema, read: Callable[[Schema], Schema]) -> Schema:
        """Return the schema as `read` normalises it.

        If it is invalid, note that and return `{}`.
        """
        try:
            schema = read(declared)
            Validator.check_schema(schema)
        except SchemaError as error:
            self.mistakes.append((place, str(error)))
        except InvalidSchemaError as error:
            path = [step for step in error.path if step != "properties" or step in declared]
            self.mistakes.append(((*place, *path), f"not valid JSON Schema: {error.message}"))
        else:
            return schema
        return {}

    def _template(self, place: Place, template: str, names: set[str]) -> None:
        for source in template_fields(template):
            self.value(place, source, names)

    def value(self, place: Place, source: Any, names: set[str]) -> None:
        if isinstance(source, dict | list):
            for key, item in source.items() if isinstance(source, dict) else enumerate(source):
                self.value((*place, key), item, names)
        elif isinstance(source, str):
            try:
                self._expression(place, parse(source), names)
            except ExpressionError as error:
                self.mistakes.append((place, str(error)))

    def _expression(self, place: Place, tree: ast.expr, names: set[str]) -> None:
        values, functions = free_names(tree)
        hint = "; to mean text, put it in quotes" if isinstance(tree, ast.Name) else ""
        for name in sorted(values):
            self._known(place, name, names, "name", hint)
        for name in sorted(functions):
            self._known(place, name, self.functions, "function")
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(ast.Name("args"), name) if self._arguments is not None:
                    self._known(place, name, self._arguments, "argument")

    def _known(
        self, place: Place, name: str, known: Iterable[str], kind: str, hint: str = ""
    ) -> None:
        """Note a mistake if `name` is not `known`, and suggest the closest name that is."""
        if name not in known:
            if close := difflib.get_close_matches(name, sorted(known), 1):
                hint = f"; did you mean `{close[0]}`?"
            self.mistakes.append((place, f"there is no {kind} `{name}`{hint}"))
