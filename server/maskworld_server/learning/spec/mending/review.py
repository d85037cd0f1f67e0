"""Gathers all that someone needs in order to mend a world: scores, counterexamples and records."""

import difflib
import keyword
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from maskworld_envs.learned.spec.python.functions import function_name
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.rendering.replies import error_text
from maskworld_server.learning.spec.mending.counterexamples import (
    Counterexample,
    lacks_a_record,
    smallest_counterexamples,
)
from maskworld_server.learning.spec.mending.scoring import (
    Replay,
    ToolScore,
    by_tool,
    has_effects,
    has_written,
)

_EXAMPLES_OF_EACH_TOOL = 2
_EXAMPLES_OF_ONE_TOOL = 6
_MIN_SIMILARITY_OF_A_TYPO = 0.85


@dataclass(frozen=True)
class CollectionSummary:
    key: str
    records: int
    example: Mapping[str, Any] | None


@dataclass(frozen=True)
class ToolReview:
    signature: str
    """This is the first line of a function that would replace the tool."""
    description: str
    parameters: Mapping[str, Any]
    spec: Mapping[str, Any] | None
    """These are the tool's steps and reply, unless a function has replaced them."""
    counterexamples: list[Counterexample]


@dataclass(frozen=True)
class Review:
    """The scores of all the tools, and the details of those that are to be mended."""

    scores: Mapping[str, ToolScore]
    tools: dict[str, ToolReview]
    collections: dict[str, CollectionSummary]
    error_reply: str
    """This is how a refusal with the message `MESSAGE` is printed."""
    warnings: list[str]


def review(replayed: Replay, only: str | None = None) -> Review:
    """Review the tool named `only`, or else each tool that answers a shown call wrongly."""
    wrong = [tool for tool, score in replayed.scores.items() if not score.shown.is_perfect]
    limit = _EXAMPLES_OF_ONE_TOOL if only else _EXAMPLES_OF_EACH_TOOL
    return Review(
        scores=replayed.scores,
        tools={tool: _tool_review(replayed, tool, limit) for tool in ([only] if only else wrong)},
        collections=_collections(replayed),
        error_reply=error_text(replayed.world.spec, "invalid", "MESSAGE"),
        warnings=[*_likely_typos(replayed.world), *_doubts(replayed), *_missing_records(replayed)],
    )


def _tool_review(replayed: Replay, name: str, limit: int) -> ToolReview:
    world = replayed.world
    tool, schema = world.spec.tools[name], world.signatures[name].input
    required = [p for p in schema["properties"] if p in schema.get("required", ())]
    optional = [
        f"{parameter}={field.get('default')!r}"
        for parameter, field in schema["properties"].items()
        if parameter not in required
    ]
    parameters = [*required, *optional]
    if not all(map(_is_python_name, schema["properties"])):
        parameters = ["**arguments"]
    steps = tool.model_dump(by_alias=True, exclude_unset=True, include={"steps", "reply"})
    return ToolReview(
        signature=f"def {function_name(name)}({', '.join(['state', *parameters])}):",
        description=tool.description,
        parameters=schema["properties"],
        spec=None if world.runs_python(name) else steps,
        counterexamples=smallest_counterexamples(
            world, replayed.logs.shown, replayed.shown, name, limit
        ),
    )


def _is_python_name(parameter: str) -> bool:
    return parameter.isidentifier() and not keyword.iskeyword(parameter)


def _collections(replayed: Replay) -> dict[str, CollectionSummary]:
    """Describe the records of the shown episode that starts with the most of them."""
    starts = (step.state.before for step in replayed.shown)
    tables = max(starts, key=lambda tables: sum(map(len, tables.values())), default={})
    return {
        name: CollectionSummary(
            replayed.world.spec.collections[name].key,
            len(records),
            max(records.values(), key=len, default=None),
        )
        for name, records in tables.items()
    }


def _likely_typos(world: SpecWorld) -> Iterator[str]:
    unreplaced = [function_name(tool) for tool in world.spec.tools if not world.runs_python(tool)]
    helpers = set(world.python.functions if world.python else ())
    for name in sorted(helpers - set(map(function_name, world.spec.tools))):
        for tool in difflib.get_close_matches(name, unreplaced, 1, _MIN_SIMILARITY_OF_A_TYPO):
            yield f"`{name}` replaces no tool. Did you mean `{tool}`?"


def _doubts(replayed: Replay) -> Iterator[str]:
    """Yield a warning for each changed tool whose score may mislead."""
    steps = by_tool([*replayed.shown, *replayed.kept_back])
    for tool, score in replayed.scores.items():
        accepted = [step for step in steps[tool] if step.call.error is None]
        should_write = accepted and has_effects(replayed.world.spec.tools[tool])
        if score.by == "python" and should_write and not any(map(has_written, accepted)):
            yield f"`{tool}` changes no record, though its spec does. No goal can require it."
        if score.unproven:
            yield (
                f"`{tool}` gets no credit for {score.unproven} kept-back calls that repeat shown "
                "ones, since no new call shows that it generalises. Learn from more varied logs."
            )


def _missing_records(replayed: Replay) -> Iterator[str]:
    """Say how many kept-back calls fail for want of a record, which no code can mend."""
    for tool, steps in by_tool(s for s in replayed.kept_back if not s.is_right).items():
        if count := sum(lacks_a_record(replayed.world, step) for step in steps):
            yield (
                f"`{tool}` refuses {count} of its {len(steps)} wrong kept-back calls after looking "
                "up a record that records.json lacks."
            )
