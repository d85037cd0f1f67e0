"""Lists the conditions that may narrow a selection."""

from collections.abc import Callable
from typing import NamedTuple

from maskworld_envs.apps.composed.views import Entry, Terms


class Filter(NamedTuple):
    """A condition on a selection's entries. It suits the sources whose clause has its slot."""

    slot: str
    phrase: str
    holds: Callable[[Entry, Terms], bool]


FILTERS = {
    "all": Filter("", "", lambda entry, terms: True),
    "recent": Filter("when", " in the last {days} days", lambda e, terms: e.days_ago < terms.days),
    "older": Filter("when", " more than {days} days ago", lambda e, terms: e.days_ago > terms.days),
    "large": Filter("size", " of more than ${limit}", lambda e, terms: e.amount > terms.limit),
    "small": Filter("size", " of less than ${limit}", lambda e, terms: e.amount < terms.limit),
    "overdue": Filter("urgency", ", overdue", lambda entry, terms: entry.due_in < 0),
    "urgent": Filter("urgency", ", high-priority", lambda entry, terms: entry.is_urgent),
}
