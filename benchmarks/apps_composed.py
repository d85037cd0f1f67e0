"""Measures the tasks that Apps-v1 composes: their size, their variety, and their rewards.

    python benchmarks/apps_composed.py [--seeds N] [--audited N] [--played N] [--resets N]

Each option is a number of seeds, at difficulty 1. Give 0 to leave that part out.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from unittest import mock

import psutil

from maskworld import Client, Task
from maskworld_envs.apps.composed.composer import Composed, Episode, compose
from maskworld_envs.apps.composed.parts import FILTERS, SOURCES
from maskworld_envs.apps.composed.sources import Worded
from maskworld_envs.apps.composed.views import Agent, Row
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.auditing import audit_task
from maskworld_envs.tools.exploring import explore

SPLITS = ("train", "test")
MAX_MUTANTS = 40
NEW_APPS = {"mail", "shop", "todo"}
STEERED = {"style": "varied", "noise": 0.3, "faults": [{"kind": "timeout", "rate": 0.05}]}


class FirstPageAgent(Agent):
    """Reads only the first page of each list, at its default size."""

    page_limit = 5

    def read_all(self, tool: str, /, **arguments: object) -> Iterator[Row]:
        return iter(self.call(tool, **arguments, page_limit=self.page_limit))


class LargestPageAgent(FirstPageAgent):
    """Reads one page of the largest size, which is enough where every list is short."""

    page_limit = 20


def app_of(action: str) -> str:
    return json.loads(action)["name"].partition("__")[0]


def apps_of(task: Task) -> set[str]:
    return set(map(app_of, task.solution)) - {"supervisor"}


def shortcuts(world: ToolWorld, composed: Composed) -> Iterator[tuple[str, bool]]:
    """Yield each way to skip some of the reading, with whether it won."""
    task, structure, terms = composed
    selection, join = SOURCES[structure.selection], SOURCES[structure.join]

    def wins(choose, agent_type: type[Agent] = Agent) -> bool:
        episode = Episode(world, task)
        agent = agent_type(episode.step, terms)
        try:
            structure.finish(agent, choose(agent))
        except (LookupError, ValueError):  # It missed what it needs.
            return False
        return world.success(episode.state)

    def selected(agent: Agent) -> list:
        return [e for e in selection.read(agent) if FILTERS[structure.filter].holds(e, terms)]

    yield "Ignore the join", wins(selected)
    yield "Turn the join around", wins(replace(structure, keeps=not structure.keeps).targets)
    if structure.keeps:
        yield "Ignore the selection", wins(lambda agent: list(join.read(agent)))
    if structure.filter != "all":
        yield "Ignore the filter", wins(replace(structure, filter="all").targets)
    if isinstance(selection, Worded) and selection.says != selection.near_misses:
        careless = replace(selection, says=[*selection.says, *selection.near_misses])
        with mock.patch.dict(SOURCES, {structure.selection: careless}):
            yield "Take a near miss for a match", wins(structure.targets)
    yield "Read only first pages of 5", wins(structure.targets, FirstPageAgent)
    yield "Read only first pages of 20", wins(structure.targets, LargestPageAgent)
    yield "Miss one target", wins(lambda agent: structure.targets(agent)[1:])


def report_sizes(world: ToolWorld, seeds: int) -> None:
    pairs = {}
    for split in SPLITS:
        composed = [compose(world, seed, split, 1) for seed in range(seeds)]
        calls = sorted(len(task.solution) for task, _, _ in composed)
        spanning = sum(len(apps_of(task)) >= 2 for task, _, _ in composed)
        structures = {structure for _, structure, _ in composed}
        coarse = {(s.selection, s.join, s.action) for s in structures}
        pairs[split] = {frozenset((s.selection, s.join)) for s in structures}
        print(
            f"{split}: a median of {median(calls):g} calls ({calls[0]} to {calls[-1]}), and "
            f"{sum(n >= 20 for n in calls) / seeds:.0%} have 20 or more; "
            f"{spanning / seeds:.0%} span two apps or more, besides the supervisor's; "
            f"{len(structures)} structures, or {len(coarse)} by selection, join and action alone"
        )
    print("Pairs of sources in both splits:", len(pairs["train"] & pairs["test"]))


def report_rewards(world: ToolWorld, seeds: int) -> None:
    tried, won, sound = Counter(), Counter(), 0
    for seed in range(seeds):
        composed = compose(world, seed // 2, SPLITS[seed % 2], 1)
        audit = audit_task(world, composed.task, max_mutants=MAX_MUTANTS)
        sound += audit.is_sound
        for finding in audit.findings:
            print(f"{composed.task.id}: {finding}")
        mutants = [("The audit's mutants", t.is_paid) for t in audit.trials if not t.is_right]
        for policy, has_won in [*mutants, *shortcuts(world, composed)]:
            tried[policy] += 1
            won[policy] += has_won
    print(f"Pass the audit: {sound} of {seeds}")
    for policy in tried:
        print(f"{policy}: won {won[policy]} of {tried[policy]}")


def report_model(world: ToolWorld, client: Client, seeds: int) -> None:
    """Print who wrote the replies to the solutions, and to exploring with mistakes."""
    tasks = [world.generate(seed, split="test", difficulty=1) for seed in range(seeds)]
    plays = [(task, task.solution) for task in tasks]
    plays += [(t, [action for _, action in explore(world, t, 40, n)]) for n, t in enumerate(tasks)]
    for steering in (None, STEERED):
        everywhere, in_new_apps = Counter(), Counter()
        for seed, (task, actions) in enumerate(plays):
            episode = client.reset(task=task, seed=seed, steering=steering).episode_id
            steps = ({"op": "step", "episode_id": episode, "action": a} for a in actions)
            for action, reply in zip(actions, client.batch(steps), strict=True):
                everywhere[reply.info["source"]] += 1
                in_new_apps[reply.info["source"]] += app_of(action) in NEW_APPS
        for title, sources in (("all apps", everywhere), ("mail, shop and todo", in_new_apps)):
            asked = sources.total() - sources["rules"]
            print(
                f"{'Steered' if steering else 'Plain'}, {title}: the model was asked for {asked} "
                f"of {sources.total()} replies; {sources['repaired']} were repaired, and "
                f"{sources['fallback']} fell back"
            )


def server_cpu() -> float:
    """Return the CPU seconds that the embedded server's processes have used."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def report_resets(client: Client, seeds: int) -> None:
    """Print the time of a reset over HTTP. Linux counts CPU time in steps of 10 ms."""
    client.reset(world="apps-v1", seed=seeds, difficulty=1)  # This starts the server.
    wall, cpu = [], []
    for seed in range(seeds):
        used, started = server_cpu(), time.perf_counter()
        client.reset(world="apps-v1", seed=seed, difficulty=1)
        wall.append(time.perf_counter() - started)
        cpu.append(server_cpu() - used)
    for title, seconds in (("on the clock", wall), ("of the server's CPU", cpu)):
        print(
            f"A reset takes a median of {median(seconds):.3f} s {title}, and {max(seconds):.3f} s "
            f"at most; {sum(s >= 0.1 for s in seconds)} of {seeds} take 0.1 s or more"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("seeds", 1000), ("audited", 100), ("played", 40), ("resets", 100)):
        parser.add_argument(f"--{option}", type=int, default=default)
    counts, world = parser.parse_args(), find_world("apps-v1")
    if counts.seeds:
        report_sizes(world, counts.seeds)
    if counts.audited:
        report_rewards(world, counts.audited)
    if counts.resets:
        report_resets(Client(), counts.resets)
    if counts.played:
        report_model(world, Client(), counts.played)


if __name__ == "__main__":
    main()
