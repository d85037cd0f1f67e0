"""Corrupts a logged action into one that an exploring policy might try in its place."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from maskworld_envs.learned.transcript.history import Action, History
from maskworld_envs.learned.transcript.tokenizer import (
    SLOT,
    Name,
    Template,
    Tokenizer,
)
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript.moves import Move, standings_in

RECENT_STEPS = 3
MOVES_A_KIND = 200
"""With this cap, corruption gives a rare kind of action about as often as a common one."""
UNKNOWN_WORD_RATE = 0.2
_UNUSED_RARE_WORDS = range(10_000, 11_000)


class Corrupter:
    """This corrupts actions, using the templates and names of those that the logs accept."""

    def __init__(self, tokenizer: Tokenizer, accepted: Sequence[Sequence[int]]) -> None:
        self._tokenizer = tokenizer
        self._parsed = list(map(tokenizer.parse, accepted))
        self._names = [name for _, names in self._parsed for name in names]
        self._first_words = Counter(
            (template, slot, name[0])
            for template, names in self._parsed
            for slot, name in enumerate(names)
        )
        self._by_arity: defaultdict[int, list[Template]] = defaultdict(list)
        for template in tokenizer.kinds:
            self._by_arity[template.count(SLOT)].append(template)
        self._moves: defaultdict[int, list[Move]] = defaultdict(list)

    def note_move(self, history: History, accepted: Sequence[int]) -> None:
        """Remember how an accepted action chose its names, to choose them so in other places."""
        action = Action.parse(self._tokenizer, accepted)
        if action.arguments and len(moves := self._moves[action.kind]) < MOVES_A_KIND:
            moves.append(Move.of(self._tokenizer, history, action))

    def fits(self, template: Template, slot: int, name: Name) -> bool:
        """Return whether several accepted actions had a name with this first word in this slot."""
        return self._first_words[template, slot, name[0]] > 1

    def corrupt(
        self, episode: TokenEpisode, history: History, logged: Sequence[int], rng: random.Random
    ) -> list[int]:
        """Corrupt `logged`, usually in just one respect, since such hard negatives teach most."""
        template, names = self._tokenizer.parse(logged)
        ways = {"again": 8, "out of turn": 17, "garbled": 8, "other move": 25, "last": 10}
        if names:
            ways |= {"other kind": 20, "shown name": 30, "any name": 7, "one word": 13}
        amounts = [n for n, token in enumerate(logged) if self._tokenizer.is_amount(token)]
        if amounts:
            ways |= {"other amount": 40, "shorter": 5, "one part less": 15 * (len(amounts) > 2)}
        [way] = rng.choices(list(ways), list(ways.values()))
        if way == "other amount":
            return self._with_other_amount(logged, rng.choice(amounts), rng)
        if way == "shorter":
            return list(logged[: max(amounts[-1] - 1, 0)])
        if way == "one part less":
            start, end = rng.choice(list(itertools.pairwise(amounts[1:])))
            return [*logged[:start], *logged[end:]]
        if way == "again":
            return list(rng.choice(history.events[-RECENT_STEPS:]).action.tokens)
        actions = [step.action for step in episode.steps if step.reply]
        if way == "last":  # A policy will try the winning action too early.
            return list(actions[-1])
        if way == "out of turn":
            return rng.choices(actions, [len(action) ** 2 + 1 for action in actions])[0]
        if way == "garbled":
            return self._garble(logged, rng)
        if way == "other move":
            return next(self.other_moves(history, rng), [])
        if way == "other kind":
            other = rng.choice(self._by_arity.get(len(names)) or [template])
            return self._tokenizer.fill(other, names, logged)

        slot = rng.randrange(len(names))
        name = rng.choice(self._names)
        if way == "shown name":
            shown = dict.fromkeys(n for event in history.events for n in sorted(event.names))
            fitting = [n for n in shown if self.fits(template, slot, n)]
            name = rng.choice(fitting or [name])
        elif way == "one word":
            index = rng.randrange(min(len(name), len(names[slot])))
            word = self._unknown_word(rng) if rng.random() < UNKNOWN_WORD_RATE else name[index]
            name = (*names[slot][:index], word, *names[slot][index + 1 :])
        return self._tokenizer.fill(template, [*names[:slot], name, *names[slot + 1 :]], logged)

    def other_moves(self, history: History, rng: random.Random) -> Iterator[list[int]]:
        """Use the things at hand as logged actions did, most often those with several names."""
        kinds, standings = list(self._moves.values()), standings_in(history)
        weights = [len(own) * len(own[0].slots) ** 2 for own in kinds]
        recent = history.events[-RECENT_STEPS:]
        others = [name for event in recent for name in sorted(event.names)] or self._names
        while kinds:
            [moves] = rng.choices(kinds, weights)
            move = rng.choice(moves)
            names = [rng.choice(found or others) for found in move.candidates(standings)]
            yield self._tokenizer.fill(move.template, names, move.tokens)

    def _with_other_amount(
        self, logged: Sequence[int], index: int, rng: random.Random
    ) -> list[int]:
        """Change an amount, most often by one."""
        first, tokens = self._tokenizer.first_amount, list(logged)
        amount = tokens[index] - first
        other = rng.choice(
            (amount - 1, amount + 1, amount + 1, 2 * amount, rng.randint(1, 9), rng.randint(1, 99))
        )
        tokens[index] = min(first + max(other, 0), self._tokenizer.first_name - 1)
        return tokens

    def _garble(self, logged: Sequence[int], rng: random.Random) -> list[int]:
        """Delete, insert or replace tokens, or make up the whole action."""
        tokenizer, tokens = self._tokenizer, list(logged) if rng.random() < 0.8 else []
        for _ in range(rng.choice((1, 1, 1, 2, 5))):
            index = rng.randint(0, len(tokens))
            any_token = rng.randrange(tokenizer.first_text, tokenizer.size)
            new = rng.choice(([], [], [any_token], [self._unknown_word(rng)]))
            tokens[index : index + rng.choice((0, 1, 1))] = new
        return tokens

    def _unknown_word(self, rng: random.Random) -> int:
        return self._tokenizer.size + rng.choice(_UNUSED_RARE_WORDS)
