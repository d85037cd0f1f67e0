"""Finds which registers the replies list, and in what order."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript.ledger import Ledger
from maskworld_envs.learned.transcript.registers import Register
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer, Vocabulary
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript.memory.search import (
    MIN_CASES,
)

MIN_LISTED_SHARE = 0.3
"""A heading lists a register if this share of its lists has just the names that it holds."""


class _Match(NamedTuple):
    """A reply listed just the names that a register held, perhaps in another order."""

    heading: str
    said: list[Name]
    held: list[Name]


def with_list_orders(
    vocabulary: Vocabulary, registers: list[Register], episodes: Sequence[TokenEpisode]
) -> list[Register]:
    """Return the registers with their `order`, and with `is_shown` set if replies list them."""
    variants = [r.model_copy(update={"order": o}) for r in registers for o in ("gained", "met")]
    tokenizer = Tokenizer(vocabulary.model_copy(update={"registers": variants}))
    uses, matches = _matches(tokenizer, episodes)
    found = []
    for index, register in enumerate(registers):
        gained, met = matches[2 * index], matches[2 * index + 1]
        counts = Counter(match.heading for match in gained)
        is_listed = any(n >= max(MIN_CASES, MIN_LISTED_SHARE * uses[h]) for h, n in counts.items())
        is_shown = register.is_shown or is_listed or bool(register.goals)
        found.append(
            register.model_copy(update={"order": _best_order(gained, met), "is_shown": is_shown})
        )
    return found


def _matches(
    tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]
) -> tuple[Counter[str], defaultdict[int, list[_Match]]]:
    """Return the number of lists under each heading, and the lists that match each register."""
    uses, matches = Counter[str](), defaultdict[int, list[_Match]](list)
    for episode in episodes:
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
                        matches[index].append(_Match(heading, said, held))
    return uses, matches


def _best_order(gained: list[_Match], met: list[_Match]) -> str | list[Name]:
    """Return the order that most lists have. A fixed one must lead by its number of names."""
    by_gain, by_meeting = (sum(m.said == m.held for m in matches) for matches in (gained, met))
    fixed = _fixed_order([match.said for match in gained])
    by_rank = sum(match.said == sorted(match.said, key=fixed.index) for match in gained)
    if by_rank - len(fixed) > max(by_gain, by_meeting):
        return fixed
    return "met" if by_meeting > by_gain else "gained"


def _fixed_order(lists: list[list[Name]]) -> list[Name]:
    """Rank the names by how many others they usually precede, which is Copeland's method."""
    pairs = Counter(pair for names in lists for pair in itertools.combinations(names, 2))
    wins = Counter(dict.fromkeys(itertools.chain.from_iterable(lists), 0))
    for (first, second), count in pairs.items():
        if count > pairs[second, first]:
            wins.update({first: 1, second: -1})
    return [name for name, _ in wins.most_common()]
