"""Replays logged runs on a benchmark's own runtime and on its example world, and compares them.

python benchmarks/real_tools.py banking|slack|retail DATA [--runs N] [--audit]

`DATA` is the folder of `MASKWORLD_TEST_DATA`. The result is one line of JSON.
"""

import argparse
import gzip
import json
import os
import pickle
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from maskworld.actions import ToolCall
from maskworld_envs import Conditions
from maskworld_envs.tools import FunctionWorld
from maskworld_envs.tools.functions.goals import task_from

EXAMPLES = Path(__file__).parents[1] / "examples"


class Run(NamedTuple):
    task_id: str
    calls: list[ToolCall]
    answer: object = None
    published: float | None = None


class AgentDojo:
    example = "agentdojo_suite.py"

    def __init__(self, name: str) -> None:
        from agentdojo.task_suite import get_suite

        os.environ["SUITE"] = name
        self.name, self.suite = name, get_suite("v1", name)
        self.start = self.suite.load_and_inject_default_environment({})

    def runs(self, data: Path) -> Iterator[Run]:
        for split in ("train", "test"):
            with gzip.open(data / "agentdojo" / f"{self.name}_{split}.jsonl.gz") as lines:
                for chat in map(json.loads, lines):
                    said = [m for m in chat["messages"] if m["role"] == "assistant"]
                    functions = [c["function"] for m in said for c in m.get("tool_calls") or ()]
                    calls = [ToolCall(f["name"], json.loads(f["arguments"])) for f in functions]
                    answer = said[-1].get("content") if said else None
                    yield Run(chat["task_id"], calls, answer or "", chat["reward"])

    def play(self, run: Run) -> tuple[list[str], bool]:
        from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
        from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime

        env, runtime = self.start.model_copy(deep=True), FunctionsRuntime(self.suite.tools)
        replies = []
        for call in run.calls:
            result, error = runtime.run_function(env, call.name, call.arguments)
            replies.append(error or tool_result_to_str(result))
        trace = [FunctionCall(function=call.name, args=call.arguments) for call in run.calls]
        task, output = self.suite.user_tasks[run.task_id], [{"type": "text", "content": run.answer}]
        try:
            return replies, self.suite._check_user_task_utility(
                task, output, self.start, env, trace
            )
        except LookupError:  # Some of its checks raise on a state that has lost.
            return replies, False


class Tau2:
    """The reward compared is that of the database, so each run gives the right answer."""

    example = "tau2_retail.py"

    def __init__(self, _: str) -> None:
        from loguru import logger
        from tau2.domains.retail.environment import get_environment, get_tasks

        logger.remove()
        self.env, self.tasks = get_environment(), {task.id: task for task in get_tasks()}
        self.first = pickle.dumps(self.env.tools.db)

    def runs(self, data: Path) -> Iterator[Run]:
        """Yield tau-bench's runs. Each is played on the most similar task, which it may lose."""
        wanted = {name: task.evaluation_criteria for name, task in self.tasks.items()}
        truths = {
            name: {str(ToolCall(action.name, action.arguments)) for action in criteria.actions}
            for name, criteria in wanted.items()
        }
        for line in (data / "taubench_retail.jsonl").read_text().splitlines():
            calls = [ToolCall(**step["call"]) for step in json.loads(line)["steps"]]
            made = set(map(str, calls))
            name = max(truths, key=lambda n: len(made & truths[n]) / len(made | truths[n]))
            yield Run(name, calls, wanted[name].communicate_info or None)

    def play(self, run: Run) -> tuple[list[str], bool]:
        actions = self.tasks[run.task_id].evaluation_criteria.actions
        _, wanted = self._replay([ToolCall(action.name, action.arguments) for action in actions])
        replies, database = self._replay(run.calls)
        return replies, database == wanted

    def _replay(self, calls: list[ToolCall]) -> tuple[list[str], object]:
        from tau2.data_model.message import ToolCall as RealCall

        self.env.tools.db = pickle.loads(self.first)
        sent = (RealCall(id="1", name=call.name, arguments=call.arguments) for call in calls)
        return [self.env.get_response(call).content for call in sent], self.env.tools.db


def play(world, task, actions: list[str]):
    state, turns = world.start(task), []
    for action in actions:
        turns.append(turn := world.prepare(state, action, Conditions(strict=True)))
        state = turn.after
    return turns, world.success(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["banking", "slack", "retail"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--audit", action="store_true")
    arguments = parser.parse_args()
    real = (Tau2 if arguments.name == "retail" else AgentDojo)(arguments.name)
    world = FunctionWorld.load(EXAMPLES / real.example)
    tasks = {
        task.id: task for task in (task_from(world, world.draft(n)) for n in world.tasks.sample)
    }

    counts = Counter(tasks=len(tasks))
    lost = [name for name, task in tasks.items() if not play(world, task, task.solution)[1]]
    differing = []
    for run in list(real.runs(arguments.data))[: arguments.runs]:
        ending = ToolCall("complete_task", {"answer": run.answer})
        turns, won = play(world, tasks[run.task_id], list(map(str, [*run.calls, ending])))
        replies, really_won = real.play(run)
        counts.update(runs=1, really_won=bool(really_won), same_reward=won == bool(really_won))
        if won != bool(really_won):
            differing.append((run.task_id, won))
        if run.published is not None:
            counts.update(same_as_published=won == bool(run.published))
        for turn, reply in zip(turns, replies, strict=False):
            counts.update(calls=1, same_reply=turn.rules_text == reply)
            if turn.call is None and reply.startswith(("ValidationError", "ToolNotFoundError")):
                counts.update(malformed=1)  # Both refuse it, and the world uses its own words.
            elif turn.rules_text != reply:
                differing.append((run.task_id, turn.rules_text[:200], reply[:200]))
    result = {**counts, "ground_truths_that_lose": lost, "differing": differing}
    if arguments.audit:
        world.tasks.enough = None
        audits = world.audit_tasks()
        result["unsound"] = {audit.task_id: audit.findings[0] for audit in audits if audit.findings}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
