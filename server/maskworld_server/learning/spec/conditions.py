"""Chooses the atom that separates some examples from the others.

Among thousands of atoms, some separate a few examples by chance. So an atom is kept only if the
odds against such a separation exceed what its kind needs, as in a multiple-testing correction.
"""

import math
from collections.abc import Iterable

from maskworld_envs.learned.spec import conventions
from maskworld_server.learning.predicates import indexes_of
from maskworld_server.learning.spec.atoms import ARBITRARY, Atom
from maskworld_server.learning.spec.terms import Frame

_NAMED_BITS = 10
"""An atom needs this many bits fewer if the error message names its field or its value."""
_FREE_COST = 6
_BITS_PER_COST = 3
"""There are many more long expressions than short ones, so a long one needs more evidence."""
_MAX_UNKNOWN = 0.3
"""This share of the accepted calls may have found a record that the logs do not show."""
_POSITIVES_PER_ERROR = 4
"""An atom must cover more than this many positive examples for each negative one."""
_MIN_COVERAGE = 0.8
"""A failed lookup that holds in accepted calls too must cover this share of the refused ones."""
_VAGUE_WORDS = {"id", "not", "new", "item", "record"}


def separate(
    frame: Frame, atoms: Iterable[Atom], positives: int, negatives: int, hint: str = ""
) -> Atom | None:
    """Find the atom that holds in most positive examples, and in almost no negative one.

    `positives` and `negatives` are masks of examples. Ties go to the atom that is simplest and
    shares most words with `hint`.
    """
    words = set(conventions.stems(hint)) - _VAGUE_WORDS
    negative_calls = {frame.examples[index].call.signature for index in indexes_of(negatives)}
    scores = {}
    for atom in atoms:
        covered, wrong = atom.holds_in(positives), atom.holds_in(negatives)
        is_excused = atom.is_miss and wrong <= _MAX_UNKNOWN * negatives.bit_count()
        covers_most = covered >= _MIN_COVERAGE * positives.bit_count()
        if covered <= _POSITIVES_PER_ERROR * wrong and not (is_excused and covers_most):
            continue
        shared_words = len(words.intersection(conventions.stems(atom.about)))
        bits: float = max(0, atom.bits - _NAMED_BITS * bool(shared_words))
        if wrong and is_excused and not (shared_words and conventions.NOT_FOUND.search(hint)):
            bits = ARBITRARY
        bits += _BITS_PER_COST * max(0, atom.cost - _FREE_COST)
        tasks = {frame.examples[index].call.task for index in indexes_of(atom.mask & positives)}
        # A random condition picks out exactly these positives once in this many tries.
        if math.log2(math.comb(len(negative_calls) + len(tasks), len(tasks))) >= bits:
            scores[atom] = covered - min(2 * wrong, covered / 2), 2 * shared_words - atom.cost
    return max(scores, key=scores.__getitem__, default=None)
