"""The output folder's record of finished attempts, from which a run resumes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing

StopReason = Literal["won", "lost", "max_steps", "context_length", "refused"]


class Attempt(BaseModel):
    """An attempt that has finished, as one line of `rollouts.jsonl` holds it."""

    version: Literal[1] = 1
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    reward: float
    success: bool
    progress: float
    steps: int
    invalid_steps: int
    cut_off_replies: int = 0
    unparsed_replies: int = 0
    stop_reason: StopReason
    refusal: str | None = None
    """This is what the policy's server said, if it would not go on with the chat."""
    failed_checks: list[str] = []
    final_observation: str
    episode: int
    attempt: int
    task_id: str
    task_type: str
    instruction: str


class AttemptLog:
    """This appends each attempt as it ends. With `only_wins`, losses go to `failures.jsonl`."""

    def __init__(self, folder: Path, settings: dict[str, Any], *, only_wins: bool) -> None:
        self._rollouts, self._failures = folder / "rollouts.jsonl", folder / "failures.jsonl"
        self._only_wins = only_wins
        self.attempts = {
            (attempt.episode, attempt.attempt): attempt
            for path in (self._rollouts, self._failures)
            for attempt in _read(path)
        }
        settings_file = folder / "settings.json"
        if self.attempts:
            _require_same(settings_file, settings)
        with replacing(settings_file) as file:
            json.dump({"version": 1} | settings, file, indent=2)
        self.rewrite()

    def add(self, attempt: Attempt) -> None:
        with self._path_of(attempt).open("a", encoding="utf-8", newline="\n") as file:
            file.write(_line(attempt))
        self.attempts[attempt.episode, attempt.attempt] = attempt

    def rewrite(self) -> None:
        """Sort the files. The one that may gain lines goes first, so a crash loses none."""
        paths = [self._failures, self._rollouts] if self._only_wins else [self._rollouts]
        ordered = [self.attempts[key] for key in sorted(self.attempts)]
        for path in paths:
            with replacing(path) as file:
                file.writelines(_line(each) for each in ordered if self._path_of(each) == path)
        if not self._only_wins:
            self._failures.unlink(missing_ok=True)

    def _path_of(self, attempt: Attempt) -> Path:
        return self._failures if self._only_wins and not attempt.success else self._rollouts


def _line(attempt: Attempt) -> str:
    return attempt.model_dump_json(exclude_none=True) + "\n"


def _read(path: Path) -> Iterator[Attempt]:
    if not path.exists():
        return
    # It is read as bytes, because a killed run can leave its last line cut inside a character.
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.strip():
                    yield Attempt.model_validate_json(line)
            except ValidationError as error:
                is_torn = not line.endswith(b"\n") and error.errors()[0]["type"] == "json_invalid"
                if not is_torn:
                    raise InvalidRequestError(
                        f"{path}, line {number}: {wire.explain(error)}; use another --out"
                    ) from None


def _require_same(path: Path, settings: dict[str, Any]) -> None:
    try:
        earlier = dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise InvalidRequestError(f"cannot resume without {path}: {error}") from None
    for name, value in settings.items():
        if earlier.get(name) != value:
            raise InvalidRequestError(
                f"{path.parent} holds a run whose `{name}` was {earlier.get(name)!r}, not "
                f"{value!r}; repeat its settings to resume it, or use another --out"
            )
