"""Trains the policy by imitation of the logs' winning episodes (filtered behaviour cloning)."""

import copy
import random
from collections.abc import Callable, Sequence

import torch

from language import Language
from maskworld_envs.traces.trace import Trace
from memory import Graph, Index, Memory, Vocabulary
from policy import Action, Policy
from progress import Progress

BATCH_SIZE = 64
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.05
HELD_OUT_EPISODES = 60
CHECK_EVERY = 250
PATIENCE = 1500
"""Training stops early if so many steps do not lower the held-out loss."""
AVERAGING = 0.99
"""The result is a moving average of the weights, which stands in for a decaying learning rate."""

Example = tuple[Graph, Action]


def vocabulary_of(traces: Sequence[Trace]) -> Vocabulary:
    """Number every feature and phrase that occurs in the logs, in lost episodes too."""
    language = Language({step.action for trace in traces for step in trace.steps})
    vocabulary = Vocabulary(language, Index(), Index(), Index())
    for trace in traces:
        memory = Memory(vocabulary, trace.observation)
        for step in trace.steps:
            memory.encode(step.action)
            memory.update(step.action, step.observation)
        memory.graph()
    for index in vocabulary[1:]:
        index.frozen = True
    return vocabulary


def examples_of(traces: Sequence[Trace], vocabulary: Vocabulary) -> list[Example]:
    examples = []
    for trace in traces:
        memory = Memory(vocabulary, trace.observation)
        for step in trace.steps:
            if action := memory.encode(step.action):
                examples.append((memory.graph(), action))
            memory.update(step.action, step.observation)
    return examples


def imitate(
    policy: Policy,
    vocabulary: Vocabulary,
    logs: Sequence[Trace],
    progress: Progress,
    share_done: Callable[[], float],
) -> None:
    """Train, and keep the weights that do best on held-out winners."""
    winners = [trace for trace in logs if trace.steps[-1].reward >= 1]
    count = min(HELD_OUT_EPISODES, len(winners) // 2)
    held_out, examples = (examples_of(t, vocabulary) for t in (winners[:count], winners[count:]))
    optimizer = torch.optim.AdamW(
        policy.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    average, rng = copy.deepcopy(policy), random.Random(torch.initial_seed())
    best_loss, best = _held_out_loss(policy, held_out), copy.deepcopy(policy.state_dict())
    best_step = progress.steps
    while share_done() < 1 and progress.steps < best_step + PATIENCE:
        optimizer.zero_grad()
        _loss(policy, rng.choices(examples, k=BATCH_SIZE)).backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()
        for mean, weight in zip(average.parameters(), policy.parameters(), strict=True):
            mean.data.lerp_(weight.data, 1 - AVERAGING)
        progress.advance()
        if progress.steps % CHECK_EVERY == 0 or share_done() >= 1:
            loss = _held_out_loss(average, held_out)
            print(f"Imitation: step {progress.steps}, held-out loss {loss:.3f}", flush=True)
            if loss < best_loss:
                best_loss, best_step = loss, progress.steps
                best = copy.deepcopy(average.state_dict())
    policy.load_state_dict(best)


def _loss(policy: Policy, examples: Sequence[Example]) -> torch.Tensor:
    graphs, actions = zip(*examples, strict=True)
    return -policy(graphs, actions).log_probability.mean()


@torch.no_grad()
def _held_out_loss(policy: Policy, examples: Sequence[Example]) -> float:
    return _loss(policy, examples).item()
