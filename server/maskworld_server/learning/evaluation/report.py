"""Renders a fidelity report as a table, as JSON, and as a self-contained HTML file."""

import base64
import difflib
import io
import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from rich.console import Group
from rich.markup import escape
from rich.table import Table

from maskworld.files import replacing
from maskworld_server.learning.evaluation.evaluator import Sample
from maskworld_server.learning.evaluation.fidelity import Report
from maskworld_server.learning.evaluation.measures import Scores, rouge_l
from maskworld_server.terminal import printable

_LABELS = {
    "exact_match": "Exact match, one step ahead",
    "determined_exact_match": "  determined steps",
    "first_sight_exact_match": "  first sights",
    "closed_loop_exact_match": "Exact match, closed loop",
    "free_play_consistency": "Free play: self-consistency",
    "free_play_false_success_rate": "Free play: false successes",
    "win_precision": "Predicted wins that are real",
    "win_recall": "Real wins that are predicted",
    "json_match": "Exact or JSON match",
    "state_change_match": "State right, where it changed",
    "bleu_1": "BLEU-1",
    "rouge_l": "ROUGE-L",
    "mauve": "MAUVE",
    "self_bleu": "Self-BLEU",
    "distinct_1": "Distinct-1",
    "distinct_2": "Distinct-2",
    "schema_validity": "Schema validity",
    "false_success_rate": "False successes",
    "false_success_rate_with_rules": "  with discovered rules",
    "false_refusal_rate": "False refusals",
    "false_refusal_rate_with_rules": "  with discovered rules ",
    "steering_adherence": "Steering adherence",
    "confidence_auroc": "Confidence AUROC",
    "rubric": "Rubric",
    "rubric_unjudged_as_zero": "Rubric, unjudged as 0",
    "unjudged": "Unjudged steps",
    "latency_p50_ms": "Median latency, ms",
    "checked_exact_match": "Served under `checked`: exact match",
    "checked_model_share": "  first attempts that passed",
    "checked_repaired_share": "  repaired",
    "checked_fallback_share": "  replaced by the rules",
    "checked_rules_share": "  wholly pinned",
    "checked_failed_share": "  with no usable answer",
}
_SIMULATOR_COUNTS = {"plays": "Plays", "model_wins": "Paid", "real_wins": "Real wins"}
_SIMULATOR_SHARES = {
    "model_wins_that_are_real": "Paid plays that win",
    "real_wins_paid": "Wins that are paid",
    "real_losses_paid": "Losses that are paid",
}
_SIMULATOR_HEADS = ("Play", *_SIMULATOR_COUNTS.values(), *_SIMULATOR_SHARES.values())
_COLOURS = ("#2a6fb0", "#8a949c", "#c9cfd4")
_MISSES = 25
_MAX_SHOWN = 1500


def as_table(report: Report) -> Group:
    names = (escape(printable(result.name)) for result in report.results)
    table = Table("", *names, title=_summary(report))
    for row in _rows(report):
        table.add_row(*row)
    wins = Table(*_SIMULATOR_HEADS, title="Against the simulator")
    for row in _simulator_rows(report):
        wins.add_row(*row)
    return Group(table, wins) if report.simulator else Group(table)


def write_report(report: Report, folder: Path) -> None:
    """Write `report.json`, `report.html` and `predictions.jsonl`."""
    source = (resources.files(__package__) / "report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        summary=_summary(report),
        names=[result.name for result in report.results],
        rows=_rows(report),
        simulator_heads=_SIMULATOR_HEADS,
        simulator_rows=_simulator_rows(report),
        plots=base64.b64encode(_plots(report)).decode(),
        misses=list(map(_side_by_side, _worst(report.results[0].samples))),
    )
    for name, text in (
        ("html", printable(page)),
        ("json", json.dumps(report.as_json(), indent=2) + "\n"),
    ):
        with replacing(folder / f"report.{name}") as file:
            file.write(text)
    with replacing(folder / "predictions.jsonl") as file:
        for sample in report.results[0].samples:
            place = {"id": sample.case.trace.id, "step": sample.case.index + 1}
            file.write(json.dumps(place | {"prediction": sample.text}) + "\n")


def wrote_report(folder: Path) -> str:
    """Return the message that tells the user where the report is."""
    return f"Wrote {folder / 'report.html'}, report.json and predictions.jsonl."


def _summary(report: Report) -> str:
    return ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in report.counts.items() if n)


def _rows(report: Report) -> list[list[str]]:
    def cell(key: str, value: float | None) -> str:
        if value is None:
            return ""
        return (
            f"{value:.0f}" if key == "unjudged" else f"{value * (1 if '_ms' in key else 100):.1f}"
        )

    rows = [
        [label, *(cell(key, result.scores.get(key)) for result in report.results)]
        for key, label in _LABELS.items()
    ]
    return [row for row in rows if any(row[1:])]


def _simulator_rows(report: Report) -> list[list[str]]:
    def cells(scores: Scores) -> list[str]:
        shares = (scores[key] for key in _SIMULATOR_SHARES)
        counts = (str(scores[key]) for key in _SIMULATOR_COUNTS)
        return [*counts, *("" if share is None else f"{100 * share:.1f}" for share in shares)]

    return [[style, *cells(scores)] for style, scores in report.simulator.items()]


def _plots(report: Report) -> bytes:
    figure = Figure(figsize=(10, 3), layout="constrained")
    by_horizon, by_confidence = figure.subplots(1, 2)
    for result, colour in zip(report.results, _COLOURS, strict=False):
        points = [(row["horizon"], row["exact_match"]) for row in result.scores["drift"]]
        label = printable(result.name).replace("$", r"\$")
        by_horizon.plot(*zip(*points, strict=True), "o-", color=colour, label=label)
    by_horizon.set(title="Exact match in closed loop", xlabel="Step of the episode")
    by_horizon.legend(frameon=False)
    rows = report.results[0].scores["calibration"]
    bars = by_confidence.bar(
        [row["confidence"] for row in rows], [row["exact_match"] for row in rows], color=_COLOURS[0]
    )
    by_confidence.bar_label(bars, [f"{row['steps']} steps" for row in rows])
    by_confidence.set(title="Exact match by confidence", xlabel="Confidence")
    for axes in (by_horizon, by_confidence):
        axes.set_ylim(0, 1.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(image := io.BytesIO(), format="svg")
    return image.getvalue()


def _worst(samples: list[Sample]) -> list[Sample]:
    """Return the worst distinct misses: false successes, then the most confidently wrong."""

    def badness(sample: Sample) -> tuple[bool, float]:
        is_false = sample.accepted and not sample.case.trace.steps[sample.case.index].accepted
        return is_false, sample.confidence * (1 - rouge_l(sample))

    misses = {(sample.truth, sample.text): sample for sample in samples if not sample.exact}
    return sorted(misses.values(), key=badness, reverse=True)[:_MISSES]


def _side_by_side(sample: Sample) -> dict[str, Any]:
    """Diff a prediction against the logged text, word by word."""
    truth, text = (re.findall(r"\w+|\W", t[:_MAX_SHOWN]) for t in (sample.truth, sample.text))
    changes = difflib.SequenceMatcher(None, truth, text, autojunk=False).get_opcodes()
    return {
        "place": f"{sample.case.trace.id}, step {sample.case.index + 1}",
        "action": sample.case.trace.steps[sample.case.index].action[:_MAX_SHOWN],
        "confidence": f"{sample.confidence:.2f}",
        "sides": [
            [(kind != "equal", "".join(truth[a:b])) for kind, a, b, _, _ in changes],
            [(kind != "equal", "".join(text[a:b])) for kind, _, _, a, b in changes],
        ],
    }
