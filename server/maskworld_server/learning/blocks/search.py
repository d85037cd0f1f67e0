"""Decodes a world's samples at each block size."""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from maskworld_server.backends.backend import Backend, DoesNotFitError, FillResult
from maskworld_server.backends.block_profile import WorldSizes, kind_of
from maskworld_server.learning.blocks import choice as block_choice
from maskworld_server.learning.rl.prompts import RLPrompt

_BATCH_SIZE = 64
_MIN_SAMPLES_PER_KIND = 24
_MAX_COST_RATIO = 0.9
"""A kind's own size must cut its time to this share. A smaller saving may be timing noise."""
_TIMING_ROUNDS = 3

Sizing = Callable[[RLPrompt], int | None]
ByOption = dict[int | None, float]
Key = TypeVar("Key")


class Outcome(NamedTuple):
    reward: float
    steps_per_second: float


@dataclass(frozen=True)
class Findings:
    """These are the sizes chosen for one world, and the measurements behind them."""

    sizes: WorldSizes
    reward: ByOption
    seconds: ByOption
    """This is the mean time per sample at each size."""
    fastest: list[int]
    """For each sample, this size reached its best reward in the fewest passes."""


async def search(
    samples: Sequence[RLPrompt],
    student: Backend,
    teacher: Backend | None,
    sizes: Sequence[int],
    tick: Callable[[], None],
) -> Findings:
    """Decode the samples at each size, and choose the sizes for serving and for training.

    For serving, the model's built-in choice of size competes too, under the key None.
    """
    options = {size: _always(size) for size in (None, *sizes)}
    rewards: dict[int | None, list[float]] = {}
    passes: dict[int | None, list[int]] = {}
    for size, sizing in options.items():
        answers = await _decode(student, samples, sizing)
        rewards[size] = list(map(RLPrompt.reward, samples, answers))
        passes[size] = [answer.passes for answer in answers]
        tick()

    async def measured(indices: Sequence[int], timed: int) -> tuple[ByOption, ByOption]:
        reward = {size: statistics.fmean(rewards[size][i] for i in indices) for size in options}
        return reward, await _seconds(student, [samples[i] for i in indices[:timed]], options)

    by_kind, kinds, everything = defaultdict(list), {}, range(len(samples))
    for index, sample in enumerate(samples):
        by_kind[kind_of(sample.request.context)].append(index)
    reward, seconds = await measured(everything, 4 * _BATCH_SIZE)
    default = block_choice.fastest_at_equal_fidelity(reward, seconds)
    for kind, indices in sorted(by_kind.items()):
        if len(indices) >= _MIN_SAMPLES_PER_KIND:
            its_reward, cost = await measured(indices, _BATCH_SIZE)
            cost[default] *= _MAX_COST_RATIO
            kinds[kind] = block_choice.fastest_at_equal_fidelity(its_reward, cost)

    by_sample = [{size: rewards[size][i] for size in sizes} for i in everything]
    improvable = await _improvable(samples, by_sample, teacher, sizes)
    chosen = WorldSizes(
        model=student.name,
        default=default,
        kinds={kind: size for kind, size in kinds.items() if size != default},
        most_improvable=statistics.mode(improvable.values()) if improvable else None,
        samples=dict(sorted(improvable.items())),
    )
    costs = ({size: passes[size][i] for size in sizes} for i in everything)
    return Findings(
        chosen, reward, seconds, list(map(block_choice.fastest_at_equal_fidelity, by_sample, costs))
    )


async def _improvable(
    samples: Sequence[RLPrompt],
    rewards: Sequence[block_choice.BySize],
    teacher: Backend | None,
    sizes: Sequence[int],
) -> dict[str, int]:
    """Map each hard sample's id to its most improvable size.

    With no teacher, the ground truth stands in for one, and has full reward at every size.
    """
    hard = [(s, own) for s, own in zip(samples, rewards, strict=True) if min(own.values()) < 1]
    taught = [dict.fromkeys(sizes, 1.0) for _ in hard]
    if teacher:
        asked = [sample.for_model(large=teacher.large) for sample, _ in hard]
        for size in sizes:
            answers = await _decode(teacher, asked, _always(size))
            for theirs, sample, answer in zip(taught, asked, answers, strict=True):
                theirs[size] = sample.reward(answer)
    best = map(block_choice.most_improvable, taught, (own for _, own in hard))
    return {sample.id: size for (sample, _), size in zip(hard, best, strict=True) if size}


async def compare(
    samples: Sequence[RLPrompt], backend: Backend, sizes: WorldSizes, single: int
) -> dict[str, Outcome]:
    """Measure reward and speed with the profile, the best single size and the built-in choice."""
    sizings: dict[str, Sizing] = {
        "profile": lambda sample: sizes.for_serving(sample.request.context),
        "best_single": _always(single),
        "built_in": _always(None),
    }
    seconds, outcomes = await _seconds(backend, samples, sizings), {}
    for name, sizing in sizings.items():
        rewards = map(RLPrompt.reward, samples, await _decode(backend, samples, sizing))
        outcomes[name] = Outcome(statistics.fmean(rewards), 1 / seconds[name])
    return outcomes


def _always(size: int | None) -> Sizing:
    return lambda _: size


async def _decode(
    backend: Backend, samples: Sequence[RLPrompt], sizing: Sizing
) -> list[FillResult]:
    async def answer(sample: RLPrompt) -> FillResult:
        try:
            return await backend.fill(replace(sample.request, block_size=sizing(sample)))
        except DoesNotFitError:
            return FillResult("", 0, 0.0, cut_off=True)

    batches = (
        samples[first : first + _BATCH_SIZE] for first in range(0, len(samples), _BATCH_SIZE)
    )
    return [found for batch in batches for found in await asyncio.gather(*map(answer, batch))]


async def _seconds(
    backend: Backend, samples: Sequence[RLPrompt], sizings: Mapping[Key, Sizing]
) -> dict[Key, float]:
    """Return each sizing's mean seconds per sample, from the fastest of several rounds.

    The sizings alternate on every batch, so that a change in the machine's load affects all alike.
    """
    totals = dict.fromkeys(sizings, 0.0)
    for first in range(0, len(samples), _BATCH_SIZE):
        rounds = defaultdict(list)
        for name, sizing in [*sizings.items()] * _TIMING_ROUNDS:
            started = time.perf_counter()
            await _decode(backend, samples[first : first + _BATCH_SIZE], sizing)
            rounds[name].append(time.perf_counter() - started)
        for name, times in rounds.items():
            totals[name] += min(times) / len(samples)
    return totals
