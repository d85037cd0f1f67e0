"""The transcript model's loss, which covers refusals, next tokens, rewards and masked blocks."""

import torch
from torch import Tensor
from torch.nn import functional

from maskworld_envs.learned.transcript.tokenizer import FIRST_END
from maskworld_server.backends.transcript.layers import Inputs, as_tensor, pick
from maskworld_server.backends.transcript.network import Memory, Network
from maskworld_server.engine.requests import MASKED
from maskworld_server.learning.transcript.lessons import Lesson
from maskworld_server.learning.transcript.rows import Verdict

REFUSAL_WEIGHT = 2.0
DENOISER_WEIGHT = 0.4
ENDING_WEIGHT = 6.0
"""Which end token a reply has decides its reward. This weighs that choice, given that it ends."""


def loss(network: Network, lesson: Lesson, endings: int) -> Tensor:
    """Return the weighted sum of the four losses, divided by the number of reply tokens."""
    batch, *arrays, reply_tokens = lesson
    inputs = Inputs.of(batch, network.device)
    targets, weights, markers, verdicts, spans, pinned, masked = (
        as_tensor(array, network.device) for array in arrays
    )
    encoded = network.encode(inputs, Memory(inputs.tokens))
    refusals = _refusal_loss(network.refusal_logits(pick(encoded.states, markers)), verdicts)
    next_token = network.next_token(inputs, encoded)

    block_targets, block_weights = (
        values.gather(1, spans.flatten(1)).view_as(spans) for values in (targets, weights)
    )
    denoised = network.denoise(
        inputs, encoded, next_token, spans[..., 0], block_targets.where(pinned, MASKED)
    )
    total = (
        REFUSAL_WEIGHT * refusals
        + _cross_entropy(next_token, targets, weights)
        + ENDING_WEIGHT * _ending_loss(next_token, targets, endings)
        + DENOISER_WEIGHT * _cross_entropy(denoised, block_targets, block_weights * masked)
    )
    return total / reply_tokens


def _refusal_loss(logits: Tensor, verdicts: Tensor) -> Tensor:
    """Score whether each action is refused, and whether each logged refusal is the stock one."""
    objects = verdicts == Verdict.OBJECTION
    truths = torch.stack((verdicts != Verdict.ACCEPTED, objects), -1)
    is_known = torch.stack((verdicts > 0, objects | (verdicts == Verdict.STOCK_REFUSAL)), -1)
    return functional.binary_cross_entropy_with_logits(
        logits, truths.float(), is_known.float(), reduction="sum"
    )


def _ending_loss(probabilities: Tensor, targets: Tensor, endings: int) -> Tensor:
    choices = probabilities[..., FIRST_END : FIRST_END + endings] + 1e-9
    is_end = (targets >= FIRST_END) & (targets < FIRST_END + endings)
    given_an_end = choices / choices.sum(-1, keepdim=True)
    return _cross_entropy(given_an_end, (targets - FIRST_END).clamp(min=0), is_end)


def _cross_entropy(probabilities: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    # A rare word that has not occurred earlier has no column. Its weight is 0, so clamping is safe.
    columns = targets.clamp(max=probabilities.size(-1) - 1)[..., None]
    return -((probabilities.gather(-1, columns)[..., 0] + 1e-9).log() * weights).sum()
