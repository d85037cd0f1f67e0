"""Fits one register to one kind of evidence, by hill climbing over what each role does to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np

from maskworld_envs.learned.transcript.entries import PRICE
from maskworld_envs.learned.transcript.registers import Effect, PlaceEffect, Register
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.learning.transcript.memory.entry_table import EntryTable, Trial, Use

MATCHES_PER_ROLE, NATS_PER_ROLE = 2.5, 6.0
"""A role must raise the score by this much, which is about what it costs to describe."""
MIN_CASES = 20
"""Fewer cases than this are no evidence."""
MAX_ROUNDS = 4
MAX_SEARCH_ROWS = 1000
MAX_MARGIN = 64
EXCEPTION_RATE = 0.002
"""A necessary condition may be broken this often, by noise in the logs."""
MAX_MOVERS = 4
MIN_SHARED_NAMES = 0.8
_SUMS = ("add", "subtract", None)
_THRESHOLDS = np.arange(-MAX_MARGIN, MAX_MARGIN + 1)


class Fit(NamedTuple):
    score: float
    register: Register


class Evidence(ABC):
    """Evidence is a set of table rows, and a score for the numbers that a register has there."""

    cost_per_role: float

    def __init__(self, table: EntryTable, rows: Array) -> None:
        self.table, self.rows, self.amounts = table, rows, table.amount[rows]
        self._trials: dict[bool, Trial] = {}

    @abstractmethod
    def score(self, readings: Array) -> float: ...

    def with_rows(self, rows: Array) -> "Evidence":
        return type(self)(self.table, rows)

    def read(self, register: Register) -> Array:
        return self._trial(register).read(register)

    def fit_of(self, register: Register) -> Fit:
        """Score a register, less its cost. A place costs a little more, so it loses a tie."""
        cost = self.cost_per_role * (len(register.effects) + 1.1 * len(register.places))
        return Fit(self.score(self.read(register)) - cost, register)

    def search(self) -> Fit:
        """Climb from a few starts on a part of the evidence, and return the best result."""
        part = self.with_rows(self.rows[:MAX_SEARCH_ROWS])
        role, use = self.table.roles[self.table.role[self.rows[0]]], self.table.use[self.rows[0]]
        starts = [] if PRICE in role else [Register()]
        if role.endswith("#") or use != Use.GOAL:
            starts.append(Register(by_name=False))
        if role.endswith("#") and PRICE not in role:
            starts += self._starts_with_places()
        if use == Use.REPLY:  # A number that always changes matches nothing until it is set too.
            starts = [_changed(start, "effects", role, "set") for start in starts] + starts[:2]
        return self.fit_of(max(map(part.climb, starts), key=lambda fit: fit.score).register)

    def climb(self, register: Register) -> Fit:
        """Climb by sums alone at first, since resets and places can imitate a subtraction."""
        return self._climb(self._climb(register, sums_only=True).register, sums_only=False)

    def _climb(self, register: Register, *, sums_only: bool) -> Fit:
        """Score every change of one role, then make those that still help, the best first."""
        best = self.fit_of(register)
        for _ in range(MAX_ROUNDS):
            changes = list(self._changes(best.register, sums_only))
            gains = [self.fit_of(_changed(best.register, *c)).score - best.score for c in changes]
            if max(gains, default=0) <= 0:
                break
            for index in np.argsort(np.negative(gains), kind="stable")[: sum(g > 0 for g in gains)]:
                if (
                    fit := self.fit_of(_changed(best.register, *changes[index]))
                ).score > best.score:
                    best = fit
        return best

    def addressed(self, register: Register) -> Register:
        """Let a role of the opening address the place, where that helps, as in "bring it to X"."""
        return max((register, *self.addressings(register)), key=lambda r: self.score(self.read(r)))

    def addressings(self, register: Register) -> Iterator[Register]:
        """Yield the register with each further role of the opening as an address."""
        for role in self.table.place_roles if register.places else ():
            if role.startswith(">") and role not in register.places:
                yield _changed(register, "places", role, "address")

    def _trial(self, register: Register) -> Trial:
        if (by_name := register.by_name) not in self._trials:
            self._trials[by_name] = Trial(self.table, self.rows, by_name=by_name)
        return self._trials[by_name]

    def _changes(
        self, register: Register, sums_only: bool
    ) -> Iterator[tuple[str, str, str | None]]:
        for role in self._trial(register).roles:
            for effect in _SUMS if sums_only else (*get_args(Effect), None):
                if effect != register.effects.get(role):
                    yield "effects", role, effect
        if sums_only or not register.by_name or not register.effects:
            return
        for role in self.table.place_roles:
            for effect in (*get_args(PlaceEffect), None):
                if effect != register.places.get(role):
                    yield "places", role, effect

    def _starts_with_places(self) -> Iterator[Register]:
        """Guess that a common role moves the agent, and that others with its names address them.

        A climb would not find this, since neither half helps without the other.
        """
        table = self.table
        names = {role: table.name[table.written[role]] for role in table.place_roles}
        counted = table.name[self.rows]
        apart = [r for r in names if np.isin(names[r], counted).mean() < 1 - MIN_SHARED_NAMES]
        untried = [role for role in apart if not role.startswith(">")]
        for _ in range(MAX_MOVERS):
            if not untried:
                return
            words = untried[0].partition(" ")[2]  # Each direction may be a verb, with one reply.
            movers = [role for role in apart if role.partition(" ")[2] == words]
            visited = np.concatenate([names[role] for role in movers])
            alike = [r for r in apart if np.isin(names[r], visited).mean() > MIN_SHARED_NAMES]
            places: dict[str, PlaceEffect] = {r: "address" for r in alike if ">" not in r[1:]}
            yield Register(places=places | dict.fromkeys(movers, "move"))
            untried = [role for role in untried if role not in alike]


class ShownAmounts(Evidence):
    """Replies state these amounts, and a register should have them. The score counts matches."""

    cost_per_role = MATCHES_PER_ROLE

    def score(self, readings: Array) -> float:
        return int(np.count_nonzero(readings == self.amounts))

    def matches(self, register: Register) -> Array:
        found: Array = self.read(register) == self.amounts
        return found


class Condition(Evidence):
    """Steps succeeded or not, and a register should cover their amounts in those that did.

    The score is the log-likelihood that is gained by splitting the steps at the best margin.
    """

    cost_per_role = NATS_PER_ROLE

    def __init__(self, table: EntryTable, rows: Array, *, is_strict: bool = True) -> None:
        super().__init__(table, rows)
        self._starts = np.flatnonzero(np.diff(table.step[rows], prepend=-1))
        self.succeeded = table.label[rows[self._starts]]
        self._is_strict = is_strict
        """If this is set, a step that falls short must fail. A climb cannot start from that."""

    @property
    def fewest(self) -> int:
        """Return the number of successes, or that of failures if it is lower."""
        return int(np.bincount(self.succeeded, minlength=2).min())

    @property
    def entropy(self) -> float:
        return -float(_log_likelihood(np.bincount(self.succeeded, minlength=2)[None])[0])

    def with_rows(self, rows: Array) -> "Condition":
        return Condition(self.table, rows, is_strict=self._is_strict)

    def margins(self, readings: Array) -> Array:
        found: Array = np.minimum.reduceat(readings - self.amounts, self._starts)
        return found

    def steps_short_of(self, register: Register, minimum: int) -> Array:
        steps: Array = self.table.step[self.rows[self.read(register) - self.amounts < minimum]]
        return steps

    def threshold(self, register: Register) -> int:
        return int(_THRESHOLDS[self._gains(self.read(register)).argmax()])

    def score(self, readings: Array) -> float:
        return float(self._gains(readings).max())

    def _gains(self, readings: Array) -> Array:
        bins = self.margins(readings).clip(-MAX_MARGIN, MAX_MARGIN) + MAX_MARGIN
        counts = np.bincount(2 * bins + self.succeeded, minlength=2 * len(_THRESHOLDS))
        counts = counts.reshape(-1, 2)
        short = counts.cumsum(0) - counts
        enough = (total := counts.sum(0)) - short
        if self._is_strict:
            gains = short @ np.log([1 - EXCEPTION_RATE, EXCEPTION_RATE])
        else:
            gains = _log_likelihood(short)
        gains += _log_likelihood(enough) - _log_likelihood(total[None])
        is_ordered = short[:, 1] * enough[:, 0] < enough[:, 1] * short[:, 0]
        found: Array = gains * is_ordered - NATS_PER_ROLE * (_THRESHOLDS != 0)
        return found


def _log_likelihood(counts: Array) -> Array:
    shares = (counts + 1e-9) / (counts.sum(1, keepdims=True) + 1e-9)
    found: Array = (counts * np.log(shares)).sum(1)
    return found


def _changed(register: Register, field: str, role: str, effect: str | None) -> Register:
    changed = getattr(register, field) | {role: effect}
    return register.model_copy(update={field: {r: e for r, e in changed.items() if e}})
