"""A task that changes nothing needs a lookup, so that a guess or a blind refusal does not win."""

from collections.abc import Sequence, Set

from maskworld_envs.learned.spec.calls import Call, ToolEpisode, texts_in
from maskworld_envs.learned.spec.tasks.conversations import user_words
from maskworld_envs.tools.answers.comparing import Mentions
from maskworld_envs.tools.state import ToolGoal

_MIN_SUBJECT_CHARS = 3
_MAX_EXTRA_CHARS = 30


def lookup_goal(
    episodes: Sequence[ToolEpisode], winners: Sequence[ToolEpisode], lookups: Set[str]
) -> tuple[ToolGoal, Call] | None:
    """Return a check that the agent has looked into the request, and a call that passes it.

    The lookup must be about something that the user named, if all the winners' were.
    """
    calls = {e: [c for c in e.calls if c.tool in lookups and c.error is None] for e in episodes}
    witnesses = [winner for winner in winners if calls[winner]] or [e for e in calls if calls[e]]
    if not witnesses:
        return None
    named = {episode: _named_by_the_user(episode, calls[episode]) for episode in episodes}
    if not all(named[witness] for witness in witnesses):
        tools = sorted({call.tool for witness in witnesses for call in calls[witness]})
        check = "any(call.name in lookups for call in calls)"
        return ToolGoal(checks=[check], values={"lookups": tools}), calls[witnesses[0]][0]
    subjects = sorted({subject for found in named.values() for subject in found})
    # The bound on length stops a policy from pasting the whole request into a search.
    is_relevant = (
        f"any(subject in lower(str(v)) and len(str(v)) <= len(subject) + {_MAX_EXTRA_CHARS} "
        "for subject in subjects for v in values(call.arguments))"
    )
    goal = ToolGoal(
        checks=[f"any(call.name in lookups and {is_relevant} for call in calls)"],
        values={"lookups": sorted(lookups), "subjects": subjects},
    )
    return goal, next(iter(named[witnesses[0]].values()))


def _named_by_the_user(episode: ToolEpisode, calls: Sequence[Call]) -> dict[str, Call]:
    words = Mentions(user_words(episode))
    return {
        text.lower(): call
        for call in calls
        for text in sorted(texts_in(call.args))
        if len(text) >= _MIN_SUBJECT_CHARS and words.has(text)
    }


def is_only_a_lookup(goal: ToolGoal) -> bool:
    """Return whether the goal asks for nothing else, as some that earlier releases stored do."""
    return "lookups" in goal.values and goal.answer is None and not goal.decline
