"""A trained model in the engine. All its text is in a cipher."""

import asyncio
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from maskworld_envs import BLANK, Conditions, Hole
from maskworld_envs.learned.transcript.context import Answer
from maskworld_envs.learned.transcript.tokenizer import REFUSED
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.transcript.batches import Row, collate
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.features import WINDOW, Column
from maskworld_server.backends.transcript.layers import Inputs
from maskworld_server.backends.transcript.network import Memory
from transcript_logs import ENCIPHER


def hide(text):
    return text.translate(ENCIPHER)


def request_of(world, state, action, canvas=BLANK, **settings):
    context = world.prepare(state, action, Conditions(checked=True)).context
    return FillRequest(world.briefing(state), context, canvas, **settings)


def fill_all(backend, requests):
    async def fill():
        return await asyncio.gather(*map(backend.fill, requests))

    return asyncio.run(fill())


@pytest.fixture(scope="module")
def logged(world):
    cases = [case for trace in world.episodes["test"][:2] for case in world.follow(trace)]
    return [request_of(world, case.state, case.transition.action) for case in cases]


def test_the_cached_batch_agrees_with_one_plain_pass(backend, folder, logged):
    """The reference sees each whole episode at once, as training does, and has no cache."""
    network = TranscriptModel.load(folder / "model").network
    requests = [backend.request(replace(request, block_size=1)) for request in logged]
    checked = 0
    for fill, completion in zip(logged, backend.engine.complete(requests), strict=True):
        [reply], step = completion.fillings, backend.request(fill).step
        if reply == [REFUSED] or completion.confidence < 0.6:
            continue
        marker = len(step.transcript) + len(step.tokens) - 1
        step.extend(reply[:-1])
        columns = np.concatenate((step.transcript.columns, step.columns()))
        views, readouts = [*step.transcript.views, step.view], np.arange(marker, len(columns))
        inputs = Inputs.of(
            collate([Row(columns, 0, views, columns[:, Column.STEP], readouts)]), network.device
        )
        with torch.no_grad():
            encoded = network.encode(inputs, Memory(inputs.tokens))
            assert network.next_token(inputs, encoded)[0].argmax(-1).tolist() == reply
        checked += 1
    assert checked > 5
    assert backend.usage().cached_tokens > backend.usage().computed_tokens


def test_diffusion_takes_fewer_passes_for_much_the_same_text(backend, logged):
    parallel = fill_all(backend, logged)
    one_by_one = fill_all(backend, [replace(request, block_size=1) for request in logged])
    same = sum(a.text == b.text for a, b in zip(parallel, one_by_one, strict=True))
    assert same > 0.9 * len(logged)
    assert sum(r.passes for r in parallel) < 0.95 * sum(r.passes for r in one_by_one)


def test_verified_drafts_give_the_sample_that_token_by_token_decoding_gives(backend, logged):
    requests = [replace(r, temperature=1, seed=seed) for seed, r in enumerate(logged)]
    requests = [r for r in requests if backend.request(r).step.is_first_sight]
    parallel = fill_all(backend, requests)
    one_by_one = fill_all(backend, [replace(request, block_size=1) for request in requests])
    same = sum(a.text == b.text for a, b in zip(parallel, one_by_one, strict=True))
    assert same > 0.9 * len(requests) > 5
    assert sum(r.passes for r in parallel) < 0.7 * sum(r.passes for r in one_by_one)


def test_a_seed_decides_a_sample_whatever_shares_its_batch(backend, logged):
    requests = [replace(r, temperature=1, seed=seed) for seed, r in enumerate(logged[:24])]
    together = [result.text for result in fill_all(backend, requests)]
    assert together[::4] == [fill_all(backend, [request])[0].text for request in requests[::4]]
    assert together != [r.text for r in fill_all(backend, [replace(r, seed=99) for r in requests])]


def test_pins_hold_anywhere(backend, world, logged):
    before, after = hide("On the desk 1, you see a "), hide(", and a Zürich 7.")
    [result] = fill_all(backend, [replace(logged[0], canvas=(before, Hole(size=2), after))])
    text = Answer.read(result.text).observation
    assert text.startswith(before)
    assert text.endswith(after)
    assert len(text) > len(before + after)


def test_a_long_episode_keeps_its_opening_and_latest_steps(backend, world):
    steps = [step for trace in world.episodes["train"][:20] for step in trace.steps]
    trace = world.episodes["train"][0].model_copy(update={"steps": steps})
    *_, last = world.follow(trace)
    request = request_of(world, last.state, hide("inventory"))
    assert sum(len(world.tokenizer.encode(step.observation, {})) for step in steps) > WINDOW
    assert len(backend.request(request).prompt) < WINDOW
    assert fill_all(backend, [request])[0].text


def test_nonsense_always_gets_an_observation(backend, world):
    rng, state = random.Random(0), world.start(world.generate(0))
    pieces = ["", " ", "\n", "\x00", "\x1e", "🙂", "x" * 3000, "a, " * 500, *world.tokenizer.texts]
    actions = [*pieces[:8], *(" ".join(rng.choices(pieces, k=3)) for _ in range(30))]
    results = fill_all(backend, [request_of(world, state, action) for action in actions])
    assert all(result.text for result in results)
    refused = [result.text == hide("Nothing happens.") for result in results]
    assert sum(refused) > 0.8 * len(refused)
