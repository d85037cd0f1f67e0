"""The engine's loop, which schedules a batch, runs one forward pass, and reveals tokens."""

import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch

from maskworld_server.engine.pages import PAGE_SIZE
from maskworld_server.engine.requests import Completion, DecodingConfig, Request, TooLongError
from maskworld_server.engine.runner import Runner
from maskworld_server.engine.sampling import propose
from maskworld_server.engine.scheduler import Job, Limits, Scheduler
from maskworld_server.engine.sequence import ModelInput, Proposal, Sequence
from maskworld_server.engine.transformer import Transformer

_log = logging.getLogger("maskworld")


class BaseEngine(ABC):
    """Only `plan` is thread-safe. `EngineThreads` serves an engine to an event loop."""

    scheduler: Scheduler

    @abstractmethod
    def plan(self, request: Request) -> Job: ...

    @abstractmethod
    def propose(self, batch: list[Job], model_inputs: list[ModelInput]) -> list[Proposal]:
        """Run one pass of the network. The proposal of a job that only prefills is empty."""

    @property
    def idle(self) -> bool:
        return not (self.scheduler.waiting or self.scheduler.running)

    def add(self, job: Job) -> None:
        self.scheduler.waiting.append(job)

    @torch.inference_mode()
    def tick(self) -> list[Job]:
        """Run one pass over the running jobs, and return the jobs that are over."""
        if batch := self.scheduler.next_batch():
            self._advance(batch)
        return self.scheduler.retire()

    def complete(self, requests: Iterable[Request]) -> list[Completion]:
        jobs = [self.plan(request) for request in requests]
        for job in jobs:
            if not job.sequence.done:
                self.add(job)
        while not self.idle:
            self.tick()
        return [job.result() for job in jobs]

    def _advance(self, batch: list[Job]) -> bool:
        """Run a pass. If it fails, as for lack of memory, bisect it until one job fails alone.

        The halves keep their order, so shared pages are still written before they are read.
        """
        model_inputs = [job.next_input() for job in batch]
        try:
            proposals = self.propose(batch, model_inputs)
        except Exception as error:
            failure = error.with_traceback(None)  # Its frames would keep the pass's memory.
        else:
            for job, model_input, proposal in zip(batch, model_inputs, proposals, strict=True):
                if job.chunk:
                    job.sequence.cached += len(model_input.tokens)
                else:
                    job.sequence.reveal(*proposal)
            return True
        _log.warning("a pass over %d requests failed: %s", len(batch), failure)
        if len(batch) == 1:
            batch[0].error = failure
            return False
        half = len(batch) // 2
        return self._advance(batch[:half]) and self._advance(batch[half:])


class Engine(BaseEngine):
    """This engine runs a `Transformer`."""

    def __init__(
        self, network: Transformer, decoding: DecodingConfig, limits: Limits | None = None
    ) -> None:
        limits = limits or Limits()
        self.decoding = decoding
        self.runner = Runner(network, limits)
        self.scheduler = Scheduler(self.runner.page_count, limits)
        self.max_tokens = min(
            network.shape.max_position_embeddings, self.runner.page_count * PAGE_SIZE
        )

    def plan(self, request: Request) -> Job:
        sequence = Sequence(request, self.decoding)
        if sequence.capacity > self.max_tokens:
            raise TooLongError(f"it needs {sequence.capacity} tokens, and {self.max_tokens} fit")
        return Job(sequence)

    def propose(self, batch: list[Job], model_inputs: list[ModelInput]) -> list[Proposal]:
        logits = self.runner.forward(model_inputs, [job.pages for job in batch])
        tokens, confidences = propose(logits, model_inputs, self.decoding)
        counts = (len(model_input.logit_indices) for model_input in model_inputs)
        spans = itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [(tokens[start:end], confidences[start:end]) for start, end in spans]
