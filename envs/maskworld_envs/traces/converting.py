"""Converts logs of any format to a file of traces, and counts what they hold."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld.files import replacing
from maskworld_envs.traces.files import log_files
from maskworld_envs.traces.reading import (
    Causes,
    LeftOut,
    LocatedTrace,
    Skipped,
    no_episodes_error,
    stream_logs,
)
from maskworld_envs.traces.rows import decode_json


@dataclass
class ToolUsage:
    calls: int = 0
    errors: int = 0
    is_defined: bool = False


@dataclass
class Summary:
    formats: Counter[str] = field(default_factory=Counter)
    """This counts the episodes in each format."""
    without_steps: int = 0
    steps: int = 0
    text_steps: int = 0
    """These steps have an action that is not a tool call."""
    user_turns: int = 0
    with_system_prompt: int = 0
    with_ground_truth: int = 0
    with_reward: int = 0
    with_positive_reward: int = 0
    tools: dict[str, ToolUsage] = field(default_factory=dict)
    skipped: Causes = field(default_factory=Causes)
    """These rows gave no episode."""
    left_out: Causes = field(default_factory=Causes)
    """These calls are in an episode's row, but did not become steps."""

    def add_trace(self, found: LocatedTrace) -> None:
        trace = found.trace
        self.formats[found.format] += 1
        self.without_steps += not trace.steps
        self.steps += len(trace.steps)
        self.user_turns += sum(message.role == "user" for message in trace.dialogue)
        self.with_system_prompt += bool(trace.rules)
        self.with_ground_truth += trace.ground_truth is not None
        if trace.reward is not None or any(step.reward for step in trace.steps):
            self.with_reward += 1
            self.with_positive_reward += (trace.reward or sum(s.reward for s in trace.steps)) > 0
        for tool in trace.tools:
            match tool:
                case {"function": {"name": str(name)}}:
                    self.tools.setdefault(name, ToolUsage()).is_defined = True
        for step in trace.steps:
            match decode_json(step.action):
                case {"name": str(name)}:
                    usage = self.tools.setdefault(name, ToolUsage())
                    usage.calls += 1
                    usage.errors += not step.accepted
                case _:
                    self.text_steps += 1


def convert_logs(
    paths: Iterable[Path],
    out: Path,
    *,
    games: Path | None = None,
    fields: Mapping[str, str] | None = None,
) -> Summary:
    """Write one trace a line. If this fails, a file that was at `out` is left as it was."""
    files = list(log_files(paths))
    if out.is_dir() or out.suffix.lower() in (".gz", ".parquet", ".csv"):
        raise InvalidRequestError(f"{out}: traces are JSON Lines; give a file such as traces.jsonl")
    if out.is_file() and any(file.exists() and out.samefile(file) for file in files):
        raise InvalidRequestError(f"{out} is one of the logs; write the traces somewhere else")
    summary = Summary()
    with replacing(out) as file:
        for found in stream_logs(files, games=games, fields=fields):
            match found:
                case Skipped():
                    summary.skipped.add(*found)
                case LeftOut():
                    summary.left_out.add(*found)
                case LocatedTrace():
                    file.write(f"{found.trace.model_dump_json(exclude_none=True)}\n")
                    summary.add_trace(found)
        if not summary.formats:
            problems = (
                f"{place}: {cause}" for cause, place in summary.skipped.first_places.items()
            )
            raise no_episodes_error(summary.skipped.counts.total(), next(problems, None))
    return summary
