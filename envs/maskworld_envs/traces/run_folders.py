"""Reads a benchmark's folders, in which an episode's task or reward is in another file."""

from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_envs.traces.rows import LogError, Row, load_json

RUN_FILES = ("config.json", "lock.json", "result.json", "results.json")
"""These files describe a run. A folder with any other log in it is read as an ordinary one."""


def run_episodes(folder: Path) -> list[Path]:
    """Return the episodes' files of a Harbor trial or job or of a tau2 run, or else nothing."""
    if (folder / "results.json").is_file():
        return sorted(folder.glob("simulations/*.json"))
    patterns = ("agent/trajectory*.json", "*/agent/trajectory*.json", "*/*/agent/trajectory*.json")
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def run_context(file: Path) -> Row:
    """Return the fields that the run's other files add to the episode in this one."""
    folder = file.absolute().parent
    if folder.name == "simulations":
        match _load(folder.parent / "results.json"):
            case {"info": dict(info), "tasks": list(tasks)}:
                return {"run_info": info, "run_tasks": tasks}
    elif folder.name == "agent":
        match _load(folder.parent / "result.json"):
            case {"task_name": str(task), "trial_name": _} as trial:
                # A continuation or a summary is only a part, and so is what was continued.
                is_whole = file.name == "trajectory.json" and not any(folder.glob("*.cont-*"))
                return {"task_id": task, "reward": _harbor_reward(trial) if is_whole else None}
    return {}


def _harbor_reward(trial: Row) -> Any:
    """Return the reward named `reward`, or the only one, or None if the verifier did not run."""
    match trial.get("verifier_result"):
        case {"rewards": {"reward": reward}}:
            return reward
        case {"rewards": dict(rewards)} if len(rewards) == 1:
            return next(iter(rewards.values()))
    return None


def _load(path: Path) -> Any:
    if not path.is_file():
        return None
    try:
        return load_json(read_text(path))
    except (InvalidRequestError, ValueError, RecursionError) as error:
        # Without its reward, a failed episode would pass for a demonstration.
        raise LogError(f"cannot read {path}, which describes it: {error}") from None
