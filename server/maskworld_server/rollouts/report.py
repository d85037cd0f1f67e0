"""A run's scores as a table, as JSON, and as a page for browsing its failures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from rich.table import Column, Table
from rich.text import Text

from maskworld.files import replacing
from maskworld_server.rollouts.log import Attempt
from maskworld_server.terminal import printable

MAX_FAILURES_SHOWN = 500
_STOP_REASONS = {
    "lost": "ended without the goal",
    "max_steps": "ran out of steps",
    "context_length": "outgrew the policy's context window",
}


def score_table(report: dict[str, Any]) -> list[list[str]]:
    """A header, a row for each task type, and one for all."""
    k = str(max(map(int, report["pass_at_k"])))
    names = {} if k == "1" else {"pass_at_k": f"pass@{k}", "pass_hat_k": f"pass^{k}"}
    rows = [["task type", "tasks", "success", *names.values(), "steps"]]
    for task_type, scores in [*report["by_task_type"].items(), ("all", report)]:
        success = _percent(scores["success_rate"], scores["success_rate_interval"])
        passes = [
            _percent(scores[name][k], scores[f"{name}_interval"][k]) if k in scores[name] else "-"
            for name in names
        ]
        rows.append(
            [task_type, str(scores["tasks"]), success, *passes, f"{scores['mean_steps']:.1f}"]
        )
    return rows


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
    # First attempts first, so that a cut list still shows the most tasks.
    failures.sort(key=lambda attempt: (attempt.attempt, attempt.episode))
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        report=report,
        table=score_table(report),
        failures=failures[:MAX_FAILURES_SHOWN],
        failure_count=len(failures),
        stop_reasons=_STOP_REASONS,
    )
    with replacing(folder / "report.html") as file:
        file.write(page)


def _percent(rate: float, interval: Sequence[float]) -> str:
    low, high = interval
    return f"{rate:.1%} ({100 * low:.0f} to {100 * high:.0f})"
