"""Computes facts: the features of the state and of an action's arguments that a rule can test.

A fact of the state is named by its path, as in `inventory/wood`. A fact of an argument starts with
`$`, as in `$1/words`.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from maskworld_envs.state.actions import LINKING_WORDS, Action, occurrences, words
from maskworld_envs.state.entity_linking import link_entities
from maskworld_envs.state.paths import leaves
from maskworld_envs.state.tracked import TrackedState

Scalar = bool | int | float | str
Value = Scalar | tuple[str, ...]
Facts = Mapping[str, Value]

_MAX_LEAVES = 2000
_MAX_VALUE_CHARS = 60


def state_facts(state: Mapping[str, Any]) -> dict[str, Value]:
    """Flatten the state to its numbers, flags, short strings and lists of strings, by path."""
    found: dict[str, Value] = {}
    for path, value in itertools.islice(leaves(dict(state)), _MAX_LEAVES):
        if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
            found["/".join(path)] = tuple(value)
        elif _is_scalar(value):
            found["/".join(path)] = value
    return found


def facts_of(tracked: TrackedState, action: Action, *, with_history: bool) -> Facts:
    """Return the facts that hold just before the action.

    `with_history` adds facts about earlier steps, for logs that have no state.
    """
    state = state_facts(tracked.facts)
    form = (f"${w}" if w in action.arguments else w for w in action.template or ())
    found: dict[str, Value] = {
        "verb": action.kind,
        "form": " ".join(form) or ", ".join(action.arguments),
    }
    links = link_entities(action, tracked.sections)
    for key, argument in action.arguments.items():
        about = dict(_in_state(argument, tracked, state))
        if action.template:
            about["words"] = _content_words(argument)
        elif _is_scalar(argument):
            found[f"${key}"] = argument
        others = (
            f"${k}" for k, other in action.arguments.items() if other == argument and k != key
        )
        if len(action.arguments) > 1:
            about["same_as"] = tuple(others)
        if tracked.sections and action.template:
            about["match"] = links[key].match if key in links else "none"
            if link := links.get(key):
                about |= {"section": link.section, "ambiguous": link.ambiguous}
                about["described_as"] = _content_words(link.entity.text)
        if with_history:
            about |= _in_history(argument, tracked)
        found |= {f"${key}/{name}": value for name, value in about.items()}
    if with_history:
        found["done"] = tuple(reversed(list(tracked.latest)))
    return state | found


def _in_state(argument: Any, tracked: TrackedState, state: Facts) -> Iterator[tuple[str, Value]]:
    """Yield where a JSON state holds the argument, and which numbers are at least as large."""
    if tracked.sections or not tracked.facts or isinstance(argument, dict | list | bool):
        return
    places = []
    for path, value in itertools.islice(leaves(tracked.facts), _MAX_LEAVES):
        places += [
            "/".join(path[:at]) for at, key in enumerate(path) if at and key == str(argument)
        ]
        rows = value if isinstance(value, list) else [value]
        held = (leaf for row in rows for _, leaf in leaves(row))
        if argument in held:
            places.append("/".join(path))
    yield "found_in", tuple(dict.fromkeys(places))
    if isinstance(argument, int | float):
        numbers = ((path, value) for path, value in state.items() if type(value) in (int, float))
        yield (
            "at_most",
            tuple(p for p, n in numbers if isinstance(n, int | float) and argument <= n),
        )


def _in_history(argument: Any, tracked: TrackedState) -> dict[str, Value]:
    """Relate the argument to earlier accepted steps. Each fact lists verbs.

    `done` has the verbs that took the argument, newest first. `in_last` has those whose latest use
    took it, and `in_reply_to` those whose latest reply mentions it.
    """
    text, accepted = str(argument), [past for past in tracked.memory.values() if past.accepted]
    latest = {past.action.kind: past for past in accepted}
    replies = {kind: past.reply for kind, past in latest.items()}
    replies |= {
        "any": "\n".join(past.reply for past in accepted),
        "opening": tracked.start.observation,
    }
    done = (p.action.kind for p in reversed(accepted) if argument in p.action.arguments.values())
    named = (kind for kind, past in latest.items() if argument in past.action.arguments.values())
    return {
        "done": tuple(dict.fromkeys(done)),
        "in_last": tuple(named),
        "in_reply_to": tuple(kind for kind, reply in replies.items() if occurrences(text, reply)),
    }


def _content_words(text: str) -> tuple[str, ...]:
    content = (w for w in words(text[:200]) if not w.isdigit() and w not in LINKING_WORDS)
    return tuple(dict.fromkeys(content))


def _is_scalar(value: Any) -> bool:
    """Return whether the value is a number, a flag, or a short line of text."""
    if isinstance(value, str):
        return len(value) <= _MAX_VALUE_CHARS and "\n" not in value
    return isinstance(value, int | float)
