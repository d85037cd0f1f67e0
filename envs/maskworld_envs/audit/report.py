"""Sums up the audits of a world's tasks, and decides whether the world is fit to train on."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from maskworld_envs.audit.cases import TaskAudit

MAX_SHARE_OF_WRONG_PLAYS_PAID = 0.05
MIN_SHARE_OF_RIGHT_PLAYS_PAID = 0.8
MIN_SOUND_TASKS = 10
"""With fewer sound tasks than this, a world is fit only if they are most of its tasks."""
_MAX_FINDINGS_A_TASK = 3


class AuditReport(BaseModel):
    """A report holds an audit's counts, and its findings in words."""

    drops_unsound_tasks: bool
    """If this is set, every task is audited before it is served. Otherwise a sample is."""
    tasks: int
    right_plays: int
    right_plays_paid: int
    wrong_plays: int
    wrong_plays_paid: int
    findings: dict[str, list[str]]
    """This says why each unsound task is so, by its id."""

    @classmethod
    def of(cls, audits: Sequence[TaskAudit], *, drops_unsound_tasks: bool) -> Self:
        audits = list({audit.task_id: audit for audit in audits}.values())
        trials = [trial for audit in audits for trial in audit.trials]
        right = [trial.is_paid for trial in trials if trial.is_right]
        wrong = [trial.is_paid for trial in trials if not trial.is_right]
        return cls(
            drops_unsound_tasks=drops_unsound_tasks,
            tasks=len(audits),
            right_plays=len(right),
            right_plays_paid=sum(right),
            wrong_plays=len(wrong),
            wrong_plays_paid=sum(wrong),
            findings={a.task_id: a.findings[:_MAX_FINDINGS_A_TASK] for a in audits if a.findings},
        )

    @property
    def sound_tasks(self) -> int:
        return self.tasks - len(self.findings)

    @property
    def failures(self) -> list[str]:
        """Say why the reward is unfit to train on, in clauses. There are none if it is fit."""
        if self.drops_unsound_tasks:
            if self.sound_tasks >= min(MIN_SOUND_TASKS, self.tasks / 2):
                return []
            return [f"only {self.sound_tasks} of its {self.tasks} tasks pass the audit"]
        failures = []
        if self.wrong_plays_paid > MAX_SHARE_OF_WRONG_PLAYS_PAID * self.wrong_plays:
            failures.append(
                f"it pays for {self.wrong_plays_paid} of {self.wrong_plays} wrong plays"
            )
        if self.right_plays_paid < MIN_SHARE_OF_RIGHT_PLAYS_PAID * self.right_plays:
            paid = f"{self.right_plays_paid} of {self.right_plays}"
            failures.append(f"it pays for only {paid} right plays")
        return failures
