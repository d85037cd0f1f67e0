"""Follows each logged episode, to know the records before each of its calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from maskworld_envs.learned.spec.calls import Call, ToolEpisode
from maskworld_envs.tools.state import Record, Records
from maskworld_server.learning.spec.catalog import Catalog
from maskworld_server.learning.spec.database import Databases


@dataclass
class History:
    """Holds the records as they were before each call, and finds the calls around it."""

    catalog: Catalog
    before: dict[Call, Records] = field(default_factory=dict)
    episodes: dict[Call, ToolEpisode] = field(default_factory=dict)

    @classmethod
    def track(
        cls,
        episodes: Sequence[ToolEpisode],
        databases: Databases,
        catalog: Catalog,
        apply: Callable[[Call, Records], Records] | None = None,
    ) -> Self:
        """Follow the episodes from their starting databases.

        `apply` carries out a write. What a reply shows overrides its result (teacher forcing).
        """
        history = cls(catalog)
        for episode in episodes:
            tables: Records = databases.of(episode)
            for call in episode.calls:
                history.before[call], history.episodes[call] = tables, episode
                if apply and catalog.is_write(call):
                    tables = apply(call, tables)
                for record in catalog.sightings(call):
                    tables = _merge_record(tables, record)
        return history

    def earlier(self, call: Call) -> list[Call]:
        """Return the episode's calls before this one, the latest first."""
        calls = self.episodes[call].calls
        return calls[: calls.index(call)][::-1]

    def later(self, call: Call) -> list[Call]:
        calls = self.episodes[call].calls
        return calls[calls.index(call) + 1 :]

    def until_next_write(self, write: Call, key: str | None = None) -> Iterator[Call]:
        """Yield the write and later calls, up to the next write that may change `key`."""
        yield write
        for call in self.later(write):
            if self._may_change(call, key):
                return
            yield call

    def seen_after(self, write: Call, record: Record, *, is_named: bool) -> Record | None:
        """Return what replies show of a record after a write, before anything else may change it.

        With `is_named`, only a write that names the record is taken to change it.
        """
        fields: dict[str, object] = {}
        for call in self.until_next_write(write, record.key if is_named else None):
            for shown in self.catalog.sightings(call):
                if shown.address == record.address:
                    fields = shown | fields
        return Record(*record.address, fields) if fields else None

    def is_current(self, write: Call, record: Record) -> bool:
        """Return whether the record was shown whole after the last write to it."""
        for call in self.earlier(write):
            shown = (s for s in self.catalog.sightings(call) if s.address == record.address)
            if any(sighting.keys() >= record.keys() for sighting in shown):
                return True
            if self._may_change(call, record.key):
                return False
        return True

    def _may_change(self, call: Call, key: str | None) -> bool:
        """Return whether the call is a write that mentions `key`. None matches any write."""
        if not self.catalog.is_write(call):
            return False
        referred = (v for record in self.catalog.sightings(call) for v in record.values())
        return key is None or key in call.given or key in referred


def _merge_record(tables: Records, shown: Record) -> Records:
    """Return the tables with the shown fields merged in, without changing the input."""
    old = tables[shown.collection].get(shown.key)
    if old is not None and shown.items() <= old.items():
        return tables
    record = Record(shown.collection, shown.key, (old or {}) | shown)
    return {**tables, shown.collection: {**tables[shown.collection], shown.key: record}}
