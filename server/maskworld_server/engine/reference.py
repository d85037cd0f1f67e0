"""The slow, plain decoder that the engine must agree with.

One request at a time, no cache, no batch: every pass runs the whole sequence again under a mask
written out in full. It shares only the network and the sampler with the engine.
"""

import random

import torch

from maskworld_server.engine.requests import MASKED, Completion, DecodingConfig, Gap, Request
from maskworld_server.engine.sampling import propose
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.transformer import Transformer, masked_attention


@torch.inference_mode()
def decode(network: Transformer, decoding: DecodingConfig, request: Request) -> Completion:
    cells: list[tuple[int, int | None]] = [(token, None) for token in request.prompt]
    gaps = {n: span for n, span in enumerate(request.canvas) if isinstance(span, Gap)}
    for n, span in enumerate(request.canvas):
        cells += [(MASKED, n)] * span.width if isinstance(span, Gap) else [(t, None) for t in span]
    stops: dict[int, list[int]] = {n: [] for n in gaps}
    rng, confidence, passes = random.Random(request.seed), 1.0, 0

    while masked := [
        (i, n) for i, (token, n) in enumerate(cells) if token == MASKED and n is not None
    ]:
        logits = block_logits(network, decoding, request, [token for token, _ in cells])
        first, block = masked[0][0], masked[: len(logits)]
        wanted = [i - decoding.shift for i, _ in block]
        draws = [rng.random() for _ in block if request.temperature > 0]
        model_input = ModelInput(
            0, [], [], [], wanted, [gaps[n] for _, n in block], draws, request.temperature
        )
        passes += 1
        for (i, n), token, p in zip(block, *propose(logits, [model_input], decoding), strict=True):
            if i == first or p >= decoding.threshold:
                confidence = min(confidence, p)
                if token in gaps[n].stops:
                    stops[n] = [token]
                    cells = cells[:i] + [cell for cell in cells[i:] if cell[1] != n]
                    break
                cells[i] = (token, n)
            elif decoding.in_order:
                break

    fillings = [[token for token, owner in cells if owner == n] + stops[n] for n in gaps]
    return Completion(fillings, confidence, passes, [])


@torch.inference_mode()
def block_logits(
    network: Transformer, decoding: DecodingConfig, request: Request, tokens: list[int]
) -> torch.Tensor:
    """Return the logits of the masked positions in the first unfinished block of `tokens`."""
    size = 1 if decoding.attention == "causal" else request.block_size or decoding.block_size
    first, prompt = tokens.index(MASKED), len(request.prompt)
    into_block = {"aligned": first % size, "semicausal": (first - prompt) % size}
    start = first - into_block.get(decoding.attention, 0)
    wanted = [
        i - decoding.shift for i, token in enumerate(tokens[: start + size]) if token == MASKED
    ]
    length = start + size - (decoding.shift and decoding.attention != "aligned")
    tokens = (tokens + [MASKED] * size)[:length]
    positions = list(request.positions or range(prompt))
    positions = (positions + [positions[-1] + 1 + i for i in range(length)])[:length]

    device = network.cos.device
    key = torch.arange(length, device=device)
    query = key[:, None]
    is_mask = torch.tensor(tokens, device=device) == MASKED
    turn = key + length * is_mask  # Known tokens first, masks last.
    mask = {
        "aligned": key // size <= query // size,
        "prefix": (key <= query) | (key < prompt) | (query >= start),
        "semicausal": (key <= query) | (query >= start),
        "sliding": (key <= query) | (query >= start - 1),
        "reordered": turn <= turn[:, None],
        "causal": key <= query,
    }[decoding.attention][None]
    ids = [decoding.mask_id if token == MASKED else token for token in tokens]
    logits: torch.Tensor = network(
        torch.tensor([ids], device=device),
        torch.tensor([positions], device=device),
        lambda _, *qkv: masked_attention(mask, *qkv),
        torch.tensor(wanted, device=device),
    )
    return logits
