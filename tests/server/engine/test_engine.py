import asyncio
import functools
import os
import random
from dataclasses import replace

import pytest
import torch

from maskworld_server.engine import reference, sampling
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import DecodingConfig, Gap, Request, TooLongError
from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.thread import EngineThreads
from maskworld_server.engine.transformer import Shape, Transformer

VOCABULARY = 24
DIALECTS = {
    "small": DecodingConfig(
        "prefix", shift=True, mask_id=0, block_size=8, threshold=0.5, in_order=True
    ),
    "aligned": DecodingConfig("aligned", shift=False, mask_id=0, block_size=4, threshold=0.5),
    "shifted": DecodingConfig("aligned", shift=True, mask_id=0, block_size=4, threshold=0.5),
    "semicausal": DecodingConfig("semicausal", shift=False, mask_id=0, block_size=8, threshold=0.5),
    "sliding": DecodingConfig("sliding", shift=True, mask_id=0, block_size=8, threshold=0.5),
    "reordered": DecodingConfig("reordered", shift=False, mask_id=0, block_size=8, threshold=0.5),
    "causal": DecodingConfig("causal", shift=True, mask_id=None, block_size=1),
}
every_dialect = pytest.mark.parametrize("decoding", DIALECTS.values(), ids=DIALECTS)
ROOMY, CRAMPED = Limits(), Limits(5, 60, 190_000, pages_on_demand=True, max_open_positions=40)
PAGE_BYTES = 4096  # In `tiny_network`'s cache.
GRAPHS = Limits(pages_on_demand=True, paged_kernel=True, graphs=True)
SETUPS = [
    pytest.param("cpu", ROOMY, id="roomy"),
    pytest.param("cpu", CRAMPED, id="cramped"),
    pytest.param("cuda", ROOMY, id="cuda-sdpa", marks=pytest.mark.cuda),
    pytest.param("cuda", GRAPHS, id="cuda-graphs", marks=pytest.mark.cuda),
]


def tiny_network(device="cpu"):
    torch.manual_seed(0)
    network = Transformer(Shape(VOCABULARY, 32, 48, 2, 4, 2, 8, tie_word_embeddings=False))
    torch.nn.init.normal_(
        network.lm_head.weight, std=0.6
    )  # So that some tokens pass the threshold.
    torch.nn.init.normal_(network.embed_tokens.weight, std=0.2)
    return network.eval().to(device)


def random_requests(count, seed=0):
    rng = random.Random(seed)

    def tokens(most):
        return [rng.randrange(VOCABULARY) for _ in range(rng.randint(1, most))]

    def span():
        allowed = torch.arange(VOCABULARY) % 3 > 0 if rng.random() < 0.3 else None
        gap = Gap(rng.randint(1, 14), frozenset(rng.choice(((), (1, 2, 4)))), allowed)
        return rng.choice((gap, gap, tokens(5)))

    stems = [tokens(70), tokens(70), [5] * 48, [6, 7] * 140]
    return [
        Request(
            rng.choice(stems) + rng.choice(([], tokens(20))),
            [span() for _ in range(rng.randint(1, 5))],
            block_size=rng.choice((None, None, 1, 3, 16, 32)),
            temperature=rng.choice((0, 0.7, 2)),
            seed=rng.randrange(99),
        )
        for _ in range(count)
    ]


@functools.cache
def by_the_reference(decoding, device):
    network = tiny_network(device)
    return [reference.decode(network, decoding, request) for request in random_requests(24)]


@every_dialect
@pytest.mark.parametrize(("device", "limits"), SETUPS)
def test_the_engine_agrees_with_the_reference(decoding, limits, device):
    network, requests = tiny_network(device), random_requests(24)
    engine = Engine(network, decoding, limits)
    slow = by_the_reference(decoding, device)
    for _ in ("cold cache", "warm cache"):
        for ours, theirs in zip(engine.complete(requests), slow, strict=True):
            assert (ours.fillings, ours.passes) == (theirs.fillings, theirs.passes)
            assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-3)
        assert engine.scheduler.pages.available == engine.scheduler.pages.count


if os.environ.get("TRITON_INTERPRET") == "1":  # As test_paged.py runs this file.

    def shortened(request):
        """Narrow the gaps, because the interpreter is slow at each pass."""
        canvas = [
            replace(span, width=span.width // 3 + 1) if isinstance(span, Gap) else span
            for span in request.canvas
        ]
        return replace(request, canvas=canvas)

    @every_dialect
    def test_the_interpreted_kernel_agrees_with_the_reference(decoding):
        network, requests = tiny_network(), list(map(shortened, random_requests(5, seed=4)))
        limits = Limits(3, 200, 400_000, pages_on_demand=True, paged_kernel=True, graphs=True)
        engine = Engine(network, decoding, limits)
        assert engine.runner.attention == "paged"
        with torch.inference_mode():
            engine.runner._cache.fill_(torch.nan)  # What was never written must never be used.
        for ours, request in zip(engine.complete(requests), requests, strict=True):
            theirs = reference.decode(network, decoding, request)
            assert (ours.fillings, ours.passes) == (theirs.fillings, theirs.passes)
            assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-3)


@every_dialect
def test_preempted_requests_decode_as_the_reference_does(decoding):
    network, rng = tiny_network(), random.Random(0)
    requests = [
        Request(
            [5] * 20 + rng.choices(range(VOCABULARY), k=rng.randint(1, 25)),
            [Gap(14), [7, 8] * 15, Gap(9, frozenset({1})), Gap(4)],
            temperature=1,
            seed=seed,
        )
        for seed in range(4)
    ]
    limits = Limits(max_pass_tokens=24, cache_bytes=9 * PAGE_BYTES, pages_on_demand=True)
    engine = Engine(network, decoding, limits)
    for ours, request in zip(engine.complete(requests), requests, strict=True):
        theirs = reference.decode(network, decoding, request)
        assert (ours.fillings, ours.passes) == (theirs.fillings, theirs.passes)
    assert engine.scheduler.preemptions > 0
    assert engine.scheduler.pages.available == engine.scheduler.pages.count


def test_sampling_in_parts_changes_nothing(monkeypatch):
    def fillings():
        engine = Engine(tiny_network(), DIALECTS["aligned"])
        return [completion.fillings for completion in engine.complete(random_requests(9))]

    whole = fillings()
    monkeypatch.setattr(sampling, "MAX_LOGITS", 5 * VOCABULARY)
    assert fillings() == whole


@every_dialect
def test_latecomers_join_a_running_batch_and_change_nothing(decoding):
    network, requests = tiny_network(), random_requests(12, seed=1)
    alone = [Engine(network, decoding).complete([request])[0].fillings for request in requests]
    engine = Engine(network, decoding)
    jobs = [engine.plan(request) for request in requests]
    for job in jobs:
        if not job.sequence.done:
            engine.add(job)
        engine.tick()
    engine.complete([])
    assert [job.sequence.completion().fillings for job in jobs] == alone


@pytest.mark.parametrize("name", ["small", "aligned", "semicausal", "sliding", "reordered"])
def test_a_pin_steers_the_gap_before_it(name):
    canvases = [[Gap(2), [pin]] for pin in range(1, VOCABULARY)]
    requests = [Request([3, 4, 5, 6], canvas) for canvas in canvases]
    completions = Engine(tiny_network(), DIALECTS[name]).complete(requests)
    assert len({tuple(completion.fillings[0]) for completion in completions}) > 1


def test_confident_tokens_are_revealed_together():
    def passes(threshold):
        decoding = DecodingConfig(
            "aligned", shift=False, mask_id=0, block_size=8, threshold=threshold
        )
        return Engine(tiny_network(), decoding).complete([Request([1] * 8, [Gap(16)])])[0].passes

    assert (passes(0), passes(1.1)) == (2, 16)


def test_sampling_follows_the_seed_and_keeps_to_allowed_tokens():
    gap = Gap(12, allowed=torch.arange(VOCABULARY) < 6)
    requests = [Request([7], [gap], temperature=50, seed=seed) for seed in (0, 0, 1)]
    first, again, other = (
        c.fillings[0] for c in Engine(tiny_network(), DIALECTS["small"]).complete(requests)
    )
    assert first == again != other
    assert set(first + other) == {1, 2, 3, 4, 5}  # Never the mask token.


def test_a_group_is_prefilled_once():
    engine = Engine(tiny_network(), DIALECTS["aligned"])
    for seed in range(8):
        engine.add(engine.plan(Request([3] * 100, [Gap(4)], temperature=1, seed=seed)))
    assert [job.sequence.cached for job in engine.scheduler.next_batch()] == [0] + [96] * 7


def test_an_oversized_request_is_refused():
    with pytest.raises(TooLongError, match="needs 2012 tokens"):
        Engine(tiny_network(), DIALECTS["small"]).plan(Request([1] * 2000, [Gap(4)]))


def test_cancelled_and_failed_requests_free_their_pages():
    engine = Engine(tiny_network(), DIALECTS["causal"], Limits(max_batch=1))
    thread, working = EngineThreads([engine]), engine.runner.forward

    def out_of_memory(*_):
        raise MemoryError

    async def scenario():
        slow = [asyncio.create_task(thread.complete(Request([1], [Gap(900)]))) for _ in range(2)]
        await asyncio.sleep(0.02)
        for task in slow:
            task.cancel()
        assert (await thread.complete(Request([1], [Gap(2)]))).passes == 2
        engine.runner.forward = out_of_memory
        with pytest.raises(MemoryError):
            await thread.complete(Request([1] * 40, [Gap(2)]))
        engine.runner.forward = working
        return await thread.complete(Request([1] * 40, [Gap(5)]))

    after = asyncio.run(scenario())
    thread.close()
    expected = reference.decode(tiny_network(), DIALECTS["causal"], Request([1] * 40, [Gap(5)]))
    assert after.fillings == expected.fillings
    assert engine.idle
    assert engine.scheduler.pages.available == engine.scheduler.pages.count


def test_under_sliding_blocks_a_pin_reaches_even_the_first_token():
    requests = [Request([3, 4, 5, 6], [Gap(1), [pin]]) for pin in range(1, VOCABULARY)]
    completions = Engine(tiny_network(), DIALECTS["sliding"]).complete(requests)
    assert len({round(completion.confidence, 4) for completion in completions}) > 1


@every_dialect
def test_running_out_of_memory_fails_only_the_request_that_does_not_fit(decoding):
    network, requests = tiny_network(), random_requests(12, seed=2)
    requests = [r for r in requests if any(isinstance(span, Gap) for span in r.canvas)]
    # It comes first, so the others count on it to fill the pages that they share.
    glutton = Request([6, 7] * 140 + [23] * 400, [Gap(4)])
    engine = Engine(network, decoding)
    forward = engine.runner.forward

    def short_of_memory(model_inputs, pages):
        if (
            len(model_inputs) > 3
            or sum(len(model_input.tokens) for model_input in model_inputs) > 500
        ):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(model_inputs, pages)

    engine.runner.forward = short_of_memory
    failed, *others = jobs = [engine.plan(request) for request in (glutton, *requests)]
    for job in jobs:
        engine.add(job)
    engine.complete([])
    assert isinstance(failed.error, torch.OutOfMemoryError)
    expected = [reference.decode(network, decoding, request).fillings for request in requests]
    assert [job.result().fillings for job in others] == expected
    assert engine.scheduler.pages.available == engine.scheduler.pages.count


def test_a_long_prompt_is_prefilled_in_chunks_and_only_written_pages_are_shared():
    network, decoding = tiny_network(), DIALECTS["aligned"]
    engine, request = (
        Engine(network, decoding, Limits(max_pass_tokens=64)),
        Request([6, 7] * 300, [Gap(4)]),
    )
    engine.add(cancelled := engine.plan(request))
    engine.tick()
    assert engine.runner.tokens == 64
    cancelled.cancelled = True
    [completion] = engine.complete([request])
    assert completion.fillings == reference.decode(network, decoding, request).fillings
    assert engine.scheduler.cached_tokens == 128  # The cancelled job ran for two passes.


@pytest.mark.cuda
def test_graphs_are_replayed_and_a_pass_never_waits_for_the_device():
    engine = Engine(tiny_network("cuda"), DIALECTS["aligned"], GRAPHS)
    requests = [Request([3] * 20, [Gap(60)])] * 4
    first = engine.complete(requests)
    forward = engine.runner.forward

    def unsynchronised(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return forward(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    engine.runner.forward = unsynchronised
    assert [c.fillings for c in engine.complete(requests)] == [c.fillings for c in first]
    assert engine.runner.run_pass.graphs.replays > 0
