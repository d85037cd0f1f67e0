"""Learns a condition that separates examples: a conjunction of one or two atoms.

Among thousands of atoms, some separate a few examples by chance. So a condition is kept only if
the odds against such a separation exceed what its atoms need, as in a multiple-testing correction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from maskworld_envs.learned.spec import conventions
from maskworld_server.learning.predicates import indexes_of
from maskworld_server.learning.spec.atoms import ARBITRARY, COMMON, Atom
from maskworld_server.learning.spec.terms import Frame

_MAX_PAIRED_ATOMS = 60
_PAIR_COST = 2
_PAIR_BITS = 4
_NAMED_BITS = 10
"""An atom needs this many bits fewer if the error message names its field or its value."""
_FREE_COST = 6
_BITS_PER_COST = 3
"""There are many more long expressions than short ones, so a long one needs more evidence."""
_MAX_UNKNOWN = 0.3
"""This share of the accepted calls may have found a record that the logs do not show."""
_GROUPS_PER_ERROR = 4
"""A condition must cover more than this many groups for each negative example that it holds on."""
MIN_COVERAGE = 0.8
"""A condition that covers this share of the groups is taken to explain them all."""
_VAGUE_WORDS = {"id", "not", "new", "item", "record"}


@dataclass(frozen=True)
class Conjunction:
    """One or two atoms joined by `and`, with the number of positive groups that they cover."""

    atoms: tuple[Atom, ...]
    mask: int
    covered: int
    score: tuple[float, ...]

    @property
    def source(self) -> str:
        return " and ".join(atom.condition for atom in self.atoms)

    @property
    def negation(self) -> str:
        source = " or ".join(atom.negation for atom in self.atoms)
        return source[1:-1] if len(self.atoms) == 1 and source.startswith("(") else source


def separate(
    frame: Frame, atoms: Sequence[Atom], groups: Sequence[int], negatives: int, hint: str = ""
) -> Conjunction | None:
    """Find the condition that covers most `groups` and holds on almost no negative example.

    `negatives` and each group are masks of examples. A group is covered if the condition holds in
    any of its examples, such as any item of one call's list. Ties go to the condition that is
    simplest and shares most words with `hint`.
    """
    words = set(conventions.stems(hint)) - _VAGUE_WORDS
    tasks = {g: frame.examples[g.bit_length() - 1].call.task for g in groups if g}
    negative_calls = {frame.examples[index].call.signature for index in indexes_of(negatives)}

    def shared_words(atom: Atom) -> int:
        """Count the words that the atom shares with the hint."""
        return len(words & set(conventions.stems(atom.about)))

    def scored(*parts: Atom) -> Conjunction | None:
        """Score a conjunction, or return None if it errs too often or may fit by chance."""
        mask = parts[0].mask & parts[-1].mask
        wrong = (mask & negatives).bit_count()
        is_miss = len(parts) == 1 and parts[0].is_miss
        excused = is_miss and wrong <= _MAX_UNKNOWN * negatives.bit_count()
        if len(groups) < _GROUPS_PER_ERROR * wrong and not excused:
            return None
        covered = [group for group in groups if mask & group]
        is_precise = len(covered) > _GROUPS_PER_ERROR * wrong
        covers_most = len(covered) >= MIN_COVERAGE * len(groups)
        if not covered or not (is_precise or (excused and covers_most)):
            return None
        support = len({tasks[group] for group in covered})  # One task counts only once.
        needs = [max(0, part.bits - _NAMED_BITS * bool(shared_words(part))) for part in parts]
        is_stated_miss = is_miss and shared_words(parts[0]) and conventions.NOT_FOUND.search(hint)
        if wrong and excused and not is_stated_miss:
            needs = [ARBITRARY]
        bits: float = needs[0]
        if len(parts) > 1:
            bits = _PAIR_BITS + sum(max(need, COMMON) for need in needs)
        bits += _BITS_PER_COST * sum(max(0, part.cost - _FREE_COST) for part in parts)
        # A random condition picks out exactly the positives once in this many tries.
        if math.log2(math.comb(len(negative_calls) + support, support)) < bits:
            return None
        cost = sum(part.cost for part in parts) + _PAIR_COST * (len(parts) - 1)
        gain = len(covered) - min(2 * wrong, len(covered) / 2)
        tie_breaker = 2 * max(map(shared_words, parts)) - cost
        return Conjunction(parts, mask, len(covered), (gain, tie_breaker))

    reach = {atom: sum(bool(atom.mask & group) for group in groups) for atom in atoms}
    useful = [atom for atom in atoms if reach[atom]]
    found = list(map(scored, useful))
    broad = [atom for atom in useful if atom.holds_in(negatives) and atom.fails_in(negatives)]
    broad.sort(key=lambda atom: (-reach[atom], atom.cost - 2 * shared_words(atom)))
    found += [scored(*pair) for pair in combinations(broad[:_MAX_PAIRED_ATOMS], 2)]
    return max(filter(None, found), key=lambda condition: condition.score, default=None)
