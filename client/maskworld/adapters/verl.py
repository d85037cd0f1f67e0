"""Provides a verl agent loop. List it in the file at `rollout.agent.agent_loop_config_path`."""

import asyncio
import time
import uuid
import warnings
from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from maskworld._client import DEFAULT_TIMEOUT, AsyncClient
from maskworld.adapters._rollout import (
    Rollout,
    decode_action,
    escape_special_tokens,
    is_outage,
    open_episode,
    reset_fields,
)
from maskworld.adapters._sharing import loop_client
from maskworld.errors import InvalidRequestError, MaskworldError

__all__ = ["AgentLoop"]


class AgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays one maskworld episode for each dataset row.

    A row's `extra_info` holds its `seed` or `task`, and overrides `settings`. A rollout that meets
    an outage is discarded and played again, which keeps its group whole. After `attempts` tries the
    error is raised, and verl's V1 trainer logs it and trains on the other rollouts.
    """

    def __init__(
        self,
        *args: Any,
        url: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        settings: Mapping[str, Any] | None = None,
        attempts: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._connection: dict[str, Any] = {"url": url, "api_key": api_key, "timeout": timeout}
        self._settings = OmegaConf.to_object(OmegaConf.create(settings or {}))
        self._attempts = attempts

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        fields = reset_fields(self._settings, row.get("extra_info") or {})
        chat = list(row.get("raw_prompt", ()))
        async with loop_client(**self._connection) as client:
            for attempt in range(1, self._attempts):
                try:
                    return await self._episode(client, fields, chat, sampling_params)
                except MaskworldError as error:
                    if not is_outage(error):
                        raise
                    await asyncio.sleep(0.25 * 2**attempt)
            return await self._episode(client, fields, chat, sampling_params)

    async def _episode(
        self, client: AsyncClient, fields: dict[str, Any], chat: list[Any], sampling: Any
    ) -> Any:
        async with open_episode(client, fields) as opening:
            return await self._play(client, Rollout.of(opening), chat, sampling)

    async def _play(
        self, client: AsyncClient, rollout: Rollout, chat: list[Any], sampling: Any
    ) -> Any:
        """Alternate generation and steps until the episode ends or the token budget runs out."""
        chat = [*chat, self._user_message(rollout)]
        tokens, mask = await self._opening_tokens(chat)
        logprobs: list[float] | None = [0.0] * len(mask)
        max_tokens, request_id = self.rollout_config.response_length, uuid.uuid4().hex
        generation_seconds, outputs = 0.0, []
        while True:
            started = time.perf_counter()
            output = await self.server_manager.generate(
                request_id=request_id, prompt_ids=tokens, sampling_params=sampling
            )
            generation_seconds += time.perf_counter() - started
            outputs.append(output)
            action = decode_action(self.tokenizer, tokens, output.token_ids)
            merged, mask, logprobs = await self.ct_merge_assistant_token(
                tokens,
                output.token_ids,
                mask,
                logprobs if output.log_probs else None,
                assistant_logprobs=output.log_probs or None,
            )
            tokens = merged.token_ids
            if len(mask) > max_tokens:  # Training would see only part of this action.
                break
            rollout.note(await client.step(**rollout.step_fields(action)))
            if rollout.done:
                break
            written = self.tokenizer.decode(output.token_ids, skip_special_tokens=True)
            before = [*chat, {"role": "assistant", "content": written}]
            chat = [*before, self._user_message(rollout)]
            merged, *aligned = await self.ct_merge_context_msg(before, chat, tokens, mask, logprobs)
            if len(aligned[0]) >= max_tokens:
                break
            tokens, (mask, logprobs) = merged.token_ids, aligned

        if not rollout.done:
            warnings.warn(
                f"rollouts run out of tokens at data.max_response_length={max_tokens}, which "
                "counts observations too; reward_extra_info's `out_of_tokens` marks them",
                stacklevel=1,
            )
        outcome = {"success": rollout.info["success"], "out_of_tokens": not rollout.done}
        split = len(tokens) - len(mask)
        return AgentLoopOutput(
            prompt_ids=tokens[:split],
            response_ids=tokens[split:][:max_tokens],
            response_mask=mask[:max_tokens],
            response_logprobs=logprobs and logprobs[:max_tokens],
            reward_score=rollout.reward,
            num_turns=2 * max(rollout.steps, 1),
            metrics={"generate_sequences": generation_seconds},
            extra_fields={
                "reward_extra_info": outcome,
                # The trainer computes staleness from the versions of the weights that sampled.
                "min_global_steps": outputs[0].extra_fields.get("min_global_steps"),
                "max_global_steps": outputs[-1].extra_fields.get("max_global_steps"),
            },
        )

    async def _opening_tokens(self, chat: list[Any]) -> tuple[list[int], list[int]]:
        """Return the opening's tokens, and the loss mask of those that exceed the prompt's limit.

        verl would left-truncate a long prompt, which removes the task. Here the excess starts the
        response instead, and is masked like any other observation.
        """
        tokens = await asyncio.to_thread(self.continuous_token_builder.build_initial_tokens, chat)
        excess = max(len(tokens) - self.rollout_config.prompt_length, 0)
        if excess >= self.rollout_config.response_length:
            raise InvalidRequestError(
                f"the opening has {len(tokens)} tokens, which leaves no room for an action; "
                "raise data.max_prompt_length (rollout.prompt_length)"
            )
        return tokens, [0] * excess

    def _user_message(self, rollout: Rollout) -> dict[str, str]:
        return {"role": "user", "content": escape_special_tokens(self.tokenizer, rollout.text())}
