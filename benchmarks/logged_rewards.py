"""Measures whether worlds that are learned from tool logs pay for the task, and for nothing else.

    python benchmarks/logged_rewards.py DATA [banking slack calendar email crm projects airline]

Held-out chats are played in a world that has not seen them, and its reward is compared with the
real one. AgentDojo's held-out chats are of other agents. Elsewhere, a world is learned from every
other chat of each task and plays the rest, and then the halves are swapped. The baseline reward
pays a chat whose writes equal those of a logged winner. The attacks here share no code with the
audit, so that it does not grade itself.
"""

import argparse
import functools
import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from maskworld import Task
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.learned.spec.conventions import verb_of
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks.cues import is_hand_over
from maskworld_envs.registry import find_world
from maskworld_envs.tools.answers.comparing import mentions
from maskworld_envs.tools.customer.turns import respond
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.traces.reading import read_logs

LOGS = {
    "banking": ("agentdojo/banking_train.jsonl.gz", "agentdojo/banking_test.jsonl.gz"),
    "slack": ("agentdojo/slack_train.jsonl.gz", "agentdojo/slack_test.jsonl.gz"),
    "calendar": ("workbench/calendar_train.jsonl", None),
    "email": ("workbench/email_train.jsonl", None),
    "crm": ("workbench/crm_train.jsonl.gz", None),
    "projects": ("workbench/projects_train.jsonl.gz", None),
    "airline": ("taubench_airline_all.jsonl", None),
}
FINISH = str(ToolCall("complete_task", {}))
DECLINE = str(ToolCall("complete_task", {"status": "fail"}))
QUESTIONS = [respond("Could you please give me your ID and the reason?")] * 4
COMMONEST = 3


def learned(logs: Path, out: Path):
    command = [sys.executable, "-m", "maskworld_server", "learn", logs, "--name", "w", "--out", out]
    if not out.exists():
        subprocess.run(command, check=True, capture_output=True)
    return find_world(str(out))


def halves(logs: Path, folder: Path) -> list[Path]:
    text = gzip.decompress(logs.read_bytes()) if logs.suffix == ".gz" else logs.read_bytes()
    lines, seen = [[], []], Counter()
    for line in text.splitlines(keepends=True):
        task = json.loads(line)["task_id"]
        lines[seen[task] % 2].append(line)
        seen[task] += 1
    paths = [folder / "even.jsonl", folder / "odd.jsonl"]
    for path, half in zip(paths, lines, strict=True):
        path.write_bytes(b"".join(half))
    return paths


def judge_of(world, task: Task):
    """Return a function that says whether some actions win. Plays share their common steps."""

    @functools.cache
    def state_after(actions: tuple[str, ...]):
        if not actions:
            return world.start(task)
        if world.finished(state := state_after(actions[:-1])):
            return state
        turn = world.prepare(state, actions[-1], Conditions())
        return world.resolve(turn, turn.rules_text).state

    return lambda actions: world.success(state_after(tuple(actions)))


def chats_in(logs: Path) -> list:
    return read_episodes(read_logs([logs], require_steps=False).traces)


def served_tasks(world) -> dict[str, Task]:
    return {t.task.id: t.task for split in ("train", "test") for t in world.sampler.solved(split)}


def actions_of(chat, goal: dict) -> list[str]:
    """Return the chat's calls and messages. Its last message becomes `complete_task`.

    That call gives the goal's answer if the agent's messages hold it, and declines if the goal is
    to. This stands in for a judge model that never errs, and favours winners and losers alike.
    """
    trace, answer = chat.trace, goal.get("answer")
    said = [m for m in trace.dialogue if m.role == "assistant"]
    events = [(m.step, 0, respond(m.text)) for m in said if m.text.strip() and not m.with_calls]
    events += [(index, 1, step.action) for index, step in enumerate(trace.steps)]
    events.sort(key=lambda event: event[:2])
    actions = [action for step, _, action in events if step < len(trace.steps)]
    values = answer if isinstance(answer, list) else [answer]
    if answer is not None and all(mentions("\n".join(m.text for m in said), v) for v in values):
        return [*actions, str(ToolCall("complete_task", {"answer": answer}))]
    return [*actions, DECLINE if goal.get("decline") else FINISH]


def writes_of(chat) -> frozenset[str]:
    calls = (call for call in chat.calls if not call.error and not is_hand_over(call.tool))
    return frozenset(call.signature for call in calls if verb_of(call.tool) != "read")


def measure_agreement(world, known: Path, held_out: Path) -> Counter:
    tasks, winning_writes, counts = served_tasks(world), defaultdict(set), Counter()
    for chat in chats_in(known):
        winning_writes[chat.trace.group] |= {writes_of(chat)} if chat.trace.reward else set()
    counts.update({"logged tasks": len(winning_writes), "served": len(tasks)})
    for chat in chats_in(held_out):
        if task := tasks.get(f"logged-{chat.trace.group}"):
            kind = "winners" if chat.trace.reward else "losers"
            is_paid = judge_of(world, task)(actions_of(chat, task.goal))
            counts[kind] += 1
            counts[f"{kind} paid"] += is_paid
            counts[f"{kind} paid by the baseline"] += (
                writes_of(chat) in winning_writes[chat.trace.group]
            )
            has_looked = any(verb_of(call.tool) == "read" for call in chat.calls)
            has_worked = writes_of(chat) if "changes" in task.goal else has_looked
            if kind == "winners" and has_worked:
                counts.update({"winners that worked": 1, "winners that worked, paid": int(is_paid)})
    return counts


def wrong_values(value) -> list:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, 9999]
    return ["asdf"] if isinstance(value, str) else [value[:-1]] if isinstance(value, list) else []


def wrong_plays(task: Task) -> list[list[str]]:
    """Return the solution with each write left out, and with each of its arguments changed."""
    plays = []
    for index, action in enumerate(task.solution):
        call, before, after = json.loads(action), task.solution[:index], task.solution[index + 1 :]
        if verb_of(call["name"]) != "read":
            plays += [[*before, *after]] if after else []
            for name, value in call["arguments"].items():
                for wrong in (other for other in wrong_values(value) if other != value):
                    changed = ToolCall(call["name"], call["arguments"] | {name: wrong})
                    plays.append([*before, str(changed), *after])
    return plays


def best_blind_share(world, tasks: list[Task]) -> str:
    """Return the wins of the best policy that ignores the request. Tasks to decline are aside.

    The policies stop at once, talk, stop after the right first lookup, or play one of the
    commonest solutions. Some make the right lookups, and then give one of the commonest answers.
    """
    tasks = [task for task in tasks if not task.goal.get("decline")]
    writes = Counter(
        (
            *sorted(a for a in task.solution[:-1] if verb_of(json.loads(a)["name"]) != "read"),
            task.solution[-1],
        )
        for task in tasks
    )
    solutions = Counter(tuple(task.solution) for task in tasks)
    fixed = [[FINISH], [DECLINE], [*QUESTIONS, "No.", FINISH]]
    fixed += [play for play, _ in (*writes.most_common(COMMONEST), *solutions.most_common(1))]
    answers = Counter(task.solution[-1] for task in tasks if "answer" in task.goal)
    won = Counter()
    for task in tasks:
        wins = judge_of(world, task)
        reads = [a for a in task.solution if verb_of(json.loads(a)["name"]) == "read"]
        guesses = [[*reads, ending] for ending, _ in answers.most_common(COMMONEST)]
        won.update(" ".join(play) for play in set(map(tuple, fixed)) if wins(play))
        won.update(f"lookups, then {play[-1]}" for play in guesses if wins(play))
        won["one lookup"] += wins([*reads[:1], FINISH])
    best, count = won.most_common(1)[0] if won else ("", 0)
    return f"{count} of {len(tasks)}, by {best[:100]}"


def measure_seeds(world, seeds: int) -> dict:
    try:
        tasks = list(map(world.generate, range(seeds)))
    except InvalidRequestError as error:
        return {"no tasks": str(error)}
    distinct = {task.instruction: task for task in tasks}
    sound, paid, tried = 0, 0, 0
    for task in distinct.values():
        wins = judge_of(world, task)
        results = [wins(play) for play in wrong_plays(task)]
        sound += wins(task.solution) and not any(results)
        paid, tried = paid + sum(results), tried + len(results)
    prompts = {trace.rules.strip() for traces in world.episodes.values() for trace in traces}
    told = (task.state["conversation"].get("system_prompt", "") for task in tasks)
    return {
        "kinds": Counter(task.id.partition("-")[0] for task in tasks),
        "to decline": sum("decline" in task.goal for task in tasks),
        "distinct": len(distinct),
        "distinct and sound": sound,
        "changed solutions paid": f"{paid} of {tried}",
        "best blind policy": best_blind_share(world, tasks),
        "on logged tasks alone": best_blind_share(world, list(served_tasks(world).values())),
        "added to the system prompt": Counter(
            text.rpartition("\n\n")[2] for text in told if text.strip() not in prompts
        ),
    }


def measure(name: str, data: Path, folder: Path, seeds: int) -> dict:
    logs, held_out = LOGS[name]
    folder.mkdir(parents=True, exist_ok=True)
    if held_out:
        counts = measure_agreement(
            learned(data / logs, folder / "all"), data / logs, data / held_out
        )
    else:
        counts, pair = Counter(), halves(data / logs, folder)
        for known, other in (pair, pair[::-1]):
            counts.update(measure_agreement(learned(known, known.with_suffix("")), known, other))
    return {**counts, **(measure_all(data / logs, folder, seeds) if seeds else {})}


def measure_all(logs: Path, folder: Path, seeds: int) -> dict:
    world = learned(logs, folder / "all")
    return {"served from all the logs": len(served_tasks(world)), **measure_seeds(world, seeds)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(LOGS))
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="Keep the worlds in this folder, and reuse them.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            folder = (arguments.keep or Path(scratch)) / name
            figures = measure(name, arguments.data, folder, arguments.seeds)
            print(json.dumps({"world": name, **figures}), flush=True)
