"""Times a step of tau2-bench's retail world, beside calling its code directly.

python benchmarks/function_steps.py

A step is `prepare`, `resolve` and `progress`, with the round trip to the tool's process. The larger
database has each order ten times.
"""

import copy
import statistics
import time

from loguru import logger
from tau2.domains.retail.environment import get_environment

from maskworld.actions import ToolCall
from maskworld_envs import Conditions
from maskworld_envs.tools import FunctionTask, FunctionWorld
from maskworld_envs.tools.functions.goals import task_from

ROUNDS = 100


def median_ms(work, rounds: int = ROUNDS) -> float:
    seconds = []
    for number in range(rounds):
        started = time.perf_counter()
        work(number)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def calls_on(db) -> dict[str, list[ToolCall]]:
    """Return different calls of each kind, so that no reply can come from a cache."""
    pending = [order.order_id for order in db.orders.values() if order.status == "pending"]
    reason = {"reason": "no longer needed"}
    return {
        "Read an order": [ToolCall("get_order_details", {"order_id": key}) for key in pending],
        "Cancel an order": [
            ToolCall("cancel_pending_order", {"order_id": key} | reason) for key in pending
        ],
        "Scan all 500 users": [
            ToolCall("find_user_id_by_email", {"email": f"{n}@example.com"}) for n in range(ROUNDS)
        ],
    }


def count_orders(toolkit) -> int:
    """This reads a table behind its methods, so it is run again with nothing hidden."""
    return dict.__len__(toolkit.db.orders)


def measure(copies: int) -> None:
    real = get_environment()
    db, calls = real.tools.db, calls_on(real.tools.db)
    for number in range(1, copies):
        db.orders |= {
            f"{key}-{number}": order.model_copy(deep=True)
            for key, order in db.orders.items()
            if "-" not in key
        }
    solution = [calls["Cancel an order"][0]._asdict()]
    world = FunctionWorld(
        "retail",
        tools=[count_orders, *(method.__func__ for method in real.tools.tools.values())],
        tasks=[FunctionTask("Cancel it.", real.tools, solution=solution)],
        render=type(real).to_json_str,
    )
    task = task_from(world, world.draft(0))
    start = world.start(task)

    def step(call: ToolCall) -> None:
        turn = world.prepare(start, str(call), Conditions())
        world.progress(world.resolve(turn, turn.rules_text).state)

    def directly(call: ToolCall) -> None:
        try:
            real.to_json_str(real.tools.use_tool(call.name, **call.arguments))
        except ValueError as error:
            assert "not found" in str(error)

    print(f"{len(db.orders)} orders, in ms")
    for name, same_kind in calls.items():
        ours = median_ms(lambda number, of=same_kind: step(of[number]))
        theirs = median_ms(lambda number, of=same_kind: directly(of[number]))
        print(f"  {name}: {ours:.2f} a step, {theirs:.3f} directly")
    slow = median_ms(lambda _: step(ToolCall("count_orders", {})), 3)
    print(f"  Pass the orders to C code: {slow:.0f} a step")
    print(f"  Reset: {median_ms(lambda _: world.start(task)):.2f}")
    print(f"  One deep copy of the database: {median_ms(lambda _: copy.deepcopy(db), 3):.0f}")


if __name__ == "__main__":
    logger.remove()
    measure(1)
    measure(10)
