"""Finds registers whose numbers are necessary conditions of acceptance, or of a win.

This is sequential covering: the best condition is taken first, and sets aside the steps that it
rules out, so that the next one has to explain other failures.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from maskworld_envs.learned.transcript.registers import Register
from maskworld_server.learning.transcript.memory.entry_table import EntryTable, Use
from maskworld_server.learning.transcript.memory.search import MIN_CASES, Condition, Fit

MAX_ROLES_TRIED = 12
"""A new register is searched for only so many roles, since a search is slow."""
MAX_CONDITIONS = 14
MIN_GAIN, MIN_GAIN_SHARE = 25, 0.2
"""A condition must gain this many nats, and this share of the outcomes' entropy."""
STRONG_SHARE = 0.5
NEW_REGISTER_DISCOUNT = 0.9
MAX_UNMET_SHARE, MIN_EXACT_SHARE = 0.01, 0.3
"""An amount is a goal if wins leave it unmet at most this often, and meet it exactly this often."""


class _Option(NamedTuple):
    """An option is a register whose number might be a condition of success for a role."""

    gain: float
    share: float
    """This is the gain's share of the outcomes' entropy."""
    role: str
    register: Register
    minimum: int
    replaces: int | None
    """This is the register's index, or None if it is new."""

    @classmethod
    def of(cls, evidence: Condition, role: str, register: Register, replaces: int | None) -> Self:
        """Score an option. A new register pays for its roles, and has to be clearly better."""
        gain = evidence.score(evidence.read(register))
        if replaces is None:
            gain = NEW_REGISTER_DISCOUNT * evidence.fit_of(register).score
        minimum = evidence.threshold(register)
        return cls(gain, gain / evidence.entropy, role, register, minimum, replaces)

    @property
    def is_good(self) -> bool:
        return self.gain >= MIN_GAIN and self.share >= MIN_GAIN_SHARE

    @property
    def is_convincing(self) -> bool:
        """Whether it is so plain or so strong that no new register need be searched for."""
        return self.minimum == 0 or self.share >= STRONG_SHARE


def add_conditions(table: EntryTable, fits: list[Fit], use: Use) -> None:
    """Give the registers in `fits` their `needs` or `goals`, and append any that are lacking."""
    is_open = np.ones(len(table.actions), bool)
    roles = table.commonest_roles(use)
    if use == Use.GOAL:  # Most roles of an opening are equally common, and amounts matter more.
        roles.sort(key=lambda role: not role.endswith("#"))
    all_rows = {role: table.rows_of([role], use) for role in roles}
    searched: dict[tuple[str, int], _Option | None] = {}
    for _ in range(MAX_CONDITIONS):
        evidence = {
            role: found
            for role, rows in all_rows.items()
            if (found := Condition(table, rows[is_open[table.step[rows]]])).fewest >= MIN_CASES
        }
        reused = (
            o for role in evidence for o in _existing_options(evidence[role], role, fits, use)
        )
        options = [option for option in reused if option.is_good]
        if not any(option.is_convincing for option in options):
            for role, found in itertools.islice(evidence.items(), MAX_ROLES_TRIED):
                if (key := (role, len(found.rows))) not in searched:
                    searched[key] = _new_option(found, role)
                if (option := searched[key]) and option.is_good:
                    options.append(option)
        if not options:
            return
        best = max(options, key=lambda option: option.gain)
        _adopt(best, fits, use)
        is_open[evidence[best.role].steps_short_of(best.register, best.minimum)] = False


def add_tight_goals(table: EntryTable, fits: list[Fit]) -> None:
    """Make a goal of each amount of the opening that wins always reach, and often only just.

    This needs no failures. Logs have few that miss just one part of a goal, but a policy will.
    """
    for role in filter(lambda role: role.endswith("#"), table.commonest_roles(Use.GOAL)):
        evidence = Condition(table, table.rows_of([role], Use.GOAL))
        if evidence.succeeded.sum() < MIN_CASES:
            continue
        for index, (_, register) in enumerate(fits):
            if role in register.goals or role in register.effects:
                continue
            for candidate in (register, *evidence.addressings(register)):
                margins = evidence.margins(evidence.read(candidate))[evidence.succeeded > 0]
                is_necessary = np.mean(margins < 0) <= MAX_UNMET_SHARE
                if is_necessary and np.mean(margins == 0) >= MIN_EXACT_SHARE:
                    _adopt(_Option(MIN_GAIN, 0, role, candidate, 0, index), fits, Use.GOAL)
                    break


def _existing_options(
    evidence: Condition, role: str, fits: Sequence[Fit], use: Use
) -> Iterator[_Option]:
    for index, (_, register) in enumerate(fits):
        if use == Use.GOAL and role not in register.goals:
            yield _Option.of(evidence, role, evidence.addressed(register), index)
        elif use == Use.NEED and role not in register.needs:
            yield _Option.of(evidence, role, register, index)


def _new_option(evidence: Condition, role: str) -> _Option | None:
    rough = Condition(evidence.table, evidence.rows, is_strict=False).search()
    if rough.score < max(MIN_GAIN, MIN_GAIN_SHARE * evidence.entropy):
        return None
    return _Option.of(evidence, role, evidence.climb(rough.register).register, None)


def _adopt(option: _Option, fits: list[Fit], use: Use) -> None:
    gain, _, role, register, minimum, index = option
    field = "goals" if use == Use.GOAL else "needs"
    register = register.model_copy(update={field: getattr(register, field) | {role: minimum}})
    if index is None:
        fits.append(Fit(gain, register))
    else:
        fits[index] = Fit(fits[index].score + gain, register)
