"""Renders a run's scores as a table, as JSON, and as a page for browsing its failures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from rich.table import Column, Table
from rich.text import Text

from maskworld.chat import text_of
from maskworld.files import replacing
from maskworld_server.rollouts.log import Attempt
from maskworld_server.terminal import printable

MAX_FAILURES_SHOWN = 500
_STOP_REASONS = {
    "lost": "ended without the goal",
    "max_steps": "ran out of steps",
    "context_length": "outgrew the policy's context window",
    "refused": "was refused by the policy's server",
}


def score_table(report: dict[str, Any]) -> list[list[str]]:
    """Return a header, a row for each task type, and a row for all tasks."""
    k = str(report["attempts"])
    names = {} if k == "1" else {"pass_at_k": f"pass@{k}", "pass_hat_k": f"pass^{k}"}
    rows = [["task type", "tasks", "success", *names.values(), "steps"]]
    for task_type, scores in [*report["by_task_type"].items(), ("all", report)]:
        success = _percent(scores, "pass_hat_k", "1")
        passes = [_percent(scores, name, k) for name in names]
        steps = "-" if scores["mean_steps"] is None else f"{scores['mean_steps']:.1f}"
        rows.append([task_type, str(scores["tasks"]), success, *passes, steps])
    return rows


def warnings_of(report: dict[str, Any]) -> list[str]:
    """Return what a reader must know before trusting the scores."""
    warnings = []
    if count := report["cut_off_replies"]:
        warnings.append(
            f"Replies cut off by a token limit or a content filter: {count}. Each was a wasted "
            "step. A larger --max-tokens may raise the score."
        )
    if count := report["unparsed_replies"]:
        warnings.append(
            f"Replies that the policy's server could not parse: {count}. Each was a wasted step."
        )
    for reason in ("context_length", "refused"):
        if count := report["stop_reasons"].get(reason):
            warnings.append(f"Attempts lost because the chat {_STOP_REASONS[reason]}: {count}.")
    if count := report["unfinished"]:
        warnings.append(
            f"Unfinished attempts: {count}. Each score is a range, from all of them lost to all "
            f"won. Run the same command to play them. The last outage: {report['last_error']}"
        )
    return warnings


def as_table(report: dict[str, Any]) -> Table:
    header, *rows = score_table(report)
    columns = (Column(name, justify="right", no_wrap=True) for name in header[1:])
    table = Table(Column(header[0], overflow="fold"), *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def write_report(report: dict[str, Any], attempts: Sequence[Attempt], folder: Path) -> None:
    with replacing(folder / "report.json") as file:
        json.dump(report, file, indent=2)
    failures = [attempt for attempt in attempts if not attempt.success]
    # First attempts come first, so that a cut list still shows the most tasks.
    failures.sort(key=lambda attempt: (attempt.attempt, attempt.episode))
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        report=report,
        table=score_table(report),
        failures=failures[:MAX_FAILURES_SHOWN],
        failure_count=len(failures),
        stop_reasons=_STOP_REASONS,
        warnings=warnings_of(report),
        text_of=text_of,
    )
    with replacing(folder / "report.html") as file:
        file.write(page)


def _percent(scores: dict[str, Any], name: str, k: str) -> str:
    """Format a score with its 95% interval or, while attempts are unfinished, as its bounds."""
    if scores[name][k] is None:
        low, high = scores[f"{name}_bounds"][k]
        return f"{low:.1%} to {high:.1%}"
    low, high = scores[f"{name}_interval"][k]
    return f"{scores[name][k]:.1%} ({100 * low:.0f} to {100 * high:.0f})"
