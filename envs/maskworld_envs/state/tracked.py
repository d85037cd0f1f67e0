"""Tracks an episode of a world without rules: its logged facts, and its earlier replies."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from maskworld_envs.state.actions import Action
from maskworld_envs.state.paths import ABSENT, leaves, under_key, with_value
from maskworld_envs.traces.trace import Trace, Transition

_MAX_REPLIES = 48
_MAX_VALUES = 256

_Value = TypeVar("_Value")


class InitialState(BaseModel):
    """A task's `state`. The field names are stored keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    observation: str = ""
    rules: str = ""
    tools: list[dict[str, Any]] = []
    facts: dict[str, Any] = {}
    """This is the state as the log has it. A top-level string is a section of text."""
    scenes: list[tuple[str, str]] = []
    """Each other location has a (section, text) pair here, as it was first seen."""
    hidden: dict[str, str] = {}
    """This maps the line of a closed container to its line after it was opened."""
    replies: dict[str, str] = {}
    """This maps an action to a logged reply that reveals what no model could have predicted."""

    @classmethod
    def of(cls, trace: Trace) -> Self:
        """Take from a trace only what is known before its first step."""
        return cls(
            observation=trace.observation,
            rules=trace.rules,
            tools=trace.tools,
            facts=trace.state or {},
        )


class MemoryEntry(NamedTuple):
    """A past step, logged or played. Unlike a `Transition`, its action is already parsed."""

    action: Action
    reply: str
    accepted: bool


@dataclass(frozen=True)
class TrackedState:
    """What is known at one step of an episode. `advance` returns a new state."""

    start: InitialState
    instruction: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    scenes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """This maps a section and a location's first line to that location's text."""
    hidden: Mapping[str, str] = field(default_factory=dict)
    memory: Mapping[tuple[str, bool], MemoryEntry] = field(default_factory=dict)
    """This holds the latest step for each action text and validity, oldest first."""
    latest: Mapping[str, Any] = field(default_factory=dict)
    """This maps each kind of action to the arguments and reply of its last accepted use."""
    last_values: Mapping[str, Any] = field(default_factory=dict)
    """This maps each key to the last value that any reply gave for it."""

    @classmethod
    def initial(
        cls,
        start: InitialState,
        usual_scenes: Iterable[tuple[str, str]] = (),
        usual_hidden: Mapping[str, str] | None = None,
    ) -> Self:
        """Return the first state. The task's scenes and hidden lines override the usual ones."""
        scenes = {scene_key(*scene): scene[1] for scene in (*usual_scenes, *start.scenes)}
        hidden = {**(usual_hidden or {}), **start.hidden}
        return cls(start, facts=start.facts, scenes=scenes, hidden=hidden)

    @property
    def last(self) -> MemoryEntry | None:
        return next(reversed(list(self.memory.values())), None)

    @property
    def sections(self) -> dict[str, str]:
        return {name: text for name, text in self.facts.items() if isinstance(text, str)}

    def known_values(self, action: Action) -> dict[str, Any]:
        """Return the tree that a `Lookup` reads. Its keys appear in stored lookups.

        For each argument, `named` has the fact under that key, and `about` has the latest steps
        that mention it.
        """
        tree = {name: value for name, value in self.facts.items() if not isinstance(value, str)}
        latest = {} if self.sections else self.latest  # Logged text says more than memory does.
        named = {key: under_key(tree, value) for key, value in action.arguments.items()}
        return {
            "call": action.arguments,
            "named": {key: fact for key, fact in named.items() if fact is not ABSENT},
            "state": tree,
            "about": {
                key: {kind: entry for kind, entry in latest.items() if _mentions(entry, value)}
                for key, value in (() if action.template else action.arguments.items())
            },
            "said": self.last_values,
            "latest": latest,
        }

    def reply_to(self, action: Action) -> str | None:
        """Return the reply that this action got earlier, or else the one that the task stores."""
        earlier = self.memory.get((action.text, True))
        return earlier.reply if earlier else self.start.replies.get(action.text)

    def advance(self, entry: MemoryEntry, *, update_facts: bool) -> Self:
        """Remember a step. With `update_facts`, reply fields overwrite facts of their name."""
        action, reply, accepted = entry
        memory = _newest(self.memory, {(action.text, accepted): entry}, _MAX_REPLIES)
        if not accepted:
            return replace(self, memory=memory)
        fields = _parsed(reply)
        values = {path[-1]: value for path, value in leaves(fields) if path}
        latest = {action.kind: {"call": action.arguments, "reply": fields}}
        return replace(
            self,
            facts=_updated(self.facts, values) if update_facts and values else self.facts,
            memory=memory,
            latest=_newest(self.latest, latest, _MAX_REPLIES),
            last_values=_newest(self.last_values, values, _MAX_VALUES),
        )

    def advance_as_logged(self, action: Action, logged: Transition) -> Self:
        """Return the true next state: the logged one if there is one, or what the reply implies."""
        entry = MemoryEntry(action, logged.observation, logged.accepted)
        state = replace(self, facts=logged.state or self.facts)
        return state.advance(entry, update_facts=logged.state is None)


def scene_key(section: str, text: str) -> tuple[str, str]:
    return section, text.partition("\n")[0]


def _newest(old: Mapping[Any, _Value], new: Mapping[Any, _Value], limit: int) -> dict[Any, _Value]:
    """Merge `new` in at the end of `old`, and keep the last `limit` entries."""
    entries = [*((key, value) for key, value in old.items() if key not in new), *new.items()]
    return dict(entries[-limit:])


def _mentions(entry: Any, value: Any) -> bool:
    return any(found == value for _, found in leaves(entry))


def _parsed(reply: str) -> Any:
    try:
        return json.loads(reply)
    except (ValueError, RecursionError):
        return reply


def _updated(facts: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Overwrite each nested fact whose name is unique with a value of that name and type."""
    found = [(path, value) for path, value in leaves(facts) if path[1:] and path[-1] in values]
    counts = Counter(path[-1] for path, _ in found)
    for path, old in found:
        if counts[path[-1]] == 1 and type(old) is type(values[path[-1]]):
            facts = with_value(facts, path, values[path[-1]])
    return facts
