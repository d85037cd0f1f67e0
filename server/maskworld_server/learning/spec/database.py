"""Reconstructs the records that the logged episodes started from, before any write."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, ToolEpisode, texts_in
from maskworld_envs.tools.entity import is_key_like
from maskworld_envs.tools.runtime.queries import sort_key
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.catalog import Catalog

Tables = dict[str, dict[str, Record]]
Address = tuple[str, str]

_MAX_CONFLICTS = 0.25
_MIN_COMPARED = 4


@dataclass
class Databases:
    """The starting records: `shared` if the logs agree on them, and otherwise `by_task`."""

    shared: Tables
    by_task: dict[str, Tables] = field(default_factory=dict)

    def of(self, episode: ToolEpisode) -> Tables:
        return self.by_task.get(episode.task, self.shared)

    def rows(self, collection: str) -> list[Record]:
        """Return the collection's records from all the databases."""
        versions = list(self.by_task.values()) or [self.shared]
        return [row for tables in versions for row in tables[collection].values()]


@dataclass(frozen=True)
class Footprint:
    """What a write may have done to the records that later replies show."""

    creates: Set[str]
    """It adds records to these collections."""
    changes: Set[tuple[str, str]]
    """It changes these fields, each named with its collection."""
    selector: str | None
    """This argument names the field to set, if the tool has such an argument."""


Footprints = Mapping[str, Footprint]


class _Rank(IntEnum):
    """How far a sighting is trusted to show a record as it was at the start. Lower is better."""

    BEFORE_ANY_WRITE = 0
    AFTER_OTHER_WRITES = 1
    AFTER_ITS_OWN_WRITES = 2
    KEY_ONLY = 3


@dataclass(frozen=True)
class _Sighting:
    """One appearance of a record in a call's reply or arguments."""

    record: Record
    rank: _Rank
    writes: tuple[Call, ...]
    """These writes came before the episode first met the record, and may have created it."""


def reconstruct(
    episodes: Sequence[ToolEpisode], catalog: Catalog, footprints: Footprints | None = None
) -> Databases:
    """Merge what the episodes show of each record into the databases that they started from.

    With `footprints`, records that were first shown after a write to them are recovered too.
    """
    sightings = {e: list(_sightings(e, catalog, footprints)) for e in episodes}
    if catalog.is_shared and _agree(sightings):
        return Databases(_tables(episodes, sightings, catalog))
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode.task].append(episode)
    by_task = {task: _tables(group, sightings, catalog) for task, group in tasks.items()}
    for name in (name for name, entity in catalog.entities.items() if entity.is_singleton):
        stand_in = next((tables[name] for tables in by_task.values() if tables[name]), {})
        for tables in by_task.values():
            tables[name] = tables[name] or stand_in
    return Databases({name: {} for name in catalog.entities}, by_task)


def in_order(table: Mapping[str, Record], pairs: Iterable[tuple[str, str]]) -> dict[str, Record]:
    """Sort a table topologically by `pairs` of earlier and later keys (Kahn's algorithm).

    Ties keep their order, and a cycle is broken at the key with the fewest predecessors left.
    """
    position = {key: index for index, key in enumerate(table)}
    later, waiting = defaultdict(list), Counter[str]()
    for first, second in dict.fromkeys(pairs):
        if first in table and second in table and first != second:
            later[first].append(second)
            waiting[second] += 1
    ready = [(index, key) for key, index in position.items() if not waiting[key]]
    ordered: dict[str, Record] = {}
    while len(ordered) < len(table):
        if not ready:  # The pairs hold a cycle.
            key = min((key for key in table if key not in ordered), key=waiting.__getitem__)
            ready.append((position[key], key))
        _, key = heapq.heappop(ready)
        if key not in ordered:
            ordered[key] = table[key]
            for follower in later[key]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, (position[follower], follower))
    return ordered


def _sightings(
    episode: ToolEpisode, catalog: Catalog, footprints: Footprints | None
) -> Iterator[_Sighting]:
    """Yield a ranked sighting of each record that the episode meets but did not create."""
    writes: tuple[Call, ...] = ()
    first_met: dict[Address, tuple[Call, ...]] = {}
    written: dict[Address, list[Call]] = defaultdict(list)
    created: set[Address] = set()

    def creators_of(record: Record) -> tuple[Call, ...]:
        suspects = (
            write
            for write in writes
            if footprints is None or record.collection in footprints[write.tool].creates
        )
        return first_met.setdefault(record.address, tuple(suspects))

    for call in (call for call in episode.calls if call.error is None):
        named, shown = catalog.named(call), catalog.sightings(call)
        for record in named:
            if record.address not in created:
                yield _Sighting(record, _Rank.KEY_ONLY, creators_of(record))
        if catalog.is_write(call):
            keyed = (r for r in shown if not catalog.entities[r.collection].is_singleton)
            created |= {record.address for record in keyed} - first_met.keys()
            for address in {record.address for record in (*named, *shown)}:
                written[address].append(call)
        for record in (record for record in shown if record.address not in created):
            earlier = creators_of(record)
            if record.address not in written:
                rank = _Rank.AFTER_OTHER_WRITES if writes else _Rank.BEFORE_ANY_WRITE
                yield _Sighting(record, rank, earlier)
            elif footprints:
                kept = _left_alone(record, written[record.address], footprints)
                yield _Sighting(kept, _Rank.AFTER_ITS_OWN_WRITES, earlier)
        if catalog.is_write(call):
            writes = (*writes, call)


def _left_alone(record: Record, writes: Sequence[Call], footprints: Footprints) -> Record:
    """Return the record without the fields that these writes may have changed."""
    fields = dict(record)
    for write in writes:
        footprint = footprints[write.tool]
        selected = write.args.get(footprint.selector or "")
        changed = (
            n for n in record if (record.collection, n) in footprint.changes or n == selected
        )
        for name in changed:
            fields.pop(name, None)
    return Record(*record.address, fields)


def _agree(sightings: Mapping[ToolEpisode, list[_Sighting]]) -> bool:
    """Return whether different tasks see the same values under the same keys."""
    seen: dict[Address, tuple[str, Record]] = {}
    conflicts: dict[str, dict[str, bool]] = defaultdict(dict)
    for episode, found in sightings.items():
        for record in (s.record for s in found if s.rank == _Rank.BEFORE_ANY_WRITE):
            task, first = seen.setdefault(record.address, (episode.task, record))
            if task != episode.task and len(record) > 1:
                differing = sum(first[name] != record[name] for name in first.keys() & record)
                # One differing field, such as a clock, does not make it another record.
                conflicts[record.collection][record.key] = differing > 1
    return all(
        len(flags) < _MIN_COMPARED or sum(flags.values()) <= _MAX_CONFLICTS * len(flags)
        for flags in conflicts.values()
    )


def _tables(
    episodes: Sequence[ToolEpisode],
    sightings: Mapping[ToolEpisode, list[_Sighting]],
    catalog: Catalog,
) -> Tables:
    """Merge the sightings into tables. Each field comes from its most trusted sighting.

    Where equally trusted sightings disagree, the commonest wins.
    """
    found = [sighting for episode in episodes for sighting in sightings[episode]]
    votes = Counter(sighting.record.fingerprint for sighting in found)
    found.sort(key=lambda sighting: (sighting.rank, -votes[sighting.record.fingerprint]))
    old = {sighting.record.address for sighting in found if not sighting.writes}
    last_keys: dict[str, str] = defaultdict(str)
    for name, key in old:
        last_keys[name] = max(last_keys[name], key, key=_numeric_order)
    rows: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    complete: set[Address] = set()
    for sighting in found:
        record, entity = sighting.record, catalog.entities[sighting.record.collection]
        is_suspect = record.address not in old and not entity.is_singleton
        if is_suspect and _was_created(sighting, last_keys[entity.collection]):
            continue
        is_unchanged = sighting.rank <= _Rank.AFTER_OTHER_WRITES
        if is_unchanged or record.address not in complete:
            row = rows[entity.collection].setdefault(record.key, {})
            row |= {name: value for name, value in record.items() if name not in row}
        if is_unchanged and len(record) > len(entity.fields) / 2:
            complete.add(record.address)

    tables: Tables = {}
    for name, entity in catalog.entities.items():
        own = sorted(rows[name].items(), key=lambda entry: sort_key(entry[1][entity.key]))
        tables[name] = {
            key: Record(name, key, {f: row[f] for f in entity.fields if f in row} | row)
            for key, row in own
        }
    return tables


def _numeric_order(key: str) -> tuple[int, str]:
    return len(key.lstrip("0")), key.lstrip("0")


def _was_created(sighting: _Sighting, last_key: str) -> bool:
    """Return whether one of the episode's own writes seems to have created the record."""
    record = sighting.record
    is_past_last_key = record.key.isdigit() and _numeric_order(record.key) > _numeric_order(
        last_key
    )
    for write in sighting.writes:
        verb = conventions.verb_of(write.tool)
        if verb in ("update", "delete"):
            continue
        returned = texts_in(write.reply).union(write.text.strip(".").split())
        if record.key in returned | write.given:
            return True
        shared = len(write.given & {as_text(v) for v in record.values() if is_key_like(v)})
        holds_most_arguments = shared > 1 and shared > len(write.given) / 2
        is_key_only = len(record) == 1
        if holds_most_arguments or (is_past_last_key and (shared or is_key_only)):
            return True
    return False
