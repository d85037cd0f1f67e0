"""Decides whether a world is fit to train on, and refuses one that is not."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.audit import AuditReport, RulesPlayer
from maskworld_envs.learned import verdicts
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.registry import BUILT_IN
from maskworld_server.backends.loading import is_small, is_transcript_model, load_local
from maskworld_server.episodes.capabilities import AuditsItsReward
from maskworld_server.episodes.model_player import ModelPlayer

_MAX_FINDINGS_SHOWN = 5

_Audited = AuditsItsReward | LearnedWorld[Any]

_log = logging.getLogger("maskworld")


@dataclass(frozen=True)
class Verdict:
    """A verdict is a world's audit, and each reason not to train on it. A fit world has none."""

    audit: AuditReport
    reasons: list[str]

    def lines(self) -> list[str]:
        """Return the audit's counts, its first findings, and the verdict, for a terminal."""
        audit, findings = self.audit, self.audit.findings
        if not audit.tasks:
            lines = [
                "No task has a check or a predicted reward, so the audit had nothing to attack."
            ]
        elif audit.drops_unsound_tasks:
            rest = " The others are not served." if findings else ""
            lines = [f"{audit.sound_tasks} of {audit.tasks} audited tasks are sound.{rest}"]
        else:
            lines = [
                f"In {audit.tasks} audited tasks, it paid for {audit.wrong_plays_paid} of "
                f"{audit.wrong_plays} wrong plays, and {audit.right_plays_paid} of "
                f"{audit.right_plays} right ones."
            ]
        lines += [f"  {task}: {found[0]}" for task, found in findings.items()][:_MAX_FINDINGS_SHOWN]
        if len(findings) > _MAX_FINDINGS_SHOWN:
            lines.append(f"  And {len(findings) - _MAX_FINDINGS_SHOWN} more.")
        if self.reasons:
            return [*lines, f"This world is not fit to train on: {'; '.join(self.reasons)}."]
        return [*lines, "This world is fit to train on."] if audit.tasks else lines


def admit(world: World[Any], *, allow_unfit: bool, model: str | None = None) -> None:
    """Raise unless the world is fit, or with `allow_unfit` let it serve tasks that are not.

    `model` plays it in place of its own. Built-in worlds are audited by our tests instead.
    """
    if world.name in BUILT_IN or not isinstance(world, AuditsItsReward):
        return
    if allow_unfit:
        world.drops_unsound_tasks = False
        return
    verdict = verdict_of(world, model)
    if verdict.reasons:
        raise InvalidRequestError(
            f"`{world.name}` is not fit to train on: {'; '.join(verdict.reasons)}. "
            "`maskworld world check` says more, and --allow-unfit (MASKWORLD_ALLOW_UNFIT=1) "
            "opens it anyway"
        )
    if verdict.audit.findings and not isinstance(world, LearnedWorld):
        task, [finding, *_] = next(iter(verdict.audit.findings.items()))
        _log.warning("%s drops unsound tasks, such as %s: %s", world.name, task, finding)


def verdict_of(world: _Audited, model: str | None = None) -> Verdict:
    """Return the verdict, from the stored audit if that is of the world as it is now.

    Another small `model` is audited in place of the world's own. A large one is not, since it would
    have to be loaded twice.
    """
    if not isinstance(world, LearnedWorld) or world.folder is None:
        return _verdict(_audit(world), [])
    if model and world.own_model and (is_small(model) or is_transcript_model(model)):
        return _verdict(_audit(world, model), [])
    if (audit := verdicts.stored_audit(world.folder)) is None:
        _log.warning(
            "Auditing %s, which has changed or has never been audited. To do that only once, run: "
            "maskworld world check %s",
            world.name,
            world.folder,
        )
        audit = _audit(world)
    return _verdict(audit, verdicts.weak_scores(world.folder))


def audit_folder(world: LearnedWorld[Any]) -> Verdict:
    """Audit a loaded world unless its stored audit is up to date, and store the result."""
    assert world.folder
    if verdicts.stored_audit(world.folder) is None:
        verdicts.save_audit(world.folder, _audit(world))
    return verdict_of(world)


def _verdict(audit: AuditReport, weak_scores: list[str]) -> Verdict:
    return Verdict(audit, [*weak_scores, *audit.failures])


def _audit(world: _Audited, model: str | None = None) -> AuditReport:
    assert isinstance(world, World)
    if world.has_rules or world.own_model is None:
        audits = world.audit_tasks(RulesPlayer(world))
        return AuditReport.of(audits, drops_unsound_tasks=world.drops_unsound_tasks)
    backend = load_local(model or str(world.own_model.resolve()))

    def by_model() -> AuditReport:
        try:
            audits = world.audit_tasks(ModelPlayer(world, backend))
        finally:
            asyncio.run(backend.close())
        return AuditReport.of(audits, drops_unsound_tasks=world.drops_unsound_tasks)

    with ThreadPoolExecutor(1) as thread:  # The caller may be running an event loop, as Ray is.
        return thread.submit(by_model).result()
