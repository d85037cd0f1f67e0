"""Tells the tools that may change something from those that only read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from maskworld_envs.learned.spec.calls import SLOT, Call, ToolEpisode, ToolLog
from maskworld_envs.tools.state import as_text

_MAX_CONFLICTS = 0.15


def find_writers(episodes: Sequence[ToolEpisode], tools: Mapping[str, ToolLog]) -> set[str]:
    """Return the tools that may write, judging by the verb in a name or else by the replies."""
    unsure = {name for name, tool in tools.items() if tool.verb is None and not _writes(tool)}
    readers = {name for name, tool in tools.items() if tool.verb == "read"} | unsure
    changes = Counter(vote for e in episodes for vote in _votes_on_changes(e, readers, unsure))
    causes = {name for name in unsure if changes[name, True] > changes[name, False]}
    return tools.keys() - readers | causes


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


def _votes_on_changes(
    episode: ToolEpisode, readers: Set[str], unsure: Set[str]
) -> Iterator[tuple[str, bool]]:
    """Yield an `unsure` tool with whether a record or a repeated read differs after its call."""
    calls = [call for call in episode.calls if call.error is None]
    for index, call in enumerate(calls):
        if index == 0 or call.tool not in unsure or (before := calls[index - 1]).tool == call.tool:
            continue
        after = calls[index + 1 : index + 2]
        if after and after[0].signature == before.signature and before.tool in readers:
            yield call.tool, after[0].text != before.text
        elif isinstance(before.reply, dict) and isinstance(call.reply, dict):
            is_same_record = before.given & call.given and before.reply.keys() == call.reply.keys()
            if is_same_record:
                yield call.tool, before.reply != call.reply


def _writes(tool: ToolLog) -> bool:
    """Return whether the tool only acknowledges, echoes several arguments, or is never seen."""
    calls = list({(call.signature, call.text): call for call in tool.accepted}.values())
    if not calls:
        return True
    if not any(call.args for call in calls):
        return False
    if any(isinstance(call.reply, list) or call.is_empty for call in calls):
        return False
    if _acknowledges(calls):
        return True
    objects = [call for call in calls if isinstance(call.reply, dict)]
    echoes = sum(sum(v in c.reply.values() for v in c.args.values()) > 1 for c in objects)
    return 2 * echoes > len(calls)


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
    are_bare_values = all(call.template(call.text) == SLOT for call in calls)
    return (
        not (are_bare_values or isinstance(calls[0].reply, dict)) and same_replies > len(calls) / 2
    )
