"""Finds which replies of a log are refusals, in any wording and with no validity flags.

A refusal changes nothing. If an episode repeats an action and gets another reply, some step in
between had an effect. The fewest wordings that explain all such changes are the effective ones,
which is a hitting-set problem. A wording is a refusal if it is seen to have no effect, although its
verb has one at other times. A verb that never has one, such as "look", only asks.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript.refusals import Refusals, Wording, begins_with, wording_of
from maskworld_envs.learned.transcript.words import WORD, opening_of
from maskworld_envs.traces.trace import Trace, Transition

MIN_CHANGES = 3
MIN_CHANGE_RATE = 0.03
"""An effective wording is the only explanation of this many changes, and at least at this rate."""
MIN_EXPECTED_CHANGES, MIN_EXPECTED_IF_PLAIN = 4, 2
"""Less evidence will do for a wording that adds no names, and begins as no success does."""
MAX_SHARE_OF_EXPECTED = 0.1
"""A refusal comes with at most this share of the changes that its verb's successes would make."""
MAX_REVEALING_SHARE = 0.5
"""A wording that shows a new name more often than this is never taken for a refusal."""
MIN_BEGINNING_WORDS = 2
MIN_FLAGGED_SHARE = 0.9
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


class _Repeat(NamedTuple):
    """An action was taken twice. `between` has the wordings from the first time on."""

    first: Wording
    between: frozenset[Wording]
    changed: bool


class _Tally(NamedTuple):
    repeats: int = 0
    changes: int = 0

    @property
    def rate(self) -> float:
        return self.changes / max(self.repeats, 1)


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
    uses, revealing, informing = Counter[Wording](), Counter[Wording](), Counter[Wording]()
    rewarded, known, echoes = set[Wording](), set[Wording](), set[Wording]()
    always: dict[Wording, set[str]] = {}  # What a wording always says is no news.
    for trace, own in zip(traces, wordings, strict=True):
        shown = _words(opening_of(trace.observation, trace.instruction))
        for step, wording in zip(trace.steps, own, strict=True):
            said = _words(step.action)
            names = (
                _words(" ".join(w for w in WORD.findall(step.observation) if w not in fixed)) - said
            )
            uses[wording] += 1
            informing[wording] += bool(names - always.setdefault(wording, names))
            revealing[wording] += any(not n.isdecimal() for n in names - shown - always[wording])
            always[wording] = always[wording] & names
            shown |= names | said
            if step.action and step.action in step.observation:
                echoes.add(wording)
            if step.reward > 0:
                rewarded.add(wording)
            elif step.observation == stock or step.valid is False:
                known.add(wording)

    repeats = Counter(
        repeat for pair in zip(traces, wordings, strict=True) for repeat in _repeats(*pair, known)
    )
    effective = _effective(repeats, rewarded)
    expected, observed = _changes_if_effective(repeats, effective)
    successes = [words[:MIN_BEGINNING_WORDS] for _, words in effective]
    answers = {w for w in uses if informing[w] > MAX_REVEALING_SHARE * uses[w]}

    def is_inert(wording: Wording) -> bool:
        is_plain = wording not in answers and wording[1][:MIN_BEGINNING_WORDS] not in successes
        enough = MIN_EXPECTED_IF_PLAIN if is_plain else MIN_EXPECTED_CHANGES
        is_rare = observed[wording] <= MAX_SHARE_OF_EXPECTED * expected[wording]
        return expected[wording] >= enough and is_rare

    candidates = {w for w in uses if revealing[w] <= MAX_REVEALING_SHARE * uses[w]} - effective
    verbs = Counter(words for _, words in uses)
    generic = {w for w in candidates if verbs[w[1]] >= MIN_REFUSED_VERBS and w[1]}
    # An unknown command is echoed, so its verbs have no other wording.
    wordings_of = Counter(verb for verb, _ in uses)
    echoing = Counter(w[1] for w in candidates - answers if wordings_of[w[0]] == 1 and w in echoes)
    generic |= {w for w in candidates if echoing[w[1]] > 1}
    generic -= {w for w in generic if any(w[1] == words for _, words in effective)}
    refusing = generic | set(filter(is_inert, candidates))

    # Rare refusals offer no such evidence, but tend to begin as the common ones do.
    answers -= refusing
    beginnings = _beginnings(refusing | known, (effective | answers) - known)
    alike = {wording for wording in candidates if begins_with(wording, beginnings)}
    asking = {verb for verb, _ in answers - alike} - {verb for verb, _ in effective}
    return refusing | {wording for wording in alike if wording[0] not in asking}


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.replace("_", " ")))


def _repeats(trace: Trace, wordings: list[Wording], inert: set[Wording]) -> Iterable[_Repeat]:
    last: dict[str, int] = {}
    for index, step in enumerate(trace.steps):
        if (earlier := last.get(step.action)) is not None:
            replies = (trace.steps[earlier].observation, step.observation)
            before, after = (sorted(WORD.findall(reply)) for reply in replies)
            between = frozenset(wordings[earlier:index]) - inert
            yield _Repeat(wordings[earlier], between, before != after)
        last[step.action] = index


def _effective(repeats: Counter[_Repeat], rewarded: set[Wording]) -> set[Wording]:
    """Cover the changes greedily, and then drop each wording that the others make needless."""
    effective = set(rewarded)
    while True:
        tallies, credit = _tallies(repeats, effective), defaultdict[Wording, float](float)
        for (first, between, changed), count in repeats.items():
            for wording in between if changed and effective.isdisjoint(between) else ():
                # An agent retries what failed, so a change says less about the first reply.
                credit[wording] += count * (0.5 if wording == first else 1)
        if not (open_ones := sorted(w for w in credit if _has_effect(tallies[w]))):
            break
        effective.add(max(open_ones, key=lambda w: credit[w] * tallies[w].rate))
    return _pruned(repeats, effective, keep=rewarded)


def _pruned(repeats: Counter[_Repeat], causes: set[Wording], keep: set[Wording]) -> set[Wording]:
    """Drop, one at a time, the causes that change nothing when they are the only one."""
    causes = set(causes)
    while True:
        tallies = _tallies(repeats, causes)
        if not (needless := sorted(w for w in causes - keep if not _has_effect(tallies[w]))):
            return causes
        causes.remove(min(needless, key=lambda w: (tallies[w].rate, -tallies[w].repeats)))


def _changes_if_effective(
    repeats: Counter[_Repeat], effective: set[Wording]
) -> tuple[defaultdict[Wording, float], Counter[Wording]]:
    """Return the changes that each other wording would make as a success, and those seen with it.

    Each repeated verb is a test of its own: walking changes what is seen, but not what is carried.
    """
    by_verb: defaultdict[str, Counter[_Repeat]] = defaultdict(Counter)
    for repeat, count in repeats.items():
        by_verb[repeat.first[0]][repeat] = count
    expected, observed = defaultdict[Wording, float](float), Counter[Wording]()
    for own in by_verb.values():
        present = effective & set().union(*(repeat.between for repeat in own))
        causes = _pruned(own, present, keep=set())
        tallies, rates = _tallies(own, causes), defaultdict[str, float](float)
        for cause in causes:
            rates[cause[0]] = max(rates[cause[0]], tallies[cause].rate)
        for wording in tallies.keys() - effective:
            if rate := rates[wording[0]]:
                expected[wording] += rate * tallies[wording].repeats
                observed[wording] += tallies[wording].changes
    return expected, observed


def _has_effect(tally: _Tally) -> bool:
    return tally.changes >= MIN_CHANGES and tally.rate >= MIN_CHANGE_RATE


def _tallies(repeats: Counter[_Repeat], effective: set[Wording]) -> defaultdict[Wording, _Tally]:
    """Count, for each wording, the repeats around it that hold no other effective wording."""
    tallies: defaultdict[Wording, _Tally] = defaultdict(_Tally)
    for (_, between, changed), count in repeats.items():
        if len(causes := between & effective) <= 1:
            for wording in causes or between:
                total, changes = tallies[wording]
                tallies[wording] = _Tally(total + count, changes + count * changed)
    return tallies


def _beginnings(refusing: Iterable[Wording], others: Iterable[Wording]) -> list[tuple[str, ...]]:
    """Return, for each refusal, its shortest beginning that none of the other wordings has."""
    taken = {words[:end] for _, words in others for end in range(len(words) + 1)}
    found = set()
    for _, words in refusing:
        beginnings = (words[:end] for end in range(MIN_BEGINNING_WORDS, len(words) + 1))
        found.add(next((beginning for beginning in beginnings if beginning not in taken), ()))
    return sorted(found - {()})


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
