"""Method `spec`: induces a tool world's spec from logged calls, and verifies it by replay."""

import sys
from typing import Any

from rich.markup import escape
from rich.table import Table

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.learned import storage
from maskworld_envs.learned.spec import files
from maskworld_envs.learned.spec.calls import calls_of
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.python.functions import FILE_NAME
from maskworld_envs.learned.spec.tasks.declared import require_supported
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.references.baselines import baselines_of_logs
from maskworld_server.learning.spec import scores
from maskworld_server.learning.spec.assembly import recordings_of, world_of
from maskworld_server.learning.spec.induction import Induced, induce
from maskworld_server.learning.spec.mending.printing import score_table
from maskworld_server.learning.spec.mending.repair import repair
from maskworld_server.learning.spec.mending.scoring import Replay
from maskworld_server.learning.spec.mending.storing import store
from maskworld_server.learning.spec.scores import HeldOut, Tally
from maskworld_server.learning.spec.verdict import conclude
from maskworld_server.learning.spec.verification import verify
from maskworld_server.terminal import printable

_MIN_SHARE_OF_CALLS = 0.8
_COLUMNS = {
    "replayed": "All logs",
    "exact_match": "Held out",
    "baseline_exact_match": "Plain recall",
    "exact_match_given_records": "Given records",
}


def suits(config: LearnConfig, data: LearnData) -> str | None:
    has_states = all(step.state is not None for trace in data.train for step in trace.steps)
    if config.base or data.rewards.goals or has_states or not _are_tool_calls(data):
        return None
    return "the logs are tool calls"


def learn(config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
    assert config.name
    _check(config, data)
    print("Inducing a spec from the training episodes, to score it.", file=sys.stderr)
    first_fit = verify(induce(config.name, read_episodes(data.train)))
    held_out = scores.score_held_out(*first_fit, read_episodes(data.test))

    print("Inducing it again from all the episodes.", file=sys.stderr)
    induced, replayed = verify(induce(config.name, read_episodes(data.train + data.test)))
    world = world_of(induced, recordings_of(induced, replayed), _episodes(data), data.rewards)
    storage.save_world(world, draft.path)

    report = _report(config.name, induced, Tally.of_replay(replayed), held_out, data)
    notes = [f"Wrote {config.out / files.SPEC}. Its comments list each guess and gap."]
    if config.repair_url and config.repair_model:
        backend = (config.repair_url, config.repair_model, config.repair_api_key)
        repaired = repair(Replay.of(world, report["tools"]), draft.path, *backend)
        if repaired.source:
            notes.append(
                f"Wrote {config.out / FILE_NAME}. With it:\n{score_table(repaired.scores)}"
            )
        notes += store(world, repaired, draft.path, report)[1]
    else:
        notes += conclude(world.sampler, draft.path, report)
    if report["reasons"]:
        notes.append(f"To mend its tools in Python, run: maskworld world verify {config.out}")
    return LearnResult(report, _table(report), notes)


def baselines(world: SpecWorld) -> Baselines:
    return baselines_of_logs(world.episodes["train"], world.episodes["test"])


def _episodes(data: LearnData) -> dict[Split, list[Trace]]:
    """A chat that called no tool joins the other episodes of its task."""
    episodes: dict[Split, list[Trace]] = {"train": [*data.train], "test": [*data.test]}
    held_out = {trace.fingerprint for trace in data.test}
    for trace in data.without_calls:
        episodes["test" if trace.fingerprint in held_out else "train"].append(trace)
    return episodes


def _are_tool_calls(data: LearnData) -> bool:
    steps = sum(len(trace.steps) for trace in data.train)
    calls = sum(1 for trace in data.train for _ in calls_of(trace))
    return calls > 0 and calls >= _MIN_SHARE_OF_CALLS * steps


def _check(config: LearnConfig, data: LearnData) -> None:
    if not _are_tool_calls(data):
        raise InvalidRequestError("method `spec` needs logs whose actions are tool calls")
    if not (config.name and config.name.isascii() and config.name[0].isalnum()):
        raise InvalidRequestError("a spec's name is ASCII, and starts with a letter or a digit")
    require_supported(data.rewards)
    if config.base:
        raise InvalidRequestError(
            "method `spec` trains no model, so it takes no --base; "
            "to have a chat model fill its holes, give `serve` a --model"
        )


def _report(
    name: str, induced: Induced, logged: Tally, held_out: HeldOut, data: LearnData
) -> dict[str, Any]:
    def figures(tools: list[str]) -> dict[str, Any]:
        return {
            "calls": logged.count(tools),
            "replayed": logged.share(tools),
            "steps": held_out.cold.count(tools),
            "exact_match": held_out.cold.share(tools),
            "baseline_exact_match": held_out.recall.share(tools),
            "exact_match_given_records": held_out.given_records.share(tools),
        }

    tools = {
        tool: {
            "status": scores.status_of(tool, induced, logged),
            "writes": tool in induced.catalog.writers,
            **figures([tool]),
            "guesses": list(dict.fromkeys(notes.guesses)),
            "gaps": list(dict.fromkeys(notes.gaps)),
        }
        for tool, notes in induced.notes.items()
    }
    reasons = scores.reasons_not_to_train(
        held_out.given_records,
        list(induced.spec["tools"]),
        induced.catalog.writers,
        has_records=bool(induced.catalog.entities),
    )
    return {
        "version": 1,
        "model": name,
        "method": "spec",
        "episodes": len(data.test),
        "bad_lines": data.bad_lines,
        **figures(list(logged.total)),
        "baseline": "plain recall",
        "reasons": reasons,
        "tools": tools,
    }


def _table(report: dict[str, Any]) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        shares = ("-" if row[key] is None else f"{100 * row[key]:.0f}" for key in _COLUMNS)
        return [str(row["calls"]), *shares]

    title = f"Replies equal to the logs', in percent; {report['steps']} calls were held out"
    table = Table(title=title, padding=(0, 0, 0, 1))
    table.add_column("Tool", overflow="fold")
    table.add_column("Status")
    for header in ("Calls", *_COLUMNS.values()):
        table.add_column(header.replace(" ", "\n"), justify="right", no_wrap=True)
    for tool, row in report["tools"].items():
        count = len(row["guesses"])
        guesses = f", {count} guess{'es' if count > 1 else ''}" if count and row["calls"] else ""
        table.add_row(escape(printable(tool)), row["status"] + guesses, *cells(row))
    table.add_section()
    table.add_row("All", "", *cells(report))
    return table
