"""Induces a world spec from logged tool calls.

1. The replies give the kinds of record, and the database that the episodes started from.
2. Comparing records before and after each write gives the effects.
3. The episodes are followed again with those effects, so that searches, replies and errors are
   induced from the records as they really were.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, ToolEpisode, tool_logs
from maskworld_envs.learned.spec.recordings import JOURNAL_KEY
from maskworld_server.learning.spec.catalog import Catalog
from maskworld_server.learning.spec.creation import Creation, induce_creation, key_pattern
from maskworld_server.learning.spec.database import (
    Databases,
    Footprint,
    Footprints,
    in_order,
    reconstruct,
)
from maskworld_server.learning.spec.effects import induce_changes
from maskworld_server.learning.spec.entities import build_catalog
from maskworld_server.learning.spec.guards import Guesser
from maskworld_server.learning.spec.journal import harmless_tools, journal_step
from maskworld_server.learning.spec.maps import induce_assignment
from maskworld_server.learning.spec.memberships import induce_membership_change
from maskworld_server.learning.spec.program import Notes, Program, Step, names_bound_by
from maskworld_server.learning.spec.refusals import distinct_errors, learn_rules
from maskworld_server.learning.spec.replies import guess_reply, induce_reply
from maskworld_server.learning.spec.runner import NewKeys, Runner
from maskworld_server.learning.spec.schemas import (
    answers_invalid_calls,
    drop_validation_errors,
    input_schema,
)
from maskworld_server.learning.spec.searches import induce_search
from maskworld_server.learning.spec.tracking import History
from maskworld_server.learning.spec.wording import Wording

_Order = dict[str, list[tuple[str, str]]]
"""This maps a collection to the pairs of keys that searches show in that order."""

_MIN_LOOKUP_VOTES = 1 / 3
"""An error is a failed lookup's if it looks like one in this share of the calls that got it."""


@dataclass(frozen=True)
class Induced:
    """An induced spec, with the evidence and the records that a world is built from."""

    spec: dict[str, Any]
    """This is the spec as a document. Its records are kept apart, in `databases`."""
    notes: dict[str, Notes]
    episodes: Sequence[ToolEpisode]
    databases: Databases
    new_keys: dict[Call, NewKeys]
    catalog: Catalog
    footprints: Footprints
    creations: dict[str, Creation]
    order: _Order

    def with_records_of(self, episodes: Sequence[ToolEpisode]) -> Self:
        """Return the same tools, with the records that these episodes show."""
        databases = reconstruct(episodes, self.catalog, self.footprints)
        _reorder(databases, self.order)
        new_keys = _new_keys(self.creations, History.track(episodes, databases, self.catalog))
        return replace(self, episodes=episodes, databases=databases, new_keys=new_keys)

    def with_tool(self, name: str, tool: Step) -> Self:
        return replace(self, spec=self.spec | {"tools": self.spec["tools"] | {name: tool}})


def induce(name: str, episodes: Sequence[ToolEpisode]) -> Induced:
    if not (tools := tool_logs(episodes)):
        raise InvalidRequestError("the logs declare no tools, and every call in them was refused")
    for log in tools.values():
        drop_validation_errors(log)
    catalog = build_catalog(episodes, tools)
    programs = {tool: Program(log, catalog) for tool, log in tools.items()}

    # Effects are learned only from records that were seen before the write.
    seen = reconstruct(episodes, catalog)
    creations = _induce_writes(programs, History.track(episodes, seen, catalog), seen)
    footprints = {tool: _footprint(program) for tool, program in programs.items()}
    databases = reconstruct(episodes, catalog, footprints)
    new_keys = _new_keys(creations, History.track(episodes, databases, catalog))
    collections = _collections(episodes, catalog, creations, new_keys, databases)

    runner = Runner(collections, programs, new_keys)
    history = History.track(episodes, databases, catalog, runner.apply)
    order: _Order = defaultdict(list)
    replies = {
        tool: _induce_search_and_reply(program, history, runner, order)
        for tool, program in programs.items()
    }
    _reorder(databases, order)
    replies |= {
        tool: guess_reply(p, programs, replies) for tool, p in programs.items() if not p.accepted
    }

    wording = Wording([call for log in tools.values() for call in log.calls])
    rules = {tool: learn_rules(program, wording) for tool, program in programs.items()}
    guesser = Guesser(programs, rules, wording)
    harmless = harmless_tools(episodes, catalog)
    for tool, program in programs.items():
        if program.is_write and tool not in harmless and (step := journal_step(program)):
            collections[step["create"]] = {"key": JOURNAL_KEY}
            program.effects.append(step)

    spec = {
        "version": 2,
        "name": name,
        "description": f"Induced from {len(episodes)} logged episodes.",
        **({"error_reply": wording.form} if wording.form else {}),
        "collections": collections,
        "tools": {tool: _tool(p, guesser, replies[tool]) for tool, p in programs.items()},
    }
    notes = {tool: program.notes for tool, program in programs.items()}
    return Induced(
        spec, notes, episodes, databases, new_keys, catalog, footprints, creations, order
    )


def _induce_writes(
    programs: Mapping[str, Program], history: History, seen: Databases
) -> dict[str, Creation]:
    """Add each write's effects to its program, and return the records that each one creates."""
    creations, misses = {}, _lookup_errors(history)
    for name, program in programs.items():
        if not program.is_write:
            continue
        program.load(history.before)
        if induce_assignment(program, history) or induce_membership_change(program, history):
            continue
        if creation := induce_creation(program, history, seen):
            creations[name] = creation
        induce_changes(program, history, misses, creates=creation is not None)
    return creations


def _footprint(program: Program) -> Footprint:
    creates = {step["create"] for step in program.effects if "create" in step}
    return Footprint(creates, program.changed, program.setter and program.setter.selector)


def _lookup_errors(history: History) -> set[str]:
    """Return the logged errors that seem to mean "no record has this key"."""
    catalog, votes = history.catalog, defaultdict(list)
    for call, tables in history.before.items():
        if call.error and (named := catalog.named(call)):
            is_unknown = any(record.key not in tables[record.collection] for record in named)
            is_plain_read = call.tool not in catalog.writers and len(call.args) == 1
            nouns = {
                w for r in named for w in conventions.stems(catalog.entities[r.collection].noun)
            }
            is_about_it = len(call.args) == 1 or nouns & set(conventions.stems(call.error))
            says_so = is_about_it and conventions.NOT_FOUND.search(call.error)
            votes[call.error].append(bool(is_unknown or is_plain_read or says_so))
    return {error for error, flags in votes.items() if sum(flags) >= _MIN_LOOKUP_VOTES * len(flags)}


def _new_keys(creations: Mapping[str, Creation], history: History) -> dict[Call, NewKeys]:
    """Map each logged call that created a record to the key that the record got."""
    found = {}
    for call in history.before:
        creation = creations.get(call.tool) if call.error is None else None
        if creation and (key := creation.key_of(call, history)) is not None:
            found[call] = {creation.entity.collection: [key]}
    return found


def keys_created(episode: ToolEpisode, new_keys: Mapping[Call, NewKeys]) -> NewKeys:
    """Return the keys that the episode created, in order, for each collection."""
    found: NewKeys = {}
    for call in episode.calls:
        for collection, keys in new_keys.get(call, {}).items():
            found.setdefault(collection, []).extend(keys)
    return found


def _collections(
    episodes: Sequence[ToolEpisode],
    catalog: Catalog,
    creations: Mapping[str, Creation],
    new_keys: Mapping[Call, NewKeys],
    databases: Databases,
) -> dict[str, Step]:
    """Return the spec's `collections`, with their key settings but without records."""
    collections: dict[str, Step] = {name: {"key": e.key} for name, e in catalog.entities.items()}
    created = [keys_created(episode, new_keys) for episode in episodes]
    for entity in (creation.entity for creation in creations.values() if creation.makes_keys):
        sequences = [keys.get(entity.collection, []) for keys in created]
        collections[entity.collection] |= key_pattern(entity, sequences, databases, catalog)
    return collections


def _induce_search_and_reply(
    program: Program, history: History, runner: Runner, order: _Order
) -> Step:
    """Induce the tool's search, if it has one, and return its reply. This extends `order`."""
    program.load(history.before)
    search = None if program.is_write else induce_search(program)
    if search:
        order[search.site.entity.collection] += search.order
        for example in distinct_errors(program) + program.accepted if search.finds_one else ():
            example.names["found"] = runner.run(program, example).names.get("found")
    return induce_reply(program, runner.after_steps(program), search) if program.accepted else {}


def _reorder(databases: Databases, order: _Order) -> None:
    for name, pairs in order.items() if not databases.by_task else ():
        databases.shared[name] = in_order(databases.shared[name], pairs)


def _tool(program: Program, guesser: Guesser, reply: Step) -> Step:
    """Assemble a tool's entry in the spec: its schema, preconditions, effects and reply."""
    body = [*program.effects, {"reply": reply.get("reply")}]
    guards = guesser.steps(program, body)
    # What an effect or the reply needs is computed before any record changes, if it can be.
    created = {name for step in program.effects for name in names_bound_by(step)}
    needed = [step for step in program.with_definitions(body) if step not in body]
    early = [step for step in needed if not program.needs([step]) & created]
    steps = program.with_definitions([*guards, *early, *body])[:-1]

    tool: Step = {"description": program.tool.description, "input": input_schema(program.tool)}
    if answers_invalid_calls(program.tool):
        tool["lenient"] = True
    return tool | ({"steps": steps} if steps else {}) | reply
