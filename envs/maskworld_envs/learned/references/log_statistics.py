"""Gathers the statistics of the training logs that a world needs besides its model."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from maskworld_envs.learned.references.answers import is_labelled, mark, write
from maskworld_envs.learned.references.labeling import Label, initial_state, label_steps
from maskworld_envs.learned.references.view import compact_view
from maskworld_envs.state.actions import occurrences
from maskworld_envs.state.paths import ABSENT, Lookup, lookups, scalings, to_text
from maskworld_envs.state.tracked import TrackedState, scene_key
from maskworld_envs.traces.trace import LabeledTransition, Trace

_MAX_SAMPLES_PER_KIND = 80
_MAX_LOOKUPS = 14
_MAX_CANDIDATE_LOOKUPS = 60
_MIN_CONSTANT_CHARS = 25
"""A lookup that always gives the same value may match by chance, unless the value is this long."""
_MIN_CONSTANT_ARGUMENT_CHARS = 3
_RARE_USE_RATIO = 20
"""A lookup that at most one answer in this many uses is not worth its room in the view."""
_DIRECT_SOURCES = ("call", "named", "state")
_SOURCES = (*_DIRECT_SOURCES, "about", "said", "latest")
"""These are the keys of `TrackedState.known_values`, in order of preference."""

_LabeledStep = LabeledTransition[TrackedState, Label]


class LogStatistics(BaseModel):
    """These are stored under the manifest's key `habits`, so their names are part of the format."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lookups: dict[str, list[Lookup]] = {}
    """For each kind of action, these say where its replies copy their values from."""
    scenes: list[tuple[str, str]] = []
    """The commonest text of each location is used if a task's own log never went there."""
    hidden: dict[str, str] = {}
    """This maps the line of a closed container to its commonest line when open."""
    stock_phrases: frozenset[str] = frozenset()
    """Several episodes share this wording. A reply with other wording is unpredictable."""
    has_changes: bool = False
    """This says whether the logs give the state after each step."""

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> Self:
        starts = list(map(initial_state, traces))
        episodes = [
            list(label_steps(TrackedState.initial(s), t))
            for s, t in zip(starts, traces, strict=True)
        ]
        by_kind = defaultdict(list)
        for example in (example for episode in episodes for example in episode):
            by_kind[example.label.action.kind].append(example)
        useful = {kind: _useful_lookups(found) for kind, found in by_kind.items()}
        has_changes = any(step.state for trace in traces for step in trace.steps)

        episodes_with = defaultdict(set)
        if not has_changes:
            for trace, episode in zip(traces, episodes, strict=True):
                fingerprint = trace.fingerprint
                for example in episode:
                    for phrase in _answer_for(example, useful[example.label.action.kind]):
                        episodes_with[phrase].add(fingerprint)
        scenes = ((scene_key(*scene), scene) for start in starts for scene in start.scenes)
        return cls(
            lookups={kind: found for kind, found in useful.items() if found},
            scenes=list(_commonest(scenes).values()),
            hidden=_commonest(pair for start in starts for pair in start.hidden.items()),
            stock_phrases=frozenset(
                phrase for phrase, seen in episodes_with.items() if len(seen) > 1
            ),
            has_changes=has_changes,
        )

    def unpredictable_replies(self, trace: Trace) -> dict[str, str]:
        """Map each action to its first accepted reply, if no other episode has that wording."""
        replies: dict[str, str] = {}
        if self.has_changes:
            return replies
        for example in label_steps(TrackedState.initial(initial_state(trace)), trace):
            answer = _answer_for(example, self.lookups.get(example.label.action.kind, ()))
            novel = any(p not in self.stock_phrases and not p.startswith("⟦") for p in answer)
            is_first = example.state.reply_to(example.label.action) is None
            if novel and is_first and example.label.target.verdict != "refused":
                replies.setdefault(example.label.action.text, example.label.target.observation)
        return replies


def _answer_for(example: _LabeledStep, usable: Sequence[Lookup]) -> tuple[str, ...]:
    return write(
        example.label.target, compact_view(example.state, example.label.action, usable).references
    )


def _useful_lookups(found: list[_LabeledStep]) -> list[Lookup]:
    """Select the lookups whose value occurs in at least half of the answers, and not by chance."""
    found = [example for example in found if example.label.target.verdict != "refused"] or found
    found = random.Random(0).sample(found, min(len(found), _MAX_SAMPLES_PER_KIND))
    hits, misses, labelled = defaultdict[Lookup, list[str]](list), Counter[Lookup](), set()
    for example in found:
        state, (action, truth) = example.state, example.label
        text = "\n".join([truth.observation, *(part for edit in truth.edits for part in edit[1:])])
        known = state.known_values(action)
        for lookup in {*lookups(known, action.arguments), *scalings(action.arguments, text)}:
            if (found_value := lookup.value(known, action.arguments)) is ABSENT:
                continue
            if places := occurrences(value := to_text(found_value), text):
                hits[lookup].append(value)
                if any(is_labelled(str(lookup), text, at) for at in places):
                    labelled.add(lookup)
            else:
                misses[lookup] += 1

    def is_informative(lookup: Lookup) -> bool:
        source, values = lookup.path[0], set(hits[lookup])
        if found[0].label.action.template and (source == "call" or lookup.path[-1] == "reply"):
            return False  # A sentence's own words have references already.
        if len(values) > 1:
            return True
        if source not in _DIRECT_SOURCES or lookup.operator:
            return False
        min_chars = _MIN_CONSTANT_ARGUMENT_CHARS if source == "call" else _MIN_CONSTANT_CHARS
        return lookup in labelled or len(min(values)) >= min_chars

    def rank(lookup: Lookup) -> tuple[Any, ...]:
        balance = len(hits[lookup]) - misses[lookup]
        source, literal = _SOURCES.index(lookup.path[0]), "$" not in str(lookup)
        simplicity = bool(lookup.operator), literal, len(lookup.path), lookup
        return -balance, lookup not in labelled, source, *simplicity

    likely = [
        x for x in list(hits) if x.path[1:] and len(hits[x]) >= misses[x] and is_informative(x)
    ]
    likely = sorted(likely, key=rank)[:_MAX_CANDIDATE_LOOKUPS]
    uses = Counter(part for example in found for part in _answer_for(example, likely))
    used = [lookup for lookup in likely if uses[mark(str(lookup))] > len(found) / _RARE_USE_RATIO]
    return used[:_MAX_LOOKUPS]


def _commonest(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Map each key to the value that it is most often paired with."""
    return {key: value for (key, value), _ in reversed(Counter(pairs).most_common())}
