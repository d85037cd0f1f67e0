"""Writes the sample logs that the guides learn from: an agent that cancels a shop's orders.

python examples/shop_logs.py logs.jsonl
"""

import json
import random
import sys
from pathlib import Path


def call(orders, tool, order_id):
    """Run one call against `orders`, and return it as a step of a trace."""
    order = orders.get(order_id)
    if order is None:
        reply = {"error": "no such order"}
    elif tool == "get_order":
        reply = {"order_id": order_id, "status": order["status"]}
    elif order["status"] == "pending":
        orders[order_id] = {"status": "cancelled"}
        reply = {"order_id": order_id, "status": "cancelled"}
    else:
        reply = {"error": "only a pending order can be cancelled"}
    return {
        "action": json.dumps({"name": tool, "arguments": {"order_id": order_id}}),
        "observation": json.dumps(reply),
        "valid": "error" not in reply,
        "state": {"orders": dict(orders)},
    }


def episode(seed):
    rng = random.Random(seed)
    target, other, shipped, unknown = (f"A{number}" for number in rng.sample(range(100, 1000), 4))
    statuses = {target: "pending", other: "pending", shipped: "shipped"}
    orders = {order_id: {"status": statuses[order_id]} for order_id in sorted(statuses)}
    state = {"orders": dict(orders)}
    steps = [
        call(orders, rng.choice(["get_order", "cancel_order"]), order_id)
        for order_id in rng.choices([other, shipped, unknown], k=4)
    ]
    steps += [call(orders, tool, target) for tool in ("get_order", "cancel_order")]
    instruction = f"Cancel order {target}, please."
    return {"id": f"shop-{seed}", "instruction": instruction, "state": state, "steps": steps}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("".join(f"{json.dumps(episode(seed))}\n" for seed in range(60)))
