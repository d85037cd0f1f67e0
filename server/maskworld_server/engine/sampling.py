"""The sampler proposes a token, with its confidence, for every open position of a pass."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from maskworld_server.engine.requests import DecodingConfig
from maskworld_server.engine.sequence import ModelInput

MAX_LOGITS = 1 << 25
"""The sampler makes several float32 copies of its logits, so it splits any more than this."""


def propose(
    logits: Tensor, model_inputs: Sequence[ModelInput], decoding: DecodingConfig
) -> tuple[list[int], list[float]]:
    """Return a token and a confidence for each open position.

    Each request brings its own random draws, so the rest of the batch cannot change its tokens.
    """
    # This is the pass's one wait for the device.
    tokens, confidences = choose(logits, model_inputs, decoding).cpu()
    return tokens.long().tolist(), confidences.tolist()


def choose(logits: Tensor, model_inputs: Sequence[ModelInput], decoding: DecodingConfig) -> Tensor:
    """Return a row of tokens, which are exact in float32, and a row of their confidences."""
    if logits.numel() > MAX_LOGITS and len(model_inputs) > 1:
        half = len(model_inputs) // 2
        cut = sum(len(model_input.logit_indices) for model_input in model_inputs[:half])
        first = choose(logits[:cut], model_inputs[:half], decoding)
        return torch.cat((first, choose(logits[cut:], model_inputs[half:], decoding)), 1)

    logits = logits.float()
    if decoding.mask_id is not None:
        logits[:, decoding.mask_id] = -torch.inf
    _bar_tokens(logits, model_inputs)

    # Confidence is taken before temperature, or a cold sampler would be sure of everything.
    probabilities = logits.softmax(-1)
    # On a CPU, NumPy's argmax is vectorised and torch's is not.
    tokens = torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
    starts = itertools.accumulate(
        (len(model_input.logit_indices) for model_input in model_inputs), initial=0
    )
    sampled = [
        (start + index, model_input.temperature, draw)
        for model_input, start in zip(model_inputs, starts, strict=False)
        for index, draw in enumerate(model_input.draws)
    ]
    if sampled:
        table = torch.tensor(sampled).to(logits.device, non_blocking=True)
        rows, temperatures, draws = table.unbind(-1)
        rows = rows.long()
        tokens[rows] = _sample(logits[rows], temperatures, draws, decoding.min_p)
    confidences = probabilities.gather(-1, tokens[:, None])[:, 0]
    return torch.stack((tokens.float(), confidences))


def _bar_tokens(logits: Tensor, model_inputs: Sequence[ModelInput]) -> None:
    """Rule out the tokens that each gap does not allow, in one operation for all gaps."""
    gaps = itertools.chain.from_iterable(model_input.gaps for model_input in model_inputs)
    limited = {row: gap.allowed for row, gap in enumerate(gaps) if gap.allowed is not None}
    if limited:
        rows = torch.tensor(list(limited)).to(logits.device, non_blocking=True)
        allowed = torch.stack(list(limited.values())).to(logits.device, non_blocking=True)
        logits[rows] = logits[rows].where(allowed, -torch.inf)


def _sample(logits: Tensor, temperatures: Tensor, draws: Tensor, min_p: float) -> Tensor:
    """Sample with min-p filtering, by inverting the CDF at the uniform `draws`."""
    below_best = logits - logits.amax(-1, keepdim=True)
    weights = (below_best / temperatures.clamp(min=1e-6)[:, None]).exp()
    totals = weights.masked_fill_(weights < min_p, 0).cumsum(-1)
    # Strictly between 0 and the total, so that a token of weight 0 is never drawn.
    return torch.searchsorted(totals, draws.clamp(1e-6, 1 - 1e-6)[:, None] * totals[:, -1:])[:, 0]
