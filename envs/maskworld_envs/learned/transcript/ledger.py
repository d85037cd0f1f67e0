"""The model's memory: the numbers that its registers hold for each name, as an episode goes on.

As in a recurrent entity network, each step writes to the memory of the names that it mentions, and
what it writes is learned. The sums are exact integers, so they hold however long the episode is.
The network reads them as input, and is free to ignore them.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.entries import Entry, Journal, Posting, read_entries
from maskworld_envs.learned.transcript.registers import Register
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer

SUGGESTIONS = 3
"""A shown register suggests this many tokens: two amounts, and the next word of a list."""
HINT_FLAGS = 5
HINT_COLUMNS = SUGGESTIONS + 1


class Balance(NamedTuple):
    """A balance is what one register holds at one moment. It is never mutated."""

    register: Register
    stocks: dict[Name, dict[Name, int]]
    """The numbers are keyed by place, and then by name."""
    location: Name = ()
    place: Name = ()
    """This is the place that the current step addresses, or else the location."""

    def next_step(self) -> Self:
        return self if self.place == self.location else self._replace(place=self.location)

    def addressed(self, entries: Sequence[Entry]) -> Self:
        """Return the balance as seen from the place that the entries name, if they name one."""
        places, location, place = self.register.places, self.location, None
        for role, name, _ in entries if places else ():
            if role in places:
                location, place = name if places[role] == "move" else location, name
        return self if place is None else self._replace(location=location, place=place)

    def after(self, entries: Sequence[Entry]) -> Self:
        register, balance = self.register, self.addressed(entries)
        if not (writes := [entry for entry in entries if entry.role in register.effects]):
            return balance
        stock = dict(self.stocks.get(balance.place, ()))
        for role, name, amount in writes:
            key, effect = name if register.by_name else (), register.effects[role]
            if (held := stock.get(key, 0)) <= 0 and register.order == "gained":
                stock.pop(key, None)
            stock[key] = {"add": held + amount, "subtract": held - amount, "set": amount}[effect]
        return balance._replace(stocks=self.stocks | {balance.place: stock})

    def read(self, name: Name) -> int | None:
        """Return a name's number at the current place, or None if nothing has written it."""
        stock = self.stocks.get(self.place)
        return stock.get(name if self.register.by_name else ()) if stock else None

    def margins(self, entries: Sequence[Entry], minimums: dict[str, int]) -> list[int]:
        """Return what each entry with a role in `minimums` leaves to spare, or lacks."""
        return [
            (self.read(name) or 0) - amount - minimums[role]
            for role, name, amount in entries
            if role in minimums
        ]

    def held(self) -> list[Name]:
        """Return the names with a positive number at the current place, as replies list them."""
        order, stock = self.register.order, self.stocks.get(self.place, {})
        names = [name for name, amount in stock.items() if amount > 0 and name]
        if isinstance(order, list):
            names.sort(key=lambda name: order.index(name) if name in order else len(order))
        return names


class Ledger:
    """A ledger is an episode's journal, and the balance of each register."""

    def __init__(self, tokenizer: Tokenizer, opening: Sequence[int]) -> None:
        self.tokenizer, self.journal = tokenizer, Journal(tokenizer, opening)
        self.balances = [Balance(register, {}) for register in tokenizer.vocabulary.registers]
        for sentence in self.journal.opening:
            self.balances = [balance.after(sentence).next_step() for balance in self.balances]
        goals = {role for register in tokenizer.vocabulary.registers for role in register.goals}
        self._goals = [s for s in self.journal.opening if any(e.role in goals for e in s)]

    def copy(self) -> Self:
        other = copy.copy(self)
        other.journal = self.journal.copy()
        return other

    def post(self, posting: Posting, reply: Sequence[int]) -> None:
        """Write an accepted step."""
        entries = read_entries(self.journal.reply_reader(posting), reply)
        self.journal.record(posting.stated + entries)
        balances = []
        for before in self.balances:
            balance, register = before.after(posting.entries), before.register
            for entry in entries:
                if entry.role in register.effects or entry.role in register.places:
                    balance = balance.after([entry])
            balances.append(balance.next_step())
        self.balances = balances

    def meets_goal(self, balance: Balance) -> bool:
        """Return whether the balance covers the amounts that the opening asks for, if any."""
        return min(self.goal_margins(balance), default=-1) >= 0

    def goal_margins(self, balance: Balance) -> list[int]:
        """Return what the balance has to spare, or lacks, of each amount that the opening asks."""
        if not (goals := balance.register.goals):
            return []
        start = balance.next_step()
        return [m for goal in self._goals for m in start.addressed(goal).margins(goal, goals)]


class Hints:
    """This follows a reply as it is written, and says what the shown registers would put next."""

    def __init__(self, ledger: Ledger, posting: Posting) -> None:
        self._ledger, self._reader = ledger, ledger.journal.reply_reader(posting)
        self._balances = [b.after(posting.entries) for b in ledger.balances if b.register.is_shown]
        self._listed: frozenset[tuple[str, Name]] = frozenset()

    def copy(self) -> Self:
        other = copy.copy(self)
        other._reader = copy.copy(self._reader)
        return other

    def feed(self, token: int) -> list[int]:
        """Read a token. Return `HINT_COLUMNS` numbers for each shown register."""
        heading = self._reader.heading
        if entry := self._reader.feed(token):
            self._listed |= {(heading, entry.name)}
            self._balances = [balance.after([entry]) for balance in self._balances]
        return [column for balance in self._balances for column in self._columns(balance)]

    def _columns(self, balance: Balance) -> tuple[int, int, int, int]:
        """Suggest the subject's amount, the next unlisted name's amount, and its next word."""
        reader, begun = self._reader, self._reader.name
        heading, pending = reader.heading, reader.pending
        unlisted = [name for name in balance.held() if (heading, name) not in self._listed]
        following = next((name for name in unlisted if name[: len(begun)] == begun), ())
        word = following[len(begun)] if len(following) > len(begun) else 0
        amount = balance.read(begun or reader.subject) or 0
        flags = (
            len(unlisted) > 0,
            len(unlisted) > 1,
            word > 0,
            amount > 0,
            self._ledger.meets_goal(balance.after([pending]) if pending else balance),
        )
        next_amount = self._token(balance.read(following) or 0) if following else 0
        return self._token(amount), next_amount, word, sum(f << n for n, f in enumerate(flags))

    def _token(self, amount: int) -> int:
        """Return an amount's token, or 0 if it has none."""
        tokenizer = self._ledger.tokenizer
        return tokenizer.first_amount + amount if 0 <= amount < tokenizer.vocabulary.amounts else 0
