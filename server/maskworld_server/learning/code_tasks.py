"""Implements `learn --tools`, which takes the tasks from logs, and the dynamics from real code."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks.sampler import TaskSampler
from maskworld_envs.learned.spec.tasks.solutions import Replay
from maskworld_envs.tools.functions.files import LOGGED_TASKS
from maskworld_envs.tools.functions.world import CodeWorld
from maskworld_envs.tools.state import Database
from maskworld_envs.traces.trace import Trace
from maskworld_server.episodes.fitness import Verdict
from maskworld_server.learning.config import LearnResult
from maskworld_server.learning.draft import Draft
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.spec.verdict import audit_of, conclude

_WORLD, _TASKS = "world.py", "tasks.json"
_MAX_QUOTED = 300
_MORE_SEEDS: dict[Split, int] = {"train": 200, "test": 50}
"""Beyond the logged tasks, this many seeds are drawn for tasks that are lifted to other records."""
_WORLD_FILE = '''\
"""The tools of another file, with the tasks that `maskworld learn` made from logs."""

from pathlib import Path

from maskworld_envs.tools.functions.files import with_logged_tasks

here = Path(__file__).parent
world = with_logged_tasks({name}, here / {tools}, here / {tasks})
'''


class _LoggedWorld(CodeWorld):
    """A world in Python that finds which of its first states each logged task began in."""

    def __init__(self, name: str, tools: Path) -> None:
        world = CodeWorld.load(tools)
        spec = world.spec.model_copy(update={"name": name})
        super().__init__(world.processes, world.outline._replace(spec=spec))
        self._databases: dict[str, Database] = {}

    def database_for(self, trace: Trace) -> Database:
        return self._databases[trace.fingerprint]

    def find_starts(self, traces: Sequence[Trace]) -> int:
        """Give each task a state in which its replies are as logged. Count the episodes that are.

        The state of a task with the same instruction is tried first.
        """
        drafts = list(map(self.draft, self.tasks.sample))
        confirmed: set[str] = set()
        count = 0
        for episode in read_episodes(traces):
            trace, key = episode.trace, episode.trace.fingerprint
            ranked = sorted(drafts, key=lambda draft: draft.instruction != trace.instruction)
            numbers = {draft.digest: draft.number for draft in reversed(ranked)}
            digests = dict.fromkeys(draft.digest for draft in ranked)
            options = [Database(seed=numbers[d], records_digest=d) for d in digests]
            for database in [self._databases[key]] if key in confirmed else options:
                self._databases[key] = database
                if Replay.of(self, episode).mismatch is None:
                    count += 1
                    confirmed.update([key] if episode.calls else [])
                    break
        return count

    def first_mismatch(self, traces: Sequence[Trace]) -> str:
        """Show a call to which the code and the logs reply differently."""
        for episode in read_episodes(traces):
            replay = Replay.of(self, episode)
            for call, step in replay.pairs():
                if call is replay.mismatch:
                    ours, logged = step.reply[:_MAX_QUOTED], call.text[:_MAX_QUOTED]
                    return f"To {call.action} it replies {ours!r}, and the log has {logged!r}"
        return ""


def learn_tasks(name: str, tools: Path, data: LearnData, draft: Draft) -> LearnResult:
    """Write the tasks into the draft, with a Python file that serves them over `tools`."""
    world, traces = _LoggedWorld(name, tools), _by_split(data)
    episodes = [*traces["train"], *traces["test"]]
    if not (replayed := world.find_starts(episodes)):
        raise InvalidRequestError(
            f"{tools} gives the logged replies in none of the {len(episodes)} episodes. It needs "
            "the state that they began in, and a `render` that prints as the logs do. "
            + world.first_mismatch(episodes)
        )
    sampler = TaskSampler(world, traces)
    audit = audit_of(sampler)
    tasks = {split: _tasks_in(sampler, split) for split in traces}
    if not any(tasks.values()):
        task_id, [finding, *_] = next(iter(audit.findings.items()))
        raise InvalidRequestError(f"no logged task can be served. In `{task_id}`: {finding}")
    _write(draft, name, tools, tasks)

    report = {
        "version": 1,
        "episodes": len(episodes),
        "replayed": replayed,
        "reasons": audit.failures,
    }
    notes = [
        f"{tools} gives every logged reply in {replayed} of {len(episodes)} episodes.",
        *conclude(sampler, draft.path, report, audit),
        *Verdict(audit, audit.failures).lines(),
    ]
    if not audit.failures:
        notes.append(f"Serve it with: maskworld serve --world {draft.out / _WORLD}")
    return LearnResult(report, "", notes)


def _by_split(data: LearnData) -> dict[Split, list[Trace]]:
    """Return the episodes. A chat that called no tool joins the others of its task."""
    held_out = {trace.fingerprint for trace in data.test}
    traces = [*data.train, *data.test, *data.without_calls]
    return {
        "train": [trace for trace in traces if trace.fingerprint not in held_out],
        "test": [trace for trace in traces if trace.fingerprint in held_out],
    }


def _tasks_in(sampler: TaskSampler, split: Split) -> list[Task]:
    if not (tasks := [logged.task for logged in sampler.solved(split)]):
        return []
    first = len(sampler.logged.groups[split])
    tasks += (sampler.sample(first + number, split, 0.5) for number in range(_MORE_SEEDS[split]))
    return list({(task.instruction, str(task.goal)): task for task in tasks}.values())


def _write(draft: Draft, name: str, tools: Path, tasks: Mapping[Split, list[Task]]) -> None:
    (draft.path / _TASKS).write_bytes(LOGGED_TASKS.dump_json(dict(tasks), indent=1))
    path = os.path.relpath(tools.resolve(), draft.out.resolve())
    values = {"name": name, "tools": path, "tasks": _TASKS}
    text = _WORLD_FILE.format_map({k: json.dumps(v, ensure_ascii=False) for k, v in values.items()})
    (draft.path / _WORLD).write_text(text, encoding="utf-8")
