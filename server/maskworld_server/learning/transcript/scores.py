"""The baselines of a transcript world, and its scores for invented contents and predicted wins."""

import asyncio
import itertools
import random
from collections.abc import Sequence

from maskworld.wire import Steering
from maskworld_envs.learned.transcript.tokenizer import Ending
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_server.episodes.grounding import NoAnswerError, StepConfig, conditions_for, run_step
from maskworld_server.learning.evaluation.baselines import Baselines, CommonestReply
from maskworld_server.learning.evaluation.evaluator import Case, Evaluator, Sample
from maskworld_server.learning.evaluation.measures import Scores, interval, mean
from maskworld_server.learning.transcript.invariants import Invariants, Verdict
from maskworld_server.learning.transcript.neighbours import TranscriptNeighbours

MAX_EPISODES = 40
STEPS = 25


def baselines_of(world: TranscriptWorld) -> Baselines:
    traces = world.episodes["train"]
    invariants = Invariants(world.tokenizer, traces)

    async def extra_scores(player: Evaluator, samples: Sequence[Sample]) -> Scores:
        played = await _free_play(player, [sample.case for sample in samples], invariants)
        return _by_sight(world, samples) | _wins(samples) | played

    commonest = CommonestReply(traces, as_answer=lambda reply, _accepted: reply)
    neighbours = TranscriptNeighbours(world.tokenizer, traces)
    return Baselines(world, [commonest, neighbours], extra_scores)


def _by_sight(world: TranscriptWorld, samples: Sequence[Sample]) -> Scores:
    """Score first sights, which can only be guessed, apart from the determined steps."""
    traces = {sample.case.trace.id: sample.case.trace for sample in samples}
    sights = {name: world.first_sights(trace) for name, trace in traces.items()}
    first = [s for s in samples if sights[s.case.trace.id][s.case.index]]
    determined = [s for s in samples if not sights[s.case.trace.id][s.case.index]]
    low, high = interval(determined) if determined else (None, None)
    return {
        "determined_steps": len(determined),
        "determined_exact_match": mean(sample.exact for sample in determined),
        "determined_exact_match_low": low,
        "determined_exact_match_high": high,
        "first_sight_exact_match": mean(sample.exact for sample in first),
    }


def _wins(samples: Sequence[Sample]) -> Scores:
    """Return the precision and recall of the predicted wins, against the logged ones."""
    wins = [(s.state.ending.is_win, Ending.of(s.case.transition).is_win) for s in samples]
    return {
        "win_precision": mean(logged for predicted, logged in wins if predicted),
        "win_recall": mean(predicted for predicted, logged in wins if logged),
    }


async def _free_play(evaluator: Evaluator, cases: Sequence[Case], invariants: Invariants) -> Scores:
    """Run a policy against the model from each logged opening, and check the invariants."""
    world, backend = evaluator.world, evaluator.backend

    async def play(seed: int, first: Case) -> list[Verdict]:
        rng, state, verdicts = random.Random(seed), first.state, []
        playthrough, seeds = invariants.start(first.trace), itertools.count(seed * STEPS)
        config = StepConfig("free", seeds, None, evaluator.block_size)
        for step in range(1, STEPS + 1):
            if (action := invariants.choose(playthrough, rng)) is None:
                break
            conditions = conditions_for(
                "free", seed, step, Steering(), strict=False, large=backend.large
            )
            turn = world.prepare(state, action, conditions)
            try:
                outcome = (await run_step(world, backend, world.briefing(state), turn, config))[0]
            except NoAnswerError:
                break
            state, reply = outcome.state, outcome.observation
            verdicts.append(invariants.step(playthrough, action, reply, accepted=outcome.valid))
        return verdicts

    openings = [case for case in cases if case.index == 0][:MAX_EPISODES]
    episodes = await asyncio.gather(*itertools.starmap(play, enumerate(openings)))
    verdicts = list(itertools.chain.from_iterable(episodes))
    checks = [verdict.consistent for verdict in verdicts if verdict.consistent is not None]
    return {
        "free_play_checks": len(checks),
        "free_play_consistency": mean(checks),
        "free_play_false_success_rate": mean(
            v.false_success for v in verdicts if v.false_success is not None
        ),
    }
