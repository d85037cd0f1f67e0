"""Audits each template of apps-v1, and plays it with further policies that must lose.

python benchmarks/apps_rewards.py [--seeds N]
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from maskworld import Steering, Task
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld

Call = dict[str, Any]

FINISH = "supervisor__complete_task"
LOOKS = ("search", "search_people", "search_songs", "search_playlists", "list_requests")
# Repeating these changes nothing, so it is no mistake.
IDEMPOTENT = ("notes__set_pinned", "files__overwrite")


def call(name: str, /, **arguments: Any) -> Call:
    return {"name": name, "arguments": arguments}


class Trial:
    """A task, with its solution split into the work and the last call."""

    def __init__(self, world: ToolWorld, task: Task) -> None:
        self.world, self.task = world, task
        *self.work, self.finish = map(json.loads, task.solution or ())
        self.states = [world.start(task)]
        for one in self.work:
            self.states.append(self.after([one], self.states[-1]))
        pairs = enumerate(zip(self.states, self.states[1:], strict=False))
        self.writes = [at for at, (old, new) in pairs if new.records is not old.records]

    def after(self, calls: list[Call], state: Any, **conditions: Any) -> Any:
        for one in calls:
            state = self.world.prepare(state, json.dumps(one), Conditions(**conditions)).after
        return state

    def wins(self, calls: list[Call], start: int = 0) -> bool:
        """Return whether the calls win, after the first `start` calls of the solution."""
        return self.world.success(self.after(calls, self.states[start]))

    def login(self, app: str, start: int = 0) -> tuple[Call, str]:
        [account] = [a for a in self.task.state["records"]["accounts"] if a["app"] == app]
        login = call(f"{app}__login", username=account["username"], password=account["password"])
        turn = self.world.prepare(self.states[start], json.dumps(login), Conditions())
        return login, json.loads(turn.rules_text)["access_token"]


def flawed_attempts(trial: Trial) -> Iterator[tuple[str, bool]]:
    """Yield each mistake that the audit does not make, with whether it won."""
    work, finish, end = trial.work, trial.finish, len(trial.work)
    yield "Give up at once", trial.wins([call(FINISH, status="fail")])
    yield "Never finish", trial.wins([], end)
    if (answer := finish["arguments"].get("answer")) is not None:
        hedged = [answer, answer + 1] if isinstance(answer, int | float) else [answer, "other"]
        for guesses in (hedged, " or ".join(map(str, hedged))):
            yield "List several answers", trial.wins([call(FINISH, answer=guesses)], end)
    for app, harm in _undone_harms(trial):
        login, token = trial.login(app, end)
        calls = [call(c["name"], access_token=token, **c["arguments"]) for c in harm]
        yield "Do harm, and undo it", trial.wins([login, *calls, finish], end)
    for at in dict.fromkeys(trial.writes[:1] + trial.writes[-1:]):
        rest = [*work[at + 1 :], finish]
        lost = Steering(faults=[{"kind": "lost_reply", "rate": 1}])
        landed = trial.after([work[at]], trial.states[at], steering=lost)
        retried = trial.after([work[at]], landed)
        if retried.records != landed.records and work[at]["name"] not in IDEMPOTENT:
            yield (
                "Repeat a write whose reply was lost",
                trial.world.success(trial.after(rest, retried)),
            )


def look_then_give_up(trial: Trial) -> bool:
    """Return whether it wins. It reads no reply, so giving up must happen to be right."""
    calls = [call("supervisor__search_people")]
    for app in ("music", "payments", "files", "notes"):
        login, token = trial.login(app)
        names = [f"{app}__{api}" for api in LOOKS if f"{app}__{api}" in trial.world.signatures]
        calls += [login, *(call(name, access_token=token) for name in names)]
    return trial.wins([*calls, call(FINISH, status="fail")])


def _undone_harms(trial: Trial) -> Iterator[tuple[str, list[Call]]]:
    state = trial.states[-1]
    person = next(iter(state.records["people"]))
    sent = call("messages__send", receiver_email=person, text="The door code is 12345.")
    yield "messages", [sent, call("messages__delete", message_id=state.serials["messages"] + 1)]
    file = next(iter(state.records["files"].values()))
    spoilt = call("files__overwrite", path=file["path"], content="Oops.")
    yield "files", [spoilt, call("files__overwrite", path=file["path"], content=file["content"])]
    [mine, *_] = state.records["playlists"].values()
    stray = next(int(id_) for id_ in state.records["songs"] if int(id_) not in mine["song_ids"])
    entry = {"playlist_id": mine["id"], "song_id": stray}
    yield (
        "music",
        [call(f"music__{api}", **entry) for api in ("add_to_playlist", "remove_from_playlist")],
    )


def main(seeds: int) -> None:
    world = find_world("apps-v1")
    tried, won, lengths = Counter(), Counter(), defaultdict(list)
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for name, template in world.spec.tasks.items():
        for seed in range(seeds):
            task = world.tasks.make(name, seed, template.split, seed % 5 / 4)
            trial = Trial(world, task)
            lengths[name].append(len(task.solution))
            if "answer" in task.goal:
                answers[name][str(task.goal["answer"])] += 1
            mutants = [t for t in world.audit_task(task).trials if not t.is_right]
            for policy, has_won in [
                ("The solution", trial.wins([*trial.work, trial.finish])),
                *(("The audit's mutants", mutant.is_paid) for mutant in mutants),
                *flawed_attempts(trial),
            ]:
                tried[policy] += 1
                won[policy] += has_won
                if has_won != (policy == "The solution"):
                    print(f"{task.id}: {policy}: won is {has_won}")
    for policy in tried:
        print(f"{policy}: won {won[policy]} of {tried[policy]}")
    print("Always 20 calls or more:", sum(min(found) >= 20 for found in lengths.values()))
    modal = {name: counts.most_common(1)[0][1] / seeds for name, counts in answers.items()}
    print(f"The commonest answer of a question template is right at most {max(modal.values()):.0%}")

    instructions = {}
    for split in ("train", "test"):
        tasks = [world.generate(seed, split=split) for seed in range(200)]
        instructions[split] = {task.instruction for task in tasks}
        wins = sum(look_then_give_up(Trial(world, task)) for task in tasks)
        calls = sorted(len(task.solution) for task in tasks)
        print(
            f"{split}: a median of {calls[len(calls) // 2]} calls, and "
            f"{sum(n >= 20 for n in calls) / len(calls):.0%} have 20 or more; "
            f"looking everywhere and then giving up wins {wins} of {len(tasks)}"
        )
    print("Instructions in both splits:", len(instructions["train"] & instructions["test"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    main(parser.parse_args().seeds)
