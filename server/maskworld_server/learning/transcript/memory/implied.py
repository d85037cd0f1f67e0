"""Finds the amounts that an action always involves without stating them, such as a fixed recipe."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from maskworld_envs.learned.transcript.entries import Journal, read_entries
from maskworld_envs.learned.transcript.registers import Register
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript.memory.search import ShownAmounts

MIN_USES = 5
MIN_USUAL_SHARE = 0.98
MIN_EXACT_SHARE = 0.8
MIN_LIST_LENGTH = 1.2
MAX_ACTIONS = 100
RIDGE = 0.01

Implied = tuple[str, Name, int]
"""This is a role, a name, and the amount for each unit of the action's own amount."""


def usual_entries(
    tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]
) -> dict[str, list[Implied]]:
    """Return the amounts that replies always state after an action, other than its own.

    They can then be checked against the registers before the reply is written.
    """
    uses, found = Counter[str](), defaultdict[str, Counter[Implied]](Counter)
    for episode in episodes:
        journal = Journal(tokenizer, episode.opening)
        for step in filter(lambda step: step.reply, episode.steps):
            posting = journal.posting(step.action)
            stated = {(entry.name, entry.amount) for entry in posting.stated if entry.is_counted}
            times = posting.subject.amount
            uses[posting.key] += 1
            found[posting.key].update(
                (f"always {entry.role}", entry.name, entry.amount // times)
                for entry in set(read_entries(journal.reply_reader(posting), step.reply))
                if entry.is_counted
                and entry[1:] not in stated
                and times
                and entry.amount % times == 0
                and max(entry.name, default=0) < tokenizer.size
            )
    usual = {
        key: sorted(
            e for e, n in entries.items() if n >= max(MIN_USES, MIN_USUAL_SHARE * uses[key])
        )
        for key, entries in found.items()
    }
    return {key: entries for key, entries in usual.items() if entries}


def hidden_effects(evidence: ShownAmounts, register: Register) -> list[tuple[str, Name, int]]:
    """Explain a register's errors by what actions add or use up unsaid, such as a recipe's parts.

    For each name, the change in the error between two showings is regressed on the actions taken in
    between. If the rounded coefficients are nearly always exact, each is returned with its action's
    key and its name.
    """
    table, rows = evidence.table, evidence.rows
    if register.places or len(rows) - evidence.score(evidence.read(register)) < MIN_USES:
        return []
    keys = [key for key, _ in Counter(k for k, n in table.actions if n).most_common(MAX_ACTIONS)]
    taken = np.zeros((len(table.actions), len(keys)))
    for step, (key, amount) in enumerate(table.actions):
        if key in keys:
            taken[step, keys.index(key)] = amount
    taken = taken.cumsum(0)

    found, exact, total = [], 0, 0
    for name in np.unique(table.name[rows]) if register.by_name else [None]:
        steps, since, changes = _unexplained_changes(evidence, without_resets(register), name)
        between = taken[steps] - taken[since]
        gram = between.T @ between + RIDGE * np.eye(len(keys))
        weights = np.linalg.solve(gram, between.T @ changes).round()
        weights *= np.count_nonzero(between, axis=0) >= MIN_USES
        matters = (changes != 0) | (between @ weights != 0)
        exact += int(np.count_nonzero((between @ weights == changes) & matters))
        total += int(np.count_nonzero(matters))
        target = () if name is None else table.names[name]
        found += [(keys[n], target, int(weights[n])) for n in np.flatnonzero(weights)]
    return found if exact >= max(MIN_USES, MIN_EXACT_SHARE * total) else []


def _unexplained_changes(
    evidence: ShownAmounts, register: Register, name: int | None
) -> tuple[Array, Array, Array]:
    """Return the steps that show a name, the showing before each, and the unexplained change.

    A list that leaves the name out shows that there is none of it.
    """
    table = evidence.table

    def by_step(rows: Array) -> Array:
        rows = rows if name is None else rows[table.name[rows] == name]
        return np.bincount(table.step[rows], table.amount[rows], len(table.actions))

    rows = evidence.rows
    is_list = len(rows) > MIN_LIST_LENGTH * len(np.unique(table.step[rows]))
    showing = rows if is_list or name is None else rows[table.name[rows] == name]
    steps, firsts = np.unique(table.step[showing], return_index=True)
    episodes = table.episode[showing[firsts]]
    written = np.zeros(len(table.actions))
    for role, effect in register.effects.items():
        written += by_step(table.written[role]) * (-1 if effect == "subtract" else 1)
    follows = np.diff(episodes, prepend=-1) == 0
    openings = table.step[np.searchsorted(table.episode, episodes)]
    since, shown = np.where(follows, np.roll(steps, 1), openings), by_step(rows)
    before = np.where(follows, shown[since], written[since])
    return steps, since, shown[steps] - before - (written.cumsum()[steps] - written.cumsum()[since])


def without_resets(register: Register) -> Register:
    """Drop what sets the register after the opening, since that would hide its errors."""
    effects = register.effects.items()
    kept = {role: effect for role, effect in effects if effect != "set" or role.startswith(">")}
    return register.model_copy(update={"effects": kept})
