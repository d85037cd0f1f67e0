"""Properties of the scheduler under memory pressure, with a cache of tokens and no network."""

import random

import pytest

from maskworld_server.engine.engine import BaseEngine
from maskworld_server.engine.pages import PAGE_SIZE
from maskworld_server.engine.requests import DecodingConfig, Gap, Request
from maskworld_server.engine.scheduler import Job, Limits, Scheduler
from maskworld_server.engine.sequence import Sequence

STOP = 1
PATTERNS = {"aligned": False, "semicausal": False, "sliding": True, "causal": True}  # With shifts.


class TokenCacheEngine(BaseEngine):
    """Its cache holds the tokens themselves, so a pass can check that it reads its own."""

    def __init__(self, decoding, page_count, limits, rng):
        self.decoding, self.scheduler, self.rng = decoding, Scheduler(page_count, limits), rng
        self.cache = {}

    def plan(self, request):
        return Job(Sequence(request, self.decoding))

    def propose(self, batch, model_inputs):
        def slot(job, index):
            return job.pages[index // PAGE_SIZE], index % PAGE_SIZE

        for job, fed in zip(batch, model_inputs, strict=True):
            self.cache |= {slot(job, at): token for at, token in enumerate(fed.tokens, fed.offset)}
        proposals = []
        for job, fed in zip(batch, model_inputs, strict=True):
            read = [self.cache.get(slot(job, at)) for at in range(fed.horizons[-1])]
            assert read == job.sequence.tokens[: fed.offset] + fed.tokens
            tokens = [self.rng.randint(STOP, 60) for _ in fed.logit_indices]
            proposals.append((tokens, [self.rng.random() for _ in tokens]))
        return proposals


def progress(job):
    return job.sequence.passes, job.sequence.cached


@pytest.mark.parametrize("attention", PATTERNS)
def test_every_page_is_accounted_for_and_the_oldest_job_always_advances(attention):
    decoding = DecodingConfig(attention, PATTERNS[attention], mask_id=0, block_size=8)
    preemptions = 0
    for seed in range(40):
        rng = random.Random(seed)
        limits = Limits(max_pass_tokens=rng.choice((8, 40, 500)), pages_on_demand=True)
        engine = TokenCacheEngine(decoding, rng.randint(14, 24), limits, rng)
        scheduler, stems = engine.scheduler, [rng.choices(range(9), k=100) for _ in range(2)]
        requests = [
            Request(
                rng.choice(stems)[: rng.randint(1, 100)],
                [Gap(rng.randint(1, 70), frozenset({STOP})), [2, 3], Gap(9)],
                block_size=rng.choice((None, 3, 32)),
            )
            for _ in range(12)
        ]
        jobs, over = list(map(engine.plan, requests)), []
        arrivals = jobs.copy()
        while arrivals or not engine.idle:
            if arrivals and rng.random() < 0.5:
                engine.add(arrivals.pop())
            rng.choice(jobs).cancelled |= rng.random() < 0.01
            before = {job: progress(job) for job in scheduler.running[:1]}
            over += engine.tick()

            assert all(progress(job) > earlier for job, earlier in before.items())
            held = {page for job in scheduler.running for page in job.pages}
            assert len(held) + scheduler.pages.available == scheduler.pages.count
        assert sorted(map(id, over)) == sorted(map(id, jobs))
        assert all(job.error is None and (job.sequence.done or job.cancelled) for job in jobs)
        preemptions += scheduler.preemptions
    assert preemptions > 10


def test_a_prefill_that_is_preempted_leaves_no_empty_page_to_share():
    decoding = DecodingConfig("causal", shift=True, mask_id=None, block_size=1)
    limits = Limits(max_pass_tokens=2, pages_on_demand=True)
    engine = TokenCacheEngine(decoding, 9, limits, random.Random(0))
    # The first reply outgrows its headroom while the second prompt is still being prefilled.
    completions = engine.complete([Request([2], [Gap(60)]), Request([3] * 110, [Gap(4)])])
    assert [len(completion.fillings[0]) for completion in completions] == [60, 4]
    assert engine.scheduler.preemptions == 1


@pytest.mark.parametrize(("on_demand", "admitted"), [(False, 2), (True, 25)])
def test_pages_on_demand_leave_room_for_more_requests(on_demand, admitted):
    decoding = DecodingConfig("aligned", shift=False, mask_id=0, block_size=4)
    scheduler = Scheduler(102, Limits(pages_on_demand=on_demand))
    for token in range(64):
        scheduler.waiting.append(Job(Sequence(Request([token] * 40, [Gap(768)]), decoding)))
    assert len(scheduler.next_batch()) == admitted
