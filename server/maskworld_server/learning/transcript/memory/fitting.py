"""Fits the registers, first to the amounts that replies state and then to the steps' outcomes."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from maskworld_envs.learned.transcript.entries import Posting
from maskworld_envs.learned.transcript.registers import Effect, Register
from maskworld_envs.learned.transcript.tokenizer import Tokenizer, Vocabulary
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.readings import MAX_ROLES
from maskworld_server.learning.transcript.memory.conditions import add_conditions, add_tight_goals
from maskworld_server.learning.transcript.memory.entry_table import EntryTable, Use
from maskworld_server.learning.transcript.memory.implied import (
    hidden_effects,
    usual_entries,
    without_resets,
)
from maskworld_server.learning.transcript.memory.lists import with_list_orders
from maskworld_server.learning.transcript.memory.search import Fit
from maskworld_server.learning.transcript.memory.shown import Shown, find_shown

MAX_REGISTERS = 8
MIN_ECHO_SHARE, MIN_CORRECTIONS = 0.8, 2
"""A reply corrects an action's amount if it mostly repeats that, but not always."""


def fit_memory(vocabulary: Vocabulary, episodes: Sequence[TokenEpisode]) -> Vocabulary:
    """Return the vocabulary with its registers, its roles and its implied entries."""
    implied = usual_entries(Tokenizer(vocabulary), episodes)
    vocabulary = vocabulary.model_copy(update={"implied": implied})
    table = EntryTable(Tokenizer(vocabulary), episodes)
    shown = find_shown(table)
    if any(changed := [_imply_hidden_effects(table, found, vocabulary) for found in shown]):
        table = EntryTable(Tokenizer(vocabulary), episodes)
        shown = [
            new.refitted(table) if new else old for old, new in zip(shown, changed, strict=True)
        ]

    fits = [found.fit for found in shown if found.explains_enough(table)]
    fits = [fit._replace(register=_trusting_replies(table, fit.register)) for fit in fits]
    for use in (Use.NEED, Use.GOAL):
        add_conditions(table, fits, use)
    add_tight_goals(table, fits)
    fits.sort(key=lambda fit: (not (fit.register.needs or fit.register.goals), -fit.score))
    registers = with_list_orders(
        vocabulary, [fit.register for fit in fits[:MAX_REGISTERS]], episodes
    )
    return vocabulary.model_copy(update={"roles": _widest_roles(table), "registers": registers})


def _imply_hidden_effects(table: EntryTable, shown: Shown, vocabulary: Vocabulary) -> Shown | None:
    """Add what actions do to a register unsaid to `vocabulary.implied`, and make it an effect."""
    register = shown.fit.register
    if not (hidden := hidden_effects(shown.evidence(table), register)):
        return None
    effects = dict(without_resets(register).effects)
    for key, name, change in hidden:
        effect: Effect = "add" if change > 0 else "subtract"
        source = f"{effect} {shown.roles[0]}"
        vocabulary.implied.setdefault(key, []).append((source, name, abs(change)))
        effects[Posting.derived_role(key.partition(" ")[0], source)] = effect
    return Shown(Fit(0, register.model_copy(update={"effects": effects})), shown.roles)


def _trusting_replies(table: EntryTable, register: Register) -> Register:
    """Let a reply's amount write in place of the action's, where replies sometimes correct that.

    Otherwise a policy could ask for 4 of a thing, be told that it got 1, and still spend 4.
    """

    def amounts(role: str) -> dict[tuple[int, int], int]:
        rows = table.written[role]
        keys = zip(table.step[rows].tolist(), table.name[rows].tolist(), strict=True)
        return dict(zip(keys, table.amount[rows].tolist(), strict=True))

    effects = dict(register.effects)
    for role, reply in itertools.product(register.effects, table.roles):
        if role in effects and reply.startswith(role.partition(":")[0] + ">") and reply[-1] == "#":
            asked, told = amounts(role), amounts(reply)
            same = [told[key] == amount for key, amount in asked.items() if key in told]
            if sum(same) >= MIN_ECHO_SHARE * len(asked) and same.count(False) >= MIN_CORRECTIONS:
                effects[reply] = effects.pop(role)
    return register.model_copy(update={"effects": effects})


def _widest_roles(table: EntryTable) -> list[str]:
    """Return the roles of the text that occur in the most episodes."""
    stated = {role: rows for role, rows in table.written.items() if "*" not in role and len(rows)}
    episodes = Counter({role: len(np.unique(table.episode[rows])) for role, rows in stated.items()})
    return [role for role, _ in episodes.most_common(MAX_ROLES)]
