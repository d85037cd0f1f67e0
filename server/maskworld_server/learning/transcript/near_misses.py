"""Makes refused actions to train on: logs hold few of the near misses that a policy will try.

This is positive-unlabelled learning. Logged actions are corrupted at random. A fact about an
action, such as "its first name was never shown", marks a refusal if it is common among the
corrupted actions, rare among accepted ones, and the logs do not speak against it.
"""

import itertools
import random
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript.history import NEVER, Action
from maskworld_envs.learned.transcript.ledger import Ledger
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.features import Transcript
from maskworld_server.backends.transcript.readings import citation, concerned, cover
from maskworld_server.learning.transcript.corruption import Corrupter

MAX_SLOTS = 3
MIN_EXPECTED = 10
"""A fact is judged only if chance alone would put it in this many accepted actions."""
MAX_NEW_TEMPLATE_SHARE = 0.01
MAX_TRIES = 4
MISFIT_TRIES = 6
LOOK_AHEAD = 2
PREMATURE_REPEATS = 3
"""Few logged actions can be taken too early, so each of them counts this many times."""


class Fact(NamedTuple):
    """A fact is the answer to one question about an action of `kind`, or about one of its slots."""

    kind: int
    question: str
    slot: int = 0
    answer: Hashable = None


class Evidence(NamedTuple):
    """A fact must meet these thresholds to mark a refusal."""

    max_accepted_ratio: float
    """This bounds its frequency in accepted actions, divided by its frequency in corrupted ones."""
    min_refusals: int
    min_refused_share: float
    """At least this share of the logged actions that have the fact must have been refused."""


NEVER_ACCEPTED = Evidence(0.08, 0, 0.7)
OFTEN_REFUSED = Evidence(0.3, 3, 0.4)
"""These are lenient, because the logged policy mostly tried an action when it would work."""
_NEARLY_ALWAYS_REFUSED = (
    OFTEN_REFUSED._replace(min_refused_share=0.85),
    NEVER_ACCEPTED._replace(min_refusals=OFTEN_REFUSED.min_refusals),
)
_EVIDENCE = {
    **dict.fromkeys(("since", "latest", "state"), (OFTEN_REFUSED,)),
    **dict.fromkeys(("stale", "described"), _NEARLY_ALWAYS_REFUSED),
}
"""Order and description may reflect only a logged habit, so these need logged refusals."""
_ABOUT_WORDS = {"word", "fits", "odd", "surprise", "described"}


class NearMisses:
    """This mines the facts that mark a refusal, and draws corrupted actions that have one."""

    def __init__(self, tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]) -> None:
        self._tokenizer = tokenizer
        accepted = [step.action for episode in episodes for step in episode.steps if step.reply]
        self._corrupter = Corrupter(tokenizer, accepted)
        self._templates = Counter(tokenizer.parse(action)[0] for action in accepted)
        seen_once = sum(count == 1 for count in self._templates.values())
        # By the Good-Turing estimate, `seen_once / len(accepted)` is the chance that a valid action
        # has an unseen template. If that is small, an unseen template is invalid.
        self._has_fixed_grammar = seen_once < MAX_NEW_TEMPLATE_SHARE * len(accepted)
        self._accepted, self._refused = Counter[Fact](), Counter[Fact]()
        self._corrupted = Counter[Fact]()
        self.refusing_facts: set[Fact] = set()
        self.learn_from(episodes)

    def draw(
        self,
        episode: TokenEpisode,
        transcript: Transcript,
        logged: Sequence[int],
        rng: random.Random,
    ) -> list[int] | None:
        """Return an action that would be refused in place of `logged`, or None if none is found."""
        for _ in range(MAX_TRIES if self._tokenizer.vocabulary.can_refuse else 0):
            tokens = self._corrupter.corrupt(episode, transcript.history, logged, rng)
            if self._tokenizer.parse(tokens)[0] not in self._templates:
                if self._has_fixed_grammar:
                    return tokens
            elif self._faults(transcript, tokens):
                return tokens
        return None

    def misfits(self, transcript: Transcript, rng: random.Random) -> Iterator[list[int]]:
        """Try for actions whose only fault is their words, such as heating with a cabinet.

        Most corruptions have several faults, and so do not teach that this one is enough. An odd
        pair of names is harder to come by than an odd name, so it gets more tries.
        """
        moves = self._corrupter.other_moves(transcript.history, rng)
        for attempt, tokens in enumerate(itertools.islice(moves, MISFIT_TRIES)):
            _, kind, names = Action.parse(self._tokenizer, tokens)
            if attempt and not transcript.surprise(kind, names):
                continue
            faults = self._faults(transcript, tokens)
            if faults & {"odd", "surprise"} and faults <= _ABOUT_WORDS:
                yield tokens

    def premature(self, episode: TokenEpisode, transcript: Transcript) -> Iterator[list[int]]:
        """Yield the logged actions after this one that fail now only for what a reply has said.

        One is putting a mug into a cabinet that "is closed". A policy will try to skip the step
        between, and random corruption seldom finds an action with this fault alone.
        """
        accepted = [step.action for step in episode.steps if step.reply]
        for tokens in accepted[len(transcript.views) :][:LOOK_AHEAD]:
            _, kind, names = Action.parse(self._tokenizer, tokens)
            # Most actions pass this first test, which costs far less than the second.
            if self.refusing_facts.isdisjoint(_descriptions(transcript, kind, names)):
                continue
            if self._faults(transcript, tokens) == {"described"}:
                yield from [tokens] * PREMATURE_REPEATS

    def learn_from(self, episodes: Sequence[TokenEpisode]) -> None:
        """Count the facts of these episodes too, and judge all facts anew."""
        rng = random.Random(0)
        accepted, refused, corrupted = self._accepted, self._refused, self._corrupted
        for episode in episodes if self._tokenizer.vocabulary.can_refuse else ():
            transcript = episode.begin(self._tokenizer)
            for action, reply, _ in episode.steps:
                (accepted if reply else refused).update(self._facts(transcript, action))
                if reply:
                    self._templates[self._tokenizer.parse(action)[0]] += 1
                    self._corrupter.note_move(transcript.history, action)
                    changed = self._corrupter.corrupt(episode, transcript.history, action, rng)
                    corrupted.update(self._facts(transcript, changed))
                    transcript.append(action, reply)

        def has(fact: Fact, evidence: Evidence) -> bool:
            any_of_its_kind = Fact(fact.kind, "kind")
            expected = accepted[any_of_its_kind] * corrupted[fact] / corrupted[any_of_its_kind]
            logged = refused[fact] + accepted[fact]
            return (
                expected >= MIN_EXPECTED
                and accepted[fact] <= evidence.max_accepted_ratio * expected
                and refused[fact] >= max(evidence.min_refusals, evidence.min_refused_share * logged)
            )

        self.refusing_facts = {
            fact
            for fact in corrupted
            for evidence in _EVIDENCE.get(fact.question, (OFTEN_REFUSED, NEVER_ACCEPTED))
            if has(fact, evidence)
        }

    def _faults(self, transcript: Transcript, tokens: Sequence[int]) -> set[str]:
        """Return the questions whose answers mark this action as refused."""
        facts = self.refusing_facts.intersection(self._facts(transcript, tokens))
        return {fact.question for fact in facts}

    def _facts(self, transcript: Transcript, tokens: Sequence[int]) -> list[Fact]:
        template, names = self._tokenizer.parse(tokens)
        if (kind := self._tokenizer.kinds.get(template)) is None:
            return []
        history, facts = transcript.history, [Fact(kind, "kind")]
        facts.append(Fact(kind, "surprise", 0, transcript.surprise(kind, names)))
        facts += _descriptions(transcript, kind, names)
        if transcript.ledger:
            facts += _ledger_facts(transcript.ledger, kind, tokens)
        if kind in history.latest:
            not_since = set(range(len(self._tokenizer.kinds))) - {*history.kinds_since(kind)}
            facts += [Fact(kind, "since", 0, other) for other in not_since]
        for slot, name in enumerate(names[:MAX_SLOTS]):
            status, latest = (
                history.mentions.get(name, NEVER).status,
                history.kinds_last_used_on(name),
            )
            facts.append(Fact(kind, "status", slot, status))
            facts.append(Fact(kind, "state", slot, (status, *sorted(latest))))
            for other in range(len(self._tokenizer.kinds)):
                facts.append(Fact(kind, "latest", slot, (other, other in latest)))
            if name[0] < self._tokenizer.size:
                facts.append(Fact(kind, "word", slot, name[0]))
                facts.append(Fact(kind, "fits", slot, self._corrupter.fits(template, slot, name)))
            facts.append(Fact(kind, "odd", slot, transcript.is_odd(kind, slot, names)))
            facts += [Fact(kind, "stale", slot, k) for k in history.kinds_since_mention(name)]
            if slot:
                facts.append(
                    Fact(kind, "together", slot, history.last_seen_with(names[slot - 1], name))
                )
        return facts


def _descriptions(transcript: Transcript, kind: int, names: Sequence[Name]) -> Iterator[Fact]:
    for slot, name in enumerate(names[:MAX_SLOTS]):
        yield Fact(kind, "described", slot, transcript.phrase_after(name))


def _ledger_facts(ledger: Ledger, kind: int, tokens: Sequence[int]) -> Iterator[Fact]:
    posting = ledger.journal.posting(tokens)
    for answer in enumerate(citation(ledger.journal, posting)):
        yield Fact(kind, "cited", 0, answer)
    for index, balance in concerned(ledger, posting):
        found = cover(ledger, balance, posting)
        yield Fact(kind, "short", index, found.is_short)
        yield Fact(kind, "overdrawn", index, found.is_overdrawn)
        yield Fact(kind, "meets the goal", index, found.meets_goal)
