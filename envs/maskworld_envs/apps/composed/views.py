"""The two views of a task: the records that are being made for it, and what an agent can see."""

import datetime
import itertools
import json
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from maskworld.actions import ToolCall

Kind = Literal["people", "songs", "products"]
"""A task is about the records of one of these collections, which are its *subjects*."""
Key = str | int
Row = dict[str, Any]

_PAGE_LIMIT = 20
_LISTINGS: dict[Kind, tuple[str, str]] = {
    "people": ("supervisor__search_people", "email"),
    "songs": ("music__search_songs", "song_id"),
    "products": ("shop__search_products", "product_id"),
}


@dataclass(frozen=True)
class Terms:
    """The values that an instruction may state. The solution is given nothing else."""

    kind: Kind
    topic: str
    days: int
    limit: int
    fee: int
    text: str
    address: str
    card: str


@dataclass
class Entry:
    """What one record of a source says about one subject."""

    subject: Key
    topic: str = ""
    counts: bool = True
    """This is false for a near miss, such as a declined invitation or a cancelled order."""
    amount: float = 0
    quantity: int = 1
    days_ago: int = 0
    due_in: int = 0
    is_urgent: bool = False
    record: Key = ""
    """The key of the record, for an action that changes it."""


class View(ABC):
    """What both views know, so that one function can give an action's goal and its calls."""

    terms: Terms

    @property
    @abstractmethod
    def profile(self) -> Row:
        """The supervisor's `email`, and the date `today`."""

    @property
    @abstractmethod
    def subjects(self) -> dict[Key, Row]:
        """All the people, songs or products, by key."""

    def name(self, subject: Key) -> str:
        return str(self.subjects[subject]["title" if self.terms.kind == "songs" else "name"])

    def date_in(self, days: int) -> str:
        today = datetime.date.fromisoformat(self.profile["today"])
        return (today + datetime.timedelta(days)).isoformat()

    def days_until(self, date: str) -> int:
        today = datetime.date.fromisoformat(self.profile["today"])
        return (datetime.date.fromisoformat(date) - today).days


class Scene(View):
    """The records of a task, while its sources are written into them."""

    def __init__(self, records: dict[str, list[Row]], terms: Terms, rng: random.Random) -> None:
        self.records, self.terms, self.rng = records, terms, rng

    @property
    def profile(self) -> Row:
        return self.records["profiles"][0]

    @cached_property
    def subjects(self) -> dict[Key, Row]:
        key = "email" if self.terms.kind == "people" else "id"
        return {row[key]: row for row in self.records[self.terms.kind]}

    def add(self, collection: str, **fields: Any) -> int:
        """Add a record, and return its id."""
        rows = self.records[collection]
        rows.append({"id": len(rows) + 1, **fields})
        return len(rows)


class Agent(View):
    """Plays a task's solution. It learns everything from replies, and keeps the calls it makes."""

    def __init__(self, step: Callable[[str], str], terms: Terms) -> None:
        """`step` takes an action, and returns its observation."""
        self._step, self.terms = step, terms
        self._tokens: dict[str, str] = {}
        self.actions: list[str] = []

    @cached_property
    def profile(self) -> Row:
        return dict(self.call("supervisor__show_profile"))

    @cached_property
    def subjects(self) -> dict[Key, Row]:
        tool, key = _LISTINGS[self.terms.kind]
        return {row[key]: row for row in self.read_all(tool)}

    @cached_property
    def by_name(self) -> dict[str, Key]:
        return {self.name(subject): subject for subject in self.subjects}

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Call a tool and return its reply. The first call to an app logs in to it."""
        app = tool.partition("__")[0]
        if app != "supervisor":
            arguments["access_token"] = self._token(app)
        return self._send(tool, arguments)

    def read_all(self, tool: str, /, **arguments: Any) -> Iterator[Row]:
        """Yield the items of every page. The pages are as large as they can be."""
        for index in itertools.count():
            page = self.call(tool, **arguments, page_index=index, page_limit=_PAGE_LIMIT)
            yield from page
            if len(page) < _PAGE_LIMIT:
                return

    @cached_property
    def _passwords(self) -> dict[str, str]:
        accounts = self.call("supervisor__show_account_passwords")
        return {account["account_name"]: account["password"] for account in accounts}

    def _token(self, app: str) -> str:
        if app not in self._tokens:
            login = {"username": self.profile["email"], "password": self._passwords[app]}
            self._tokens[app] = self._send(f"{app}__login", login)["access_token"]
        return self._tokens[app]

    def _send(self, tool: str, arguments: Row) -> Any:
        self.actions.append(str(ToolCall(tool, arguments)))
        return json.loads(self._step(self.actions[-1]))
