"""Finds which replies of a log are refusals, in any wording and with no validity flags.

A refusal changes nothing. So a wording is a refusal if it is seen to have no effect, although its
verb has one at other times. A verb that never has one, such as "look", only asks.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence

from maskworld_envs.learned.transcript.refusals import Refusals, Wording, begins_with, wording_of
from maskworld_envs.learned.transcript.spelling import NUMBER_WITH_UNIT
from maskworld_envs.learned.transcript.words import WORD, opening_of
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.learning.transcript.effects import (
    changes_if_effective,
    find_effective,
    repeats_of,
)

MIN_EXPECTED_CHANGES, MIN_EXPECTED_IF_PLAIN = 4, 2
"""Less evidence will do for a wording that adds no names, and begins as no success does."""
MAX_UNIFORM_WAYS = 2
"""If a verb succeeds in so few wordings, one that begins otherwise needs no further evidence."""
MAX_SHARE_OF_EXPECTED = 0.1
"""A refusal comes with at most this share of the changes that its verb's successes would make."""
MOSTLY = 0.5
MIN_BEGINNING_WORDS = 2
MIN_FLAGGED_SHARE = 0.9
MIN_SHARING_VERBS = 5
"""A wording that has no effect and answers this many verbs is a refusal of them all."""


class _Uses:
    """This counts how the logs use each wording."""

    def __init__(
        self, traces: Sequence[Trace], wordings: list[list[Wording]], fixed: Container[str]
    ) -> None:
        self.counts, self._revealing = Counter[Wording](), Counter[Wording]()
        self._informing = Counter[Wording]()
        self.rewarded, self.unparsed = set[Wording](), set[Wording]()
        """An unparsed wording has answered a lone word, or has echoed a whole action."""
        self._always: dict[Wording, set[str]] = {}
        for trace, own in zip(traces, wordings, strict=True):
            shown = _words(opening_of(trace.observation, trace.instruction))
            for step, wording in zip(trace.steps, own, strict=True):
                varying = " ".join(w for w in WORD.findall(step.observation) if w not in fixed)
                names = _words(varying) - _words(step.action)
                self._count(step, wording, names, shown)
                shown |= names | _words(step.action)

    @property
    def answers(self) -> set[Wording]:
        """Return the wordings that mostly have names or numbers which the action lacks."""
        return {w for w, count in self.counts.items() if self._informing[w] > MOSTLY * count}

    @property
    def revealing(self) -> set[Wording]:
        """Return the wordings that mostly show a new name. None is taken for a refusal."""
        return {w for w, count in self.counts.items() if self._revealing[w] > MOSTLY * count}

    def _count(self, step: Transition, wording: Wording, names: set[str], shown: set[str]) -> None:
        news = names - self._always.setdefault(wording, names)  # What is always said is no news.
        self._always[wording] = self._always[wording] & names
        self.counts[wording] += 1
        self._informing[wording] += bool(news)
        self._revealing[wording] += not all(map(_is_number, news - shown))
        if step.action.isalpha() or (step.action and step.action in step.observation):
            self.unparsed.add(wording)
        if step.reward > 0:
            self.rewarded.add(wording)


def flag_refusals(traces: Sequence[Trace], fixed: Container[str], stock: str | None) -> list[Trace]:
    """Return the traces with `valid` set on every step. The logs' own flags are kept."""
    wordings = [[wording_of(s.action, s.observation, fixed) for s in t.steps] for t in traces]
    refusing = _refusing(traces, wordings, fixed, stock)

    def flagged(step: Transition, wording: Wording) -> Transition:
        is_refused = step.observation == stock or (step.valid is None and wording in refusing)
        return step.model_copy(update={"valid": step.valid is not False and not is_refused})

    return [
        trace.model_copy(update={"steps": list(map(flagged, trace.steps, own))})
        for trace, own in zip(traces, wordings, strict=True)
    ]


def refusals_of(traces: Sequence[Trace], fixed: Container[str], stock: str | None) -> Refusals:
    """Return the wordings that nearly always have a flag of invalid in these traces."""
    flags: defaultdict[Wording, Counter[bool]] = defaultdict(Counter)
    for step in (step for trace in traces for step in trace.steps if step.observation != stock):
        flags[wording_of(step.action, step.observation, fixed)][step.valid is False] += 1
    refusing = {w for w, count in flags.items() if count[True] >= MIN_FLAGGED_SHARE * count.total()}
    beginnings = _beginnings(refusing, flags.keys() - refusing)
    return Refusals(wordings=sorted(refusing), beginnings=beginnings)


def _refusing(
    traces: Sequence[Trace], wordings: list[list[Wording]], fixed: Container[str], stock: str | None
) -> set[Wording]:
    uses, episodes = _Uses(traces, wordings, fixed), list(zip(traces, wordings, strict=True))
    known = {
        wording
        for trace, own in episodes
        for step, wording in zip(trace.steps, own, strict=True)
        if step.reward <= 0 and (step.observation == stock or step.valid is False)
    }
    repeats = Counter(repeat for episode in episodes for repeat in repeats_of(*episode, known))
    effective = find_effective(repeats, uses.rewarded)
    expected, observed = changes_if_effective(repeats, effective)
    successes, answers = {words[:MIN_BEGINNING_WORDS] for _, words in effective}, uses.answers

    ways = Counter(verb for verb, _ in effective)

    def is_inert(wording: Wording) -> bool:
        enough = MIN_EXPECTED_CHANGES
        if wording[1][:MIN_BEGINNING_WORDS] not in successes:
            if 0 < ways[wording[0]] <= MAX_UNIFORM_WAYS:
                return True
            if wording not in answers:
                enough = MIN_EXPECTED_IF_PLAIN
        is_rare = observed[wording] <= MAX_SHARE_OF_EXPECTED * expected[wording]
        return expected[wording] >= enough and is_rare

    candidates = uses.counts.keys() - uses.revealing - effective
    refusing = set(filter(is_inert, candidates)) | _generic(uses, candidates, effective)

    # Rare refusals offer no such evidence, but tend to begin as the common ones do.
    answers -= refusing
    beginnings = _beginnings(refusing | known, (effective | answers) - known)
    alike = {wording for wording in candidates if begins_with(wording, beginnings)}
    asking = {verb for verb, _ in answers - alike} - {verb for verb, _ in effective}
    return refusing | {wording for wording in alike if wording[0] not in asking}


def _generic(uses: _Uses, candidates: set[Wording], effective: set[Wording]) -> set[Wording]:
    """Return the wordings that answer many verbs, or two that may be unknown to the world."""
    verbs = Counter(words for _, words in uses.counts)
    wordings = Counter(verb for verb, _ in uses.counts)
    only_replies = {wording for wording in candidates - uses.answers if wordings[wording[0]] == 1}
    unparsed = {words for _, words in only_replies & uses.unparsed}
    unknown_verbs = Counter(words for _, words in only_replies if words in unparsed)
    excluded = {(), *(words for _, words in effective)}
    return {
        (verb, words)
        for verb, words in candidates
        if words not in excluded and (verbs[words] >= MIN_SHARING_VERBS or unknown_verbs[words] > 1)
    }


def _is_number(word: str) -> bool:
    return word.isdecimal() or bool(NUMBER_WITH_UNIT.fullmatch(word))


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.replace("_", " ")))


def _beginnings(refusing: Iterable[Wording], others: Iterable[Wording]) -> list[tuple[str, ...]]:
    """Return, for each refusal, its shortest beginning that none of the other wordings has."""
    taken = {words[:end] for _, words in others for end in range(len(words) + 1)}
    found = set()
    for _, words in refusing:
        beginnings = (words[:end] for end in range(MIN_BEGINNING_WORDS, len(words) + 1))
        found.add(next((beginning for beginning in beginnings if beginning not in taken), ()))
    return sorted(found - {()})
