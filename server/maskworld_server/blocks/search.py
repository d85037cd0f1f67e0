"""Decodes a world's samples at each block size."""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from maskworld_server.backends.backend import Answer, Backend, DoesNotFitError
from maskworld_server.blocks import choosing
from maskworld_server.blocks.profile import WorldSizes, kind_of
from maskworld_server.evaluation.exercises import Exercise

_AT_ONCE = 64
_LEAST_OF_A_KIND = 24
_TIMED_OF_A_KIND = 64
_TIMING_ROUNDS = 3

Sizing = Callable[[Exercise], int | None]
Key = TypeVar("Key")


class Outcome(NamedTuple):
    reward: float
    steps_per_second: float


@dataclass(frozen=True)
class Findings:
    sizes: WorldSizes
    reward: dict[int, float]
    seconds: dict[int, float]
    """For a sample, on average."""
    fastest: list[int]
    """For each sample: the size with the fewest passes, of those with its best reward."""


async def search(
    samples: Sequence[Exercise],
    student: Backend,
    teacher: Backend | None,
    sizes: Sequence[int],
    tick: Callable[[], None],
) -> Findings:
    """With no teacher, the truth stands in for one, and has full reward at every size."""
    rewards: list[dict[int, float]] = [{} for _ in samples]
    passes: list[dict[int, float]] = [{} for _ in samples]
    for size in sizes:
        for index, answer in enumerate(await _decode(student, samples, _always(size))):
            rewards[index][size], passes[index][size] = samples[index].reward(answer), answer.passes
        tick()

    hard = [index for index, by_size in enumerate(rewards) if min(by_size.values()) < 1]
    taught = {index: dict.fromkeys(sizes, 1.0) for index in hard}
    for size in sizes if teacher else ():
        assert teacher
        asked = [samples[index].for_model(large=teacher.large) for index in hard]
        answers = await _decode(teacher, asked, _always(size))
        for index, sample, answer in zip(hard, asked, answers, strict=True):
            taught[index][size] = sample.reward(answer)
    leads = ((samples[i].id, choosing.most_improvable(taught[i], rewards[i])) for i in hard)
    improvable = {sample: size for sample, size in leads if size}

    def mean_reward(indices: Sequence[int]) -> dict[int, float]:
        return {size: statistics.fmean(rewards[i][size] for i in indices) for size in sizes}

    def timed(indices: Sequence[int]) -> list[Exercise]:
        return [samples[index] for index in indices]

    fixed = {size: _always(size) for size in sizes}
    by_kind, everything = defaultdict(list), range(len(samples))
    for index, sample in enumerate(samples):
        by_kind[kind_of(sample.question.context)].append(index)
    seconds = await _seconds(student, timed(everything[: 4 * _AT_ONCE]), fixed)
    default, kinds = choosing.fastest_at_equal_fidelity(mean_reward(everything), seconds), {}
    for kind, indices in sorted(by_kind.items()):
        if len(indices) >= _LEAST_OF_A_KIND:
            cost = await _seconds(student, timed(indices[:_TIMED_OF_A_KIND]), fixed)
            kinds[kind] = choosing.fastest_at_equal_fidelity(mean_reward(indices), cost)
    tick()
    chosen = WorldSizes(
        model=student.name,
        default=default,
        kinds={kind: size for kind, size in kinds.items() if size != default},
        most_improvable=statistics.mode(improvable.values()) if improvable else None,
        samples=dict(sorted(improvable.items())),
    )
    fastest = list(map(choosing.fastest_at_equal_fidelity, rewards, passes))
    return Findings(chosen, mean_reward(everything), seconds, fastest)


async def compare(
    samples: Sequence[Exercise], backend: Backend, sizes: WorldSizes, single: int
) -> dict[str, Outcome]:
    sizings: dict[str, Sizing] = {
        "profile": lambda sample: sizes.for_serving(sample.question.context),
        "best_single": _always(single),
        "built_in": _always(None),
    }
    seconds, outcomes = await _seconds(backend, samples, sizings), {}
    for name, sizing in sizings.items():
        rewards = map(Exercise.reward, samples, await _decode(backend, samples, sizing))
        outcomes[name] = Outcome(statistics.fmean(rewards), 1 / seconds[name])
    return outcomes


def _always(size: int | None) -> Sizing:
    return lambda _: size


async def _decode(backend: Backend, samples: Sequence[Exercise], sizing: Sizing) -> list[Answer]:
    async def answer(sample: Exercise) -> Answer:
        try:
            return await backend.fill(replace(sample.question, block_size=sizing(sample)))
        except DoesNotFitError:
            return Answer("", 0, 0.0, cut_off=True)

    batches = (samples[first : first + _AT_ONCE] for first in range(0, len(samples), _AT_ONCE))
    return [found for batch in batches for found in await asyncio.gather(*map(answer, batch))]


async def _seconds(
    backend: Backend, samples: Sequence[Exercise], sizings: Mapping[Key, Sizing]
) -> dict[Key, float]:
    """For a sample. They take turns batch by batch, so a drifting machine treats them alike."""
    totals = dict.fromkeys(sizings, 0.0)
    for first in range(0, len(samples), _AT_ONCE):
        rounds = defaultdict(list)
        for name, sizing in [*sizings.items()] * _TIMING_ROUNDS:
            started = time.perf_counter()
            await _decode(backend, samples[first : first + _AT_ONCE], sizing)
            rounds[name].append(time.perf_counter() - started)
        for name, times in rounds.items():
            totals[name] += min(times) / len(samples)
    return totals
