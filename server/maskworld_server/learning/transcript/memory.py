"""Learns a transcript model's registers: what each step writes to the memory of its names.

The logs give three kinds of evidence. Replies state amounts, as an inventory does. Actions fail
when an amount is lacking. And episodes are won once an amount of the opening has been reached.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from maskworld_envs.learned.transcript.registers import Register
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer, Vocabulary
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.entries import Posting
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.ledger import Ledger
from maskworld_server.backends.transcript.readings import MAX_ROLES
from maskworld_server.learning.transcript.entry_table import EntryTable, Use
from maskworld_server.learning.transcript.implied import (
    Implied,
    hidden_effects,
    usual_entries,
    without_resets,
)
from maskworld_server.learning.transcript.register_search import Condition, Fit, ShownAmounts

HIDDEN = "(hidden)"
"""This marks the role of an amount that no text states."""
MAX_REGISTERS = 8
MAX_ROLES_TRIED = 12
MIN_CASES = 20
NEARLY_ALL = 0.98
MIN_EXPLAINED_SHARE = 0.2
"""A register must match this share of the stated amounts that no echo or constant matches."""
MIN_MERGED_SHARE = 0.9
"""An existing register is preferred to a new one, if it scores this share of what that would."""
MIN_GAIN = 25
MIN_GAIN_SHARE = 0.15
"""A condition must gain this many nats, and this share of the outcomes' entropy."""
MAX_CONDITIONS = 3
MIN_LISTED_SHARE = 0.5


def fit_memory(vocabulary: Vocabulary, episodes: Sequence[TokenEpisode]) -> Vocabulary:
    """Return the vocabulary with its registers, its roles and its implied entries."""
    implied = usual_entries(Tokenizer(vocabulary), episodes)
    search = _Search(vocabulary.model_copy(update={"implied": implied}), episodes)
    search.explain_amounts()
    search.explain_outcomes(Use.NEED)
    search.explain_outcomes(Use.GOAL)

    table = search.table
    uses = np.unique(np.stack((table.role, table.episode))[:, table.writes], axis=1)[0]
    roles = (table.roles[role] for role, _ in Counter(uses.tolist()).most_common())
    vocabulary = search.tokenizer.vocabulary.model_copy(
        update={"roles": [role for role in roles if "*" not in role][:MAX_ROLES]}
    )
    ranked = sorted(search.found, key=lambda fit: (not fit.register.is_shown, -fit.score))
    registers = _with_orders(vocabulary, [fit.register for fit in ranked[:MAX_REGISTERS]], episodes)
    return vocabulary.model_copy(update={"registers": registers})


class _Search:
    """This adds registers one by one, each for evidence that the earlier ones leave unexplained."""

    def __init__(self, vocabulary: Vocabulary, episodes: Sequence[TokenEpisode]) -> None:
        self.tokenizer, self._episodes = Tokenizer(vocabulary), episodes
        self.table = EntryTable(self.tokenizer, episodes)
        self.found: list[Fit] = []

    def explain_amounts(self) -> None:
        """Find registers that hold the amounts which replies state."""
        shown: list[tuple[Fit, list[str]]] = []
        for role in self.table.commonest_roles(Use.REPLY):
            if role.endswith("#") and self._is_unexplained(role, [fit for fit, _ in shown]):
                self._add_role(shown, role)
        for fit, roles in shown:
            evidence, source = self._amounts(roles), f"{HIDDEN} {len(self.found)}"
            if hidden := hidden_effects(evidence, fit.register, source):
                fit = self._with_hidden_effects(roles, fit.register, hidden)
                evidence = self._amounts(roles)
            matches = evidence.read(fit.register) == evidence.amounts
            if (
                matches[~_is_echo_or_constant(self.table, evidence.rows)].mean()
                >= MIN_EXPLAINED_SHARE
            ):
                self.found.append(
                    Fit(fit.score, fit.register.model_copy(update={"is_shown": True}))
                )

    def _is_unexplained(self, role: str, fits: list[Fit]) -> bool:
        evidence = self._amounts([role])
        hard = int(np.count_nonzero(~_is_echo_or_constant(self.table, evidence.rows)))
        return hard >= max(MIN_CASES, (1 - NEARLY_ALL) * len(evidence.rows)) and all(
            (evidence.read(fit.register) == evidence.amounts).mean() < NEARLY_ALL for fit in fits
        )

    def _add_role(self, shown: list[tuple[Fit, list[str]]], role: str) -> None:
        """Give the role to a register that can hold its amounts too, or else to a new one."""
        evidence = self._amounts([role])
        own = evidence.climb(evidence.search().register)
        for index, (fit, roles) in enumerate(shown):
            if fit.register.by_name == own.register.by_name:
                merged = self._amounts([*roles, role]).climb(fit.register)
                if merged.score - fit.score >= MIN_MERGED_SHARE * own.score > 0:
                    shown[index] = merged, [*roles, role]
                    return
        shown.append((own, [role]))

    def explain_outcomes(self, use: Use) -> None:
        """Find necessary conditions of acceptance or of a win, by sequential covering.

        Each condition sets aside the steps that it rules out. Existing registers are tried first.
        """
        table = self.table
        is_open = np.ones(len(table.actions), bool)
        roles = [r for r in table.commonest_roles(use) if HIDDEN not in r][:MAX_ROLES_TRIED]
        for may_search, role in itertools.product((False, True), roles):
            for _ in range(MAX_CONDITIONS):
                rows = table.rows_of([role], use)
                evidence = Condition(table, rows := rows[is_open[table.step[rows]]])
                if np.bincount(evidence.succeeded, minlength=2).min() < MIN_CASES:
                    break
                if not (register := self._add_condition(evidence, role, use, may_search)):
                    break
                minimum = (register.goals if use == Use.GOAL else register.needs)[role]
                is_short = evidence.read(register) - evidence.amounts < minimum
                is_open[table.step[rows[is_short]]] = False

    def _add_condition(
        self, evidence: Condition, role: str, use: Use, may_search: bool
    ) -> Register | None:
        """Make the best register's number a condition for this role, if it explains enough."""
        field = "goals" if use == Use.GOAL else "needs"
        bar = max(MIN_GAIN, MIN_GAIN_SHARE * evidence.entropy)
        fits = self.found
        if use == Use.GOAL:
            fits = [Fit(fit.score, evidence.addressed(fit.register)) for fit in fits]
        options = [
            (evidence.score(evidence.read(fit.register)), index, fit)
            for index, fit in enumerate(fits)
            if role not in getattr(fit.register, field)
        ]
        score, index, earlier = max(options, default=(0.0, 0, None))
        if score < bar and may_search:
            rough = Condition(evidence.table, evidence.rows, is_strict=False).search()
            if rough.score >= bar:
                score, register = evidence.climb(rough.register)
                index, earlier = len(self.found), Fit(0, register)
        if score < bar or earlier is None:
            return None
        minimums = getattr(earlier.register, field) | {role: evidence.threshold(earlier.register)}
        register = earlier.register.model_copy(update={field: minimums})
        self.found[index : index + 1] = [Fit(earlier.score + score, register)]
        return register

    def _amounts(self, roles: Sequence[str]) -> ShownAmounts:
        return ShownAmounts(self.table, self.table.rows_of(roles, Use.REPLY))

    def _with_hidden_effects(
        self, roles: list[str], register: Register, hidden: list[tuple[str, Implied]]
    ) -> Fit:
        effects = dict(without_resets(register).effects)
        for key, entry in hidden:
            self.tokenizer.vocabulary.implied.setdefault(key, []).append(entry)
            effects[Posting.derived_role(key.partition(" ")[0], entry[0])] = "add"
        self.table = EntryTable(self.tokenizer, self._episodes)
        return self._amounts(roles).climb(register.model_copy(update={"effects": effects}))


def _is_echo_or_constant(table: EntryTable, rows: Array) -> Array:
    """Flag the amounts that the better guess matches: the action's own, or the name's usual."""
    amounts, names = table.amount[rows], table.name[rows].tolist()
    is_echo = amounts == np.array([amount for _, amount in table.actions])[table.step[rows]]
    counts = Counter(zip(names, amounts.tolist(), strict=True))
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    is_usual: Array = amounts == [usual[name] for name in names]
    return max(is_echo, is_usual, key=np.count_nonzero)


def _with_orders(
    vocabulary: Vocabulary, registers: list[Register], episodes: Sequence[TokenEpisode]
) -> list[Register]:
    """Find which registers the replies list, and in what order."""
    variants = [r.model_copy(update={"order": o}) for r in registers for o in ("gained", "met")]
    tokenizer = Tokenizer(vocabulary.model_copy(update={"registers": variants}))
    uses = Counter[str]()
    lists: defaultdict[int, list[tuple[str, list[Name], list[Name]]]] = defaultdict(list)
    for episode in episodes if registers else ():
        ledger = Ledger(tokenizer, episode.opening)
        for step in filter(lambda step: step.reply, episode.steps):
            posting = ledger.journal.posting(step.action)
            ledger.post(posting, step.reply)
            stated = {entry.name for entry in posting.stated}
            for heading, names in ledger.journal.lists(posting, step.reply).items():
                uses[heading] += not stated.issuperset(names)
                for index, balance in enumerate(ledger.balances):
                    said = [name for name in names if name not in stated and name != balance.place]
                    if said and set(said) == set(held := balance.held()):
                        lists[index].append((heading, said, held))

    found = []
    for index, register in enumerate(registers):
        gained, met = lists[2 * index], lists[2 * index + 1]
        counts = Counter(heading for heading, _, _ in gained)
        is_listed = any(n >= max(MIN_CASES, MIN_LISTED_SHARE * uses[h]) for h, n in counts.items())
        fixed = _fixed_order([said for _, said, _ in gained])
        orders = [
            (sum(said == held for _, said, held in gained), "gained"),
            (sum(said == held for _, said, held in met), "met"),
            (
                sum(said == sorted(said, key=fixed.index) for _, said, _ in gained) - len(fixed),
                fixed,
            ),
        ]
        order = max(orders, key=lambda pair: pair[0])[1]
        is_shown = register.is_shown or is_listed or bool(register.goals)
        found.append(register.model_copy(update={"order": order, "is_shown": is_shown}))
    return found


def _fixed_order(lists: list[list[Name]]) -> list[Name]:
    """Rank the names by how many others they usually precede, which is Copeland's method."""
    pairs = Counter(pair for names in lists for pair in itertools.combinations(names, 2))
    wins = Counter(dict.fromkeys(itertools.chain.from_iterable(lists), 0))
    for (first, second), count in pairs.items():
        if count > pairs[second, first]:
            wins.update({first: 1, second: -1})
    return [name for name, _ in wins.most_common()]
