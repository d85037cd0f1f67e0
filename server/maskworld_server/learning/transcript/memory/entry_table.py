"""Lays out the entries of logged episodes as arrays, on which a register can be tried quickly."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from maskworld_envs.learned.transcript.entries import PRICE, Entry, Journal, read_entries
from maskworld_envs.learned.transcript.registers import PlaceEffect, Register
from maskworld_envs.learned.transcript.tokenizer import FIRST_END, Name, Tokenizer
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.episodes import TokenEpisode

MAX_GOAL_ENTRIES = 4
"""A role of the opening may state the goal if it has at most this many entries on average."""
MAX_PLACE_ENTRIES = 1.2
"""A role may name the place if it has at most this many entries in a group or reply, on average."""
MIN_ROLE_USES = 3
MAX_PLAIN_ROLES, MAX_PLACE_ROLES = 20, 16
"""Of the roles that have no amount, only this many of the commonest are tried."""
_CACHED = 512

Places = tuple[tuple[str, PlaceEffect], ...]


class Use(IntEnum):
    """This says why an entry is in the table."""

    WRITE = 0
    """It stands in the opening, or in an accepted action."""
    REPLY = 1
    NEED = 2
    """It stands in an action, before the world has accepted or refused that."""
    GOAL = 3
    """It stands in the opening, and is read again after a step that might have won."""


class EntryTable:
    """This has a row for each entry, in the order of time. Each column is an array.

    A `part` is a sentence of the opening, or one use of a step, and an address holds within it.
    The entries of a `group` are read together, so any of them can give the place of the others.
    """

    def __init__(self, tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]) -> None:
        self._tokenizer = tokenizer
        self._roles: defaultdict[str, int] = defaultdict(lambda: len(self._roles))
        self._names: defaultdict[Name, int] = defaultdict(lambda: len(self._names))
        self._rows: list[tuple[int, ...]] = []
        self._parts = self._groups = 0
        self.actions: list[tuple[str, int]] = []
        """Each step has its key in `Vocabulary.implied`, and its amount, or 0 if it was refused."""
        journals = [Journal(tokenizer, episode.opening) for episode in episodes]
        self._goal_roles = _goal_roles(journals)
        self._winning_verbs = {
            step.action[0]
            for e in episodes
            for step in e.steps
            if step.action and self._wins(step.reply)
        }
        for number, (episode, journal) in enumerate(zip(episodes, journals, strict=True)):
            self._add_episode(number, episode, journal)
        columns = np.array(self._rows, np.int64).reshape(-1, 9).T.copy()
        self.episode, self.step, self.part, self.group, self.use, self.label = columns[:6]
        self.role, self.name, self.amount = columns[6:]
        self.roles, self.names = list(self._roles), list(self._names)
        self.writes = self.use <= Use.REPLY
        written = np.flatnonzero(self.writes)
        written = written[np.argsort(self.role[written], kind="stable")]
        ends = np.bincount(self.role[written], minlength=len(self.roles)).cumsum()
        self.written = dict(zip(self.roles, np.split(written, ends), strict=False))
        """Each role has the rows in which it writes."""
        self._place_sources = functools.cache(self._rows_in_role)
        self.place_roles = self._place_roles()

    def rows_of(self, roles: Sequence[str], use: Use) -> Array:
        ids = [self.roles.index(role) for role in roles]
        return np.flatnonzero(np.isin(self.role, ids) & (self.use == use))

    def commonest_roles(self, use: Use) -> list[str]:
        counts = Counter(self.role[self.use == use].tolist())
        return [self.roles[role] for role, _ in counts.most_common()]

    def places_of(self, rows: Array, places: Places) -> Array:
        """Return each row's place as the number of a name, or -1, as `Balance` would find it."""
        found, groups = np.full(len(rows), -1), self.group[rows]
        movers = [self.written[role] for role, effect in places if effect == "move"]
        addresses = [self._place_sources(role) for role, _ in places]
        for parts, scope in ((movers, self.episode), (addresses, self.part)):
            if parts and len(sources := np.sort(np.concatenate(parts), kind="stable")):
                index = np.searchsorted(self.group[sources], groups, "right") - 1
                applies = (index >= 0) & (scope[sources[index]] == scope[rows])
                found = np.where(applies, self.name[sources[index]], found)
        return found

    def _rows_in_role(self, role: str) -> Array:
        return np.flatnonzero(self.role == self.roles.index(role))

    def _add_episode(self, number: int, episode: TokenEpisode, journal: Journal) -> None:
        def add(use: Use, label: bool, *groups: Sequence[Entry]) -> None:
            self._parts += 1
            for index, group in enumerate(groups):
                self._groups += 1
                where = (number, len(self.actions), self._parts, self._groups)
                what = (Use.REPLY if index else use, label)
                for role, name, amount in group:
                    self._rows.append((*where, *what, self._roles[role], self._names[name], amount))

        goals = [s for s in journal.opening if any(e.role in self._goal_roles for e in s)]
        for sentence in journal.opening:
            add(Use.WRITE, True, sentence)
        self.actions.append(("", 0))
        for step in episode.steps:
            posting = journal.posting(step.action)
            add(Use.NEED, bool(step.reply), posting.entries)
            if step.reply:
                reply = read_entries(journal.reply_reader(posting), step.reply)
                journal.record(posting.stated + reply)
                add(Use.WRITE, True, posting.entries, *([entry] for entry in reply))
            # A refused step counts too, since a command such as "deliver" may only check the goal.
            for goal in goals if self._winning_verbs.intersection(step.action[:1]) else ():
                add(Use.GOAL, self._wins(step.reply), goal)
            self.actions.append((posting.key, posting.subject.amount if step.reply else 0))

    def _wins(self, reply: Sequence[int]) -> bool:
        return bool(reply) and self._tokenizer.vocabulary.endings[reply[-1] - FIRST_END].is_win

    def _place_roles(self) -> list[str]:
        role, part = self.role[self.writes], self.part[self.writes]
        uses = np.bincount(role, minlength=len(self.roles))
        parts = np.unique(part * len(uses) + role) % max(len(uses), 1)
        is_single = uses <= MAX_PLACE_ENTRIES * np.bincount(parts, minlength=len(uses))
        found = (
            self.roles[n]
            for n in np.argsort(-uses, kind="stable")
            if is_single[n] and uses[n] >= MIN_ROLE_USES
        )
        return [role for role in found if not role.endswith("#")][:MAX_PLACE_ROLES]


class Trial:
    """A trial reads registers just before the rows `queries`, by prefix sums over each role.

    A row's *stamp* orders it by episode, name and place, and then by time. So the rows that wrote
    to a query's number are those with a stamp in a range that ends at the query's own.
    """

    def __init__(self, table: EntryTable, queries: Array, *, by_name: bool) -> None:
        self._table, self._queries = table, queries
        self._keys = table.episode * len(table.names) + table.name * by_name
        is_read = np.isin(self._keys, self._keys[queries])
        self._rows = {role: rows[is_read[rows]] for role, rows in table.written.items()}
        uses = Counter({role: len(rows) for role, rows in self._rows.items()})
        plain = [role for role, _ in uses.most_common() if not role.endswith("#")]
        # Every name is in a single number's reach, so chance would find it many uses for replies.
        tried = [role for role in plain if by_name or ">" not in role][:MAX_PLAIN_ROLES]
        tried += (role for role in uses if role.endswith("#") and not (by_name and PRICE in role))
        roles = (role for role in tried if uses[role] >= MIN_ROLE_USES)
        self.roles = sorted(roles, key=lambda role: ("*" in role, ">" in role))
        """These roles might write to the register. What an action states comes first."""
        self._writes = functools.lru_cache(_CACHED)(self._sorted_writes)
        self._range = functools.lru_cache(_CACHED)(self._stamps_since_reset)
        self._total = functools.lru_cache(_CACHED)(self._total_of_role)

    def read(self, register: Register) -> Array:
        places, effects = tuple(register.places.items()), register.effects.items()
        setters = frozenset(role for role, effect in effects if effect == "set")
        found = np.zeros(len(self._queries), np.int64)
        for role, effect in effects:
            total = self._total(role, places, setters)
            found += -total if effect == "subtract" else total
        return found

    def _stamps(self, rows: Array, places: Places) -> Array:
        table = self._table
        keys = self._keys[rows] * (len(table.names) + 1) + table.places_of(rows, places) + 1
        stamps: Array = keys * len(table.role) + rows
        return stamps

    def _sorted_writes(self, role: str, places: Places) -> tuple[Array, Array]:
        """Return the stamps of a role's rows in order, and the sum of the amounts before each."""
        stamps = self._stamps(self._rows[role], places)
        order = np.argsort(stamps, kind="stable")
        return stamps[order], np.append(0, self._table.amount[self._rows[role][order]].cumsum())

    def _stamps_since_reset(self, places: Places, setters: frozenset[str]) -> tuple[Array, Array]:
        """Return each query's range of stamps, which starts where its number was last set."""
        if not setters:
            ends = self._stamps(self._queries, places)
            return ends - self._queries, ends
        starts, ends = self._range(places, frozenset())
        for role in setters:
            stamps = self._writes(role, places)[0]
            starts = np.maximum(starts, np.append(0, stamps)[stamps.searchsorted(ends)])
        return starts, ends

    def _total_of_role(self, role: str, places: Places, setters: frozenset[str]) -> Array:
        stamps, sums = self._writes(role, places)
        starts, ends = self._range(places, setters)
        total: Array = sums[stamps.searchsorted(ends)] - sums[stamps.searchsorted(starts)]
        return total


def _goal_roles(journals: Sequence[Journal]) -> set[str]:
    entries, episodes = Counter[str](), Counter[str]()
    for journal in journals:
        roles = [entry.role for sentence in journal.opening for entry in sentence]
        entries.update(roles)
        episodes.update(set(roles))
    return {role for role in entries if entries[role] <= MAX_GOAL_ENTRIES * episodes[role]}
