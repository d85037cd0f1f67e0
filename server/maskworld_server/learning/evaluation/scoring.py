"""Reads logs and scores a model, for both `learn` and `eval`."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.reading import Logs, read_logs
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.evaluation.fidelity import Report, Settings, evaluate
from maskworld_server.progress import progress_bar

JUDGE_TIMEOUT_SECONDS = 300


def load_logs(
    paths: Sequence[Path], games: Path | None = None, *, require_steps: bool = True
) -> Logs:
    """Read the logs, and say on standard error what was read and what was skipped."""
    logs = read_logs(paths, games=games, require_steps=require_steps)
    for problem in logs.problems:
        print(f"skipped {problem}", file=sys.stderr)
    steps = sum(len(trace.steps) for trace in logs.traces)
    bad = f"; skipped {len(logs.problems)} bad lines" if logs.problems else ""
    print(f"Read {len(logs.traces)} episodes with {steps} steps{bad}.", file=sys.stderr)
    return logs


def open_judge(url: str | None, model: str | None, api_key: str | None) -> RemoteBackend | None:
    if url and model:
        return RemoteBackend(url, model, api_key=api_key, timeout=JUDGE_TIMEOUT_SECONDS)
    if url or model:
        raise InvalidRequestError("--judge-url and --judge-model go together")
    return None


def score(
    evaluator: Evaluator | None,
    baselines: Baselines,
    traces: Sequence[Trace],
    settings: Settings,
) -> Report:
    """Run `evaluate` under a progress bar, then close the model and the judge."""

    async def run() -> Report:
        try:
            with progress_bar("Scoring", 100) as show:
                return await evaluate(evaluator, baselines, traces, settings, show)
        finally:
            if evaluator:
                await evaluator.backend.close()
            if settings.judge:
                await settings.judge.close()

    return asyncio.run(run())
