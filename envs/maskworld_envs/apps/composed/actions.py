"""The kinds of action. Each states its goal from the true records, and makes its calls by API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from maskworld_envs.apps.composed.views import Agent, Entry, Row, Scene, View
from maskworld_envs.tools.state import Allowance, ToolGoal

Targets = Sequence[Entry]

BRIEF, GENERAL, SPECIFIC = 1, 4, 12
"""These are the weights with which actions are drawn.

An action that makes no call for each target is rare, since acting on each result is the point. One
that suits few selections, such as paying a bill, is likely where it does.
"""
MAY_MOVE_MONEY = Allowance(change="update", collection="wallets", fields=["balance"])
_LINE = "[line.product_id, line.quantity]"
_MAY_FILL_THE_CART = Allowance(
    change="update",
    collection="carts",
    # `it` is the cart as it was, so the clause looks up the cart as it is now.
    where="all(line.product_id in product_ids for line in first(carts).items)",
)


@dataclass(frozen=True, kw_only=True)
class Action(ABC):
    """What a task does with the entries that its selection and its join leave: the targets."""

    needs: set[str]
    """The selection must have all of these tags."""
    clashes: set[str] = field(default_factory=set)
    """No source that the targets are in may have one of these tags."""
    weight: int = GENERAL
    phrasings: Sequence[str]
    """In each of these, `{them}` stands for the targets."""
    details: str = ""
    tool: str = ""
    """This is called once for each target, if the action makes such calls."""

    @abstractmethod
    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        """Return what must hold afterwards, and the changes that are allowed."""

    @abstractmethod
    def perform(self, agent: Agent, targets: Targets) -> Any:
        """Make the calls, and return the answer if the action is a question."""


@dataclass(frozen=True, kw_only=True)
class Create(Action):
    """Creates one record for each target."""

    collection: str
    fields: Callable[[View, Entry], Row]
    arguments: Mapping[str, str] = field(default_factory=dict)
    """This gives the tool's name for each field that it names differently."""
    condition: str = "true"
    """Each new record must also meet this, as `it`."""
    also_allows: Sequence[Allowance] = ()

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        rows, name = [self.fields(scene, target) for target in targets], self.collection
        read = (f"trim(it.{k})" if isinstance(v, str) else f"it.{k}" for k, v in rows[0].items())
        row = f"[{', '.join(read)}]"
        check = f"sorted([{row} for it in {name} if it not in before.{name}]) == sorted(wanted)"
        where = f"{row} in wanted and {self.condition}"
        may_create = Allowance(change="create", collection=name, where=where, most=len(rows))
        return ToolGoal(
            checks=[_described(f"Each one got one right call of {self.tool}.", check)],
            allow=[may_create, *self.also_allows],
            values={"wanted": [list(row.values()) for row in rows]},
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        for target in targets:
            fields = self.fields(agent, target).items()
            agent.call(self.tool, **{self.arguments.get(k, k): value for k, value in fields})


@dataclass(frozen=True, kw_only=True)
class Change(Action):
    """Sets one field of each target's own record, or deletes the record."""

    collection: str
    argument: str
    key: str = "id"
    sets: tuple[str, Any] | None = None
    """This holds the field and its new value. Without it, the record is deleted."""
    also_allows: Sequence[Allowance] = ()

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        name, where = self.collection, f"it.{self.key} in changed_keys"
        if self.sets:
            changed, value = self.sets
            check = f"all(it.{changed} == {value!r} for it in {name} if {where})"
            allowance = Allowance(change="update", collection=name, where=where, fields=[changed])
        else:
            check = f"not any({where} for it in {name})"
            allowance = Allowance(change="delete", collection=name, where=where)
        return ToolGoal(
            checks=[_described(f"Each one got its call of {self.tool}.", check)],
            allow=[allowance, *self.also_allows],
            values={"changed_keys": [target.record for target in targets]},
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        for target in targets:
            agent.call(self.tool, **{self.argument: target.record})


@dataclass(frozen=True, kw_only=True)
class MakePlaylist(Action):
    tool: str = "music__add_to_playlist"
    title: str

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        check = "any(trim(it.title) == title and same_items(it.song_ids, ids) for it in playlists)"
        where = "all(id in ids for id in it.song_ids)"
        return ToolGoal(
            checks=[_described("The new playlist has the right title and songs.", check)],
            allow=[Allowance(change="create", collection="playlists", where=where, most=1)],
            values={
                "title": self.title.format(topic=scene.terms.topic),
                "ids": [target.subject for target in targets],
            },
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        made = agent.call(
            "music__create_playlist", title=self.title.format(topic=agent.terms.topic)
        )
        for target in targets:
            agent.call(self.tool, playlist_id=made["playlist_id"], song_id=target.subject)


@dataclass(frozen=True, kw_only=True)
class TrimPlaylist(Action):
    tool: str = "music__remove_from_playlist"

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        [playlist] = (row for row in scene.records["playlists"] if row["id"] == targets[0].record)
        removed, songs = {target.subject for target in targets}, playlist["song_ids"]
        now = "lookup(playlists, 'id', playlist_id).song_ids"
        where = (
            f"it.id == playlist_id and all(id in {now} for id in kept) "
            f"and all(id in it.song_ids for id in {now})"
        )
        allowance = Allowance(
            change="update", collection="playlists", where=where, fields=["song_ids"]
        )
        return ToolGoal(
            checks=[_described("The right songs are left.", f"same_items({now}, kept)")],
            allow=[allowance],
            values={"playlist_id": playlist["id"], "kept": [s for s in songs if s not in removed]},
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        for target in targets:
            agent.call(self.tool, playlist_id=target.record, song_id=target.subject)


@dataclass(frozen=True, kw_only=True)
class FillCart(Action):
    tool: str = "shop__add_to_cart"

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        check = f"same_items([{_LINE} for line in first(carts).items], lines)"
        return ToolGoal(
            checks=[_described("The cart holds the right products and quantities.", check)],
            allow=[_MAY_FILL_THE_CART],
            values={
                "lines": [[target.subject, target.quantity] for target in targets],
                "product_ids": [target.subject for target in targets],
            },
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        for target in targets:
            agent.call(self.tool, product_id=target.subject, quantity=target.quantity)


@dataclass(frozen=True, kw_only=True)
class Order(FillCart):
    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        [card] = (row for row in scene.records["cards"] if row["name"] == scene.terms.card)
        is_right = (
            "[it.status, it.address_name, it.card_id] == ['placed', address, card_id] "
            f"and same_items([{_LINE} for line in it.items], lines)"
        )
        check = "len(orders) > len(before.orders) and not first(carts).items"
        return ToolGoal(
            checks=[_described("An order was placed, and the cart is empty.", check)],
            allow=[
                Allowance(change="create", collection="orders", where=is_right, most=1),
                _MAY_FILL_THE_CART,
                Allowance(change="update", collection="products", where="it.id in product_ids"),
                Allowance(change="update", collection="cards", where="it.id == card_id"),
            ],
            values=super().goal(scene, targets).values
            | {"address": scene.terms.address, "card_id": card["id"]},
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        super().perform(agent, targets)
        cards = agent.call("supervisor__show_payment_cards")
        [card_id] = (card["card_id"] for card in cards if card["name"] == agent.terms.card)
        agent.call("shop__place_order", card_id=card_id, address_name=agent.terms.address)


@dataclass(frozen=True, kw_only=True)
class WriteList(Action):
    weight: int = BRIEF
    path: str

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        content = "trim(lookup(files, 'path', path).content or '')"
        check = f"same_items([trim(line) for line in split({content}, '\\n')], listed)"
        return ToolGoal(
            checks=[_described("The file lists the right ones.", check)],
            allow=[Allowance(change="create", collection="files", where="it.path == path", most=1)],
            values={"path": self.path, "listed": names_of(scene, targets)},
        )

    def perform(self, agent: Agent, targets: Targets) -> None:
        agent.call("files__create", path=self.path, content="\n".join(names_of(agent, targets)))


@dataclass(frozen=True, kw_only=True)
class Question(Action):
    """Asks for a list or a total. It never asks for a count, which could be guessed."""

    weight: int = BRIEF
    answer: Callable[[View, Targets], Any]

    def goal(self, scene: Scene, targets: Targets) -> ToolGoal:
        return ToolGoal(answer=self.answer(scene, targets))

    def perform(self, agent: Agent, targets: Targets) -> Any:
        return self.answer(agent, targets)


def names_of(view: View, targets: Targets) -> list[str]:
    return [view.name(target.subject) for target in targets]


def _described(description: str, check: str) -> str:
    """Put the description in a comment, which `failed_checks` shows in place of the check."""
    return f"# {description}\n{check}"
