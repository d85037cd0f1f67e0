"""Provides a verifiers environment. A package exports these three classes to become a plugin."""

# The trainer lives in an environment of its own, where mypy does not see it.
# mypy: disable-error-code="import-not-found"

import itertools
from collections.abc import Iterator
from typing import Any

import openai
import verifiers.v1 as vf
from verifiers.v1.harnesses.utils.compaction import is_context_overflow

from maskworld import wire
from maskworld._client import DEFAULT_TIMEOUT, AsyncClient
from maskworld.adapters._rollout import Rollout, open_episode
from maskworld.adapters._sharing import loop_client
from maskworld.chat import Chat, Reply
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated

__all__ = ["Env", "Harness", "Taskset"]


class TasksetConfig(vf.TasksetConfig):  # type: ignore[misc]
    url: str | None = None
    """The server's address. Default: MASKWORLD_URL, else an embedded server."""
    timeout: float = DEFAULT_TIMEOUT
    """The seconds for which a request waits out an outage."""
    settings: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies it)
    """The settings of each reset, such as `world`, `split` and `shaping`."""


class TaskData(vf.TaskData):  # type: ignore[misc]
    """verifiers saves and may upload this, so the key is read from MASKWORLD_API_KEY instead."""

    url: str | None
    request_timeout: float
    reset: dict[str, Any]


class Task(vf.Task[TaskData]):  # type: ignore[misc]
    """Scores what the harness left in the trace. verifiers does not score a failed rollout."""

    @vf.reward  # type: ignore[untyped-decorator]
    async def episode_return(self, trace: vf.Trace) -> float:
        return _outcome(trace)["reward"]

    @vf.metric  # type: ignore[untyped-decorator]
    async def outcome(self, trace: vf.Trace) -> dict[str, float]:
        return {name: value for name, value in _outcome(trace).items() if name != "reward"}


class Taskset(vf.Taskset[Task, TasksetConfig]):  # type: ignore[misc]
    """Yields a task for each seed from 0 up, so that every rollout in a group plays the same."""

    INFINITE = True

    def __init__(self, config: TasksetConfig) -> None:
        super().__init__(config)
        validated(wire.ResetRequest, config.settings)
        if fixed := config.settings.keys() & {"seed", "episode_id"}:
            raise InvalidRequestError(f"each task has its own `{min(fixed)}`, so do not set one")

    def load(self) -> Iterator[Task]:
        config = self.config
        for seed in itertools.count():
            data = TaskData(
                name=f"seed {seed}",
                prompt="",  # The episode's opening takes its place.
                url=config.url,
                request_timeout=config.timeout,
                reset=config.settings | {"seed": seed},
            )
            yield Task(data, config.task)


class Harness(vf.Harness[vf.HarnessConfig]):  # type: ignore[misc]
    """Plays an episode as a chat, in this process. A world's tools are offered as native tools."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
    ) -> vf.ProgramResult:
        async with (
            openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as model,
            loop_client(data.url, timeout=data.request_timeout) as client,
            open_episode(client, data.reset) as opening,
        ):
            rollout = Rollout.of(opening)
            action_format = data.reset.get("action_format")
            chat = Chat(opening, system_prompt=data.system_prompt, action_format=action_format)
            _record(rollout, trace)
            while not rollout.done and (reply := await _reply(model, ctx.model, chat, trace)):
                await _play(client, rollout, chat, reply)
                _record(rollout, trace)  # A deadline may end the rollout at any turn.
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


class EnvConfig(vf.EnvConfig):  # type: ignore[misc]
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """The policy. It runs no code, so it does not need the hosted sandbox that is the default."""


class Env(vf.Env[EnvConfig]):  # type: ignore[misc]
    """Has one agent play each task."""

    async def run(self, task: Task, agents: vf.Agents) -> None:
        await agents.agent.run(task)


async def _reply(model: openai.AsyncOpenAI, name: str, chat: Chat, trace: vf.Trace) -> Reply | None:
    """Return the policy's next message, or None if it has run out of turns or tokens."""
    request: dict[str, Any] = {"model": name, "messages": chat.messages}
    if chat.tools:
        request["tools"] = chat.tools
    try:
        [choice] = (await model.chat.completions.create(**request)).choices
    except openai.APIStatusError as error:
        if trace.num_turns and is_context_overflow(error):  # An overlong opening is an error.
            trace.stop("context_length")
        if trace.stop_condition is None:
            raise
        return None
    return Reply(choice.message.model_dump(), is_cut_off=choice.finish_reason == "length")


async def _play(client: AsyncClient, rollout: Rollout, chat: Chat, reply: Reply) -> None:
    for action in chat.add_reply(reply):
        if not rollout.done:
            rollout.note(step := await client.step(**rollout.step_fields(action.text)))
            chat.add_observation(action, step)


def _record(rollout: Rollout, trace: vf.Trace) -> None:
    trace.info["maskworld"] = rollout.scores() | {"reward": rollout.reward}


def _outcome(trace: vf.Trace) -> dict[str, float]:
    if "maskworld" not in trace.info:
        raise InvalidRequestError("no episode was played; only maskworld's own harness plays one")
    return dict(trace.info["maskworld"])
