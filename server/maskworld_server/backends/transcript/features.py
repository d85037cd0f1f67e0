"""Builds the network's input: an episode's tokens, each with features of the text before it.

A token's features depend on earlier tokens alone, so its states can be cached. A refused step
changes nothing, and is left out of the transcript: no amount of nonsense can fill the window, or
make a name look as if it had been shown.
"""

import copy
import functools
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from maskworld_envs.learned.transcript.history import KIND_COUNT, NEVER, OPENING, Action, History
from maskworld_envs.learned.transcript.ledger import HINT_COLUMNS, Hints, Ledger
from maskworld_envs.learned.transcript.preferences import SURPRISES
from maskworld_envs.learned.transcript.tokenizer import FIRST_END, REPLY, START, Name, Tokenizer
from maskworld_server.backends.transcript.goal_summary import goal_names, summarize_step
from maskworld_server.backends.transcript.readings import read_ledger
from maskworld_server.backends.transcript.summary import Flags

Ints = NDArray[np.int32]

WINDOW = 2048
"""The model reads at most this many tokens: the opening, and the latest steps that fit."""
MAX_OPENING_TOKENS, MAX_ACTION_TOKENS, MAX_REPLY_TOKENS = 512, 128, 384

MAX_ACTION_OFFSET, MAX_REPLY_OFFSET, MAX_AGE = 9, 21, 6
OFFSET_COUNT = MAX_ACTION_OFFSET + MAX_REPLY_OFFSET + 2
AGE_COUNT = MAX_AGE + 1
_IS_NAME, _IS_REPEAT, _IN_OPENING, _SEEN_TOGETHER = (1 << (KIND_COUNT + n) for n in range(4))
_FIRST_ODDITY, ODDITY_COUNT = KIND_COUNT + 4, 2 + len(SURPRISES)
FLAG_COUNT = _FIRST_ODDITY + ODDITY_COUNT
RECENT_COUNT = 2 * KIND_COUNT
_HASH_MASK = _NOT_SAID = np.iinfo(np.int32).max


class Column(IntEnum):
    """Each token is a row of integers, and these are its columns. The ledger's hints follow."""

    TOKEN = 0
    GRAM2 = 1
    """The `GRAM` columns are hashes of the last 2, 4 and 8 tokens."""
    GRAM4 = 2
    GRAM8 = 3
    STEP = 4
    STEP_START = 5
    POSITION = 6
    OFFSET = 7
    """This is the token's index within its action or its reply."""
    FOLLOWER = 8
    """This position followed the longest earlier match of the last tokens, as in prompt lookup."""
    MENTION = 9
    """The name that ends here was last mentioned at `MENTION`, in a step ending at `MENTION_END`.
    """
    MENTION_END = 10
    STATUS = 11
    AGE = 12
    FLAGS = 13
    ENTITY = 14
    """This numbers the name that the token is part of. It is set once the step is over."""


class NameRelation(IntEnum):
    """This says whether a name occurred in related steps, or has been said in the current one.

    A step is related to the current one if their actions share an argument.
    """

    NO_NAME = 0
    UNRELATED = 1
    ONCE_RELATED = 2
    LAST_RELATED = 3
    SAID = 4


class StepRelation(IntEnum):
    """This says how an earlier step relates to the current one."""

    UNRELATED = 0
    PREVIOUS = 1
    OPENING = 2
    PRESENT = 3
    SAME_ACTION = 4
    LAST_RELATED = 5
    SECOND_LAST_RELATED = 6
    EARLIER_RELATED = 7


class View(NamedTuple):
    """A view says how each of the episode's names and steps relates to one action.

    Arrays about names are indexed by `Column.ENTITY`, and arrays about steps by `Column.STEP`.
    """

    statuses: Ints
    name_relations: Ints
    said_at: Ints
    """This is the position at which the current step first says each name."""
    step_relations: Ints
    is_latest_of_kind: Ints
    kind: Ints
    """The action's kind is held in an array of length one, so that views can be stacked."""
    summary: Flags
    readings: Flags
    recent: Ints
    """These are the first words of names that may say where the agent is.

    Each kind of action has its latest argument and the first other name in its reply. Then each
    register has its place.
    """


class Transcript:
    """A transcript holds the features of the opening and of the accepted steps so far."""

    def __init__(self, tokenizer: Tokenizer, opening: Sequence[int]) -> None:
        self.tokenizer = tokenizer
        self.history, self.goal_names = History(), goal_names(tokenizer, opening)
        self.entities: dict[Name, int] = {}
        self.followers: dict[int, int] = {}
        self.ledger = Ledger(tokenizer, opening) if tokenizer.vocabulary.amounts else None
        """A world with no quantities has no ledger, since there it learns faster without."""
        self.recent = [0] * RECENT_COUNT
        shown = sum(register.is_shown for register in tokenizer.vocabulary.registers)
        self.no_hints = [0] * (shown * HINT_COLUMNS)
        self.columns: Ints = np.zeros((0, len(Column) + len(self.no_hints)), np.int32)
        self.views: list[View] = []
        self.first_sights = 0
        """This counts the steps, the opening included, that have shown a new name."""
        places = tokenizer.vocabulary.places
        self.place = places.start(tokenizer.parse(opening)[1]) if places else ()
        self._add(OpenStep(self, OPENING), [*opening[-MAX_OPENING_TOKENS:], FIRST_END])

    def __len__(self) -> int:
        return len(self.columns)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.history, other.entities = self.history.copy(), self.entities.copy()
        other.followers, other.views = self.followers.copy(), self.views.copy()
        other.ledger, other.recent = self.ledger and self.ledger.copy(), self.recent.copy()
        return other

    def begin(self, action: Sequence[int]) -> "OpenStep":
        return OpenStep(self, Action.parse(self.tokenizer, action[:MAX_ACTION_TOKENS]))

    def phrase_after(self, name: Name) -> int | None:
        """Return the token that followed the name's last mention, such as "is closed"."""
        mention = self.history.mentions.get(name)
        return self.columns.item(mention.position + 1, Column.TOKEN) if mention else None

    def is_odd(self, kind: int, slot: int, names: Sequence[Name]) -> bool:
        """Return whether a name is out of place in its slot, unless the first was found there."""
        is_odd = self.tokenizer.vocabulary.preferences.is_odd(kind, slot, names[slot])
        return is_odd and not self.history.was_found_at(names[0], names[slot])

    def surprise(self, kind: int, names: Sequence[Name]) -> int:
        """Grade how oddly an action pairs its names with each other, or with the agent's place."""
        return max(self._surprise_at_names(kind, names), self._surprise_at_place(kind, names))

    def _surprise_at_place(self, kind: int, names: Sequence[Name]) -> int:
        """Nothing that a reply has mentioned since the agent arrived is a surprise."""
        places, history = self.tokenizer.vocabulary.places, self.history
        if not (places and names and self.place):
            return 0
        if history.mentions.get(names[-1], NEVER).step >= history.latest.get(places.travel, 1):
            return 0
        return places.preferences.surprise(kind, (names[-1], self.place))

    def _surprise_at_names(self, kind: int, names: Sequence[Name]) -> int:
        """No pair that the task or a reply has made is a surprise."""
        if not (level := self.tokenizer.vocabulary.preferences.surprise(kind, names)):
            return 0
        pair, asked = (names[0], names[-1]), self.goal_names[:2]
        is_asked = all(any(goal.matches(name) for goal in asked) for name in pair)
        return 0 if is_asked or self.history.last_seen_with(*pair) else level

    def append(self, action: Sequence[int], reply: Sequence[int]) -> None:
        self._add(self.begin(action), reply)
        self.post(action, reply)

    def post(self, action: Sequence[int], reply: Sequence[int]) -> None:
        """Update only the ledger and the place, which also follow steps that left the window."""
        if places := self.tokenizer.vocabulary.places:
            _, kind, names = Action.parse(self.tokenizer, action)
            self.place = places.after(self.place, kind, names)
        if self.ledger:
            self.ledger.post(self.ledger.journal.posting(action), reply)

    def _add(self, step: "OpenStep", reply: Sequence[int]) -> None:
        step.extend(reply)
        start, columns = len(self), step.columns()
        names = list(_names(step.tokens, self.tokenizer.first_name))
        self.first_sights += any(name not in self.entities for name, _ in names)
        for name, last in names:
            entity = self.entities.setdefault(name, len(self.entities) + 1)
            columns[last + 1 - len(name) : last + 1, Column.ENTITY] = entity
        for position, row in enumerate(step.rows[:-1], start + 1):
            self.followers.update(dict.fromkeys(row[: Column.GRAM8 + 1], position))
        self.columns = np.concatenate((self.columns, columns))
        self.views.append(step.view)
        arguments, slot = step.action.arguments, 2 * step.action.kind
        self.recent[slot] = arguments[0][0] if arguments else 0
        self.recent[slot + 1] = next((name[0] for name, _ in names if name not in arguments), 0)
        self.history.add(step.action, [(name, start + last) for name, last in names], len(self) - 1)


class OpenStep:
    """An open step is an action and its reply so far. It leaves its transcript unchanged."""

    def __init__(self, transcript: Transcript, action: Action) -> None:
        self.transcript, self.action = transcript, action
        self.view, self._hints = _view(transcript, action), None
        if ledger := transcript.ledger:
            posting = ledger.journal.posting(action.tokens)
            places = [(*balance.location, 0)[0] for balance in ledger.balances]
            recent = np.array(transcript.recent + places, np.int32)
            readings = read_ledger(ledger, posting)
            if action is OPENING:  # The ledger has read all of the opening, which is yet to come.
                readings[:], recent[:] = False, 0
            else:
                self._hints = Hints(ledger, posting)
            self.view = self.view._replace(readings=readings, recent=recent)
        self.tokens: list[int] = []
        self.rows: list[tuple[int, ...]] = []
        self._name: Name = ()
        self._previous_name: Name = ()
        self._said: set[Name] = set()
        self.extend([*action.tokens, START if action is OPENING else REPLY])

    @functools.cached_property
    def is_first_sight(self) -> bool:
        """Whether steps like this one often show a name for the first time."""
        is_new = StepRelation.SAME_ACTION not in self.view.step_relations
        return (self.action.kind, is_new) in self.transcript.tokenizer.vocabulary.revealing

    def copy(self) -> Self:
        other = copy.copy(self)
        other.tokens, other.rows = self.tokens.copy(), self.rows.copy()
        other.view = self.view._replace(said_at=self.view.said_at.copy())
        other._said, other._hints = self._said.copy(), self._hints and self._hints.copy()
        return other

    def columns(self) -> Ints:
        return np.array(self.rows, np.int32)

    def extend(self, tokens: Iterable[int]) -> None:
        """Append tokens, and compute the feature row of each."""
        transcript, so_far, action_length = self.transcript, self.tokens, len(self.action.tokens)
        step, start, find = len(transcript.views), len(transcript), transcript.followers.get
        first_name = transcript.tokenizer.first_name
        for index, token in enumerate(tokens, len(so_far)):
            so_far.append(token)
            # A hash is negative, so that it never equals a token. It is the same in every run.
            two = ~(hash((2, *so_far[-2:])) & _HASH_MASK)
            four = ~(hash((4, *so_far[-4:])) & _HASH_MASK)
            eight = ~(hash((8, *so_far[-8:])) & _HASH_MASK)
            follower = find(eight) or find(four) or find(two) or find(token, 0)
            if index < action_length:
                offset = min(index, MAX_ACTION_OFFSET)
            else:
                offset = MAX_ACTION_OFFSET + 1 + min(index - action_length, MAX_REPLY_OFFSET)
            if token >= first_name:
                self._name += (token,)
                mention = self._name_features(start + index)
            else:
                self._previous_name, self._name = self._name or self._previous_name, ()
                mention = self._action_features() if token == REPLY else (0, 0, 0, 0, 0)
            place = (step, start, start + index, offset, follower)
            hints = transcript.no_hints
            if self._hints and index >= action_length:
                hints = self._hints.feed(token)
            self.rows.append((token, two, four, eight, *place, *mention, 0, *hints))

    def _name_features(self, position: int) -> tuple[int, ...]:
        """Return the columns from `MENTION` to `FLAGS` for the name that ends at `position`."""
        history, name = self.transcript.history, self._name
        flags = _IS_NAME
        if name in self._said:
            flags |= _IS_REPEAT
        elif entity := self.transcript.entities.get(name):
            self.view.said_at[entity] = position
        self._said.add(name)
        if (mention := history.mentions.get(name, NEVER)) is NEVER:
            return 0, 0, 0, 0, flags
        flags |= _bits(history.kinds_last_used_on(name))
        if name in history.events[0].names:
            flags |= _IN_OPENING
        if history.last_seen_with(self._previous_name, name):
            flags |= _SEEN_TOGETHER
        age = min((len(history.events) - mention.step).bit_length(), MAX_AGE)
        return mention.position, history.events[mention.step].end, mention.status, age, flags

    def _action_features(self) -> tuple[int, ...]:
        """Point the reply marker at the previous step, and at the last one of the same kind."""
        history, kind = self.transcript.history, self.action.kind
        same_kind = history.events[history.latest[kind]].end if kind in history.latest else 0
        flags = _bits(history.kinds_since(kind)) | self._oddities() << _FIRST_ODDITY
        return history.events[-1].end, same_kind, 0, 0, flags

    def _oddities(self) -> int:
        """Return bits for whether the first name, the last, and the pair are out of place."""
        _, kind, names = self.action
        if not names:
            return 0
        first, last = (self.transcript.is_odd(kind, slot, names) for slot in (0, -1))
        return first | last << 1 | _bits(range(self.transcript.surprise(kind, names))) << 2


def window_start(opening_tokens: int, step_tokens: Sequence[int]) -> int:
    """Return the index of the first step that the model still reads.

    A full window drops half of its steps at once, because each drop invalidates the cache.
    """
    room = WINDOW - min(opening_tokens, MAX_OPENING_TOKENS) - MAX_ACTION_TOKENS - MAX_REPLY_TOKENS
    first = used = 0
    for count in step_tokens:
        used += count
        if used > room:
            while used > room // 2:
                used -= step_tokens[first]
                first += 1
    return first


def _view(transcript: Transcript, action: Action) -> View:
    history, entities = transcript.history, transcript.entities
    events, arguments = history.events, set(action.arguments)
    related = [
        n for n, event in enumerate(events) if not arguments.isdisjoint(event.action.arguments)
    ]

    same = [n for n, event in enumerate(events) if event.action == action]
    # Where several relations hold, the later one in this list counts.
    steps = np.zeros(len(events) + 1, np.int32)
    steps[len(events) - 1] = StepRelation.PREVIOUS
    steps[0] = StepRelation.OPENING
    for age, step in enumerate(reversed(related)):
        steps[step] = min(StepRelation.LAST_RELATED + age, StepRelation.EARLIER_RELATED)
    if same:
        steps[same[-1]] = StepRelation.SAME_ACTION
    steps[-1] = StepRelation.PRESENT
    is_latest = np.zeros(len(steps), np.int32)
    is_latest.put(list(history.latest.values()), 1)

    mentions = history.mentions
    statuses = np.array([0, *[mentions[name].status for name in entities]], np.int32)
    names = np.full(len(statuses), NameRelation.UNRELATED.value, np.int32)
    names[0] = NameRelation.NO_NAME
    for name in frozenset[Name]().union(*(events[n].names for n in related)):
        is_last = mentions[name].step in related
        relation = NameRelation.LAST_RELATED if is_last else NameRelation.ONCE_RELATED
        names[entities[name]] = relation
    said_at = np.full(len(statuses), _NOT_SAID, np.int32)
    kind = np.array([action.kind], np.int32)
    summary = summarize_step(transcript.goal_names, history, action)
    readings, recent = np.zeros(0, bool), np.zeros(0, np.int32)
    return View(statuses, names, said_at, steps, is_latest, kind, summary, readings, recent)


def _names(tokens: Sequence[int], first_name: int) -> Iterator[tuple[Name, int]]:
    """Yield each run of name words, with the index of its last word."""
    start = 0
    for index, token in enumerate(tokens):
        if token < first_name:
            if index > start:
                yield tuple(tokens[start:index]), index - 1
            start = index + 1


def _bits(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)
