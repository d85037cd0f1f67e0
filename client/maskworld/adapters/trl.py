"""Gives TRL's `GRPOTrainer` a batched `rollout_func`, or a tool-calling `environment_factory`."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypedDict

import transformers

from maskworld import wire
from maskworld._client import DEFAULT_TIMEOUT, Client
from maskworld.adapters._policy import ChatPolicy, Conversation, Policy
from maskworld.adapters._rollout import INSTRUCTIONS, Rollout, reset_fields
from maskworld.adapters._sharding import generating_model
from maskworld.adapters._tool_methods import tool_method
from maskworld.adapters._vllm import VllmPolicy
from maskworld.errors import InvalidRequestError, MaskworldError, from_problem
from maskworld.validation import validated

__all__ = ["ChatPolicy", "Conversation", "environment_factory", "reward", "rollout_func", "rows"]

_EPISODE_OVER = "The episode is over."
_log = logging.getLogger("maskworld")


class _Turn(TypedDict):
    """A turn holds an action's token span in the completion, and the world's reply to it."""

    start: int
    end: int
    observation: str
    reward: float
    info: wire.Info


def rows(seeds: Iterable[int], **settings: Any) -> list[dict[str, str]]:
    """Build a dataset for `rollout_func`. Prompts hold the settings, as TRL passes nothing else."""
    return [{"prompt": json.dumps({"seed": seed, **settings})} for seed in seeds]


def reward(maskworld_reward: list[float | None], **_: Any) -> list[float | None]:
    """Return the rewards that `rollout_func` recorded. TRL leaves a None out of its group."""
    return maskworld_reward


def rollout_func(
    url: str | None = None,
    *,
    api_key: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    instructions: str = INSTRUCTIONS,
    max_action_tokens: int = 128,
    list_commands: bool = True,
    complete_commands: bool = False,
    **settings: Any,
) -> Callable[[list[Any], Any], dict[str, Any]]:
    """Return a TRL `rollout_func` that plays a whole batch in lockstep, with one request a step.

    `settings` are those of a reset. With `list_commands`, a world's admissible commands follow each
    observation. With `complete_commands`, they constrain generation, as `ChatPolicy.act` describes.
    Actions are sampled by vLLM if the trainer has `use_vllm`, and else by the model under training.
    """
    validated(wire.ResetRequest, settings)
    client = Client(url, api_key=api_key, timeout=timeout)

    def play(
        policy: Policy, rollouts: list[Rollout], max_tokens: float
    ) -> tuple[list[Conversation], list[list[_Turn]]]:
        conversations = [policy.start(r.text(commands=list_commands)) for r in rollouts]
        turns: dict[Conversation, list[_Turn]] = {c: [] for c in conversations}
        live = [(r, c) for r, c in zip(rollouts, conversations, strict=True) if not r.done]
        while live:
            choices = [
                r.info.get("admissible_commands") if complete_commands else None for r, _ in live
            ]
            starts = [len(c.completion) for _, c in live]
            _step(client, [r for r, _ in live], policy.act([c for _, c in live], choices))
            for (r, c), start in zip(live, starts, strict=True):
                if r.reward is not None:
                    turn = _Turn(
                        start=start,
                        end=len(c.completion),
                        observation=r.observation,
                        reward=r.last_reward,
                        info=r.info,
                    )
                    turns[c].append(turn)
            live = [(rollout, c) for rollout, c in live if not rollout.done]
            for rollout, conversation in live:
                policy.observe(conversation, rollout.text(commands=list_commands))
            live = [(r, c) for r, c in live if len(c.completion) + max_action_tokens < max_tokens]
        return conversations, list(turns.values())

    def roll_out(prompts: list[Any], trainer: Any) -> dict[str, Any]:
        if complete_commands and trainer.args.use_vllm:
            raise InvalidRequestError("complete_commands works only without use_vllm")
        rollouts = _reset(client, [reset_fields(settings, _row(prompt)) for prompt in prompts])
        try:
            with _policy_of(trainer, instructions, max_action_tokens) as policy:
                max_tokens = trainer.args.max_completion_length or 1e9
                conversations, turns = play(policy, rollouts, max_tokens)
        finally:
            _close(client, rollouts)
        for rollout, conversation in zip(rollouts, conversations, strict=True):
            _trim_completion(conversation, rollout, trainer.processing_class.eos_token_id)
        if excluded := sum(rollout.reward is None for rollout in rollouts):
            _log.warning("An outage excluded %d of %d rollouts", excluded, len(rollouts))
        return {
            "prompt_ids": [c.prompt for c in conversations],
            "completion_ids": [c.completion for c in conversations],
            "logprobs": [c.logprobs for c in conversations],
            "env_mask": [c.chosen for c in conversations],
            "maskworld_reward": [rollout.reward for rollout in rollouts],
            "maskworld_success": [rollout.info.get("success", False) for rollout in rollouts],
            "maskworld_turns": turns,
        }

    return roll_out


def environment_factory(
    url: str | None = None,
    *,
    api_key: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    tools: Sequence[str] | None = None,
    **settings: Any,
) -> type:
    """Return an environment class with a method for each of the world's tools, or of `tools`.

    A world without tools gets one method, `act`, which takes a text command.
    """
    client = Client(url, api_key=api_key, timeout=timeout)
    sample = Rollout.of(client.reset(**{"seed": 0} | settings))
    _close(client, [sample])
    offered = {tool["function"]["name"]: tool["function"] for tool in sample.info.get("tools", ())}
    if unknown := set(tools or ()) - set(offered):
        raise InvalidRequestError(f"the world has no tool `{min(unknown)}`")

    class Environment:
        _rollout = Rollout()

        def reset(self, **row: Any) -> str:
            _close(client, [self._rollout])  # TRL pools instances, and never closes one.
            [self._rollout] = _reset(client, [reset_fields(settings, row)])
            return self._rollout.text(tools=False)

        def get_reward(self) -> float | None:
            return self._rollout.reward

    def act(self: Any, action: str) -> str:
        """Take one action.

        Args:
            action: The command, as text.
        """
        rollout: Rollout = self._rollout
        if not rollout.done:
            _step(client, [rollout], [str(action)])
            if not rollout.done:
                return rollout.text()
            if rollout.reward is not None:
                return f"{rollout.text()}\n\n{_EPISODE_OVER}"
        return _EPISODE_OVER

    methods = [tool_method(offered[name], act) for name in tools or offered] or [act]
    for number, method in enumerate(methods):  # A tool may well be called `reset`.
        setattr(Environment, f"tool_{number:04}", method)
    return Environment


@contextlib.contextmanager
def _policy_of(trainer: Any, instructions: str, max_action_tokens: int) -> Iterator[Policy]:
    """Yield the policy that samples for one batch. Every rank must enter this."""
    if trainer.args.use_vllm:
        policy = VllmPolicy(trainer, instructions)
        with policy.generating(max_action_tokens):
            yield policy
        return
    was_training = trainer.model.training
    try:
        with generating_model(trainer) as model:
            yield ChatPolicy(
                model.eval(),
                trainer.processing_class,
                instructions=instructions,
                max_action_tokens=max_action_tokens,
                warpers=_warpers(trainer.args),
            )
    finally:
        trainer.model.train(was_training)


def _row(prompt: Any) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(row := json.loads(prompt), dict):
            return row
    raise InvalidRequestError("a prompt must be a reset's fields as JSON; build them with `rows`")


def _reset(client: Client, resets: list[dict[str, Any]]) -> list[Rollout]:
    rollouts = [Rollout() for _ in resets]
    replies = _send_batch(client, rollouts, [{"op": "reset"} | fields for fields in resets])
    return [Rollout.of(reply) if reply else r for r, reply in zip(rollouts, replies, strict=True)]


def _step(client: Client, rollouts: list[Rollout], actions: list[str]) -> None:
    requests = [{"op": "step"} | r.step_fields(a) for r, a in zip(rollouts, actions, strict=True)]
    for rollout, reply in zip(rollouts, _send_batch(client, rollouts, requests), strict=True):
        if reply:
            rollout.note(reply)


def _send_batch(
    client: Client, rollouts: list[Rollout], requests: list[dict[str, Any]]
) -> list[Any]:
    """Return the reply to each request, or None where an outage has excluded its rollout."""
    try:
        results = client.batch(requests)
    except MaskworldError as error:
        results = [wire.ErrorReply(error=error.to_problem())] * len(requests)
    for rollout, result in zip(rollouts, results, strict=True):
        if isinstance(result, wire.ErrorReply):
            rollout.exclude(from_problem(result.error))
    return [None if isinstance(result, wire.ErrorReply) else result for result in results]


def _close(client: Client, rollouts: list[Rollout]) -> None:
    if requests := [{"op": "close", "episode_id": r.episode_id} for r in rollouts if r.episode_id]:
        with contextlib.suppress(MaskworldError):  # Unclosed episodes expire anyway.
            client.batch(requests)


def _trim_completion(conversation: Conversation, rollout: Rollout, end: int) -> None:
    """Trim to the last sampled token and end with EOS, or TRL would count it as truncated."""
    chosen = [] if rollout.reward is None else conversation.chosen
    length = max((at + 1 for at, flag in enumerate(chosen) if flag), default=0)
    for column in (conversation.completion, conversation.chosen, conversation.logprobs):
        del column[length:]
    if conversation.completion[-1:] != [end]:
        conversation.add([end])


def _warpers(config: Any) -> list[Any]:
    """Return the logits warpers for the trainer's sampling settings."""
    warpers: list[Any] = [transformers.TemperatureLogitsWarper(float(config.temperature))]
    if config.top_k:
        warpers.append(transformers.TopKLogitsWarper(config.top_k))
    if config.top_p < 1:
        warpers.append(transformers.TopPLogitsWarper(config.top_p))
    if config.min_p:
        warpers.append(transformers.MinPLogitsWarper(config.min_p))
    return warpers
