"""A world for the tests, whose tools misbehave in every way that real ones do."""

import datetime
import enum
import os
import random
import secrets
import time
import uuid
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from maskworld_envs.tools import FunctionTask, FunctionWorld


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Payee(BaseModel):
    name: str
    since: datetime.date


def balance(state, account: str) -> float:
    return state["accounts"][account]["balance"]


def pay(
    state, account: str, amount: float = Field(gt=0), memo: str = "", speed: Speed = Speed.SLOW
):
    """Pay from an account.

    :param memo: What it is for.
    """
    state["payments"].append({"id": len(state["payments"]), "amount": amount, "memo": memo})
    state["accounts"][account]["balance"] -= amount
    if state["accounts"][account]["balance"] < 0:
        raise ValueError("Not enough money.")
    return {"speed": speed, "left": state["accounts"][account]["balance"]}


async def add_payee(state, payee: Payee, limit: int = 100):
    state["payees"][str(uuid.uuid4())] = {"payee": payee, "added": datetime.datetime.now()}
    return f"{payee.name} since {payee.since.year}, up to {limit}"


def ticket(state):
    now = datetime.datetime.now()
    others = [random.Random().random(), np.random.rand(), np.random.default_rng().random()]
    return [random.random(), secrets.token_hex(4), now, time.time(), list(set("abcdefg")), others]


def misbehave(state, how: str):
    state["payments"].append({"id": -1})
    if how in ("crash", "exit"):
        os._exit(1) if how == "crash" else exit()
    if how in ("endless", "long"):
        return 10**5000 if how == "endless" else "x" * 2_000_000
    Path(how).write_text("waiting")
    while Path(how).exists():
        time.sleep(0.01)
    return None


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


START = {"accounts": {f"a{n}": {"balance": 50.0} for n in range(70)}, "payments": [], "payees": {}}
PAY = [call("pay", account="a1", amount=5), call("pay", account="a2", amount=7)]
TASKS = {
    "two": FunctionTask("Pay 5 from a1, and 7 from a2.", START, solution=PAY),
    "payee": FunctionTask(
        "Add Ada, a payee since 2020-02-03.",
        START,
        solution=[call("add_payee", payee={"name": "Ada", "since": "2020-02-03"})],
        conversation={"today": "2031-05-06", "turns": [{"text": "Her limit is the usual one."}]},
    ),
    "memo": FunctionTask(
        "Pay 5 from a1, with a memo that it is the rent for flat 12.",
        START,
        solution=[call("pay", account="a1", amount=5, memo="Rent, flat 12")],
        free=["pay.memo"],
    ),
    "ask": FunctionTask(
        "What is in a3?", START, solution=[call("balance", account="a3")], answer=50
    ),
    "decline": FunctionTask(
        "Pay 99 from a3.", START, solution=[call("balance", account="a3")], decline=True
    ),
    "checked": FunctionTask(
        "Take 5 from a1, and say what is left.",
        START,
        check=lambda state, answer, calls: (
            START["accounts"]["a1"]["balance"] - state["accounts"]["a1"]["balance"] == 5
            and (float(answer), len(calls)) == (45, 1)
        ),
        solution=PAY[:1],
        answer=45,
    ),
    "loose": FunctionTask("Pay 5.", START, check=lambda s, _: s["payments"], solution=PAY[:1]),
    "refused": FunctionTask("Pay 99.", START, solution=[call("pay", account="a1", amount=99)]),
    "aimless": FunctionTask("Do well.", START),
    "held out": FunctionTask("Pay 7 from a2.", START, solution=PAY[1:]),
}

world = FunctionWorld(
    "bank",
    tools=[balance, pay, add_payee, ticket, misbehave],
    tasks=[FunctionTask(**vars(task) | {"id": name}) for name, task in TASKS.items()],
    timeout=60,
)
