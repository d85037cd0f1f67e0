"""Picks the smallest counterexample of each kind, and gathers what explains it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

from maskworld_envs.core.steering import Conditions
from maskworld_envs.learned.spec.calls import ToolEpisode, parse_reply, texts_in
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.entity import JOINED_KEY
from maskworld_envs.tools.runtime.calls import BadCallError, ToolCall
from maskworld_envs.tools.runtime.changes import changes_between
from maskworld_envs.tools.state import Record, as_json
from maskworld_server.learning.spec.mending.scoring import has_written
from maskworld_server.learning.spec.replay import Replayed

_MAX_DIFFERENCES = 5
_MAX_RECORDS = 12
_ABSENT = object()
_REPLY = "reply"


@dataclass(frozen=True)
class Counterexample:
    """A logged call that the world answers wrongly. A record's name is `collection["key"]`."""

    episode: str
    step: int
    alike: int
    """This many distinct calls go wrong in the same way, including this one."""
    earlier_writes: list[str]
    call: str
    records: dict[str, Any]
    """These are the records that the call looked up or named. One that does not exist is None."""
    logged: str
    ours: str
    differences: list[str]
    changes: dict[str, Any]
    """These are the fields that our call changed in each record, or None if it deleted it."""
    failure: str | None
    printed: str


class _Mistake(NamedTuple):
    step: Replayed
    episode: ToolEpisode
    earlier_writes: list[Replayed]
    ours: str

    @property
    def size(self) -> tuple[bool, int, int]:
        """A call after a wrong write ranks last, since that write may be its only cause."""
        writes, call = self.earlier_writes, self.step.call
        follows_a_mistake = not all(write.is_right for write in writes)
        return follows_a_mistake, len(writes), len(call.action) + len(call.text)

    @property
    def differences(self) -> list[tuple[str, str]]:
        logged, ours = (parse_reply(text)[0] for text in (self.step.call.text, self.ours))
        return list(_differences(_REPLY, logged, ours))

    @property
    def kind(self) -> Hashable:
        """Mistakes are alike if they have the same errors, and first differ in the same field."""
        call, reason = self.step.call, self.step.turn.reason
        field = re.sub(r"\d+", "", self.differences[0][0]) if self.differences else ""
        return call.error, reason and call.template(reason), field


def smallest_counterexamples(
    world: SpecWorld,
    episodes: Sequence[ToolEpisode],
    steps: Sequence[Replayed],
    tool: str,
    limit: int,
) -> list[Counterexample]:
    """Return up to `limit` of the tool's counterexamples. `steps` is the replay of `episodes`.

    Each kind of mistake gets one before any gets a second.
    """
    kinds: dict[Hashable, dict[str, _Mistake]] = defaultdict(dict)
    for mistake in sorted(_mistakes(world, episodes, steps, tool), key=lambda found: found.size):
        kinds[mistake.kind].setdefault(mistake.step.call.signature, mistake)
    groups = [list(kind.values()) for kind in kinds.values()]
    groups.sort(key=lambda group: (group[0].size[0], -len(group)))
    chosen = [mistake for row in zip_longest(*groups) for mistake in row if mistake][:limit]
    return [_explained(world, mistake, len(kinds[mistake.kind])) for mistake in chosen]


def _mistakes(
    world: SpecWorld, episodes: Sequence[ToolEpisode], steps: Sequence[Replayed], tool: str
) -> Iterator[_Mistake]:
    step_of = {step.call: step for step in steps}
    for episode in episodes:
        writes: list[Replayed] = []
        for step in (step_of[call] for call in episode.calls):
            if step.call.tool == tool and not step.is_right:
                ours = world.resolve(step.turn, step.turn.rules_text).observation
                yield _Mistake(step, episode, writes, ours)
            was_wrongly_refused = step.turn.reason is not None
            if step.call.error is None and (has_written(step) or was_wrongly_refused):
                writes = [*writes, step]


def _explained(world: SpecWorld, mistake: _Mistake, alike: int) -> Counterexample:
    step, call = mistake.step, mistake.step.call
    changes = changes_between(step.state.records, step.turn.after.records)
    failure, printed = _diagnostics(world, step)
    return Counterexample(
        episode=mistake.episode.trace.id,
        step=call.step + 1,
        alike=alike,
        earlier_writes=[
            write.call.action + ("" if write.is_right else " (also answered wrongly)")
            for write in mistake.earlier_writes
        ],
        call=call.action,
        records=_touched_records(world, step),
        logged=call.text,
        ours=mistake.ours,
        differences=[f"{path}: {how}" for path, how in mistake.differences[:_MAX_DIFFERENCES]],
        changes={_name(*c.record.address): c.fields if c.new else None for c in changes},
        failure=failure,
        printed=printed,
    )


def _diagnostics(world: SpecWorld, step: Replayed) -> tuple[str | None, str]:
    """Return why the world refused the call, if it did, and what the tool's function printed."""
    if not world.runs_python(step.call.tool):
        return step.turn.reason, ""
    try:
        result = world.call_python(step.state, ToolCall(step.call.tool, step.call.args))
    except BadCallError as error:
        return str(error), ""
    return (str(result.error) if result.error else None), result.printed


class _WatchedTable(dict[str, Record]):
    """A collection that notes each key that is looked up in it."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        super().__init__(records)
        self.asked: list[str] = []

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.append(key)
        return super().get(key, default)


def _looked_up(world: SpecWorld, step: Replayed) -> dict[str, Record | None]:
    """Make the call again, and return each record that it asks for by key."""
    tables = {name: _WatchedTable(records) for name, records in step.state.records.items()}
    world.prepare(replace(step.state, records=tables), step.call.action, Conditions())
    return {
        _name(name, key): step.state.records[name].get(key)
        for name, table in tables.items()
        for key in table.asked
    }


def lacks_a_record(world: SpecWorld, step: Replayed) -> bool:
    """Return whether the world refused the call, and lacks a record that it asked for."""
    return step.turn.reason is not None and None in _looked_up(world, step).values()


def _touched_records(world: SpecWorld, step: Replayed) -> dict[str, Record | None]:
    """Return the records that the call looks up by key, and then those that it may depend on.

    A wrong tool may never read the record that matters, so a record is included if its key is
    among the arguments, in a record that was looked up, or in the logged reply.
    """
    found, tables = _looked_up(world, step), step.state.records
    given = step.call.given
    fields = [v for record in found.values() if record for v in record.values()]
    references = texts_in([value for value in fields if not isinstance(value, list | dict)])
    for texts in (given, given | references, given | texts_in(step.call.reply)):
        for record in (record for table in tables.values() for record in table.values()):
            parts = record.key.split("/") if JOINED_KEY in record else [record.key]
            if texts.issuperset(parts):
                found.setdefault(_name(*record.address), record)
    return dict(list(found.items())[:_MAX_RECORDS])


def _differences(path: str, logged: Any, ours: Any) -> Iterator[tuple[str, str]]:
    """Yield the path of each place where two JSON values differ, and how they differ there."""
    if logged == ours:
        return
    if isinstance(logged, dict) and isinstance(ours, dict):
        for key in logged | ours:
            place = f"{path}[{as_json(key)}]"
            yield from _differences(place, logged.get(key, _ABSENT), ours.get(key, _ABSENT))
    elif isinstance(logged, list) and isinstance(ours, list):
        missing = [(index, item) for index, item in enumerate(logged) if item not in ours]
        extra = [(index, item) for index, item in enumerate(ours) if item not in logged]
        if len(logged) != len(ours):
            yield path, f"the log has {len(logged)} items, and we have {len(ours)}"
            yield from ((f"{path}[{i}]", f"only the log has {_shown(x)}") for i, x in missing[:2])
            yield from ((f"{path}[{i}]", f"only we have {_shown(x)}") for i, x in extra[:2])
        elif not missing and not extra:
            yield path, f"the log has our items in the order {list(map(ours.index, logged))}"
        else:
            for index, pair in enumerate(zip(logged, ours, strict=True)):
                yield from _differences(f"{path}[{index}]", *pair)
    elif path != _REPLY:
        yield path, f"the log has {_shown(logged)}, and we have {_shown(ours)}"


def _shown(value: Any) -> str:
    return "nothing" if value is _ABSENT else as_json(value)


def _name(collection: str, key: str) -> str:
    return f"{collection}[{as_json(key)}]"
