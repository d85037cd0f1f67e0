"""A task that changes nothing needs a lookup, so that a guess or a blind refusal does not win."""

from collections.abc import Sequence

from maskworld_envs.learned.spec.calls import Call, ToolEpisode, texts_in
from maskworld_envs.learned.spec.tasks.conversations import user_words
from maskworld_envs.learned.spec.tasks.solutions import DoubtError
from maskworld_envs.learned.spec.tasks.toolset import Toolset
from maskworld_envs.tools.answers.comparing import Mentions
from maskworld_envs.tools.language import identifiers_in
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.wanted import Lookup

_MIN_SUBJECT_CHARS = 3


def needed_lookup(
    episodes: Sequence[ToolEpisode], winners: Sequence[ToolEpisode], tools: Toolset
) -> tuple[Lookup, ToolCall]:
    """Return the lookup that shows that the agent has looked into the request, and one such call.

    It must be about something that the user named, if all the winners' were.
    """
    calls = {e: [c for c in e.calls if c.tool in tools.lookups and not c.error] for e in episodes}
    witnesses = winners or [episode for episode in episodes if calls[episode]]
    if not witnesses or not all(calls[witness] for witness in witnesses):
        raise DoubtError("The logs pay for it with no lookup and no change.")
    # The world may refuse a forbidden write only because the logs lack its record.
    tried = {call.tool for winner in winners for call in winner.calls}
    not_tried = sorted(tools.writers - tools.closing - tried)

    named = {episode: _named_by_the_user(episode, calls[episode]) for episode in episodes}
    if all(named[witness] for witness in witnesses):
        subjects = {subject for found in named.values() for subject in found}
        subjects |= {word.lower() for e in episodes for word in identifiers_in(user_words(e))}
        lookup = Lookup(tools=sorted(tools.lookups), subjects=sorted(subjects), not_tried=not_tried)
        call = next(iter(named[witnesses[0]].values()))
    else:
        used = sorted({call.tool for witness in witnesses for call in calls[witness]})
        lookup, call = Lookup(tools=used, not_tried=not_tried), calls[witnesses[0]][0]
    return lookup, ToolCall(call.tool, call.args)


def _named_by_the_user(episode: ToolEpisode, calls: Sequence[Call]) -> dict[str, Call]:
    words = Mentions(user_words(episode))
    return {
        text.lower(): call
        for call in calls
        for text in sorted(texts_in(call.args))
        if len(text) >= _MIN_SUBJECT_CHARS and words.has(text)
    }
