"""The engine's loop."""

import itertools
from collections.abc import Iterable

import torch

from maskworld_server.engine.draft import Draft
from maskworld_server.engine.pages import PAGE_SIZE
from maskworld_server.engine.requests import Completion, Dialect, Request, TooLongError
from maskworld_server.engine.runner import Runner
from maskworld_server.engine.sampling import propose
from maskworld_server.engine.scheduler import Job, Limits, Scheduler
from maskworld_server.engine.transformer import Transformer


class Engine:
    """Not thread-safe, `plan` aside. `EngineThreads` serves one to an event loop."""

    def __init__(
        self, network: Transformer, dialect: Dialect, limits: Limits | None = None
    ) -> None:
        limits = limits or Limits()
        self.dialect = dialect
        self.runner = Runner(network, limits.cache_bytes, bucketed=limits.bucketed)
        self.scheduler = Scheduler(self.runner.page_count, limits)
        self.max_tokens = min(
            network.shape.max_position_embeddings, self.runner.page_count * PAGE_SIZE
        )

    @property
    def idle(self) -> bool:
        return not (self.scheduler.waiting or self.scheduler.running)

    def plan(self, request: Request) -> Job:
        draft = Draft(request, self.dialect)
        if draft.capacity > self.max_tokens:
            raise TooLongError(f"it needs {draft.capacity} tokens, and {self.max_tokens} fit")
        return Job(draft)

    def add(self, job: Job) -> None:
        self.scheduler.waiting.append(job)

    @torch.inference_mode()
    def tick(self) -> list[Job]:
        """One pass over everything that is running. Returns the jobs that are over."""
        if batch := self.scheduler.next_batch():
            feeds = [job.draft.feed() for job in batch]
            logits = self.runner.forward(feeds, [job.pages for job in batch])
            tokens, confidences = propose(logits, feeds, self.dialect)
            ends = itertools.accumulate((len(feed.readouts) for feed in feeds), initial=0)
            for job, (start, end) in zip(batch, itertools.pairwise(ends), strict=True):
                job.draft.reveal(tokens[start:end], confidences[start:end])
        return self.scheduler.retire()

    def complete(self, requests: Iterable[Request]) -> list[Completion]:
        jobs = [self.plan(request) for request in requests]
        for job in jobs:
            if not job.draft.done:
                self.add(job)
        while not self.idle:
            self.tick()
        return [job.draft.completion() for job in jobs]
