"""Plays a run's missing attempts concurrently, and scores it."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from maskworld import AsyncClient, load_tasks
from maskworld.errors import BackendError, EpisodeNotFoundError, InvalidRequestError, MaskworldError
from maskworld.server_process import ServerProcess
from maskworld_envs.registry import BUILT_IN, find_world
from maskworld_server.progress import progress_bar
from maskworld_server.rollouts.config import DEFAULT_EPISODES, RolloutConfig
from maskworld_server.rollouts.episode import Job, play
from maskworld_server.rollouts.log import Attempt, AttemptLog
from maskworld_server.rollouts.policy import Policy
from maskworld_server.rollouts.report import write_report
from maskworld_server.rollouts.scores import summarize

MAX_OUTAGES_IN_A_ROW = 8
MAX_EARLY_REFUSALS = 2

Show = Callable[[int, str], None]


def rollout(config: RolloutConfig) -> dict[str, Any]:
    """Play the attempts that `config.out` lacks, and return the report that is written there.

    An attempt that meets an outage is `unfinished`, and the scores are then only bounds. A later
    call plays it.
    """
    if config.world is None and config.tasks is None:
        raise InvalidRequestError("give --world or --tasks")
    tasks = load_tasks(config.tasks) if config.tasks else None
    is_path = config.world not in (None, *BUILT_IN) and Path(config.world or "").exists()
    world = find_world(config.world or "").name if is_path else config.world
    jobs = _jobs(config, world, tasks)
    settings = {"world": world, "tasks": tasks and _digest(tasks)} | config.scored_settings()
    log = AttemptLog(config.out, settings, only_wins=config.only_wins)

    earlier = _finished(log, jobs)
    run = _Run(config, log, len(earlier), sum(a.success for a in earlier))
    if missing := [job for job in jobs if (job.episode, job.attempt) not in log.attempts]:
        with (
            _server(config, hosts_path=is_path) as (url, api_key),
            progress_bar("Playing", len(jobs)) as show,
        ):
            asyncio.run(run.play(missing, url, api_key, show))
        log.rewrite()
    attempts = _finished(log, jobs)
    if not attempts and not run.policy_has_answered:
        raise BackendError(f"no attempt finished: {run.last_error}")

    report = {
        "version": 1,
        "world": world or ", ".join(sorted({task["world"] for task in tasks or ()})),
        "policy_model": config.policy_model,
        "attempts": config.attempts,
        "unfinished": len(jobs) - len(attempts),
        "last_error": run.last_error,
    } | summarize(attempts, len(jobs) // config.attempts, config.attempts)
    write_report(report, attempts, config.out)
    return report


@dataclass
class _Run:
    config: RolloutConfig
    log: AttemptLog
    finished: int
    wins: int
    last_error: str | None = None
    outages_in_a_row: int = 0
    policy_has_answered: bool = False
    early_refusals: list[Attempt] = field(default_factory=list)
    """These are held back until another attempt shows that the server can hold a chat at all."""

    async def play(self, jobs: list[Job], url: str | None, api_key: str | None, show: Show) -> None:
        show(self.finished, f"{self.wins} won")
        queue = iter(jobs)
        async with (
            contextlib.aclosing(Policy(self.config)) as policy,
            AsyncClient(url, api_key=api_key, timeout=self.config.timeout) as client,
        ):
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(min(self.config.concurrency, len(jobs))):
                        workers.create_task(self._work(queue, client, policy, show))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        self.policy_has_answered = policy.has_answered
        if len(self.early_refusals) > MAX_EARLY_REFUSALS:
            raise InvalidRequestError(
                "the policy's server refused every chat by its second request: "
                f"{self.early_refusals[0].refusal}"
            )
        self._log_early_refusals()

    async def _work(
        self, queue: Iterator[Job], client: AsyncClient, policy: Policy, show: Show
    ) -> None:
        for job in queue:
            try:
                attempt = await play(job, client, policy, self.config)
            except MaskworldError as error:
                if error.status < 429 and not isinstance(error, EpisodeNotFoundError):
                    raise  # A wrong setting, which no retry would mend.
                self.last_error = str(error)
                self.outages_in_a_row += 1
            else:
                self.outages_in_a_row = 0
                self._note(attempt)
                show(self.finished, f"{self.wins} won")
            # This circuit breaker allows for all attempts at one task that the server rejects.
            failures = self.outages_in_a_row + len(self.early_refusals)
            if failures >= MAX_OUTAGES_IN_A_ROW + self.config.attempts:
                return

    def _note(self, attempt: Attempt) -> None:
        self.finished += 1
        self.wins += int(attempt.success)
        replies = sum(message["role"] == "assistant" for message in attempt.messages)
        if attempt.stop_reason == "refused" and replies <= 1 and not self.log.attempts:
            self.early_refusals.append(attempt)
        else:
            self.log.add(attempt)
            self._log_early_refusals()

    def _log_early_refusals(self) -> None:
        while self.early_refusals:
            self.log.add(self.early_refusals.pop())


def _jobs(
    config: RolloutConfig, world: str | None, tasks: list[dict[str, Any]] | None
) -> list[Job]:
    """List the attempts. A task's are adjacent, so that the policy's server shares their prefix."""
    count = config.episodes or (len(tasks) if tasks else DEFAULT_EPISODES)
    if tasks and count > len(tasks):
        raise InvalidRequestError(
            f"{config.tasks} holds {len(tasks)} tasks, not {count}; --attempts plays each again"
        )
    jobs, settings = [], config.reset_settings()
    if taken := settings.keys() & {"world", "task", "seed", "episode_id"}:
        raise InvalidRequestError(f"--settings cannot hold `{min(taken)}`, which each attempt sets")
    for episode in range(count):
        reset = settings | {"world": world, "seed": config.seed + episode}
        if tasks:
            reset["task"] = tasks[episode]
        jobs += [Job(episode, attempt, reset) for attempt in range(config.attempts)]
    return jobs


def _finished(log: AttemptLog, jobs: list[Job]) -> list[Attempt]:
    keys = ((job.episode, job.attempt) for job in jobs)
    return [log.attempts[key] for key in keys if key in log.attempts]


def _digest(tasks: list[dict[str, Any]]) -> str:
    return hashlib.sha256(json.dumps(tasks, sort_keys=True).encode()).hexdigest()[:16]


@contextlib.contextmanager
def _server(config: RolloutConfig, *, hosts_path: bool) -> Iterator[tuple[str | None, str | None]]:
    """Yield the URL and key to use. A world that is given as a path gets a server of its own."""
    if config.url or not hosts_path:
        yield config.url, None
        return
    server = ServerProcess([f"--world={config.world}"])
    try:
        yield server.address
    finally:
        server.stop()
