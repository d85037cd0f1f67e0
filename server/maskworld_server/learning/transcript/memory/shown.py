"""Finds registers that hold the amounts which replies state."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from maskworld_server.backends.transcript.batches import Array
from maskworld_server.learning.transcript.memory.entry_table import EntryTable, Use
from maskworld_server.learning.transcript.memory.search import MIN_CASES, Fit, ShownAmounts

NEARLY_ALL = 0.98
MIN_EXPLAINED_SHARE = 0.2
"""A register must match this share of the stated amounts that no echo or constant matches."""
MAX_MERGING_LOSS = 0.02
"""Two roles share a register if that loses at most this share of either one's matches."""


class Shown(NamedTuple):
    """This is a register, with the roles in which replies state its numbers."""

    fit: Fit
    roles: list[str]

    def evidence(self, table: EntryTable) -> ShownAmounts:
        return ShownAmounts(table, table.rows_of(self.roles, Use.REPLY))

    def refitted(self, table: EntryTable) -> Self:
        return self._replace(fit=self.evidence(table).climb(self.fit.register))

    def explains_enough(self, table: EntryTable) -> bool:
        evidence = self.evidence(table)
        matches = evidence.matches(self.fit.register)[~_is_echo_or_constant(table, evidence.rows)]
        return bool(matches.sum() > MIN_EXPLAINED_SHARE * len(matches))


def find_shown(table: EntryTable) -> list[Shown]:
    """Give each role with amounts to a register that can hold those too, or else to a new one."""
    found: list[Shown] = []
    for role in table.commonest_roles(Use.REPLY):
        evidence = ShownAmounts(table, table.rows_of([role], Use.REPLY))
        if not role.endswith("#") or not _needs_a_register(evidence, found):
            continue
        score, register = evidence.climb(evidence.search().register)
        own = Shown(Fit(score, register.model_copy(update={"is_shown": True})), [role])
        for index, other in enumerate(found):
            if merged := _merged(table, other, own):
                found[index] = merged
                break
        else:
            found.append(own)
    return found


def _needs_a_register(evidence: ShownAmounts, found: Sequence[Shown]) -> bool:
    hard = np.count_nonzero(~_is_echo_or_constant(evidence.table, evidence.rows))
    if hard < max(MIN_CASES, (1 - NEARLY_ALL) * len(evidence.rows)):
        return False
    return all(evidence.matches(shown.fit.register).mean() < NEARLY_ALL for shown in found)


def _merged(table: EntryTable, earlier: Shown, new: Shown) -> Shown | None:
    if earlier.fit.register.by_name != new.fit.register.by_name or new.fit.score <= 0:
        return None
    refitted = (Shown(one.fit, earlier.roles + new.roles).refitted(table) for one in (earlier, new))
    merged = max(refitted, key=lambda shown: shown.fit.score)
    scores = (earlier.fit.score, new.fit.score)
    return merged if sum(scores) - merged.fit.score <= MAX_MERGING_LOSS * min(scores) else None


def _is_echo_or_constant(table: EntryTable, rows: Array) -> Array:
    """Flag the amounts that the better guess matches: the action's own, or the name's usual."""
    amounts, names = table.amount[rows], table.name[rows].tolist()
    is_echo = amounts == np.array([amount for _, amount in table.actions])[table.step[rows]]
    counts = Counter(zip(names, amounts.tolist(), strict=True))
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    is_usual: Array = amounts == [usual[name] for name in names]
    return max(is_echo, is_usual, key=np.count_nonzero)
