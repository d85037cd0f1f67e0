"""An index of an episode so far: where each name was last mentioned, and by what kind of action."""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.tokenizer import OTHER_KIND, Name, Tokenizer

OPENING_KIND = OTHER_KIND + 1
KIND_COUNT = OPENING_KIND + 1
FIRST_ARGUMENT, LATER_ARGUMENT, IN_REPLY, PART_OF_NAME = range(4)
ROLE_COUNT = 4
STATUS_COUNT = 1 + KIND_COUNT * ROLE_COUNT
MAX_NAME_WORDS = 4


class Action(NamedTuple):
    """An action is split into its kind, which numbers its template, and the names in its slots."""

    tokens: tuple[int, ...]
    kind: int
    arguments: tuple[Name, ...]

    @classmethod
    def parse(cls, tokenizer: Tokenizer, tokens: Sequence[int]) -> Self:
        template, arguments = tokenizer.parse(tokens)
        return cls(tuple(tokens), tokenizer.kinds.get(template, OTHER_KIND), arguments)


OPENING = Action((), OPENING_KIND, ())


class Mention(NamedTuple):
    """A mention records the step and the token position at which a name last occurred."""

    step: int
    status: int
    """This packs the step's kind and the name's role into one number. 0 means never mentioned."""
    position: int


NEVER = Mention(-1, 0, 0)


class Event(NamedTuple):
    """An event is a step that was not refused. The opening is step 0."""

    action: Action
    names: frozenset[Name]
    end: int
    """The position of its last token."""


class History:
    """A history indexes the steps of an episode by the names that they mention, and by kind."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.mentions: dict[Name, Mention] = {}
        self.latest: dict[int, int] = {}
        """This maps each kind of action to its latest step."""

    def copy(self) -> Self:
        other = copy.copy(self)
        other.events, other.mentions = self.events.copy(), self.mentions.copy()
        other.latest = self.latest.copy()
        return other

    def add(self, action: Action, names: Sequence[tuple[Name, int]], end: int) -> None:
        """Record a step. `names` has each name in it, with the position of its last word."""
        step, first_status = len(self.events), 1 + action.kind * ROLE_COUNT
        for name, position in names:
            for part, words_after in parts_of(name):
                status = first_status + PART_OF_NAME
                self.mentions[part] = Mention(step, status, position - words_after)
        for name, position in names:
            role = IN_REPLY
            if name in action.arguments:
                role = FIRST_ARGUMENT if name == action.arguments[0] else LATER_ARGUMENT
            self.mentions[name] = Mention(step, first_status + role, position)
        self.events.append(Event(action, frozenset(name for name, _ in names), end))
        self.latest[action.kind] = step

    def kinds_last_used_on(self, name: Name) -> list[int]:
        """Return the kinds whose latest action had `name` as an argument."""
        events = self.events
        return [kind for kind, step in self.latest.items() if name in events[step].action.arguments]

    def last_uses(self, name: Name) -> dict[int, int]:
        """Map each kind to its last step that had `name` as an argument."""
        actions = (event.action for event in self.events)
        return {a.kind: step for step, a in enumerate(actions) if name in a.arguments}

    def kinds_since(self, kind: int) -> list[int]:
        """Return the kinds that have occurred since `kind` last did, or all if it never has."""
        return self._kinds_after(self.latest.get(kind, -1))

    def kinds_since_mention(self, name: Name) -> list[int]:
        """Return the kinds that have occurred since `name` last did, or all if it never has."""
        return self._kinds_after(self.mentions.get(name, NEVER).step)

    def last_seen_with(self, name: Name, other: Name) -> bool:
        """Return whether the step that last mentioned `name` mentioned `other` too."""
        return name in self.mentions and other in self.events[self.mentions[name].step].names

    def was_found_at(self, name: Name, place: Name) -> bool:
        """Return whether `name` was last mentioned by the reply to an action on `place` alone."""
        if name == place or name not in self.mentions:
            return False
        return self.events[self.mentions[name].step].action.arguments == (place,)

    def _kinds_after(self, step: int) -> list[int]:
        return [kind for kind, latest in self.latest.items() if latest > step]


def parts_of(name: Name) -> Iterator[tuple[Name, int]]:
    """Yield a name's proper prefixes and suffixes, each with the number of words after it."""
    for length in range(1, min(len(name), MAX_NAME_WORDS + 1)):
        yield name[:length], len(name) - length
        yield name[-length:], 0
