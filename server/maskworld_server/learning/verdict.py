"""Ends `learn` with the audit of the new world, and a verdict on it."""

import sys
from dataclasses import replace
from pathlib import Path

from maskworld_envs.learned import folder, storage, verdicts
from maskworld_server.episodes.fitness import audit_folder
from maskworld_server.learning.config import LearnResult


def with_verdict(result: LearnResult, out: Path) -> LearnResult:
    """Audit the world that was just written, and add the verdict to the report and the notes."""
    print("Auditing the reward.", file=sys.stderr)
    with folder.locked(out):
        world = storage.load_world(out)
        verdict = audit_folder(world)

    notes = [*result.notes, *verdict.lines()]
    if verdict.audit.findings:
        notes.insert(-1, f"{out / verdicts.AUDIT} has the findings of every task.")
    serve = f"maskworld serve --world {out}"
    if not verdict.reasons:
        notes.append(f"Serve it with: {serve}")
    else:
        if not world.has_rules:
            notes.append("More logs, more --minutes, or a pretrained model (--base) may mend that.")
        notes.append(f"To try it anyway: {serve} --allow-unfit")
    ruling = {"fit_to_train_on": not verdict.reasons, "reasons": verdict.reasons}
    return replace(result, report=result.report and result.report | ruling, notes=notes)
