"""Measures how the CPU time of `learn`, and of a reset, grows with the logs and the database.

    python benchmarks/spec_scaling.py 100 1000

Each number is a count of chats at a clinic, which has twice as many visits in its database.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.registry import find_world
from maskworld_envs.traces.trace import Trace
from maskworld_server.event_loop.collector import keep_collections_short
from services.base import RefusedError, Service, logs_of
from spec_dynamics import child_seconds
from tool_tasks import maskworld

KINDS = ("checkup", "vaccination", "surgery", "therapy")
ROOMS = ("Aspen", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch")
VISITS_PER_PATIENT = 5
RESETS = 200


def clinic_logs(chats: int) -> list[Trace]:
    rng = random.Random(0)
    visits = {
        f"V{10_000 + n}": {
            "visit_id": f"V{10_000 + n}",
            "patient": f"patient{n // VISITS_PER_PATIENT}@example.com",
            "kind": rng.choice(KINDS),
            "room": rng.choice(ROOMS),
            "start": f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02} 09:00",
        }
        for n in range(2 * chats)
    }

    class Clinic(Service):
        def __init__(self):
            self.visits = dict(visits)

        def list_visits(self, patient: str):
            """Lists the visits of a patient, by email address."""
            return [visit for visit in self.visits.values() if visit["patient"] == patient]

        def get_visit(self, visit_id: str):
            """Shows one visit."""
            if visit_id not in self.visits:
                raise RefusedError("Error: visit not found")
            return self.visits[visit_id]

        def move_visit(self, visit_id: str, room: str):
            """Moves a visit to another room."""
            self.visits[visit_id] = self.get_visit(visit_id) | {"room": room}
            return self.visits[visit_id]

        def cancel_visit(self, visit_id: str):
            """Cancels a visit."""
            del self.visits[self.get_visit(visit_id)["visit_id"]]
            return "The visit was cancelled."

        def errand(self, rng):
            visit, room = rng.choice(list(visits.values())), rng.choice(ROOMS)
            key, find = {"visit_id": visit["visit_id"]}, {"patient": visit["patient"]}
            which = f"the {visit['kind']} of {visit['patient']} at {visit['start']}"
            request, last = rng.choice(
                [
                    (f"Cancel {which}.", ("cancel_visit", key)),
                    (f"Move {which} to {room}.", ("move_visit", key | {"room": room})),
                    (f"Which room is {which} in?", ("get_visit", key)),
                ]
            )
            return request, [("list_visits", find), last]

        def reads(self, arguments):
            return [("get_visit", {"visit_id": arguments["visit_id"]})]

    return logs_of(Clinic, chats)


def reset_seconds(world: SpecWorld, seed: int) -> float:
    started = time.process_time()
    world.start(world.generate(seed))
    return time.process_time() - started


def measure(chats: int, folder: Path) -> dict:
    logs, world = folder / "logs.jsonl", folder / "world"
    logs.write_text("".join(f"{trace.model_dump_json()}\n" for trace in clinic_logs(chats)))
    started = child_seconds()
    maskworld("learn", logs, "--name", "clinic", "--out", world)
    learning, started = child_seconds() - started, time.process_time()
    served = find_world(str(world))
    served.warm_up()
    keep_collections_short()  # A server does this once its worlds are loaded.
    loading = time.process_time() - started
    # The first seeds give logged tasks, and later ones give generated tasks too.
    seeds = random.Random(0).sample(range(10 * chats), RESETS)
    resets = sorted(reset_seconds(served, seed) for seed in seeds)
    return {
        "chats": chats,
        "learn": round(learning, 1),
        "load": round(loading, 1),
        "median reset": round(statistics.median(resets), 3),
        "95th percentile": round(resets[int(0.95 * RESETS)], 3),
        "slowest reset": round(resets[-1], 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=int, nargs="+")
    for chats in parser.parse_args().chats:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(measure(chats, Path(folder))), flush=True)
