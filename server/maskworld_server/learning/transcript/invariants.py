"""Checks a model in free play against invariants mined from logs, with no simulator needed.

An invariant is a condition with nearly always the same result. "A name that was last the first
argument of kind A is in the reply to kind B" says that a taken thing is carried. "The first
argument of kind A was never shown" marks a refusal.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript.history import NEVER, OPENING, Action, History
from maskworld_envs.learned.transcript.tokenizer import (
    OTHER_KIND,
    REPLY,
    Name,
    Template,
    Tokenizer,
)
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.learning.transcript.moves import Move, standings_in
from maskworld_server.learning.transcript.playthrough import Playthrough

MAX_MINED_STEPS = 15_000
MIN_SUPPORT = 20
MIN_SHARE = 0.97
REPEAT_RATE = 0.15
UNSHOWN_NAME_RATE = 0.15


class Verdict(NamedTuple):
    """This is the result of checking one step. A field is None if no invariant applies."""

    consistent: bool | None
    """Whether the reply mentions or omits each name as the invariants expect."""
    false_success: bool | None
    """Whether the model accepted an action that the invariants say must be refused."""


class Invariants:
    """This mines invariants from logs, and chooses and checks the steps of free play."""

    def __init__(self, tokenizer: Tokenizer, traces: Sequence[Trace]) -> None:
        self._tokenizer = tokenizer
        self._moves: defaultdict[int, list[Move]] = defaultdict(list)
        self._names: defaultdict[tuple[Template, int], list[Name]] = defaultdict(list)
        self._refused: defaultdict[Hashable, Counter[bool]] = defaultdict(Counter)
        self._mentioned: defaultdict[Hashable, Counter[bool]] = defaultdict(Counter)
        for trace in sample_of(traces, MAX_MINED_STEPS):
            self._mine(trace)

    def start(self, trace: Trace) -> Playthrough:
        return Playthrough(self._tokenizer, opening_of(trace.observation, trace.instruction))

    def choose(self, play: Playthrough, rng: random.Random) -> str | None:
        """Choose an action as the logged policy might, on names that this episode has shown.

        Some are meant to fail: the last action again, or one on a name that was never shown.
        """
        last = play.history.events[-1].action
        if last is not OPENING and rng.random() < REPEAT_RATE:
            return self._tokenizer.decode(last.tokens, play.rare)
        if not (moves := self._moves.get(last.kind) or self._moves.get(OPENING.kind)):
            return None
        move, names = rng.choice(moves), []
        for slot, shown in enumerate(move.candidates(standings_in(play.history))):
            logged = self._names[move.template, slot]
            if shown and not (logged and rng.random() < UNSHOWN_NAME_RATE / len(move.slots)):
                names.append(rng.choice(shown))
            else:
                names.append(rng.choice(logged or [(REPLY,)]))
        tokens = self._tokenizer.fill(move.template, names, move.tokens)
        return self._tokenizer.decode(tokens, play.rare)

    def step(self, play: Playthrough, text: str, reply: str, *, accepted: bool) -> Verdict:
        """Check a step against the invariants, and add it to `play` if it was accepted."""
        action = play.parse(text)
        accepted = accepted and not self._tokenizer.refuses(text, reply)
        must_fail = any(
            _certain(self._refused.get(c)) for c in _action_conditions(play.history, action)
        )
        kept = []
        if accepted:
            shown = play.names_in(reply)
            for name, condition in _name_conditions(play.history, action):
                if (expected := _certain(self._mentioned.get(condition))) is not None:
                    kept.append(expected == (name in shown))
            play.add(action, reply)
        return Verdict(all(kept) if kept else None, accepted if must_fail else None)

    def _mine(self, trace: Trace) -> None:
        play, tokenizer = self.start(trace), self._tokenizer
        for step in trace.steps:
            action = play.parse(step.action)
            refused = step.valid is False or tokenizer.refuses(step.action, step.observation)
            if action.kind != OTHER_KIND:
                for condition in _action_conditions(play.history, action):
                    self._refused[condition][refused] += 1
            if refused:
                continue
            if action.kind != OTHER_KIND:
                shown, move = (
                    play.names_in(step.observation),
                    Move.of(tokenizer, play.history, action),
                )
                for name, condition in _name_conditions(play.history, action):
                    self._mentioned[condition][name in shown] += 1
                self._moves[play.history.events[-1].action.kind].append(move)
                for slot, name in enumerate(action.arguments):
                    if max(name) < tokenizer.size:
                        self._names[move.template, slot].append(name)
            play.add(action, step.observation)


def _action_conditions(history: History, action: Action) -> Iterator[Hashable]:
    """Yield the facts about an action that might predict its refusal."""
    for slot, name in enumerate(action.arguments):
        yield action.kind, slot, history.mentions.get(name, NEVER).status
    if action == history.events[-1].action:
        yield action.kind, "again"


def _name_conditions(history: History, action: Action) -> Iterator[tuple[Name, Hashable]]:
    """Yield the names that the reply might mention, each with the facts that could predict it.

    They are the names in steps that share an argument with the action. If it has no argument, they
    are the arguments of all earlier actions.
    """
    events, arguments = history.events, set(action.arguments)
    related = [e for e in events if not arguments.isdisjoint(e.action.arguments)]
    if arguments:
        names = {name for event in related for name in event.names} - arguments
    else:
        names = {name for event in events for name in event.action.arguments}
    for name in names:
        mention = history.mentions[name]
        is_related = not arguments.isdisjoint(events[mention.step].action.arguments)
        last_kind = related[-1].action.kind if related else None
        yield name, (action.kind, mention.status, is_related, last_kind)


def _certain(results: Counter[bool] | None) -> bool | None:
    """Return the result that nearly always occurred, or None if there is too little evidence."""
    if not results or results.total() < MIN_SUPPORT:
        return None
    [(result, count)] = results.most_common(1)
    return result if count >= MIN_SHARE * results.total() else None
