"""Learns a transcript model's registers: what each step writes to the memory of its names.

The logs give three kinds of evidence. Replies state amounts, as an inventory does. Actions fail
when an amount is lacking. And episodes are won once an amount of the opening has been reached.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from maskworld_envs.learned.transcript.registers import Effect, Register
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer, Vocabulary
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.entries import Posting
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.ledger import Ledger
from maskworld_server.backends.transcript.readings import MAX_ROLES
from maskworld_server.learning.transcript.entry_table import EntryTable, Use
from maskworld_server.learning.transcript.implied import (
    hidden_effects,
    usual_entries,
    without_resets,
)
from maskworld_server.learning.transcript.register_search import Condition, Fit, ShownAmounts

MAX_REGISTERS = 8
MAX_ROLES_TRIED = 12
MIN_CASES = 20
NEARLY_ALL = 0.98
MIN_EXPLAINED_SHARE = 0.2
"""A register must match this share of the stated amounts that no echo or constant matches."""
MIN_MERGED_SHARE = 0.9
"""An existing register is preferred to a new one, if it scores this share of what that would."""
MIN_GAIN = 25
MIN_GAIN_SHARE = 0.2
"""A condition must gain this many nats, and this share of the outcomes' entropy."""
MIN_SHARE_TO_REUSE = 0.5
MAX_CONDITIONS = 14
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
    ranked = sorted(
        search.found, key=lambda fit: (not (fit.register.needs or fit.register.goals), -fit.score)
    )
    registers = _with_orders(vocabulary, [fit.register for fit in ranked[:MAX_REGISTERS]], episodes)
    return vocabulary.model_copy(update={"registers": registers})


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
            gain = MIN_MERGED_SHARE * evidence.fit_of(register).score
        minimum = evidence.threshold(register)
        return cls(gain, gain / evidence.entropy, role, register, minimum, replaces)

    @property
    def is_good(self) -> bool:
        return self.gain >= MIN_GAIN and self.share >= MIN_GAIN_SHARE


def _new_option(evidence: Condition, role: str) -> _Option | None:
    rough = Condition(evidence.table, evidence.rows, is_strict=False).search()
    if rough.score < max(MIN_GAIN, MIN_GAIN_SHARE * evidence.entropy):
        return None
    return _Option.of(evidence, role, evidence.climb(rough.register).register, None)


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
            evidence = self._amounts(roles)
            if hidden := hidden_effects(evidence, fit.register):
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
                loss = fit.score + own.score - merged.score
                if own.score > 0 and loss <= (1 - MIN_MERGED_SHARE) * min(fit.score, own.score):
                    shown[index] = merged, [*roles, role]
                    return
        shown.append((own, [role]))

    def explain_outcomes(self, use: Use) -> None:
        """Find necessary conditions of acceptance or of a win, by sequential covering.

        The best condition is taken first, and sets aside the steps that it rules out. New registers
        are searched for only when no existing one has a plain or a strong condition to offer.
        """
        table = self.table
        is_open = np.ones(len(table.actions), bool)
        roles = table.commonest_roles(use)[:MAX_ROLES_TRIED]
        rows_of = {role: table.rows_of([role], use) for role in roles}
        searched: dict[tuple[str, int], _Option | None] = {}
        for _ in range(MAX_CONDITIONS):
            every = {
                r: Condition(table, rows[is_open[table.step[rows]]]) for r, rows in rows_of.items()
            }
            evidence = {role: found for role, found in every.items() if found.fewest >= MIN_CASES}
            reused = (o for role in evidence for o in self._options(evidence[role], role, use))
            options = [option for option in reused if option.is_good]
            if not any(o.minimum == 0 or o.share >= MIN_SHARE_TO_REUSE for o in options):
                for role, found in evidence.items():
                    if (key := (role, len(found.rows))) not in searched:
                        searched[key] = _new_option(found, role)
                    if (option := searched[key]) and option.is_good:
                        options.append(option)
            if not options:
                return
            best = max(options, key=lambda option: option.gain)
            is_open[self._adopt(best, evidence[best.role], use)] = False

    def _options(self, evidence: Condition, role: str, use: Use) -> Iterator[_Option]:
        for index, (_, register) in enumerate(self.found):
            if use == Use.GOAL and role not in register.goals:
                yield _Option.of(evidence, role, evidence.addressed(register), index)
            elif use == Use.NEED and role not in register.needs:
                yield _Option.of(evidence, role, register, index)

    def _adopt(self, option: _Option, evidence: Condition, use: Use) -> Array:
        """Make the option's register a condition, and return the steps that fall short of it."""
        gain, _, role, register, minimum, index = option
        field = "goals" if use == Use.GOAL else "needs"
        register = register.model_copy(update={field: getattr(register, field) | {role: minimum}})
        if index is None:
            self.found.append(Fit(gain, register))
        else:
            self.found[index] = Fit(self.found[index].score + gain, register)
        is_short = evidence.read(register) - evidence.amounts < minimum
        steps: Array = self.table.step[evidence.rows[is_short]]
        return steps

    def _amounts(self, roles: Sequence[str]) -> ShownAmounts:
        return ShownAmounts(self.table, self.table.rows_of(roles, Use.REPLY))

    def _with_hidden_effects(
        self, roles: list[str], register: Register, hidden: list[tuple[str, Name, int]]
    ) -> Fit:
        effects = dict(without_resets(register).effects)
        for key, name, change in hidden:
            effect: Effect = "add" if change > 0 else "subtract"
            source = f"hidden {effect} {len(self.found)}"
            self.tokenizer.vocabulary.implied.setdefault(key, []).append(
                (source, name, abs(change))
            )
            effects[Posting.derived_role(key.partition(" ")[0], source)] = effect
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
