"""Finds the stock refusal: the one fixed reply that a world gives to many bad actions."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from maskworld_envs.learned.transcript.words import WORD, opening_of
from maskworld_envs.traces.trace import Trace

MIN_REFUSALS = 5
MIN_REFUSALS_PER_ACCEPTANCE = 50
"""A stock refusal is almost never flagged as valid. This ratio allows for a few wrong flags."""
MAX_UNUSUAL_SHARE = 0.02
"""A word is unknown if its episode has not shown it, and at most this share of actions has it."""
MIN_LIFT = 1.5
"""Actions with an unknown word get the stock refusal this many times as often as others do."""
MIN_REFUSAL_SHARE = 0.4
MIN_REFUSED_VERBS = 5
"""The stock refusal answers this many verbs, or `MIN_REFUSAL_SHARE` of such actions."""


def find_stock_refusal(traces: Sequence[Trace]) -> str | None:
    """Return the fixed reply to an action that does nothing, if the logs have one.

    Without validity flags, it is a reply that actions with an unknown word get more often than
    others do. Of those, it is the one that answers the most different verbs.
    """
    steps = [step for trace in traces for step in trace.steps]
    if flagged := Counter(step.observation for step in steps if step.valid is False):
        [(reply, count)] = flagged.most_common(1)
        accepted = sum(step.valid is True and step.observation == reply for step in steps)
        return reply if count >= max(MIN_REFUSALS, MIN_REFUSALS_PER_ACCEPTANCE * accepted) else None

    uses = Counter(word for step in steps for word in set(WORD.findall(step.action)))
    common = {word for word, count in uses.items() if count > MAX_UNUSUAL_SHARE * len(steps)}
    unusual, usual = Counter[str](), Counter[str]()
    verbs: defaultdict[str, set[str]] = defaultdict(set)
    for trace in traces:
        known = common | set(WORD.findall(opening_of(trace.observation, trace.instruction)))
        for step in trace.steps:
            verb, *rest = WORD.findall(step.action) or [""]
            (usual if known.issuperset(rest) else unusual)[step.observation] += 1
            verbs[step.observation].add(verb)
            known.update(WORD.findall(step.observation))

    all_unusual, all_usual = unusual.total(), max(usual.total(), 1)

    def is_refusal(reply: str) -> bool:
        share = unusual[reply] / all_unusual
        return (
            unusual[reply] >= MIN_REFUSALS
            and share > MIN_LIFT * usual[reply] / all_usual
            and (share > MIN_REFUSAL_SHARE or len(verbs[reply]) >= MIN_REFUSED_VERBS)
        )

    return max(filter(is_refusal, unusual), key=lambda reply: len(verbs[reply]), default=None)
