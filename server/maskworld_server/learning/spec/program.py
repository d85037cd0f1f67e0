"""A program holds one tool's steps while they are induced, and the examples to explain."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, ToolLog, leaves
from maskworld_envs.tools.entity import Entity
from maskworld_envs.tools.expressions.evaluator import free_names, parse, template_fields
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.state import Records, as_text
from maskworld_server.learning.spec.catalog import Catalog, field_for, is_distinctive
from maskworld_server.learning.spec.terms import BoundCall, Frame
from maskworld_server.learning.spec.values import Synthesizer

Step = dict[str, Any]

MAX_EXAMPLES = 120
_EXPRESSION_KEYS = "let if key where require reply values update set delete".split()  # noqa: SIM905


@dataclass
class Notes:
    """Notes say how far a tool's steps can be trusted."""

    guesses: list[str] = field(default_factory=list)
    """A guess is something that the logs neither show nor contradict."""
    gaps: list[str] = field(default_factory=list)
    """A gap is something that the logs show, and no step explains."""
    is_effect_guessed: bool = False
    """This is true for a write whose effect no logged read shows, however right its reply is."""

    def as_comments(self) -> list[str]:
        comments = [*(f"Guess: {g}." for g in self.guesses), *(f"Gap: {g}." for g in self.gaps)]
        return list(dict.fromkeys(comments))


class Setter(NamedTuple):
    """A setter is a tool that takes a field's name (`selector`) and its new `value`."""

    record: str
    selector: str
    value: str


class Program:
    """The stages of induction each add to this: names for values, effects, and notes."""

    def __init__(self, tool: ToolLog, catalog: Catalog) -> None:
        self.tool, self.catalog = tool, catalog
        self.synthesizer = Synthesizer(self.define)
        self.examples: list[BoundCall] = []
        self.records: dict[str, Entity] = {}
        """This maps each name that holds a record to that record's entity."""
        self.arguments: dict[str, str] = {}
        """This maps a record's name to the argument that is its key, if there is one."""
        self.definitions: dict[str, Step] = {}
        """This maps each name to the step that binds it. Only those in use reach the spec."""
        self.effects: list[Step] = []
        self.setter: Setter | None = None
        self.inputs: dict[str, str] = {a: argument_source(a) for a in tool.properties}
        """This maps an input's meaning to its source. A setter has an input for each field."""
        self.has_hidden_effect = False
        self.changed: set[tuple[str, str]] = set()
        """The tool changes these fields, each named with its collection, in a known way or not."""
        self.notes = Notes()
        self._sources: dict[str, str] = {}
        for argument, entity in catalog.bindings[tool.name].items():
            name = self.fresh_name(entity.noun)
            self.records[name], self.arguments[name] = entity, argument
            key = argument_source(argument)
            self.definitions[name] = {"get": entity.collection, "key": key, "as": name}
        for entity in (entity for entity in catalog.entities.values() if entity.is_singleton):
            self.records[self.define(entity.noun, f"first({entity.collection})")] = entity

    @property
    def accepted(self) -> list[BoundCall]:
        return [example for example in self.examples if example.call.error is None]

    @property
    def is_write(self) -> bool:
        return self.tool.name in self.catalog.writers

    @property
    def subjects(self) -> list[str]:
        """Return the records that the arguments name, without the caller's session."""
        return [n for n, a in self.arguments.items() if not conventions.is_credential(a)]

    @property
    def plain_arguments(self) -> list[str]:
        """Return the arguments that neither name a record nor identify the caller."""
        free = (name for name in self.tool.properties if name not in self.arguments.values())
        return [name for name in free if not conventions.is_credential(name)]

    def arguments_for(self, entity: Entity) -> dict[str, str]:
        """Map the entity's fields to the arguments that give them.

        An argument gives the field that it is named after. Failing that, one that names a record
        gives a field that holds such keys, as `channel` does for a message's `recipient`.
        """
        given: dict[str, str] = {}
        for name in (name for name in self.tool.properties if not conventions.is_credential(name)):
            if column := name if name == entity.key else field_for(entity, name):
                given[column] = name
        rows = self.examples[0].tables[entity.collection].values() if self.examples else ()
        for subject in self.subjects:
            keys = set(filter(is_distinctive, self.records[subject].keys))
            free = (column for column in entity.fields if column not in given)
            holding = (c for c in free if any(as_text(row.get(c)) in keys for row in rows))
            if self.arguments[subject] not in given.values() and (column := next(holding, None)):
                given[column] = self.arguments[subject]
        return given

    def guess_effect(self, effect: str) -> None:
        self.notes.guesses.append(effect)
        self.notes.is_effect_guessed = True

    def load(self, states: Mapping[Call, Records]) -> None:
        """Make an example of each call, with the records as they were before it."""
        self.examples = [self.example(call, states[call]) for call in self.tool.calls]
        for name, source in self._sources.items():
            self._bind(name, source)

    def example(self, call: Call, tables: Records) -> BoundCall:
        properties = self.tool.properties.items()
        defaults = {n: s["default"] for n, s in properties if s.get("default") is not None}
        example = BoundCall(call, tables, {"args": defaults | call.args})
        for name, argument in self.arguments.items():
            key = as_text(call.args.get(argument))
            example.names[name] = tables[self.records[name].collection].get(key)
        return example

    def frame(self, examples: Iterable[BoundCall]) -> Frame:
        return Frame(list(examples), self.catalog.entities, {"args", *self.inputs.values()})

    def fresh_name(self, label: str) -> str:
        return conventions.identifier(label, {*self.definitions, *self.catalog.entities})

    def define(self, label: str, source: str) -> str:
        """Bind a name to an expression, in a `let` step and in each example."""
        known = next((name for name, other in self._sources.items() if other == source), None)
        if known:
            return known
        name = self.fresh_name(label)
        self._sources[name], self.definitions[name] = source, {"let": {name: source}}
        self._bind(name, source)
        return name

    def with_definitions(self, steps: Iterable[Step]) -> list[Step]:
        """Return the steps, with each name defined just before its first use."""
        ordered: list[Step] = []
        defined: set[str] = set()

        def add(step: Step) -> None:
            defined.update(names_bound_by(step))
            used = names_in(step)
            for name, definition in self.definitions.items():
                if name in used and name not in defined:
                    add(definition)
            ordered.append(step)

        for step in steps:
            if not defined & names_bound_by(step):
                add(step)
        return ordered

    def needs(self, steps: Iterable[Step]) -> set[str]:
        """Return the names that the steps use, directly or through definitions."""
        return {name for step in self.with_definitions(steps) for name in names_in(step)}

    def _bind(self, name: str, source: str) -> None:
        for example in self.examples:
            example.names[name] = example.evaluate(source)


def distinct(examples: Iterable[BoundCall]) -> list[BoundCall]:
    """Return at most `MAX_EXAMPLES` of the examples, evenly spread and without repeats."""
    unique = list({(e.call.signature, e.call.text): e for e in examples}.values())
    if len(unique) <= MAX_EXAMPLES:
        return unique
    return [unique[index * len(unique) // MAX_EXAMPLES] for index in range(MAX_EXAMPLES)]


def names_bound_by(step: Step) -> set[str]:
    return {*step.get("let", ()), *filter(None, [step.get("as")])}


def names_in(step: Step) -> set[str]:
    return {name for source in sources_in(step) for name in free_names(parse(source))[0]}


def sources_in(step: Step) -> Iterator[str]:
    """Yield each expression in the step."""
    for template in (step.get("error", ""), *step.get("set", ())):
        yield from template_fields(template)
    values = leaves([step.get(key) for key in _EXPRESSION_KEYS])
    yield from (value for value in values if isinstance(value, str))
