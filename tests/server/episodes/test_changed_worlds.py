"""A live episode never goes on in another state than the one that its policy was shown."""

import asyncio
import contextlib
import json
import os
import shutil
import sqlite3

import httpx
import pytest

from maskworld import Client, errors, load_tasks, wire
from maskworld_envs.registry import find_world
from maskworld_server.stores.sqlite import SqliteStore
from support import EXAMPLES, STORED, Scripted, call, running_server, service_of

FIRST = STORED / "1"
BANK = """\
version: 1
name: bank
description: A bank.
constants: {fee: 1, goal: 5}
collections:
  accounts: {records: [{id: 1, number: 7, balance: 100}, {id: 2, number: 8, balance: 0}]}
  receipts: {id_format: "R-{n}"}
tools:
  pay:
    input: {amount: integer}
    plain: true
    steps:
      - {get: accounts, key: 1, as: mine}
      - {require: mine.balance >= args.amount, code: insufficient}
      - {update: mine, set: {balance: it.balance - args.amount - fee}}
      - {create: receipts, values: {amount: args.amount}}
    reply: "'Paid.'"
  rate: {plain: true, reply: "'The rate is 3.'"}
  close:
    plain: true
    steps: [{get: accounts, key: 2, as: other}, {delete: other}]
    reply: "'Closed.'"
tasks:
  pay:
    instruction: Pay 50.
    checks: [any(receipt.amount == 50 for receipt in receipts), goal == 5]
    allow: [{create: receipts, most: 9}, {update: accounts}, {delete: accounts}]
    solution: [{call: pay, args: {amount: 50}}]
"""
ACTIONS = [call("rate"), call("pay", amount=10), call("pay", amount=500), call("close")]


class Served:
    """A world's files and a store. Each call is answered by a server that has just started."""

    def __init__(self, path, answer="?"):
        self.path, self.store, self.answer = path, path.parent / "episodes.sqlite", answer

    def __call__(self, method, request):
        async def restarted():
            world, backend = find_world(str(self.path)), Scripted(lambda _: self.answer)
            service = service_of(world, backend, SqliteStore(self.store))
            try:
                return await getattr(service, method)(request)
            finally:
                await service.shut_down()

        return asyncio.run(restarted())

    def step(self, action, episode_id="e"):
        return self("step", wire.StepRequest(episode_id=episode_id, action=action))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def bank(tmp_path):
    (tmp_path / "bank.yaml").write_text(BANK)
    served = Served(tmp_path / "bank.yaml")
    served("reset", wire.ResetRequest(episode_id="e", world="bank", seed=0, grounding="rules"))
    assert [served.step(action).info["valid"] for action in ACTIONS] == [True, True, False, True]
    return served


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fee: 1", "fee: 2", "step 2"),
        ("R-{n}", "X-{n}", "step 2"),
        ("{amount: args.amount}}", "{amount: args.amount, seen: 1}}", "step 2"),
        ("rate is 3", "rate is 4", "step 1"),
        ("  rate:", "  rates:", "step 1"),
        ("balance >= args.amount", "balance >= 0", "step 3"),
        (", {delete: other}", "", "step 4"),
        ("{delete: other}", "{delete: other}, {finish: 0}", "step 4"),
        ("accounts: {records", "accounts: {key: number, records", "starts"),
        ("goal: 5", "goal: 6", "starts"),
        ("accounts", "ledgers", "no longer fits"),
    ],
)
def test_an_edit_that_changes_the_past_is_a_conflict_until_it_is_undone(bank, old, new, cause):
    transcript = bank("transcript", "e")
    edit(bank.path, old, new)
    for attempt in (
        lambda: bank.step(call("pay", amount=50)),
        lambda: bank("state", "e"),
        lambda: bank("fork", wire.ForkRequest(episode_id="e")),
    ):
        with pytest.raises(errors.ConflictError, match=f"`bank` has changed: .*{cause}"):
            attempt()
    assert bank("transcript", "e") == transcript
    bank.path.write_text(BANK)
    assert bank.step(call("pay", amount=50)).reward == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A bank.", "A savings bank.  # Reworded."),
        ("tools:\n", "tools:\n  ping: {reply: 1}\n"),
        ("collections:\n", "collections:\n  cards: {}\n"),
        ("balance: 100", "balance: 900"),
    ],
)
def test_an_edit_that_leaves_the_past_alone_lets_the_episode_go_on(bank, old, new):
    state = bank("state", "e")
    edit(bank.path, old, new)
    assert bank("state", "e") == state
    assert bank.step(call("pay", amount=50)).reward == 1


def test_version_1_steps_are_verified_by_their_text_and_by_the_next_digest(bank):
    with contextlib.closing(sqlite3.connect(bank.store)) as db, db:
        db.execute(
            "UPDATE records SET body = json_set(json_remove(body, '$.digest'), '$.version', 1)"
        )
    edit(bank.path, "rate is 3", "rate is 4")
    with pytest.raises(errors.ConflictError, match="step 1"):
        bank.step(call("rate"))
    bank.path.write_text(BANK)
    bank.step(call("rate"))
    edit(bank.path, "fee: 1", "fee: 2")
    with pytest.raises(errors.ConflictError, match="step 5"):
        bank.step(call("rate"))


@pytest.fixture
def counters(tmp_path):
    """A model that accepts everything, in a world whose rules keep a count."""
    folder = shutil.copytree(FIRST / "counters", tmp_path / "counters")
    effect = {"fact": "counters/hgdcfd", "add": 9}
    rules = {"version": 1, "rules": [{"action": "add", "effects": [effect]}]}
    (folder / "rules.yaml").write_text(json.dumps(rules))
    served = Served(folder, "⟦unchanged⟧Done.")
    served("reset", wire.ResetRequest(episode_id="e", world="counters", seed=0))
    served.step(call("add", name="hgdcfd", amount=9))
    assert served("state", "e").facts["counters/hgdcfd"] == "592"
    return served


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"add": 9', '"add": 8'),
        ('"effects"', '"needs": [{"fact": "form", "one_of": ["x"]}], "effects"'),
    ],
)
def test_edited_rules_of_a_learned_world_are_a_conflict(counters, old, new):
    edit(counters.path / "rules.yaml", old, new)
    with pytest.raises(errors.ConflictError, match="`counters` has changed: step 1"):
        counters.step(call("add", name="hgdcfd", amount=9))


def test_an_episode_keeps_the_checks_that_it_began_with(counters):
    edit(counters.path / "checks.yaml", 'has: "{count}"', 'has: "592"')
    assert not counters.step(call("read", name="hgdcfd")).info["success"]
    assert counters.step(call("add", name="hgdcfd", amount=9)).reward == 1


def test_a_stored_version_1_episode_notices_an_edit(tmp_path):
    served = Served(shutil.copytree(FIRST, tmp_path / "1") / "library.yaml")
    edit(served.path, "    reply: result\n", "    reply: result.items\n")
    with pytest.raises(errors.ConflictError, match="`library` has changed: step 2"):
        served.step(load_tasks(FIRST / "tasks.jsonl")[2]["solution"][-1], "library")


def test_an_unchanged_world_replays_alike_in_another_process(tmp_path):
    steering = {"style": "varied", "noise": 0.3, "faults": [{"kind": "timeout", "rate": 0.1}]}
    specs = [EXAMPLES / "library.yaml", EXAMPLES / "retail.yaml"]
    flags = ["--store", tmp_path / "db", "--world", specs[0], "--world", specs[1]]
    requests, states = [], []
    for world in map(find_world, ["household", "apps", *map(str, specs)]):
        for seed in range(10 if world.name == "apps" else 3):
            task, name = world.generate(seed), {"episode_id": f"{world.name}-{seed}"}
            settings = {"grounding": "rules" if seed % 3 else "checked", "steering": steering}
            requests.append({"op": "reset", "world": world.name, "seed": seed} | settings | name)
            requests += [{"op": "step", "action": a} | name for a in (task.solution or [])[:-1]]
    ids = [request["episode_id"] for request in requests if request["op"] == "reset"]
    for hash_seed in "12":
        with running_server(*flags, env=os.environ | {"PYTHONHASHSEED": hash_seed}) as (url, _):
            if not states:
                Client(url, timeout=600).batch(requests)
            replies = [httpx.get(f"{url}/v1/episodes/{id_}/state", timeout=60) for id_ in ids]
            states.append([reply.raise_for_status().json() for reply in replies])
    assert states[0] == states[1]
