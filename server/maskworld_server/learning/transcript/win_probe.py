"""Pretrains the network's summary weights, with a linear probe that predicts wins.

One step in a hundred wins, and a CPU gets through the logs about once. That is too little for the
network to find out what a win takes. A probe needs no encoder, so it can see each win many times.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn import functional

from maskworld_envs.learned.transcript.history import OPENING, Action, History
from maskworld_envs.learned.transcript.tokenizer import FIRST_END, Tokenizer
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.goal_summary import goal_names, summarize_step
from maskworld_server.backends.transcript.network import Network
from maskworld_server.backends.transcript.summary import Flags

MAX_EPISODES = 8000
LOSSES_A_KIND = 3000
"""Of each kind of action that ever wins, about this many steps that do not are sampled."""
EPOCHS, BATCH_SIZE = 7, 128
LEARNING_RATE = 0.02
L1_PENALTY = 1e-5
"""A win depends on few flags, and without this the probe learns the logs' coincidences."""


def pretrain_summary(
    network: Network, tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]
) -> None:
    """Train the summary weights so that a step's win shows in its summary. The probe is dropped."""
    if not (examples := list(_examples(tokenizer, episodes[:MAX_EPISODES]))):
        return
    flags, kinds, wins = (
        torch.from_numpy(np.array(column)).to(network.device)
        for column in zip(*examples, strict=True)
    )
    probe = torch.randn_like(network.summary[0]) * network.shape.width**-0.5
    optimizer = torch.optim.Adam([network.summary], LEARNING_RATE, fused=True)
    gates = network.summary_gates.detach()
    updates = EPOCHS * len(examples) // BATCH_SIZE
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
        rows = torch.randint(len(wins), (BATCH_SIZE,), device=network.device)
        logits = (flags[rows].float() @ network.summary * gates[kinds[rows]]) @ probe
        error = functional.binary_cross_entropy_with_logits(logits, wins[rows].float())
        torch.autograd.backward(error + L1_PENALTY * network.summary.abs().sum())
        optimizer.step()
        optimizer.zero_grad()


def _examples(
    tokenizer: Tokenizer, episodes: Sequence[TokenEpisode]
) -> Iterator[tuple[Flags, int, bool]]:
    """Yield the summary, the kind and the outcome of each win, and of a sample of like steps."""
    endings, rng = tokenizer.vocabulary.endings, random.Random(0)
    steps = [
        [
            (Action.parse(tokenizer, action), reply, endings[reply[-1] - FIRST_END].is_win)
            for action, reply, _ in episode.steps
            if reply
        ]
        for episode in episodes
    ]
    counts = Counter((action.kind, won) for own in steps for action, _, won in own)
    for episode, own in zip(episodes, steps, strict=True):
        history, names = History(), goal_names(tokenizer, episode.opening)
        history.add(OPENING, [(name, 0) for name in tokenizer.parse(episode.opening)[1]], 0)
        for action, reply, won in own:
            wanted = LOSSES_A_KIND if counts[action.kind, True] else 0
            if won or rng.random() * counts[action.kind, False] < wanted:
                yield summarize_step(names, history, action), action.kind, won
            shown = (*action.arguments, *tokenizer.parse(reply)[1])
            history.add(action, [(name, 0) for name in shown], 0)
