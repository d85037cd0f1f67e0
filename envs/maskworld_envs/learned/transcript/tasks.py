"""Makes a transcript world's tasks from logged openings, and from variations of them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from maskworld_envs.learned.transcript.history import parts_of
from maskworld_envs.learned.transcript.tokenizer import Name, Template, Tokenizer
from maskworld_envs.learned.transcript.win_conditions import WinCondition
from maskworld_envs.learned.transcript.words import opening_of, whole_words
from maskworld_envs.traces.trace import Trace, Transition, sample_of

MAX_SAMPLE_STEPS = 60_000
MAX_WHOLE_SHARE = 0.05
"""A category is used alone at most this many times for each use within a longer name."""
_CONTEXT_BEFORE, _CONTEXT_AFTER = 1, 3


class Start(BaseModel):
    """This is a task's `state`. It is stored, so renaming a field changes the format."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    observation: str = ""
    steps: list[Transition] = Field(default=[], description="A prefix that has been played.")
    must_appear: list[Annotated[str, Field(min_length=1, max_length=100)]] = Field(
        default=[], max_length=16, description="Names to pin where the model invents one."
    )


def still_to_appear(
    tokenizer: Tokenizer, must_appear: Sequence[str], replies: Sequence[str]
) -> tuple[str, ...]:
    """Return the names that the replies have not shown. A repeated one needs as many things."""
    text, rare = "\n".join(replies), dict[str, int]()
    names = {
        name for reply in replies for name in tokenizer.parse(tokenizer.encode(reply, rare))[1]
    }
    things, missing = [tokenizer.decode(name, rare) for name in names], Counter(must_appear)
    for name in missing:
        if (pattern := whole_words(name)).search(text):
            missing[name] -= max(1, len(list(filter(pattern.search, things))))
    return tuple(missing.elements())


class Openings:
    """This finds the categories of object that an opening asks for.

    A category is a name that actions use only as part of a longer one, such as "mug" in "mug 1". An
    opening wants a category if it names the category but no member of it.
    """

    def __init__(self, tokenizer: Tokenizer, traces: Sequence[Trace]) -> None:
        self._tokenizer = tokenizer
        sample = sample_of(traces, MAX_SAMPLE_STEPS)
        steps = dict.fromkeys((s.action, s.observation) for trace in sample for s in trace.steps)
        actions = Counter(action for action, reply in steps if not tokenizer.refuses(action, reply))
        whole, within = Counter[Name](), Counter[Name]()
        for action in actions:
            for name in tokenizer.parse(tokenizer.encode(action, {}))[1]:
                whole[name] += 1
                within.update(part for part, _ in parts_of(name) if max(part) < tokenizer.size)
        self._categories = {n for n, count in within.items() if whole[n] <= MAX_WHOLE_SHARE * count}
        self._by_context: defaultdict[Template, list[str]] = defaultdict(list)
        for trace in sample:
            for category, context in self._wanted(trace):
                self._by_context[context].append(category)

    def wanted(self, trace: Trace, conditions: Sequence[WinCondition]) -> list[str]:
        """Return the categories that the opening wants. One is repeated if a win takes two."""
        doubling = {condition.cue for condition in conditions if condition.test == "twice"}
        contexts = dict(self._wanted(trace))
        return [*contexts, *(name for name in contexts if doubling & {*contexts[name][:1]})]

    def vary(self, trace: Trace, rng: random.Random) -> Trace:
        """Swap a wanted category for one that another logged opening has between the same words."""
        if not (wanted := list(self._wanted(trace))):
            return trace
        old, context = rng.choice(wanted)
        new = rng.choice(self._by_context.get(context) or [old])
        texts = {"observation": trace.observation, "instruction": trace.instruction}
        swapped = {key: whole_words(old).sub(lambda _: new, text) for key, text in texts.items()}
        return trace.model_copy(update=swapped)

    def _wanted(self, trace: Trace) -> Iterator[tuple[str, Template]]:
        """Yield each category that the opening wants, with the tokens around it."""
        tokens = self._tokenizer.encode(opening_of(trace.observation, trace.instruction), {})
        names = self._tokenizer.parse(tokens)[1]
        present = {part for name in names for part, _ in parts_of(name)}
        end = 0
        for name in names:
            start = tokens.index(name[0], end)
            end = start + len(name)
            if name in self._categories and name not in present:
                before, after = tokens[start - _CONTEXT_BEFORE : start], tokens[end:]
                yield self._tokenizer.decode(name, {}), (*before, *after[:_CONTEXT_AFTER])
