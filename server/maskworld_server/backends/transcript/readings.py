"""Reads the ledger for one action, as a vector of flags for the network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskworld_envs.learned.transcript.entries import Entry, Journal, Posting
from maskworld_envs.learned.transcript.ledger import Balance, Ledger
from maskworld_server.backends.transcript.summary import Flags

MAX_ROLES = 32
_LEVELS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20)
"""The subject's number is given in a thermometer code with these steps."""


class Citation(NamedTuple):
    """This compares an action with the opening's likest sentence about the same name.

    Openings state rules, such as recipes, and an action that alters one is usually refused.
    """

    exists: bool = False
    is_exact: bool = False
    has_other_first_amount: bool = False
    has_other_amounts: bool = False
    has_other_length: bool = False
    has_other_names: bool = False
    has_unrelated_names: bool = False
    """Whether one of its names shares no word with any of the sentence's names."""


class Cover(NamedTuple):
    """This says how one register stands to an action."""

    is_short: bool
    """Whether it holds less than an accepted action of this kind needed."""
    is_overdrawn: bool
    is_sufficient: bool
    is_unwritten: bool
    covers_first: bool
    equals_first: bool
    covers_last: bool
    holds_anything: bool
    met_goal: bool
    meets_goal: bool


def reading_count(registers: int) -> int:
    return len(Citation._fields) + 3 * MAX_ROLES + registers * (len(Cover._fields) + len(_LEVELS))


def read_ledger(ledger: Ledger, posting: Posting) -> Flags:
    """Concatenate the citation, the earlier roles of the action's names, and each register."""
    journal, subject = ledger.journal, posting.subject.name
    roles = np.zeros((3, MAX_ROLES), bool)
    known = ledger.tokenizer.vocabulary.roles
    others = [journal.roles.get(e.name, ()) for e in posting.stated if e.name != subject]
    if posting.stated:
        own = journal.roles.get(subject, ())
        roles[0, : len(known)] = [role in own for role in known]
    if others:
        found = np.array([[role in other for role in known] for other in others], bool)
        roles[1:, : len(known)] = found.any(0), found.all(0)
    flags = np.zeros((len(ledger.balances), len(Cover._fields) + len(_LEVELS)), bool)
    for index, balance in concerned(ledger, posting):
        amount = balance.addressed(posting.entries).read(subject) or 0
        flags[index] = (*cover(ledger, balance, posting), *(amount >= level for level in _LEVELS))
    return np.concatenate((citation(journal, posting), roles.ravel(), flags.ravel()))


def concerned(ledger: Ledger, posting: Posting) -> Iterator[tuple[int, Balance]]:
    """Yield the registers that replies show, or that the action needs or changes, with indices."""
    roles = {entry.role for entry in posting.entries}
    for index, balance in enumerate(ledger.balances):
        register = balance.register
        if register.is_shown or not roles.isdisjoint((*register.needs, *register.effects)):
            yield index, balance


def cover(ledger: Ledger, balance: Balance, posting: Posting) -> Cover:
    entries, first = posting.entries, posting.subject
    before, after = balance.addressed(entries), balance.after(entries)
    last = posting.stated[-1] if posting.stated else first
    margins, held = before.margins(entries, balance.register.needs), before.read(first.name)
    written = (after.read(e.name) or 0 for e in entries if e.role in balance.register.effects)
    return Cover(
        is_short=min(margins, default=0) < 0,
        is_overdrawn=min(written, default=0) < 0,
        is_sufficient=min(margins, default=-1) >= 0,
        is_unwritten=held is None,
        covers_first=(held or 0) >= first.amount,
        equals_first=held == first.amount,
        covers_last=(before.read(last.name) or 0) >= last.amount,
        holds_anything=any(n > 0 for n in after.stocks.get(after.place, {}).values()),
        met_goal=ledger.meets_goal(balance),
        meets_goal=ledger.meets_goal(after),
    )


def citation(journal: Journal, posting: Posting) -> Citation:
    lines = journal.lines.get(posting.subject.name, ())
    return min((_compare(posting.stated, line) for line in lines), key=_misses, default=Citation())


def _compare(stated: Sequence[Entry], line: Sequence[Entry]) -> Citation:
    """Pair each later entry with the sentence's likest one that is left, and compare the pairs."""
    left, pairs = list(line[1:]), []
    for entry in sorted(stated[1:], key=lambda e: all(e.name != other.name for other in line)):
        if left:
            likeness = [
                (entry.name == e.name, _is_related(entry, e), entry.amount == e.amount)
                for e in left
            ]
            pairs.append((entry, left.pop(likeness.index(max(likeness)))))
    differences = (
        stated[0].amount != line[0].amount if stated else False,
        any(ours.amount != theirs.amount for ours, theirs in pairs),
        len(stated) != len(line),
        any(ours.name != theirs.name for ours, theirs in pairs),
        not all(_is_related(*pair) for pair in pairs),
    )
    return Citation(True, not any(differences), *differences)


def _is_related(entry: Entry, other: Entry) -> bool:
    return not set(entry.name).isdisjoint(other.name)


def _misses(found: Citation) -> int:
    return sum(found[2:])
