"""Drafts a spec from tool definitions, guessing records and effects from the tools' names."""

import random
import re
from itertools import islice
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.importers.definitions import Definition
from maskworld_envs.tools.importers.effects import draft_behaviour
from maskworld_envs.tools.importers.entities import DraftedEntity, gather_entities
from maskworld_envs.tools.importers.roles import guess_roles
from maskworld_envs.tools.importers.seeding import draft_data
from maskworld_envs.tools.importers.shared_schemas import SharedSchemas
from maskworld_envs.tools.schemas.invention import invent, invent_arguments
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.world import ToolWorld

_VERSION = 2
_MAX_TASKS = 5
_TRIAL_CALLS = 20


def draft_spec(name: str, definitions: list[Definition]) -> dict[str, Any]:
    """Return a runnable spec. If no task can be composed for it, it gets tasks of one call each."""
    shared = SharedSchemas()
    written: dict[str, dict[str, Any]] = {
        tool.name: {"description": tool.description, "input": shared.hoist(tool.input)}
        | ({"output": shared.hoist(tool.output)} if tool.output else {})
        for tool in definitions
    }
    schemas = SpecSchemas(shared.by_name)
    parameters = {name: schemas.parameters(tool["input"]) for name, tool in written.items()}
    definitions = [  # Effects are guessed from the schemas as the world will see them.
        tool._replace(
            input=schemas.tree(parameters[tool.name]),
            output=schemas.reply_tree(written[tool.name]["output"]) if tool.output else None,
        )
        for tool in definitions
    ]
    entities = gather_entities(guess_roles(definitions))
    draft: dict[str, Any] = {
        "version": _VERSION,
        "name": name,
        "collections": {entity.collection: _draft_collection(entity) for entity in entities},
        "tools": {t.name: written[t.name] | draft_behaviour(t, entities) for t in definitions},
    }
    if shared.by_name:
        draft["schemas"] = shared.by_name
    if entities:
        draft |= {"data": draft_data(entities), "composed_tasks": 1}
    if not _can_compose(draft):
        draft.pop("composed_tasks", None)
        callable_tools = (t for t in definitions if _can_invent_calls(t, parameters[t.name]))
        stateless = (t for t in callable_tools if "steps" not in draft["tools"][t.name])
        draft["tasks"] = {f"use_{t.name}": _one_call_task(t) for t in islice(stateless, _MAX_TASKS)}
    return draft


def _can_compose(draft: dict[str, Any]) -> bool:
    if not draft["collections"]:
        return False
    try:
        return ToolWorld(Spec.model_validate(draft)).composer.compose(0) is not None
    except (ValueError, InvalidRequestError):  # `lint` will name the mistake.
        return False


def _draft_collection(entity: DraftedEntity) -> dict[str, Any]:
    noun = entity.noun
    collection: dict[str, Any] = {"noun": " ".join(entity.words)}
    if entity.key != "id":
        collection["key"] = entity.key
    keys = [
        role.arguments[role.key_argument]
        for role in entity.roles
        if role.key_argument and entity.field_for(role.key_field) == entity.key
    ]
    if any(key.get("type") == "string" for key in keys):
        collection["id_format"] = _id_format(noun, keys)
    if any(role.tool.output for role in entity.roles):
        collection["lenient"] = True
    return collection


def _id_format(noun: str, keys: list[Schema]) -> str:
    """Return the `id_format` whose keys match the most of the tools' key schemas."""
    text_keys = [key for key in keys if plain(key).get("type") == "string"]
    sample = str(invent(text_keys[0], "id", random.Random(0)))
    forms = [f"{noun}_{{n}}", "{n}", sample + "{n}", sample[:-1] + "{n}"]
    if len(text_keys) < len(keys):  # Others take it as a number.
        forms.insert(0, "{n}")

    def accepted(form: str) -> int:
        examples = [form.replace("{n}", number) for number in ("1", "100")]
        return sum(Validator(key).is_valid(text) for key in text_keys for text in examples)

    return max(forms, key=accepted)


def _can_invent_calls(tool: Definition, parameters: Schema) -> bool:
    """Return whether invented arguments reliably satisfy the tool's schema."""
    validator, rng = Validator({"additionalProperties": False} | parameters), random.Random(0)
    return all(validator.is_valid(invent_arguments(tool.input, rng)) for _ in range(_TRIAL_CALLS))


def _one_call_task(tool: Definition) -> dict[str, Any]:
    """Return a task that asks for one call with generated arguments, for a stateless tool."""
    name = re.sub("[{}]", r"\g<0>\g<0>", tool.name)
    has_arguments = "all(c.arguments[k] == wanted[k] for k in wanted)"
    return {
        "setup": [{"let": {"wanted": f"fake_arguments({tool.name!r})"}}],
        "instruction": f"Call {name} with the arguments {{wanted}}.",
        "checks": {
            f"{tool.name} was called with the given arguments.": (
                f"any(c.name == {tool.name!r} and {has_arguments} for c in calls)"
            )
        },
        "solution": [{"call": tool.name, "args": "wanted"}],
    }
