"""Finds the name words and the stock refusal of a log, by counting alone."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from maskworld_envs.learned.transcript.words import WORD, is_word, opening_of, split
from maskworld_envs.traces.trace import Trace, Transition

MIN_SHARE = 0.8
"""This share of a word's uses must look like those of a name."""
MIN_FILLERS = 4
"""A place in an action is a slot if this many different words take it."""
MIN_ARTICLE_NEIGHBOURS = 8
"""An article stands beside at least this many different name words."""
MAX_ARTICLE_SHARE = 0.05
"""Actions repeat at most this share of an article's uses beside a name word."""
MAX_UNUSUAL_SHARE = 0.02
"""A word is unknown if its episode has not shown it, and at most this share of actions has it."""
MIN_REFUSALS = 5
MIN_REFUSALS_PER_ACCEPTANCE = 50
"""A stock refusal is almost never flagged as valid. This ratio allows for a few wrong flags."""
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


def find_name_words(traces: Sequence[Trace], refusal: str | None) -> set[str]:
    """Return the words that actions take as arguments, and words found in the same contexts."""
    names = _argument_words(traces, refusal)
    texts = {step.observation for trace in traces for step in trace.steps}
    texts.update(trace.observation for trace in traces)
    contexts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for text in texts:
        pieces = ["", *split(text), ""]
        for before, piece, after in zip(pieces, pieces[1:], pieces[2:], strict=False):
            contexts[before, after][piece] += 1
    uses, as_name = Counter[str](), Counter[str]()
    for fillers in contexts.values():
        uses.update(fillers)
        name_uses = sum(fillers[word] for word in names & fillers.keys())
        if name_uses > fillers.total() / 2:  # Mostly names stand between these two pieces.
            as_name.update(fillers)
    names |= {w for w, count in as_name.items() if count >= MIN_SHARE * uses[w] and is_word(w)}
    steps = (step for trace in traces for step in trace.steps)
    actions = {step.action for step in steps if _is_accepted(step, refusal)}
    return names - _articles(names, texts, actions)


def _articles(names: set[str], texts: Iterable[str], actions: Iterable[str]) -> set[str]:
    """Return the words, such as "the", that texts put beside many names but actions leave out.

    A few titles can make one look like a name. A thing would then have one name in actions, and
    another in replies.
    """
    in_actions = {pair for action in actions for pair in itertools.pairwise(split(action))}
    pairs = Counter(pair for text in texts for pair in itertools.pairwise(split(text)))
    neighbours, uses, repeated = Counter[str](), Counter[str](), Counter[str]()
    for pair, count in pairs.items():
        if names.issuperset(pair):
            for word in pair:
                neighbours[word] += 1
                uses[word] += count
                repeated[word] += count * (pair in in_actions)
    return {
        word
        for word, count in neighbours.items()
        if count >= MIN_ARTICLE_NEIGHBOURS and repeated[word] <= MAX_ARTICLE_SHARE * uses[word]
    }


def _argument_words(traces: Sequence[Trace], refusal: str | None) -> set[str]:
    """Return the words that actions copy in pairs from earlier text, or that fill a slot."""
    places: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    uses, copied = Counter[str](), Counter[str]()
    for step, shown in _accepted_steps(traces, refusal):
        pieces = split(step.action)
        pairs = (pair for pair in itertools.pairwise(pieces[1:]) if pair in shown)
        in_pairs = {word for pair in pairs if all(map(is_word, pair)) for word in pair}
        for before, piece in itertools.pairwise(pieces):
            if is_word(piece):
                uses[piece] += 1
                copied[piece] += piece in in_pairs
                places[pieces[0], before][piece] += 1
    in_slot = Counter[str]()
    for fillers in places.values():
        if len(fillers) >= MIN_FILLERS:
            in_slot.update(fillers)
    return {w for w, count in uses.items() if max(copied[w], in_slot[w]) >= MIN_SHARE * count}


def _is_accepted(step: Transition, refusal: str | None) -> bool:
    return step.observation != refusal and step.valid is not False


def _accepted_steps(
    traces: Sequence[Trace], refusal: str | None
) -> Iterator[tuple[Transition, set[tuple[str, str]]]]:
    """Yield each accepted step, with the word pairs that its episode had shown before it."""
    for trace in traces:
        shown = set(itertools.pairwise(split(opening_of(trace.observation, trace.instruction))))
        for step in trace.steps:
            if _is_accepted(step, refusal):
                yield step, shown
                shown.update(itertools.pairwise(split(step.observation)))
