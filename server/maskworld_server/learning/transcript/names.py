"""Finds the name words of a log, by counting alone."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from maskworld_envs.learned.transcript.spelling import Split, any_number
from maskworld_envs.learned.transcript.words import is_word, opening_of
from maskworld_envs.traces.trace import Trace, Transition

MIN_SHARE = 0.8
"""This share of a word's uses must look like those of a name."""
MIN_FILLERS = 4
"""A place in an action is a slot if this many different words take it."""
MIN_ARTICLE_NAMES, MIN_ARTICLE_SHARE = 4, 0.5
"""Actions leave an article out before this many names, and this share of those that follow it."""
MIN_KEYWORD_SHARE = 0.9
"""A word in this share of a verb's actions, with varied words on both sides, is no name."""
MIN_COUNTED_WORDS = 3
"""The words after an amount are names if this many different ones stand in the same context."""
MAX_COUNTED_PIECES = 3
MAX_AFTER_ONE_SHARE = 0.01
"""A plural stands up to `MAX_COUNTED_PIECES` after a number, which is this seldom 1."""
MIN_PLURAL_SHARE = 0.1
"""Where names have plurals, at least this share of the name words after a number are such."""
MAX_SUFFIX = 2


def find_name_words(traces: Sequence[Trace], split: Split) -> set[str]:
    """Return the words that actions take as arguments, and words found in the same contexts."""
    accepted = [step for trace in traces for step in trace.steps if step.valid is not False]
    actions = list(map(split, {step.action for step in accepted}))
    replies = {step.observation for step in accepted} | {trace.observation for trace in traces}
    texts = list(map(split, replies))
    names = _argument_words(traces, split) - _keywords(actions) - _verb_phrases(actions)
    names -= (articles := _articles(names, texts, actions))
    contexts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    counted: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        pieces = ["", *text, ""]
        for before, piece, after in zip(pieces, pieces[1:], pieces[2:], strict=False):
            contexts[before, after][piece] += 1
            if piece.isdecimal() and before not in names and is_word(after):
                counted[before][after] += 1
    uses, as_name, as_counted = Counter[str](), Counter[str](), Counter[str]()
    for fillers in contexts.values():
        uses.update(fillers)
        name_uses = sum(fillers[word] for word in names & fillers.keys() if not word.isdecimal())
        if name_uses > fillers.total() / 2:  # Mostly names stand between these two pieces.
            as_name.update(fillers)
    for fillers in counted.values():
        if len(fillers) >= MIN_COUNTED_WORDS:
            as_counted.update(fillers)
    names |= {w for w, count in (as_name | as_counted).items() if count >= MIN_SHARE * uses[w]}
    names |= _among_names(names, texts)
    names.update(filter(str.isdecimal, uses))
    return set(filter(is_word, names)) - articles - _articles(names, texts, actions)


def find_stock_names(traces: Sequence[Trace], split: Split, names: set[str]) -> set[str]:
    """Return the further names that a world with quantities needs: its goods and its places.

    Goods follow the amount of an action, even one such as "burn 2 wood" that takes nothing else. No
    action need name a place, but places take each other's place in several kinds of sentence.
    """
    goods: defaultdict[str, set[str]] = defaultdict(set)
    for action in {s.action for trace in traces for s in trace.steps if s.valid is not False}:
        pieces = split(action)
        for before, number, word in zip(pieces, pieces[1:], pieces[2:], strict=False):
            if number.isdecimal() and before not in names and word.isalpha():
                goods[pieces[0]].add(word)
    fillers: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    texts = {step.observation for trace in traces for step in trace.steps}
    for line in {line for text in texts for line in text.splitlines()}:
        pieces = split(line)
        classes = ["", "", *("_" if p in names else any_number(p) for p in pieces), ""]
        for index, piece in enumerate(pieces):
            if piece.isalpha() and piece not in names and index:
                fillers[*classes[index : index + 2], classes[index + 3]].add(piece)
    slots = [found for found in fillers.values() if len(found) >= MIN_COUNTED_WORDS]
    shared = (one & other for one, other in itertools.combinations(slots, 2))
    return set().union(*(s for s in (*goods.values(), *shared) if len(s) >= MIN_COUNTED_WORDS))


def find_stems(names: set[str], known: Iterable[str], texts: Iterable[list[str]]) -> dict[str, str]:
    """Map the plural of each name word to its singular, and its capitalized form to the small.

    A plural follows numbers, but not 1. It begins with all of its singular but the last letter.
    """
    after_one, after_more = Counter[str](), Counter[str]()
    for text in texts:
        for index, piece in enumerate(text):
            if piece.isdecimal():
                following = text[index + 1 : index + 1 + MAX_COUNTED_PIECES]
                counted = after_one if piece == "1" else after_more
                counted.update(itertools.takewhile(str.isalpha, following))
    words = sorted(word for word in known if word.isalpha())
    plurals = [word for word in words if after_one[word] < MAX_AFTER_ONE_SHARE * after_more[word]]
    singulars = [word for word in words if after_one[word] > after_more[word] or word in names]
    stems = {
        plural: singular
        for plural, singular in itertools.product(plurals, singulars)
        if 0 < len(plural) - len(singular) <= MAX_SUFFIX < len(singular)
        and plural.startswith(singular[:-1])
        and not names.isdisjoint((plural, singular))
    }
    uses = sum(after_more[word] for word in names.union(stems))
    if sum(after_more[word] for word in stems) < MIN_PLURAL_SHARE * uses:
        stems = {}  # These logs do not inflect, so the likeness is chance.
    capitalized = (word for word in words if word != word.lower() and word.lower() in names)
    return {word: word.lower() for word in capitalized} | stems


def _among_names(names: set[str], texts: Iterable[list[str]]) -> set[str]:
    """Return the words that stand where nearly all are names, if names and numbers look alike."""
    contexts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for text in texts:
        classes = ["", *("0" if p.isdecimal() else "_" if p in names else p for p in text), ""]
        for before, piece, after in zip(classes, text, classes[2:], strict=False):
            contexts[before, after][piece] += 1
    uses, as_name = Counter[str](), Counter[str]()
    for fillers in contexts.values():
        uses.update(fillers)
        name_uses = sum(fillers[word] for word in names & fillers.keys() if not word.isdecimal())
        if name_uses >= MIN_KEYWORD_SHARE * fillers.total():
            as_name.update(fillers)
    return {word for word, count in as_name.items() if count >= MIN_SHARE * uses[word]}


def _keywords(actions: Sequence[Sequence[str]]) -> set[str]:
    """Return the words, such as "using", that nearly every action of a verb has between its names.

    Actions may copy one from the opening, which makes it look like a name.
    """
    verbs = Counter(action[0] for action in actions if action)
    uses = Counter((action[0], word) for action in actions for word in set(action[1:]))
    befores, afters = defaultdict(set), defaultdict(set)
    for action in actions:
        named = [piece for piece in action if not piece.isdecimal()]
        for before, word, after in zip(named, named[1:], named[2:], strict=False):
            befores[action[0], word].add(before)
            afters[action[0], word].add(after)
    return {
        key[1]
        for key, count in uses.items()
        if count >= MIN_KEYWORD_SHARE * verbs[key[0]]
        and min(len(befores[key]), len(afters[key])) >= MIN_COUNTED_WORDS
    }


def _verb_phrases(actions: Sequence[Sequence[str]]) -> set[str]:
    """Return the words, as in "walk to the", with which nearly every action of a verb goes on."""
    beginnings = Counter(tuple(a[:end]) for a in actions for end in range(1, len(a) + 1))
    fixed, varying = set[str](), set[str]()
    for action in actions:
        for index, (word, after) in enumerate(itertools.pairwise([*action, ""])):
            share = beginnings[tuple(action[: index + 1])] / beginnings[action[0],]
            (fixed if share >= MIN_KEYWORD_SHARE and not after.isdecimal() else varying).add(word)
    return fixed - varying


def _articles(
    names: set[str], texts: Iterable[list[str]], actions: Sequence[list[str]]
) -> set[str]:
    """Return the words, such as "the", that texts put before many names but actions leave out.

    A few titles can make one look like a name. A thing would then have one name in actions, and
    another in replies.
    """
    in_actions = {pair for action in actions for pair in itertools.pairwise(action)}
    bare = {word for before, word in in_actions if before not in names or before.isdecimal()}
    followers, left_out = Counter[str](), Counter[str]()
    for word, name in {pair for text in texts for pair in itertools.pairwise(text)}:
        if word in names and name in names and not (word.isdecimal() or name.isdecimal()):
            followers[word] += 1
            left_out[word] += name in bare and (word, name) not in in_actions
    return {
        word
        for word, count in left_out.items()
        if count >= max(MIN_ARTICLE_NAMES, MIN_ARTICLE_SHARE * followers[word])
    }


def _argument_words(traces: Sequence[Trace], split: Split) -> set[str]:
    """Return the words that actions copy in pairs from earlier text, or that fill a slot."""
    places: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    uses, copied = Counter[str](), Counter[str]()
    for step, shown in _accepted_steps(traces, split):
        pieces = split(step.action)
        pairs = (pair for pair in itertools.pairwise(pieces[1:]) if pair in shown)
        in_pairs = {word for pair in pairs if all(map(is_word, pair)) for word in pair}
        for before, piece in itertools.pairwise(pieces):
            if is_word(piece):
                uses[piece] += 1
                copied[piece] += piece in in_pairs
                places[pieces[0], any_number(before)][piece] += 1
    in_slot = Counter[str]()
    for fillers in places.values():
        if len(fillers) >= MIN_FILLERS:
            in_slot.update(fillers)
    return {w for w, count in uses.items() if max(copied[w], in_slot[w]) >= MIN_SHARE * count}


def _accepted_steps(
    traces: Sequence[Trace], split: Split
) -> Iterator[tuple[Transition, set[tuple[str, str]]]]:
    """Yield each accepted step, with the word pairs that its episode had shown before it."""
    for trace in traces:
        shown = set(itertools.pairwise(split(opening_of(trace.observation, trace.instruction))))
        for step in trace.steps:
            if step.valid is not False:
                yield step, shown
                shown.update(itertools.pairwise(split(step.observation)))
