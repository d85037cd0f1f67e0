"""Stores a learned world's audit, and reads from its report whether it beats its baselines."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing
from maskworld.wire import explain
from maskworld_envs.audit import AuditReport
from maskworld_envs.learned.folder import MANIFEST, MODEL
from maskworld_envs.learned.methods import METHODS
from maskworld_envs.learned.storage import LOGS

AUDIT, REPORT = "audit.json", "report.json"

_TOOLS = "tools.py"
_MAX_SHARE_UNANSWERED = 0.03
"""Such a step is a 503, so at this share most episodes of 25 steps would fail."""
_OTHER_FILES = ("[!.]*.yaml", _TOOLS, f"{MODEL}/[!.]*.json", f"{MODEL}/model*.safetensors")
_HASHED_WEIGHT_BYTES = 1 << 24
"""Only this much of a model's file is hashed, since training changes all of its parts."""


class _StoredAudit(BaseModel):
    version: Literal[1] = 1
    digest: str
    """This hashes the files that were audited, so an edit makes the audit out of date."""
    audit: AuditReport


class _Baseline(BaseModel):
    determined_exact_match: float | None = None


class _Scores(BaseModel):
    """These keys of report.json bear on the verdict. Each method writes some of them."""

    method: str = ""
    reasons: list[str] = []
    exact_match: float | None = None
    exact_match_high: float | None = None
    determined_exact_match: float | None = None
    baseline: str = ""
    baseline_exact_match: float | None = None
    baselines: dict[str, _Baseline] = {}
    checked_failed_share: float | None = None
    verified_tools: str | None = None


def save_audit(folder: Path, audit: AuditReport) -> None:
    """Store the audit of the folder's files as they are now."""
    stored = _StoredAudit(digest=_digest(folder), audit=audit)
    with replacing(folder / AUDIT) as file:
        file.write(stored.model_dump_json(indent=1) + "\n")


def stored_audit(folder: Path) -> AuditReport | None:
    """Return the stored audit, or None if there is none of the files as they are now."""
    try:
        stored = _StoredAudit.model_validate_json(read_text(folder / AUDIT))
    except (InvalidRequestError, ValidationError):
        return None
    return stored.audit if stored.digest == _digest(folder) else None


def weak_scores(folder: Path) -> list[str]:
    """Say in clauses how the world's predictions of held-out logs fall short, if they do."""
    if not (folder / REPORT).exists():
        return []
    try:
        scores = _Scores.model_validate_json(read_text(folder / REPORT))
    except ValidationError as error:
        raise InvalidRequestError(f"{folder / REPORT}: {explain(error)}") from None
    reasons = [*scores.reasons, *_loss_to_baselines(scores)]
    if (unanswered := scores.checked_failed_share or 0) > _MAX_SHARE_UNANSWERED:
        reasons.append(f"its model has no usable answer to {unanswered:.0%} of the held-out steps")
    if scores.method == "spec" and scores.verified_tools != tools_digest(folder):
        reasons.append(
            f"{_TOOLS} has changed since it was verified; run `maskworld world verify {folder}`"
        )
    return reasons


def tools_digest(folder: Path) -> str | None:
    """Return the digest of the folder's Python tools, or None if it has none."""
    path = folder / _TOOLS
    return hashlib.sha256(read_text(path).encode()).hexdigest() if path.exists() else None


def _loss_to_baselines(scores: _Scores) -> list[str]:
    """Say which baseline beats the model by more than the model's confidence interval.

    A first sight can only be guessed, so only the other steps count where the report has them.
    """
    if scores.exact_match is None or scores.exact_match_high is None:
        return []
    own, rivals = scores.exact_match, {scores.baseline: scores.baseline_exact_match or 0}
    if scores.determined_exact_match is not None:
        own = scores.determined_exact_match
        rivals = {name: b.determined_exact_match or 0 for name, b in scores.baselines.items()}
    name, best = max(rivals.items(), key=lambda rival: rival[1], default=("", 0))
    if best - own <= scores.exact_match_high - scores.exact_match:
        return []
    return [f"it predicts {own:.0%} of the held-out replies, and the baseline `{name}` {best:.0%}"]


def _digest(folder: Path) -> str:
    names = [MANIFEST, *LOGS.values(), *(name for m in METHODS.values() for name in m.files)]
    paths = {path for pattern in (*names, *_OTHER_FILES) for path in folder.glob(pattern)}
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, paths)):
        with path.open("rb") as file:
            content = file.read(_HASHED_WEIGHT_BYTES if path.suffix == ".safetensors" else -1)
        digest.update(f"{path.stat().st_size} ".encode() + content)
    return digest.hexdigest()
