"""Implements `learn`, which checks the config, reads the logs, and runs a method or a stage."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_envs.learned import storage
from maskworld_envs.learned.methods import METHODS
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.registry import BUILT_IN
from maskworld_envs.simulators.registry import SIMULATORS, open_named_by_user
from maskworld_envs.traces.chat import NO_STEPS
from maskworld_envs.traces.files import log_files
from maskworld_envs.traces.reading import no_episodes_error
from maskworld_envs.traces.trace import Trace, hold_out
from maskworld_server.backends.loading import folder_of, is_small
from maskworld_server.learning.code_tasks import learn_tasks
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft, drafting, is_main_process
from maskworld_server.learning.evaluation.scoring import load_logs
from maskworld_server.learning.methods import LearnData, load_method
from maskworld_server.learning.references.method import fine_tune_for_world
from maskworld_server.learning.verdict import with_verdict

__all__ = ["learn"]

_NO_CHECKS = """\
# A goal here decides the reward of the tasks that it fits. The others keep the reward that was
# learned from the logs, if there is one. docs/guides/reward.md shows how to write a goal.
version: 2
goals: []
"""
_FINE_TUNING_FIELDS = ("lora", "world", "diffusion", "prompt")
_DYNAMICS_FIELDS = ("method", "checks", "base", "simulator", "size", "repair_url")
_RL_FIELDS = ("objective", "blocks", "block_size", "judge_url", "judge_model")


def learn(config: LearnConfig) -> LearnResult:
    """Write a world, or without `config.name` only a model, into `config.out`.

    The folder changes only once the run is whole. Progress goes to standard error. The same config
    resumes a run that was stopped.
    """
    _check_combination(config)
    reads_logs = config.name or config.world or config.stage == "pretrain"
    inputs = list(log_files(config.logs)) if reads_logs else []
    # These settings may differ when a stopped run is resumed, so they do not identify it.
    settings = replace(config, force=False, limit=None, threads=None)
    if config.tools and config.name:
        inputs.append(config.tools)
        with drafting(config.out, inputs, settings, force=config.force, makes_world=False) as draft:
            return learn_tasks(config.name, config.tools, _read_data(config), draft)
    makes_world = bool(config.name)
    with drafting(
        config.out, inputs, settings, force=config.force, makes_world=makes_world
    ) as draft:
        result = _make_world(config, draft) if makes_world else _train_a_model(config, draft)
    return with_verdict(result, config.out) if makes_world and is_main_process() else result


def _train_a_model(config: LearnConfig, draft: Draft) -> LearnResult:
    if config.world:
        return fine_tune_for_world(config, _read_data(config), draft)
    from maskworld_server.learning.stages import STAGES  # It imports torch.

    return STAGES[config.stage](config, draft.model)


def _make_world(config: LearnConfig, draft: Draft) -> LearnResult:
    data, own_checks = _read_data(config), config.out / storage.CHECKS
    checks = read_text(config.checks) if config.checks else _NO_CHECKS
    method = config.method or _choose_method(config, data)
    if config.repair_url and method != "spec":
        raise InvalidRequestError("--repair-url is for method `spec`")
    if method != "transcript" and (flag := _only_for_transcripts(config, data)):
        raise InvalidRequestError(f"{flag} is for method `transcript`, and this is `{method}`")
    keeps_checks = own_checks.exists() and own_checks.samefile(config.checks or own_checks)
    # An audit that the method stores is of the draft's files, so the checks must be among them.
    drafted = draft.path / storage.CHECKS
    if is_main_process() and keeps_checks:
        shutil.copyfile(own_checks, drafted)
    elif is_main_process():
        drafted.write_text(checks, encoding="utf-8")
    result = load_method(method).learn(config, data, draft)
    if is_main_process() and keeps_checks:
        drafted.unlink()  # The folder's own checks stay, even if they were edited during the run.
    return result


def _read_data(config: LearnConfig) -> LearnData:
    started = time.monotonic()
    checks = config.checks or config.out / storage.CHECKS
    rewards = Rewards.read(checks) if config.checks or checks.exists() else Rewards()
    may_be_spec = bool(config.name) and config.method in (None, "spec") and not rewards.goals
    episodes, problems = load_logs(config.logs, config.games, require_steps=not may_be_spec)
    if not (traces := [trace for trace in episodes if trace.steps]):
        raise no_episodes_error(len(episodes) + len(problems), NO_STEPS)
    if config.simulator:
        traces = [trace.model_copy(update={"engine": config.simulator}) for trace in traces]
    if any(goal.replay for goal in rewards.goals):
        _check_replay(config, traces)
    train, test = hold_out(traces, config.holdout)
    without_calls = [trace for trace in episodes if not trace.steps]
    return LearnData(train, test, len(problems), rewards, without_calls, started=started)


def _check_replay(config: LearnConfig, traces: Sequence[Trace]) -> None:
    if not config.simulator and not all(trace.engine in SIMULATORS for trace in traces):
        raise InvalidRequestError(
            f"`replay` needs --simulator, or logs of one of: {', '.join(SIMULATORS)}"
        )
    if config.simulator:
        if lacking := next((trace for trace in traces if not trace.scenario), None):
            raise InvalidRequestError(f"`replay` needs a `scenario`, and {lacking.id} has none")
        open_named_by_user(config.simulator, config.games).close()


def _only_for_transcripts(config: LearnConfig, data: LearnData) -> str | None:
    """Return a flag that another method would ignore. Any method can `replay` in a simulator."""
    replays = any(goal.replay for goal in data.rewards.goals)
    return _first_given(config, ("size", "simulator_steps", *([] if replays else ["simulator"])))


def _choose_method(config: LearnConfig, data: LearnData) -> str:
    reasons = ((name, load_method(name).suits(config, data)) for name in METHODS)
    name, reason = next((name, reason) for name, reason in reasons if reason)
    print(f"Using method `{name}`, because {reason}.", file=sys.stderr)
    return name


def _check_combination(config: LearnConfig) -> None:
    """Reject flags that contradict each other, or that would have no effect."""
    name, has_target = config.name, bool(config.name or config.world)
    if name is not None and (name in BUILT_IN or not re.fullmatch(r"[\w.-]{1,64}", name)):
        raise InvalidRequestError(f"`{name}` is taken, or is not 1 to 64 letters, digits and `_.-`")
    if config.base and folder_of(config.base).resolve().is_relative_to(config.out.resolve()):
        raise InvalidRequestError("--out must not hold the model that it starts from")
    if name and config.world:
        raise InvalidRequestError("give --name or --world, not both")
    flag = _first_given(config, _FINE_TUNING_FIELDS)
    if flag and (not config.base or is_small(config.base)):
        raise InvalidRequestError(f"{flag} is for fine-tuning, and needs --base, a chat model")
    if (has_target or config.checks) and config.stage != "sft":
        raise InvalidRequestError(
            f"--stage {config.stage} makes no world, so it takes no --name, --world or --checks"
        )
    are_logs = any(path.suffix.lower() == ".jsonl" for path in config.logs)
    if are_logs and not has_target and config.stage != "pretrain":
        raise InvalidRequestError("give --name, to make a world of these logs first")
    if not name and (flag := _first_given(config, ("method", "simulator", "size", "tools"))):
        raise InvalidRequestError(f"{flag} is for making a world, and needs --name")
    if config.tools and (flag := _first_given(config, _DYNAMICS_FIELDS)):
        raise InvalidRequestError(
            f"--tools learns no dynamics and no checks, so it takes no {flag}"
        )
    if config.simulator_steps and not config.simulator:
        raise InvalidRequestError("--simulator-steps needs --simulator")
    if bool(config.repair_url) != bool(config.repair_model):
        raise InvalidRequestError("--repair-url and --repair-model go together")
    if config.stage != "rl" and (flag := _first_given(config, _RL_FIELDS)):
        raise InvalidRequestError(f"{flag} is for --stage rl")


def _first_given(config: LearnConfig, fields: Sequence[str]) -> str | None:
    """Return the flag of the first of `fields` that is set."""
    return next((f"--{name.replace('_', '-')}" for name in fields if getattr(config, name)), None)
