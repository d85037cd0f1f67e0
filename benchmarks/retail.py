"""Counts the recorded responses of tau-bench's retail that `examples/retail.yaml` reproduces.

    python benchmarks/retail.py taubench_retail.jsonl

The records come from recorded reads alone: no response of a write is ever used to seed them.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from maskworld import Task
from maskworld_envs import Conditions
from maskworld_envs.tools import ToolWorld

SPEC = Path(__file__).parent.parent / "examples" / "retail.yaml"
WRITES = ("modify", "cancel", "return", "exchange")


def seed_records(episodes: list[dict]) -> dict[str, list[dict]]:
    """Rebuild the database that all episodes start from, using reads of unwritten records."""
    users, orders, products = {}, {}, {}
    for episode in episodes:
        written = set()
        for step in episode["steps"]:
            name, arguments, response = *step["call"].values(), step["response"]
            if name.startswith(WRITES):
                written |= {arguments.get("order_id"), episode["user_id"]}
            elif response.startswith("Error") or written & set(arguments.values()):
                continue
            elif name == "get_order_details":
                orders[arguments["order_id"]] = json.loads(response)
            elif name == "get_product_details":
                products[arguments["product_id"]] = json.loads(response)
            elif name == "get_user_details":
                users[arguments["user_id"]] = json.loads(response)
            elif name == "list_all_product_types":
                for title, product_id in json.loads(response).items():
                    products.setdefault(product_id, {"name": title, "product_id": product_id})
            elif name.startswith("find_user_id"):
                found = (
                    {"name": arguments, "address": arguments} if "zip" in arguments else arguments
                )
                users[response] = found | users.get(response, {})
    blank = {"email": "", "name": {"first_name": "", "last_name": ""}}
    return {
        "users": [blank | user | {"id": user_id} for user_id, user in users.items()],
        "orders": list(orders.values()),
        "products": list(products.values()),
    }


def unread(call: dict, records: dict[str, list[dict]]) -> bool:
    """Whether the call needs a record that no read ever showed."""
    users = {user["id"] for user in records["users"] if "orders" in user}
    variants = {item for product in records["products"] for item in product.get("variants", ())}
    orders = {order["order_id"]: order for order in records["orders"]}
    arguments = call["arguments"]
    order = orders.get(arguments.get("order_id"))
    return (
        ("order_id" in arguments and order is None)
        or ("payment_method_id" in arguments and order["user_id"] not in users)
        or ("user_id" in arguments and arguments["user_id"] not in users)
        or not set(arguments.get("new_item_ids", ())) <= variants
    )


def replay(path: Path) -> Counter:
    episodes = [json.loads(line) for line in path.read_text().splitlines()]
    world, records = ToolWorld.load(SPEC), seed_records(episodes)
    start = world.start(
        Task(id="retail", world="retail", instruction="", state={"records": records}, goal={})
    )
    tally = Counter()
    for episode in episodes:
        state = start
        for step in episode["steps"]:
            turn = world.prepare(state, json.dumps(step["call"]), Conditions())
            state = turn.after
            if turn.rules_text == step["response"]:
                tally["same"] += 1
            else:
                tally["needs an unread record" if unread(step["call"], records) else "differs"] += 1
    return tally


if __name__ == "__main__":
    tally = replay(Path(sys.argv[1]))
    for outcome, count in tally.most_common():
        print(f"{outcome}: {count} of {tally.total()} ({count / tally.total():.1%})")
