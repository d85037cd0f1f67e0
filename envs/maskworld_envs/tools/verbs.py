"""Maps the verb in a tool's name to the effect that it suggests.

`world init` drafts a tool's steps from this table, and `learn` consults it where logs are silent.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from maskworld_envs.tools import naming

Effect = Literal["create", "get", "list", "update", "delete", "switch"]
"""A `switch` sets a flag or a status, as `archive` does."""


class Meaning(NamedTuple):
    effect: Effect
    is_sure: bool
    """This is true if the verb alone is enough to draft steps. Other verbs only guide induction."""


def _meanings(effect: Effect, sure: Iterable[str], hints: str = "") -> dict[str, Meaning]:
    return {verb: Meaning(effect, verb not in hints.split()) for verb in (*sure, *hints.split())}


VERBS = {
    **_meanings("create", naming.CREATE_VERBS, hints="upload"),
    **_meanings(
        "get",
        naming.GET_VERBS,
        hints="check look display download count calculate calculator compute estimate think",
    ),
    **_meanings("list", naming.LIST_VERBS, hints="filter"),
    **_meanings("update", naming.UPDATE_VERBS, hints="assign mark reschedule"),
    **_meanings("delete", naming.DELETE_VERBS, hints="drop purge discard"),
    **_meanings(
        "switch",
        naming.STATE_VERBS,
        hints="forward reply return exchange transfer pay deny start stop end finish restore "
        "login logout checkout checkin",
    ),
}
