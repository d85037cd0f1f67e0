"""Completes the report of a world that was learned from tool logs with what became of its tasks."""

import json
from pathlib import Path
from typing import Any

from maskworld.files import replacing
from maskworld_envs.audit import AuditReport
from maskworld_envs.learned import verdicts
from maskworld_envs.learned.spec.tasks.logged import NO_EVIDENCE
from maskworld_envs.learned.spec.tasks.sampler import TaskSampler

_MAX_LISTED = 5


def audit_of(sampler: TaskSampler) -> AuditReport:
    return AuditReport.of(sampler.audits(), drops_unsound_tasks=True)


def conclude(
    sampler: TaskSampler, folder: Path, report: dict[str, Any], audit: AuditReport | None = None
) -> list[str]:
    """Add the tasks to the report, store it and the audit, and return what to tell the user."""
    report["tasks"] = tasks = sampler.summary()
    report["fit_to_train_on"] = not report["reasons"]
    with replacing(folder / "report.json") as file:
        file.write(json.dumps(report, indent=2) + "\n")
    verdicts.save_audit(folder, audit or audit_of(sampler))

    first = "the first " if tasks["audited"] < tasks["logged"] else ""
    notes = [
        f"{tasks['with_reward']} of {first}{tasks['audited']} logged tasks are served. "
        f"Templates that lift them to other records: {tasks['templates']}."
    ]
    if NO_EVIDENCE in tasks["not_served"].values():
        notes.append(
            "A chat with no reward shows what was done, and not what is right: add rewards."
        )
    for tool, conditions in tasks["forbidden_if"].items():
        notes.append(f"Generated tasks must decline {tool} if {' or '.join(conditions)}.")
    doubts = tasks["in_no_generated_task"]
    notes += [
        f"No task is generated for {t}: {why}." for t, why in list(doubts.items())[:_MAX_LISTED]
    ]
    if len(doubts) > _MAX_LISTED:
        notes.append(f"report.json lists {len(doubts) - _MAX_LISTED} more such tools.")
    return notes
