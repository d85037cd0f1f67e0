"""The kinds of source. Each writes entries into an app's records, and reads them back by API."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from maskworld_envs.apps.composed.views import Agent, Entry, Key, Kind, Row, Scene

_PATTERNS = {"name": ".+?", "amount": r"\d+\.\d\d", "quantity": r"\d+"}
_DAYS_TO_DELIVER = 3


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """A set of people, songs or products that one app's records define."""

    kind: Kind
    app: str
    clause: str
    """This names the members, after "the people". Its empty slots take a filter's phrase."""
    offers: set[str] = field(default_factory=set)
    """Actions ask for these tags, such as `debt` for an amount that the supervisor owes."""
    noun: str = ""
    """An instruction calls the record that holds an amount or a quantity by this word."""
    calls_per_entry: int = 0

    @property
    def tags(self) -> set[str]:
        return {self.kind, self.app, *self.offers}

    @abstractmethod
    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        """Add the entries to the records. A near miss that this app cannot hold is left out."""

    @abstractmethod
    def read(self, agent: Agent) -> Iterator[Entry]:
        """Yield the entries that count, and that are about the task's topic."""


@dataclass(frozen=True, kw_only=True)
class Worded(Source):
    """A source whose entries are sentences. The solution understands one by matching `says`."""

    says: Sequence[str]
    near_misses: Sequence[str]

    def sentence(self, scene: Scene, entry: Entry) -> str:
        return scene.rng.choice(self.says if entry.counts else self.near_misses).format(
            name=scene.name(entry.subject),
            topic=entry.topic,
            amount=f"{entry.amount:.2f}",
            quantity=entry.quantity,
        )

    def understand(self, agent: Agent, text: str, author: str = "", **known: Any) -> list[Entry]:
        """Return the entry that a sentence states, if any. With no name, it is about `author`."""
        for wording in self.says:
            if match := _pattern(wording, agent.terms.topic).fullmatch(text):
                stated = match.groupdict()
                subject = agent.by_name[stated["name"]] if "name" in stated else author
                amount, quantity = float(stated.get("amount", 0)), int(stated.get("quantity", 1))
                return [Entry(subject, amount=amount, quantity=quantity, **known)]
        return []

    def received(self, scene: Scene, entry: Entry) -> Row:
        """Return the sender, the receiver and the date of a message that states the entry."""
        anyone = scene.rng.choice(scene.records["people"])["email"]
        return {
            "sender": entry.subject if self.kind == "people" else anyone,
            "receiver": scene.profile["email"],
            "date": scene.date_in(-entry.days_ago),
        }


@dataclass(frozen=True, kw_only=True)
class Emails(Worded):
    """Each entry is an email. Its subject line gives only the topic, so each must be opened."""

    app: str = "mail"
    noun: str = "email"
    calls_per_entry: int = 1

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for entry in entries:
            entry.record = scene.add(
                "emails",
                **self.received(scene, entry),
                subject=scene.rng.choice(("About the {}", "Re: the {}")).format(entry.topic),
                body=self.sentence(scene, entry),
                folder="inbox",
                read=scene.rng.choice((True, False)),
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        for header in agent.read_all("mail__search"):
            if agent.terms.topic in header["subject"]:
                email = agent.call("mail__show", email_id=header["email_id"])
                known = {"days_ago": -agent.days_until(email["date"]), "record": email["email_id"]}
                yield from self.understand(agent, email["body"], email["sender"], **known)


@dataclass(frozen=True, kw_only=True)
class Texts(Worded):
    """Each entry is an unread text message."""

    app: str = "messages"
    noun: str = "text"

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for entry in entries:
            text = self.sentence(scene, entry)
            entry.record = scene.add(
                "messages", **self.received(scene, entry), text=text, read=False
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        for text in agent.read_all("messages__search", query=agent.terms.topic):
            known = {"days_ago": -agent.days_until(text["date"]), "record": text["message_id"]}
            yield from self.understand(agent, text["text"], text["sender"], **known)


@dataclass(frozen=True, kw_only=True)
class Todos(Worded):
    """Each entry is an open to-do. A near miss is one that is done."""

    app: str = "todo"
    noun: str = "to-do"

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for entry in entries:
            entry.record = scene.add(
                "todos",
                title=self.sentence(scene, entry),
                due_date=scene.date_in(entry.due_in),
                priority="high" if entry.is_urgent else "normal",
                done=not entry.counts,
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        for todo in agent.read_all("todo__search", status="open"):
            yield from self.understand(
                agent,
                todo["title"],
                due_in=agent.days_until(todo["due_date"]),
                is_urgent=todo["priority"] == "high",
                record=todo["todo_id"],
            )


@dataclass(frozen=True, kw_only=True)
class Note(Worded):
    """Each topic has a note, and each entry is a line of it."""

    app: str = "notes"
    noun: str = "note"
    title: str

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for topic, lines in _by_topic(entries).items():
            content = "\n".join(self.sentence(scene, entry) for entry in lines)
            title = self.title.format(topic=topic)
            scene.add("notes", title=title, content=content, tags=["home"], pinned=False)

    def read(self, agent: Agent) -> Iterator[Entry]:
        [note] = agent.read_all("notes__search", query=self.title.format(topic=agent.terms.topic))
        for line in agent.call("notes__show", note_id=note["note_id"])["content"].splitlines():
            yield from self.understand(agent, line)


@dataclass(frozen=True, kw_only=True)
class File(Worded):
    """Each topic has a file in one folder, and each entry is a line of it."""

    app: str = "files"
    noun: str = "file"
    folder: str

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for topic, lines in _by_topic(entries).items():
            content = "\n".join(self.sentence(scene, entry) for entry in lines)
            scene.add("files", path=f"{self.folder}/{topic}.txt", content=content)

    def read(self, agent: Agent) -> Iterator[Entry]:
        files = agent.read_all("files__list", folder=self.folder)
        [path] = (file["path"] for file in files if agent.terms.topic in file["path"])
        for line in agent.call("files__read", path=path)["content"].splitlines():
            yield from self.understand(agent, line)


@dataclass(frozen=True, kw_only=True)
class Payments(Source):
    """Each entry is a payment with the topic as its note. A near miss goes the other way."""

    app: str = "payments"
    noun: str = "payment"
    are_received: bool

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for entry in entries:
            ends = [entry.subject, scene.profile["email"]]
            sender, receiver = ends if entry.counts == self.are_received else reversed(ends)
            scene.add(
                "payments",
                sender=sender,
                receiver=receiver,
                amount=entry.amount,
                note=entry.topic,
                date=scene.date_in(-entry.days_ago),
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        direction, other = ("received", "sender") if self.are_received else ("sent", "receiver")
        for paid in agent.read_all(
            "payments__search", query=agent.terms.topic, direction=direction
        ):
            days_ago = -agent.days_until(paid["date"])
            yield Entry(paid[other], amount=paid["amount"], days_ago=days_ago)


@dataclass(frozen=True, kw_only=True)
class Requests(Source):
    """Each entry is a pending payment request. A near miss has been denied."""

    app: str = "payments"
    noun: str = "request"
    are_received: bool

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for entry in entries:
            ends = [entry.subject, scene.profile["email"]]
            requester, payer = ends if self.are_received else reversed(ends)
            entry.record = scene.add(
                "requests",
                requester=requester,
                payer=payer,
                amount=entry.amount,
                note=entry.topic,
                status="pending" if entry.counts else "denied",
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        for request in agent.read_all("payments__list_requests", status="pending"):
            other = request["requester" if self.are_received else "payer"]
            if request["note"] == agent.terms.topic and other != agent.profile["email"]:
                yield Entry(other, amount=request["amount"], record=request["request_id"])


@dataclass(frozen=True, kw_only=True)
class Playlist(Source):
    """Each topic has a playlist, and each entry is a song on it."""

    app: str = "music"

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        for topic, songs in _by_topic([entry for entry in entries if entry.counts]).items():
            ids, owner = [song.subject for song in songs], scene.profile["email"]
            playlist = scene.add("playlists", owner=owner, title=topic.capitalize(), song_ids=ids)
            for song in songs:
                song.record = playlist

    def read(self, agent: Agent) -> Iterator[Entry]:
        [found] = agent.read_all("music__search_playlists", query=agent.terms.topic)
        for song in agent.call("music__show_playlist", playlist_id=found["playlist_id"])["songs"]:
            yield Entry(song["song_id"], record=found["playlist_id"])


@dataclass(frozen=True, kw_only=True)
class Orders(Source):
    """Each entry is an order of one product. A near miss has been cancelled."""

    app: str = "shop"

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        scene.records["orders"].clear()
        for entry in _by_topic(entries)[scene.terms.topic]:
            product = scene.subjects[entry.subject]
            status = "delivered" if entry.days_ago > _DAYS_TO_DELIVER else "placed"
            scene.add(
                "orders",
                items=[{"product_id": product["id"], "name": product["name"], "quantity": 1}],
                total=product["price"],
                address_name="Home",
                card_id=scene.records["cards"][0]["id"],
                date=scene.date_in(-entry.days_ago),
                status=status if entry.counts else "cancelled",
            )

    def read(self, agent: Agent) -> Iterator[Entry]:
        for order in agent.read_all("shop__list_orders"):
            if order["status"] != "cancelled":
                days_ago = -agent.days_until(order["date"])
                yield from (Entry(item["product_id"], days_ago=days_ago) for item in order["items"])


@dataclass(frozen=True, kw_only=True)
class Marked(Source):
    """Each entry is a like or a wish, which is a record that holds only the subject's key."""

    collection: str
    key: str
    tool: str

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        scene.records[self.collection] = [{self.key: key} for key in _members(scene, entries)]
        for entry in entries:
            entry.record = entry.subject

    def read(self, agent: Agent) -> Iterator[Entry]:
        return (Entry(row[self.key], record=row[self.key]) for row in agent.read_all(self.tool))


@dataclass(frozen=True, kw_only=True)
class Trait(Source):
    """The members are the subjects whose own `attribute` has one of the values in `having`."""

    attribute: str
    having: Sequence[Any]
    lacking: Sequence[Any]

    def write(self, scene: Scene, entries: Sequence[Entry]) -> None:
        members = _members(scene, entries)
        for key, row in scene.subjects.items():
            row[self.attribute] = scene.rng.choice(self.having if key in members else self.lacking)

    def read(self, agent: Agent) -> Iterator[Entry]:
        rows = agent.subjects.items()
        return (Entry(key) for key, row in rows if row[self.attribute] in self.having)


@cache
def _pattern(wording: str, topic: str) -> re.Pattern[str]:
    """Return a pattern that matches the wording, with a named group for each of its fields."""
    groups = {name: f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()}
    escaped = re.sub(r"[.?$()]", r"\\\g<0>", wording)
    return re.compile(escaped.format(topic=topic, **groups))


def _by_topic(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.topic].append(entry)
    return groups


def _members(scene: Scene, entries: Sequence[Entry]) -> list[Key]:
    return [entry.subject for entry in _by_topic(entries)[scene.terms.topic] if entry.counts]
