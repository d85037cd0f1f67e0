"""Counts what a server does, for Prometheus.

Workers use `prometheus_client`'s multiprocess mode, which keeps each process's counts in a file.
Any worker can therefore report the totals, and they do not fall when a worker dies.
"""

import functools
import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, get_args

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from maskworld.errors import MaskworldError
from maskworld.wire import Source
from maskworld_server.backends.backend import Backend, Usage
from maskworld_server.episodes.episode import Episode
from maskworld_server.episodes.fallbacks import FallbackAlarm

_log = logging.getLogger("maskworld")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics(Collector):
    def __init__(self, backends: Collection[Backend]) -> None:
        self.labels: dict[str, str] = {}
        """Labels to add to every series, for replicas that share one address."""
        self.processes: Mapping[str, int] | None = None
        """With several workers, the process id of each, by its label."""
        self._counted_usage = dict.fromkeys(backends, Usage(Counter(), 0, 0))
        self._alarm = FallbackAlarm()
        self._last_logged: dict[str, float] = {}
        self._gauges: list[Metric] = []
        self._registry = prometheus.CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "maskworld", "registry": self._registry}

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, **ours)

        def latency(name: str, meaning: str, *labels: str) -> prometheus.Histogram:
            return prometheus.Histogram(name, meaning, labels, buckets=_SECONDS, **ours)

        self._steps = counter("steps", "Steps, by who wrote the text", "world", "source")
        self._repairs = counter("repairs", "Answers that a repair mended", "world")
        self._fallbacks = counter("fallbacks", "Answers that the rules replaced", "world")
        self._errors = counter("errors", "Errors, those within batches too", "code")
        self._step_seconds = latency("step_seconds", "A step, until it is stored", "world")
        self._request_seconds = latency("request_seconds", "An HTTP request", "route", "status")
        lookups = counter("episode_cache_lookups", "Whether a step's state was in memory", "result")
        self._lookups = {True: lookups.labels("hit"), False: lookups.labels("miss")}
        self._prompt_tokens = counter(
            "prompt_tokens", "By whether the KV cache had them", "model", "cache"
        )
        self._batch_sizes = prometheus.Histogram(
            "batch_size", "Requests in a pass", ["model"], buckets=_SIZES, **ours
        )
        self._series = functools.cache(self._series_of)

    def count_step(self, episode: Episode, seconds: float) -> None:
        """Count the step that has just led to `episode`."""
        world, source = episode.setup.world.name, episode.source
        counters, latency = self._series(world)
        for counter in counters[source]:
            counter.inc()
        latency.observe(seconds)
        if source != "rules":
            self._alarm.note(world, episode.setup.backend.name, fell_back=source == "fallback")

    def count_lookup(self, *, hit: bool) -> None:
        self._lookups[hit].inc()

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._request_seconds.labels(route, status).observe(seconds)
        if _log.isEnabledFor(logging.DEBUG):
            fields = {"route": route, "status": status, "seconds": round(seconds, 6)}
            _log.debug("%s: %d", route, status, extra={"event": "request"} | fields)

    def count_failure(self, cause: Exception) -> MaskworldError:
        """Count and log a failure, and return the error that the client is to get."""
        self._errors.labels((error := as_error(cause)).code).inc()
        # An outage fails every request alike, so each code is logged once a second at most.
        if (now := time.monotonic()) > self._last_logged.get(error.code, -1) + 1:
            self._last_logged[error.code] = now
            level = logging.WARNING if error.status >= 429 else logging.DEBUG
            _log.log(level, "%s", error, extra={"event": "error", "code": error.code})
        return error

    def count_engine_usage(self) -> None:
        """Add what the engines have done since the last call."""
        for backend, counted in self._counted_usage.items():
            if usage := backend.usage():
                sizes = self._batch_sizes.labels(backend.name)
                for size in (usage.passes - counted.passes).elements():
                    sizes.observe(size)
                tokens = functools.partial(self._prompt_tokens.labels, backend.name)
                tokens("hit").inc(usage.cached_tokens - counted.cached_tokens)
                tokens("miss").inc(usage.computed_tokens - counted.computed_tokens)
                self._counted_usage[backend] = usage

    def render(self, episodes: float, queue_depth: int) -> bytes:
        self._gauges = [
            GaugeMetricFamily("maskworld_episodes", "Live episodes in the store", episodes),
            GaugeMetricFamily("maskworld_queue_depth", "Requests running or waiting", queue_depth),
        ]
        return prometheus.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        if self.processes is None:
            families = [*self._registry.collect(), *_process_series(os.getpid())]
        else:
            families = [*MultiProcessCollector(None).collect(), *_each_process(self.processes)]  # type: ignore[no-untyped-call]
        for family in (*families, *self._gauges):
            yield _labelled(family, self.labels)

    def _series_of(
        self, world: str
    ) -> tuple[dict[Source, list[prometheus.Counter]], prometheus.Histogram]:
        counters = {source: [self._steps.labels(world, source)] for source in get_args(Source)}
        counters["repaired"].append(self._repairs.labels(world))
        counters["fallback"].append(self._fallbacks.labels(world))
        return counters, self._step_seconds.labels(world)


def as_error(cause: Exception) -> MaskworldError:
    """Return the error for the client. An unexpected exception is logged, and not shown to it."""
    if isinstance(cause, MaskworldError):
        return cause
    _log.error("A request failed", exc_info=cause, extra={"event": "crash"})
    return MaskworldError("the server failed; its log has the cause")


def _process_series(pid: int) -> list[Metric]:
    return list(prometheus.ProcessCollector(pid=lambda: pid, registry=None).collect())


def _each_process(processes: Mapping[str, int]) -> list[Metric]:
    merged: dict[str, Metric] = {}
    for worker, pid in processes.items():
        for family in _process_series(pid):
            _labelled(family, {"worker": worker})
            if merged.setdefault(family.name, family) is not family:
                merged[family.name].samples += family.samples
    return list(merged.values())


def _labelled(family: Metric, labels: dict[str, str]) -> Metric:
    family.samples = [
        sample._replace(labels=sample.labels | labels)
        for sample in family.samples
        if not sample.name.endswith("_created")
    ]
    return family
