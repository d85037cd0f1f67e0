"""Learns a transcript world's vocabulary from its logs, by counting."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from maskworld_envs.learned.transcript import words
from maskworld_envs.learned.transcript.spelling import Split
from maskworld_envs.learned.transcript.tokenizer import MAX_KINDS, Ending, Tokenizer, Vocabulary
from maskworld_envs.traces.trace import Trace, Transition, sample_of
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript.amounts import (
    count_amounts,
    find_numbered_words,
    find_spelling,
)
from maskworld_server.learning.transcript.memory.fitting import fit_memory
from maskworld_server.learning.transcript.names import find_name_words, find_stems, find_stock_names
from maskworld_server.learning.transcript.places import find_places
from maskworld_server.learning.transcript.preferences import accepted_uses, count_preferences
from maskworld_server.learning.transcript.refusals import flag_refusals, refusals_of
from maskworld_server.learning.transcript.revealing import find_revealing
from maskworld_server.learning.transcript.stock_refusal import find_stock_refusal

MAX_TOKENS = 4000
MAX_ENDINGS = 16
MAX_PHRASE_PIECES = 32
MAX_SPARE_WORDS = 64
MAX_SAMPLE_STEPS = 60_000
MAX_FITTED_STEPS = 12_000
"""The registers are fitted to this many steps."""
MIN_WORD_EPISODES = 3
MIN_PHRASE_EPISODES = 5
MAX_REPEATING_SHARE = 0.005


def train_tokenizer(traces: Sequence[Trace]) -> Tokenizer:
    """Count the vocabulary of these logs, fit its registers, and return its tokenizer."""
    sample = sample_of(traces, MAX_SAMPLE_STEPS)
    refusal = find_stock_refusal(sample)
    spelling = find_spelling(sample_of(sample, MAX_FITTED_STEPS))
    split = functools.cache(spelling.split)
    sample = _with_flags(sample, refusal, split)
    tokens = _count_tokens(sample, refusal, split)
    draft = Tokenizer(tokens.model_copy(update={"spelling": spelling}))
    accepted = [step for trace in sample for step in trace.steps if step.valid]
    templates = Counter(draft.parse(draft.encode(step.action, {}))[0] for step in accepted)
    counted = {
        "kinds": [template for template, _ in templates.most_common(MAX_KINDS)],
        "refusals": refusals_of(sample, draft.fixed_words, refusal),
    }
    draft = Tokenizer(draft.vocabulary.model_copy(update=counted))
    fitted = sample_of(sample, MAX_FITTED_STEPS) if draft.vocabulary.amounts else sample
    episodes = [TokenEpisode.encode(draft, trace) for trace in fitted]
    if draft.vocabulary.amounts:
        draft = Tokenizer(fit_memory(draft.vocabulary, episodes))
    uses = list(accepted_uses(draft, traces))
    habits = {
        "preferences": count_preferences(uses),
        "places": find_places(uses),
        "revealing": find_revealing(draft, episodes),
        "repeats_names": _repeats_names(draft, accepted),
        "longest_replies": _longest_replies(draft, [s for trace in sample for s in trace.steps]),
    }
    return Tokenizer(draft.vocabulary.model_copy(update=habits))


def _with_flags(traces: Sequence[Trace], refusal: str | None, split: Split) -> list[Trace]:
    """Flag every step as valid or not. That needs a first guess at which words are names."""
    sample = sample_of(traces, MAX_FITTED_STEPS)
    steps = ([step for step in trace.steps if step.observation != refusal] for trace in sample)
    answered = [t.model_copy(update={"steps": own}) for t, own in zip(sample, steps, strict=True)]
    known = _frequent((_pieces(_texts_of(t, None, split)) for t in sample), MIN_WORD_EPISODES)
    names = _find_names(answered, split, set(known)).words
    return flag_refusals(traces, set(known) - names, refusal)


class _Names(NamedTuple):
    words: set[str]
    numbered: set[str]
    amounts: int
    stems: dict[str, str]


def _find_names(traces: Sequence[Trace], split: Split, known: set[str]) -> _Names:
    names = find_name_words(traces, split) & known
    texts = [text for trace in traces for text in _texts_of(trace, None, split)]
    numbered = find_numbered_words(traces, split, names)
    if not (amounts := count_amounts(texts, numbered)):
        return _Names(names, set(), 0, {})
    names |= find_stock_names(traces, split, names) & known
    stems = find_stems(names, known, texts)
    return _Names(names.union(stems, stems.values()), numbered, amounts, stems)


def _count_tokens(traces: Sequence[Trace], refusal: str | None, split: Split) -> Vocabulary:
    steps = (step for trace in traces for step in trace.steps if step.observation != refusal)
    endings = Counter(map(Ending.of, steps)).most_common(MAX_ENDINGS)
    episodes = [_texts_of(trace, refusal, split) for trace in traces]
    known = set(_frequent(map(_pieces, episodes), MIN_WORD_EPISODES))
    names, numbered, amounts, stems = _find_names(traces, split, known)
    fixed = {piece for piece in known - names if not (amounts and piece.isdecimal())}
    if amounts and not numbered:
        names -= set(map(str, range(amounts)))
    runs = _frequent((_runs(texts, fixed) for texts in episodes), MIN_PHRASE_EPISODES)
    return Vocabulary(
        refusal=refusal,
        endings=sorted({Ending(), *(ending for ending, _ in endings)}),
        phrases=sorted(fixed.union(runs)),
        amounts=amounts,
        names=sorted(names),
        numbered=sorted(numbered),
        stems=stems,
        spare_words=_spare_words(episodes, known.union(map(str, range(amounts)))),
    )


def _repeats_names(tokenizer: Tokenizer, steps: Sequence[Transition]) -> bool:
    """Return whether replies often repeat a name. Each distinct step counts only once."""
    distinct = {(step.action, step.observation) for step in steps}
    repeating = 0
    for action, reply in distinct:
        rare: dict[str, int] = {}
        arguments = tokenizer.parse(tokenizer.encode(action, rare))[1]
        names = [n for n in tokenizer.parse(tokenizer.encode(reply, rare))[1] if n not in arguments]
        repeating += len(set(names)) < len(names)
    return repeating > MAX_REPEATING_SHARE * len(distinct)


def _longest_replies(tokenizer: Tokenizer, steps: Sequence[Transition]) -> dict[int, int]:
    longest = Counter[int]()
    for action, reply in {(step.action, step.observation) for step in steps}:
        kind = tokenizer.kind_of(tokenizer.encode(action, {}))
        longest[kind] = max(longest[kind], len(tokenizer.encode(reply, {})))
    return dict(sorted(longest.items()))


def _texts_of(trace: Trace, refusal: str | None, split: Split) -> list[list[str]]:
    texts = [words.opening_of(trace.observation, trace.instruction)]
    for step in trace.steps:
        if step.observation != refusal:
            texts += [step.action, step.observation]
    return list(map(split, dict.fromkeys(texts)))


def _pieces(texts: list[list[str]]) -> set[str]:
    return set(itertools.chain.from_iterable(texts))


def _runs(texts: list[list[str]], fixed: set[str]) -> set[str]:
    """Return the fixed phrases that stand between names."""
    groups = (group for text in texts for group in itertools.groupby(text, fixed.__contains__))
    runs = {tuple(run) for is_fixed, run in groups if is_fixed}
    return {words.join(run) for run in runs if len(run) <= MAX_PHRASE_PIECES}


def _frequent(episodes: Iterable[set[str]], min_episodes: int) -> list[str]:
    counts = Counter(itertools.chain.from_iterable(episodes))
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    return [text for text in ranked[: MAX_TOKENS // 2] if counts[text] >= min_episodes]


def _spare_words(episodes: list[list[list[str]]], known: set[str]) -> dict[str, list[str]]:
    """Collect the rare words, keyed by the known piece that precedes each."""
    spare: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for text in itertools.chain.from_iterable(episodes):
        for before, piece in itertools.pairwise(["", *text]):
            if piece not in known:
                spare[before if before in known else ""][piece] = None
    return {before: list(pieces)[:MAX_SPARE_WORDS] for before, pieces in sorted(spare.items())}
