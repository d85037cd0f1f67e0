"""Tells the tools that may change something from those that only read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import SLOT, Call, ToolEpisode, ToolLog
from maskworld_envs.tools.state import as_text

_MAX_CONFLICTS = 0.15
_MIN_CHANGES = 2
_MIN_CHANGE_RATE = 0.5
_MIN_CALLS_FOR_NEW_KEYS = 9
"""Among fewer calls, the replies of a read may coincide by chance."""
_MIN_SAME_KEY_SHARE = 0.25
"""Episodes start from one database, so the first key that each creates is the same."""
_MIN_ARGUMENTS_TO_CREATE = 3
"""A create takes a record's fields, while a lookup takes only one or two arguments."""


def find_writers(episodes: Sequence[ToolEpisode], tools: Mapping[str, ToolLog]) -> set[str]:
    """Return the tools that may write, judging by the verb in a name or else by the replies."""
    writers = {
        name
        for name, tool in tools.items()
        if tool.verb != "read" and (tool.verb or not tool.accepted or _writes(tool, episodes))
    }
    unsure = {name for name in tools if conventions.verb_of(name) is None} - writers
    return writers | _causes_of_changes(episodes, writers, unsure)


def before_any_write(episode: ToolEpisode, writers: Set[str]) -> Iterator[Call]:
    """Yield the accepted reads that show the episode's first state."""
    for call in episode.calls:
        if call.error is None:
            if call.tool in writers:
                return
            yield call


def share_one_database(episodes: Sequence[ToolEpisode], writers: Set[str]) -> bool:
    """Return whether different tasks start alike, and get the same reply to the same read."""
    if len({as_text(episode.trace.state) for episode in episodes}) > 1:
        return False
    replies: dict[str, dict[str, str]] = defaultdict(dict)
    for episode in episodes:
        for call in before_any_write(episode, writers):
            if isinstance(call.reply, dict | list):
                replies[call.signature][call.task] = call.text
    repeated = [list(by_task.values()) for by_task in replies.values() if len(by_task) > 1]
    conflicts = sum(len(set(texts)) - 1 for texts in repeated)
    return conflicts <= _MAX_CONFLICTS * sum(len(texts) - 1 for texts in repeated)


def _causes_of_changes(
    episodes: Sequence[ToolEpisode], writers: Set[str], unsure: Set[str]
) -> set[str]:
    """Return the `unsure` tools after which a repeated read mostly gets a different reply.

    Repeats with a known writer between them are not counted.
    """
    changed, unchanged = Counter[str](), Counter[str]()
    for episode in episodes:
        last: dict[str, int] = {}
        for index, call in enumerate(episode.calls):
            if (start := last.get(call.signature)) is not None:
                between = {c.tool for c in episode.calls[start + 1 : index] if c.error is None}
                is_same = episode.calls[start].text == call.text
                if not (between | {call.tool}) & writers:
                    (unchanged if is_same else changed).update(between or {call.tool})
            last[call.signature] = index
    return {
        tool
        for tool in unsure
        if changed[tool] >= max(_MIN_CHANGES, _MIN_CHANGE_RATE * (changed[tool] + unchanged[tool]))
    }


def _writes(tool: ToolLog, episodes: Sequence[ToolEpisode]) -> bool:
    """Return whether the tool only acknowledges, echoes several arguments, or shows a change."""
    calls = list({(call.signature, call.text): call for call in tool.accepted}.values())
    if not any(call.args for call in calls):
        return False
    if any(isinstance(call.reply, list) or call.is_empty for call in calls):
        return False
    if _acknowledges(calls):
        return True
    objects = [call for call in calls if isinstance(call.reply, dict)]
    echoes = sum(sum(v in c.reply.values() for v in c.args.values()) > 1 for c in objects)
    return 2 * echoes > len(calls) or _changes_objects(tool, episodes)


def _acknowledges(calls: Sequence[Call]) -> bool:
    """Return whether the replies say little that the arguments do not."""

    def without_arguments(call: Call) -> str:
        text = call.text
        for value in sorted(call.given, key=len, reverse=True):
            text = text.replace(value, SLOT) if len(value) > 1 else text
        return text

    [(_, same_replies)] = Counter(map(without_arguments, calls)).most_common(1)
    if same_replies == len(calls):
        return True
    if all(call.template(call.text) == SLOT for call in calls):
        return _returns_new_keys(calls, same_replies)
    return not isinstance(calls[0].reply, dict) and same_replies > len(calls) / 2


def _returns_new_keys(calls: Sequence[Call], same_replies: int) -> bool:
    """Return whether replies that are each one bare value look like the keys of new records."""
    return (
        len(calls) >= _MIN_CALLS_FOR_NEW_KEYS
        and same_replies > _MIN_SAME_KEY_SHARE * len(calls)
        and len(calls[0].args) >= _MIN_ARGUMENTS_TO_CREATE
    )


def _changes_objects(tool: ToolLog, episodes: Sequence[ToolEpisode]) -> bool:
    """Return whether the tool's reply mostly differs from the last one about the same subject.

    A call's subject is its first argument.
    """
    changed = unchanged = 0
    for episode in episodes:
        last: dict[str, dict[str, Any]] = {}
        is_disturbed = False
        for call in episode.calls:
            if call.error is not None or not isinstance(call.reply, dict) or not call.args:
                continue
            subject = as_text(next(iter(call.args.values())))
            old = last.get(subject, {})
            shared = old.keys() & call.reply.keys()
            if call.tool == tool.name and not is_disturbed and 2 * len(shared) > len(call.reply):
                is_same = all(old.get(name) == value for name, value in call.reply.items())
                changed, unchanged = changed + (not is_same), unchanged + is_same
            # Any other call about the subject may be the one that changed it.
            is_disturbed = call.tool != tool.name and any(value in last for value in call.given)
            first_value = as_text(next(iter(call.reply.values()), None))
            last[subject] = last[first_value] = call.reply
    return changed > unchanged
