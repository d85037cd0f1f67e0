"""Learns a transcript world's vocabulary from its logs, by counting."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from maskworld_envs.learned.transcript import words
from maskworld_envs.learned.transcript.tokenizer import MAX_KINDS, Ending, Tokenizer, Vocabulary
from maskworld_envs.traces.trace import Trace, Transition, sample_of
from maskworld_server.learning.transcript.names import find_name_words, find_stock_refusal

MAX_TOKENS = 4000
MAX_ENDINGS = 16
MAX_PHRASE_PIECES = 32
MAX_SPARE_WORDS = 64
MAX_SAMPLE_STEPS = 60_000
MIN_WORD_EPISODES = 3
MIN_PHRASE_EPISODES = 5
MIN_REVEALING_SHARE = 0.1
MAX_REPEATING_SHARE = 0.005


def train_tokenizer(traces: Sequence[Trace]) -> Tokenizer:
    """Count the vocabulary of these logs, and return its tokenizer."""
    sample = sample_of(traces, MAX_SAMPLE_STEPS)
    refusal = find_stock_refusal(sample)
    accepted = [s for trace in sample for s in trace.steps if s.observation != refusal]
    endings = Counter(map(Ending.of, accepted)).most_common(MAX_ENDINGS)
    episodes = [_texts_of(trace, refusal) for trace in sample]
    known = _frequent(map(_pieces, episodes), MIN_WORD_EPISODES)
    names = find_name_words(sample, refusal).intersection(known)
    fixed = set(known) - names
    runs = _frequent((_runs(texts, fixed) for texts in episodes), MIN_PHRASE_EPISODES)
    vocabulary = Vocabulary(
        refusal=refusal,
        endings=sorted({Ending(), *(ending for ending, _ in endings)}),
        phrases=sorted(fixed.union(runs)),
        names=sorted(names),
        spare_words=_spare_words(episodes, set(known)),
    )
    draft = Tokenizer(vocabulary)
    actions = (draft.encode(step.action, {}) for step in accepted if step.valid is not False)
    templates = Counter(draft.parse(action)[0] for action in actions)
    kinds = [template for template, _ in templates.most_common(MAX_KINDS)]
    draft = Tokenizer(vocabulary.model_copy(update={"kinds": kinds}))
    counted = {
        "revealing": _revealing(draft, sample),
        "repeats_names": _repeats_names(draft, accepted),
        "longest_replies": _longest_replies(draft, accepted),
    }
    return Tokenizer(draft.vocabulary.model_copy(update=counted))


def _revealing(tokenizer: Tokenizer, traces: Sequence[Trace]) -> list[tuple[int, bool]]:
    """Return the (kind, is a new action) pairs whose replies often show a new name."""
    steps, with_new_name = Counter[tuple[int, bool]](), Counter[tuple[int, bool]]()
    for trace in traces:
        rare: dict[str, int] = {}
        opening = words.opening_of(trace.observation, trace.instruction)
        shown, taken = set(tokenizer.parse(tokenizer.encode(opening, rare))[1]), set()
        for step in trace.steps:
            if step.observation != tokenizer.vocabulary.refusal:
                action = tokenizer.encode(step.action, rare)
                shown.update(tokenizer.parse(action)[1])
                names = tokenizer.parse(tokenizer.encode(step.observation, rare))[1]
                steps[key := (tokenizer.kind_of(action), step.action not in taken)] += 1
                with_new_name[key] += not shown.issuperset(names)
                shown.update(names)
                taken.add(step.action)
    return sorted(key for key in steps if with_new_name[key] > MIN_REVEALING_SHARE * steps[key])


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


def _texts_of(trace: Trace, refusal: str | None) -> list[list[str]]:
    texts = [words.opening_of(trace.observation, trace.instruction)]
    for step in trace.steps:
        if step.observation != refusal:
            texts += [step.action, step.observation]
    return list(map(words.split, dict.fromkeys(texts)))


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
