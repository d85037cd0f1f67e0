"""Measures what each agent aid saves and costs, on a policy's episodes and recorded tool calls.

python benchmarks/aids.py RESULT_JSON GAMES BFCL_LOGS

RESULT_JSON is from `examples/transfer`.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import gymnasium as gym

from maskworld import aids
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.traces.reading import read_logs

SLIPS = {
    "none": json.dumps,
    "Python call": lambda c: f"[{c['name']}({keywords(c['arguments'])})]",
    "Python dict": repr,
    "last brace lost": lambda c: json.dumps(c)[:-1],
    "numbers in quotes": lambda c: re.sub(r": ([\d.]+)(?=[,}])", r': "\1"', json.dumps(c)),
    "letter lost from the name": lambda c: json.dumps(c | {"name": c["name"][:3] + c["name"][4:]}),
    "prose": lambda c: f"Call {c['name']} with {' and '.join(map(str, c['arguments'].values()))}",
}


def keywords(arguments):
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


class Recorded(gym.Env):
    """This env replays a logged episode, and records the actions that it receives."""

    def __init__(self, trace):
        self.trace, self.received = trace, []

    def reset(self, *, seed=None, options=None):
        return self.trace.instruction, {"tools": self.trace.tools}

    def step(self, action):
        self.received.append(action)
        return self.trace.steps[len(self.received) - 1].observation, 0, False, False, {}


def replay(env, task, actions):
    """Replay the actions, and return the last observation and the transcript.

    Replaying is valid for these aids, because they can end an episode but never change an action.
    """
    env.reset(options={"task": task})
    for action in actions:
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            break
    return observation, env.unwrapped.transcript()


def loops(env, plays):
    exits = {"no aid": env} | {f"{n} repeats": aids.LoopExit(env, repeats=n) for n in (2, 3)}
    return {name: aids.report([replay(e, *p)[1] for p in plays]) for name, e in exits.items()}


def memory(env, plays):
    shares, kept = [], []
    for play in plays:
        prompt, transcript = replay(aids.HistoryMemory(env), *play)
        steps = "\n".join(f"> {step.action}\n{step.observation}" for step in transcript.steps)
        shares.append((len(prompt), len(f"{transcript.observation}\n\n{steps}")))
        kept += (name in prompt for name in set(re.findall(r"\w+ \d+", steps)))
    shorter, whole = map(sum, zip(*shares, strict=True))
    return {"share_of_characters": shorter / whole, "share_of_names_kept": fmean(kept)}


def selection(traces):
    offered, sizes = [], []
    for trace in traces:
        env = aids.ToolSelection(Recorded(trace))
        _, info = env.reset()
        for step in trace.steps:
            names = [tool["function"]["name"] for tool in info["tools"]]
            offered.append(json.loads(step.action)["name"] in names)
            sizes.append(len(json.dumps(info["tools"])) / len(json.dumps(trace.tools)))
            *_, info = env.step(step.action)
    return {"share_of_characters": fmean(sizes), "called_tool_offered": fmean(offered)}


def repair(traces):
    outcomes = defaultdict(list)
    for trace in traces:
        for name, slip in SLIPS.items():
            (env := aids.CallRepair(Recorded(trace))).reset()
            for call in (json.loads(step.action) for step in trace.steps):
                mended = env.step(slip(call))[4]["repaired_action"]
                if name == "none" or slip(call) != json.dumps(call):
                    right = json.loads(mended) == call if mended else None
                    outcomes[name].append(right)
    return {
        name: {"calls": len(o), "restored": o.count(True), "changed_to_another": o.count(False)}
        for name, o in outcomes.items()
    }


def main(result: str, games: str, logs: str) -> None:
    tasks = {task.id: task for task in (import_game(*found) for found in find_games(Path(games)))}
    episodes = json.loads(Path(result).read_text())["tests"]["games"]["episodes"]
    plays = [(tasks[episode["task"]], episode["actions"]) for episode in episodes]
    env, traces = gym.make("maskworld/Household-v0", grounding="rules"), read_logs([Path(logs)])[0]
    report = {
        "loop_exit": loops(env, plays),
        "memory": memory(env, plays),
        "selection": selection(traces),
        "repair": repair(traces),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
