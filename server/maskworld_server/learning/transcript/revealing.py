"""Finds the kinds of action whose replies really vary, and so can only be guessed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript.ledger import HINT_COLUMNS, Hints, Ledger
from maskworld_envs.learned.transcript.tokenizer import REPLY, Tokenizer
from maskworld_server.backends.transcript.episodes import TokenEpisode, TokenStep

MIN_NAME_SHARE = 0.1
"""A kind is revealing if this share of its replies shows a name that could not be foreseen."""
MIN_AMOUNT_SHARE = 0.5
"""The bar for amounts is higher, since one may be determined although no register has it."""
MIN_USUAL_SHARE = 0.9
"""What this share of an action's replies shows, in all episodes, can be foreseen."""


class _Step(NamedTuple):
    key: tuple[int, bool]
    action: tuple[int, ...]
    shown: set[Hashable]
    new_names: set[Hashable]
    new_amounts: set[Hashable]


def find_revealing(
    tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]
) -> list[tuple[int, bool]]:
    """Return the pairs of a kind, and whether the action is new, whose replies often vary."""
    steps = [step for episode in episodes for step in _steps(tokenizer, episode)]
    uses = Counter(step.action for step in steps)
    shown = defaultdict[tuple[int, ...], Counter[Hashable]](Counter)
    for step in steps:
        shown[step.action].update(step.shown)

    def varies(step: _Step, things: set[Hashable]) -> bool:
        usual = max(MIN_USUAL_SHARE * uses[step.action], 2)
        return any(shown[step.action][thing] < usual for thing in things)

    counts = Counter(step.key for step in steps)
    names = Counter(step.key for step in steps if varies(step, step.new_names))
    amounts = Counter(step.key for step in steps if varies(step, step.new_amounts))
    return sorted(
        key
        for key, count in counts.items()
        if names[key] > MIN_NAME_SHARE * count or amounts[key] > MIN_AMOUNT_SHARE * count
    )


def _steps(tokenizer: Tokenizer, episode: TokenEpisode) -> Iterator[_Step]:
    ledger = Ledger(tokenizer, episode.opening)
    known, taken = set(tokenizer.parse(episode.opening)[1]), set[tuple[int, ...]]()
    for step in filter(lambda step: step.reply, episode.steps):
        action = tuple(step.action)
        known.update(tokenizer.parse(action)[1])
        names = set(tokenizer.parse(step.reply)[1])
        amounts = set(filter(tokenizer.is_amount, step.reply))
        foreseen = _post(ledger, step) if tokenizer.vocabulary.amounts else set()
        # A rare word's id means another word in each episode, so it is never usual.
        shown: set[Hashable] = {*amounts, *(name for name in names if max(name) < tokenizer.size)}
        key = (tokenizer.kind_of(action), action not in taken)
        yield _Step(key, action, shown, {*(names - known)}, {*(amounts - foreseen)})
        known |= names
        taken.add(action)


def _post(ledger: Ledger, step: TokenStep) -> set[int]:
    """Write a step to the ledger. Return the tokens that the action or the ledger suggested."""
    posting, first_amount = ledger.journal.posting(step.action), ledger.tokenizer.first_amount
    foreseen = {*step.action, *(first_amount + entry.amount for entry in posting.derived)}
    if any(ledger.tokenizer.is_amount(token) for token in set(step.reply) - foreseen):
        hints = Hints(ledger, posting)
        for token in (REPLY, *step.reply):
            columns = hints.feed(token)
            foreseen.update(columns[0::HINT_COLUMNS], columns[1::HINT_COLUMNS])
    ledger.post(posting, step.reply)
    return foreseen
