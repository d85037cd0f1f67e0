"""The heap and its projection must agree with the slow reference, a deep copy for each call."""

import asyncio
import bisect
import collections
import contextlib
import copy
import functools
import heapq
import json
import pickle
import random
from dataclasses import asdict, dataclass, field
from decimal import Decimal

import numpy as np
import pytest
import yaml
from pydantic import BaseModel, ConfigDict, PrivateAttr, TypeAdapter

from maskworld_envs.tools.functions import heap as heap_module
from maskworld_envs.tools.functions.heap import MIN_TABLE_SIZE, Heap
from maskworld_envs.tools.functions.objects import as_data, contents_of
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
        self.sites = {f"s{n}": {"log": [{"n": n}] * (size * (n == 1))} for n in range(9)}
        self.grid = {n: list(range(size * (n < 2))) for n in range(size)}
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


def quietly(change):
    """Many tools catch every exception."""

    def run(*arguments, **options):
        with contextlib.suppress(Exception):
            return change(*arguments, **options)

    return run


def by_pattern(shop, n):
    match shop.users, shop.orders:
        case {"u40": found}, [first, *_]:
            found["first"] = first.total + n


CHANGES += [
    lambda s, n: s.sites["s1"]["log"][n].update(seen=n),
    lambda s, n: [row.append(n) for row in s.grid.copy().values()],
    lambda s, n: s.grid[1].insert(n, s.grid[0].pop()),
    lambda s, n: s.orders.remove(s.orders[n]),
    lambda s, n: setattr(s, "saved", (s.orders, {"users": s.users})),
    lambda s, n: s.archive.update(orders=s.queue, users=s.users),
    lambda s, n: s.users.update(motto={"home": Address(city=s.motto), "tags": set()}),
    lambda s, n: s.grid[0].extend(s.grid[0]),
    by_pattern,
]
BEHIND_METHODS = [
    lambda s, n: list(dict.values(s.users))[n].update(raw=n),
    lambda s, n: dict.get(s.users, "u30")["tags"].add(n),
    lambda s, n: dict.__setitem__(s.users, "u31", {"home": Address(city="r"), "tags": {n}}),
    lambda s, n: list.__getitem__(s.orders, n).items.append("raw"),
    lambda s, n: TypeAdapter(list[Order]).validate_python(s.orders)[n].items.append("valid"),
    lambda s, n: TypeAdapter(dict).validate_python(s.users, strict=True)["u32"].update(valid=n),
    lambda s, n: heapq.heapreplace(s.queue, [n, "new"]).append("replaced"),
    lambda s, n: bisect.insort(s.orders, Order(2.5, Address(city="b")), key=lambda o: o.total),
    lambda s, n: np.array(s.orders, dtype=object)[n].items.append("array"),
]
CHANGES += [*BEHIND_METHODS, *map(quietly, BEHIND_METHODS)]
WITH_ARRAYS = [
    lambda s, n: user(s, n).setdefault("scores", np.zeros(2)).__iadd__(n),
    lambda s, n: vars(s).setdefault("dice", random.Random(0)).random(),
]


def shown(state):
    return json.dumps(as_data(state, {}))


def rows_after(first, changes):
    rows = {name: table | changes.get(name, {}) for name, table in first.items()}
    return {name: {k: row for k, row in table.items() if row} for name, table in rows.items()}


def result_of(heap, call):
    with heap.after(heap.first, call) as (result, _):
        return result


@pytest.mark.parametrize("seed", range(3))
def test_versions_branch_and_are_undone_as_deep_copies_would(seed):
    rng, shop = random.Random(seed), Shop()
    heap, untouched = Heap(shop), shown(shop)
    projection = Projection(heap.state)
    changes = CHANGES + WITH_ARRAYS * (seed == 0)
    known = [(heap.first, shop)]
    if seed:  # A record that has been handed out before takes a quicker path.
        assert result_of(heap, lambda s: len([*s.users.values(), *s.orders]))
    for change in rng.sample(changes, len(changes)):
        version, reference = rng.choice(known[-3:] + known[:1])
        reference, n = copy.deepcopy(reference), rng.randrange(3)
        with heap.after(version, functools.partial(rng.choice(changes), n=n)):
            pass  # This is a refusal, or a call in another episode.
        change(reference, n)
        with heap.after(version, functools.partial(change, n=n)) as (_, version):
            known.append((version, reference))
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
    with heap.after(heap.first, change) as (_, version):
        return projection.changes(heap.state, version.edits)


def test_a_call_is_checked_only_where_it_has_been(monkeypatch):
    def tag(shop):
        shop.users["u7"]["tags"].add(asyncio.run(asyncio.sleep(0, "new")))
        return json.dumps(shop.sites["s2"]), yaml.dump(shop.sites["s3"]), len(shop.orders)

    heaps, read = [Heap(Shop(size)) for size in (100, 300)], []
    monkeypatch.setattr(heap_module, "contents_of", lambda o: read.append(o) or contents_of(o))
    counts = [(read.clear(), result_of(heap, tag), len(read))[-1] for heap in heaps]
    assert 0 < counts[0] == counts[1] < 100


def test_records_show_what_changed_and_nothing_that_a_read_adds():
    assert changes_by(lambda shop: shop.orders.pop(0), Shop())["orders"] == {"0": None}
    assert list(changes_by(lambda shop: shop.orders.reverse(), Shop())) == [OBJECTS]
    assert changes_by(lambda shop: shop.motto, Shop()) == {}
    assert changes_by(lambda s: s["tags"]["a"], {"tags": collections.defaultdict(list)}) == {}
    assert changes_by(lambda s: s.update(due=Decimal("10.50")), {"due": Decimal("10.5")}) == {}
    assert changes_by(lambda s: s.pop("log"), {"log": []}) == {OBJECTS: {"state": {}}}


@pytest.mark.parametrize(
    "read",
    [
        *(repr, json.dumps, yaml.safe_dump, yaml.dump, pickle.dumps, copy.deepcopy),
        lambda s: json.dumps(s, default=str),
        lambda s: TypeAdapter(dict[str, list[dict] | dict[str, int]]).dump_json(s),
        lambda s: asdict(Order(0, None, s["rows"])),
        lambda s: f"{s['names'].keys()}, {list(reversed(s['names'].items()))}",
        lambda s: [isinstance(s["rows"], list), isinstance(s["names"], dict), "k1" in s["names"]],
        lambda s: [s["rows"] == s["rows"][:], s["rows"] != s["names"], {"n": 3} in s["rows"]],
        lambda s: [s["rows"] * 2, s["names"] | {}, s["names"].keys() & {"k1", "x"}],
    ],
)
def test_a_call_reads_large_containers_as_it_would_without_the_heap(read):
    state = {"rows": [{"n": n} for n in range(99)], "names": {f"k{n}": n for n in range(99)}}
    assert result_of(Heap(state), quietly(read)) == read(state)


def test_a_model_that_validates_assignments_is_undone_too():
    class Town(BaseModel, validate_assignment=True):
        homes: list[Address]

    def build(town):
        town.homes += [Address(city="new")]
        town.homes[0].city = "new"

    heap = Heap(Town(homes=[Address(city="old") for _ in range(99)]))
    with heap.after(heap.first, build):
        assert [home.city for home in heap.state.homes].count("new") == 2
    assert {home.city for home in heap.state.homes} == {"old"}
