"""The heap and its projection must agree with the slow reference, a deep copy for each call."""

import collections
import copy
import functools
import heapq
import json
import random
from dataclasses import asdict, dataclass, field

import numpy as np
import pytest
import yaml
from pydantic import BaseModel, ConfigDict, PrivateAttr

from maskworld_envs.tools.functions.heap import MIN_TABLE_SIZE, Heap
from maskworld_envs.tools.functions.objects import as_data
from maskworld_envs.tools.functions.records import OBJECTS, Projection


class Address(BaseModel):
    model_config = ConfigDict(extra="allow", validate_assignment=True)
    city: str
    _visits: int = PrivateAttr(0)


@dataclass(slots=True)
class Order:
    total: float
    address: Address
    items: list = field(default_factory=list)


class Shop:
    def __init__(self, size=MIN_TABLE_SIZE):
        homes = [Address(city=f"c{n}") for n in range(size)]
        self.users = {f"u{n}": {"home": home, "tags": {"a", "b"}} for n, home in enumerate(homes)}
        self.orders = [Order(float(n), home) for n, home in enumerate(homes)]
        self.archive = {"orders": self.orders}
        self.queue = [[n, "job"] for n in range(size)]
        self.recent = collections.deque([1], maxlen=3)
        self.counts = collections.Counter(a=1)
        self.pair = ([], collections.OrderedDict(x=1, y=2))

    @functools.cached_property
    def motto(self):
        return "Buy"


def user(shop, n):
    return shop.users[list(shop.users)[n]]


CHANGES = [
    lambda s, n: user(s, n)["tags"].add(f"t{n}"),
    lambda s, n: setattr(user(s, n)["home"], "city", f"x{n}"),
    lambda s, n: setattr(user(s, n)["home"], "note", [n]),
    lambda s, n: setattr(s.orders[n].address, "_visits", s.orders[n].address._visits + 1),
    lambda s, n: setattr(s.orders[n], "total", int(s.orders[n].total)),
    lambda s, n: setattr(s.orders[n], "items", s.orders[n + 1].items),
    lambda s, n: s.orders[n].items.append(n),
    lambda s, n: user(s, n + 9).update(labels=user(s, n + 9).pop("tags", None)),
    lambda s, n: s.archive["orders"].append(Order(1.5, user(s, n)["home"])),
    lambda s, n: s.orders.pop(n).address.__setattr__("city", "gone"),
    lambda s, n: s.orders.insert(n, s.orders.pop()),
    lambda s, n: s.orders.sort(key=lambda order: -order.total),
    lambda s, n: [order.items.append("r") for order in s.orders[n : n + 2]],
    lambda s, n: ([] + s.orders)[n].items.append("radd"),  # noqa: RUF005
    lambda s, n: sorted(s.orders, key=lambda o: o.total)[n].items.append("sorted"),
    lambda s, n: copy.copy(s.orders)[n].items.append("copy"),
    lambda s, n: next(reversed(s.orders)).items.append("last"),
    lambda s, n: setattr(s, "orders", [order for order in s.orders if order.total != n]),
    lambda s, n: list({**s.users}.values())[n].update(star=n),
    lambda s, n: list(s.users.copy().values())[n].update(copied=n),
    lambda s, n: list(({} | s.users).values())[n].update(merged=n),
    lambda s, n: list(s.users.items())[n][1].pop("star", None),
    lambda s, n: s.users.setdefault(f"u{n}{n}{n}", {"home": Address(city="n"), "tags": set()}),
    lambda s, n: s.users.pop(list(s.users)[n]),
    lambda s, n: s.users.popitem()[1]["home"].__setattr__("city", "popped"),
    lambda s, n: heapq.heappush(s.queue, [*heapq.heappop(s.queue), "again"]),
    lambda s, n: (s.recent.append(n), s.counts.update("ab"), s.pair[0].append(n)),
    lambda s, n: s.pair[1].move_to_end(next(iter(s.pair[1]))),
]
WITH_ARRAYS = [
    lambda s, n: user(s, n).setdefault("scores", np.zeros(2)).__iadd__(n),
    lambda s, n: vars(s).setdefault("dice", random.Random(0)).random(),
]


def shown(state):
    return json.dumps(as_data(state, {}))


def rows_after(first, changes):
    rows = {name: table | changes.get(name, {}) for name, table in first.items()}
    return {name: {k: row for k, row in table.items() if row} for name, table in rows.items()}


@pytest.mark.parametrize("seed", range(2))
def test_versions_branch_and_are_undone_as_deep_copies_would(seed):
    rng, shop = random.Random(seed), Shop()
    heap, untouched = Heap(shop), shown(shop)
    projection = Projection(heap.state)
    changes = CHANGES + WITH_ARRAYS * (seed == 0)
    known = [(heap.first, shop)]
    for table in (heap.state.users.values(), heap.state.orders)[: 2 * seed]:
        with heap.at(heap.first):  # A record that has been handed out before takes a quicker path.
            assert list(table)
    for change in rng.sample(changes, len(changes)):
        version, reference = rng.choice(known[-3:])
        reference, n = copy.deepcopy(reference), rng.randrange(3)
        with heap.at(version):  # A refusal.
            rng.choice(changes)(heap.state, n)
        change(reference, n)
        with heap.at(version):
            change(heap.state, n)
            known.append((version := heap.commit(), reference))
            assert shown(heap.state) == shown(reference)
            rows = rows_after(projection.first, projection.changes(heap.state, version.edits))
        users = {k: {"_key": k} | as_data(v, {}) for k, v in reference.users.items()}
        assert rows["users"] == users
        orders = [as_data(order, {}) for order in reference.orders]
        assert all(row in orders for row in rows["orders"].values())
        assert len(rows["orders"]) == len(orders)
        assert shown(heap.state) == untouched
    assert shown(shop) == untouched


def changes_by(change, state):
    heap = Heap(state)
    projection = Projection(heap.state)
    with heap.at(heap.first):
        change(heap.state)
        return projection.changes(heap.state, heap.commit().edits)


def test_a_call_is_checked_only_where_it_has_been():
    noted = []
    for size in (100, 1000):
        heap = Heap(Shop(size).users)
        with heap.at(heap.first):
            heap.state["u7"]["tags"].add("new")
            noted.append(len(heap._noted))
    assert noted[0] == noted[1] < 10


def test_records_show_what_changed_and_nothing_that_a_read_adds():
    assert changes_by(lambda shop: shop.orders.pop(0), Shop())["orders"] == {"0": None}
    assert list(changes_by(lambda shop: shop.orders.reverse(), Shop())) == [OBJECTS]
    assert changes_by(lambda shop: shop.motto, Shop()) == {}
    assert changes_by(lambda s: s["tags"]["a"], {"tags": collections.defaultdict(list)}) == {}
    assert changes_by(lambda s: s.pop("log"), {"log": []}) == {OBJECTS: {"state": {}}}


def test_tables_print_as_the_containers_that_they_stand_for():
    state = {"rows": [{"n": n} for n in range(99)], "names": {f"k{n}": n for n in range(99)}}
    heap = Heap(state)
    with heap.at(heap.first):
        for dump in (repr, json.dumps, yaml.safe_dump, yaml.dump):
            assert dump(heap.state) == dump(state)
        assert asdict(Order(0, None, heap.state["rows"]))["items"][5] == {"n": 5}


def test_a_model_that_validates_assignments_is_undone_too():
    class Town(BaseModel, validate_assignment=True):
        homes: list[Address]

    heap = Heap(Town(homes=[Address(city="old") for _ in range(99)]))
    with heap.at(heap.first):
        heap.state.homes += [Address(city="new")]
        heap.state.homes[0].city = "new"
    assert {home.city for home in heap.state.homes} == {"old"}
