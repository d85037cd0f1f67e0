"""Trains a policy on demonstrations, by behaviour cloning."""

import random
from collections.abc import Callable
from dataclasses import replace

import torch

from maskworld.adapters.trl import ChatPolicy, Conversation
from maskworld_server.learning.muon import Muon
from progress import Progress
from teacher import Demonstration

MICRO_BATCHES = 4


def as_conversation(policy: ChatPolicy, steps: Demonstration, show: Callable) -> Conversation:
    conversation = policy.start(show(*steps[0][:2]))
    for number, (observation, commands, action) in enumerate(steps):
        if number:
            policy.observe(conversation, show(observation, commands))
        policy.demonstrate(conversation, action)
    return conversation


def with_observation_targets(conversation: Conversation) -> Conversation:
    """Invert the loss mask, so that the episode trains a world model to predict observations."""
    return replace(conversation, chosen=[1 - chosen for chosen in conversation.chosen])


def imitate(
    model: torch.nn.Module,
    progress: Progress,
    conversations: list[Conversation],
    *,
    share_done: Callable[[], float],
    batch_size: int,
    rate: float,
    use_muon: bool,
) -> None:
    """Train on the conversations until `share_done()` reaches 1."""
    inner = [p for p in model.model.layers.parameters() if p.ndim == 2 and use_muon]
    rest = [p for p in model.parameters() if all(p is not matrix for matrix in inner)]
    optimisers = [torch.optim.AdamW(rest, rate)]
    if inner:
        optimisers.append(Muon(inner, 2 * rate, weight_decay=0.03))
    first_step, part_size = progress.steps, max(1, batch_size // MICRO_BATCHES)
    model.train()
    while (share := share_done()) < 1:
        drawn = random.Random(progress.steps).choices(conversations, k=batch_size)
        batch = sorted(drawn, key=lambda c: len(c.completion))
        # Micro-batches of similar length need less padding.
        parts = [batch[at : at + part_size] for at in range(0, batch_size, part_size)]
        loss = sum(action_loss(model, part) for part in parts) / len(parts)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimiser in optimisers:
            scale = min((progress.steps - first_step + 1) / 30, 1, (1 - share) / 0.5)
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * scale
            optimiser.step()
            optimiser.zero_grad()
        progress.advance()
        if progress.steps % 100 == 0:
            print(f"imitation: {share:.0%}, step {progress.steps}, loss {loss:.3f}", flush=True)


def action_loss(model: torch.nn.Module, batch: list[Conversation]) -> torch.Tensor:
    """Return the cross-entropy of the tokens that the loss mask selects."""

    def padded(rows: list[list[int]]) -> torch.Tensor:
        tensors = list(map(torch.tensor, rows))
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(model.device)

    tokens = padded([c.prompt + c.completion for c in batch])
    chosen = padded([[0] * len(c.prompt) + c.chosen for c in batch])[:, 1:] > 0
    states = model.model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
    return torch.nn.functional.cross_entropy(model.lm_head(states[chosen]), tokens[:, 1:][chosen])
