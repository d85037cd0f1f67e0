"""Follows each logged episode, to know the records before and after each of its calls."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Self

from maskworld_envs.learned.spec.calls import Call, ToolEpisode
from maskworld_envs.tools.state import Record, Records
from maskworld_server.learning.spec.catalog import Catalog
from maskworld_server.learning.spec.database import Databases


@dataclass
class History:
    catalog: Catalog
    before: dict[Call, Records] = field(default_factory=dict)
    episodes: dict[Call, ToolEpisode] = field(default_factory=dict)
    explained: Set[str] = frozenset()
    """The tools whose effects `before` holds in full."""

    @classmethod
    def track(
        cls,
        episodes: Sequence[ToolEpisode],
        databases: Databases,
        catalog: Catalog,
        apply: Callable[[Call, Records], Records] | None = None,
    ) -> Self:
        """`apply` carries out a write. What a reply shows overrides it (teacher forcing)."""
        history = cls(catalog)
        for episode in episodes:
            tables: Records = databases.of(episode)
            for call in episode.calls:
                history.before[call], history.episodes[call] = tables, episode
                if apply and catalog.is_write(call):
                    tables = apply(call, tables)
                for record in catalog.sightings(call):
                    tables = _with(tables, record)
        return history

    def earlier(self, call: Call) -> list[Call]:
        """The latest first."""
        calls = self.episodes[call].calls
        return calls[: calls.index(call)][::-1]

    def later(self, call: Call) -> list[Call]:
        calls = self.episodes[call].calls
        return calls[calls.index(call) + 1 :]

    def until_next_write(self, write: Call, key: str | None = None) -> Iterator[Call]:
        """The write and the calls after it, up to the next write, or the next that names `key`."""
        yield write
        for call in self.later(write):
            if self._may_change(call, key):
                return
            yield call

    def seen_after(self, write: Call, record: Record, *, is_named: bool) -> Record | None:
        """What the replies show of a record after a write, before anything else may change it.

        `is_named` says that only a write that names the record is taken to change it.
        """
        fields: dict[str, object] = {}
        for call in self.until_next_write(write, record.key if is_named else None):
            for shown in self.catalog.sightings(call):
                if shown.address == record.address:
                    fields = shown | fields
        return Record(*record.address, fields) if fields else None

    def is_current(self, write: Call, record: Record) -> bool:
        """Whether no unexplained write has named the record since a reply last showed it whole."""
        for call in self.earlier(write):
            shown = (s for s in self.catalog.sightings(call) if s.address == record.address)
            if any(sighting.keys() >= record.keys() for sighting in shown):
                return True
            if call.tool not in self.explained and self._may_change(call, record.key):
                return False
        return True

    def _may_change(self, call: Call, key: str | None) -> bool:
        """A write may change the records that it names, and those that its reply refers to."""
        if not self.catalog.is_write(call):
            return False
        referred = (v for record in self.catalog.sightings(call) for v in record.values())
        return key is None or key in call.given or key in referred


def _with(tables: Records, shown: Record) -> Records:
    old = tables[shown.collection].get(shown.key)
    if old is not None and shown.items() <= old.items():
        return tables
    record = Record(shown.collection, shown.key, (old or {}) | shown)
    return {**tables, shown.collection: {**tables[shown.collection], shown.key: record}}
