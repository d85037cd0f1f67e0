"""Tells the steps that can only be guessed from those that the episode so far determines."""

from collections.abc import Iterable, Sequence

from maskworld_envs.learned.transcript.tokenizer import Tokenizer


def flag_first_sights(
    tokenizer: Tokenizer, opening: Sequence[int], steps: Iterable[tuple[list[int], list[int]]]
) -> list[bool]:
    """Flag each "first sight" among the steps, whose reply is empty if they were refused.

    Only kinds of action whose logged replies vary have first sights. Such a step is one if it shows
    a new name, or if steps like it often do, which covers a first look that finds nothing.
    """
    revealing = tokenizer.vocabulary.revealing
    varying = {kind for kind, _ in revealing}
    shown, taken, found = set(tokenizer.parse(opening)[1]), [], []
    for action, reply in steps:
        if not reply:
            found.append(False)
            continue
        shown.update(tokenizer.parse(action)[1])
        names, kind = tokenizer.parse(reply)[1], tokenizer.kind_of(action)
        shows_new_name = kind in varying and not shown.issuperset(names)
        found.append(shows_new_name or (kind, action not in taken) in revealing)
        shown.update(names)
        taken.append(action)
    return found
