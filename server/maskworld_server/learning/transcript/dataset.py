"""The labelled steps of a transcript world, and which of them can only be guessed."""

from collections.abc import Iterable, Iterator

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.transcript.first_sights import flag_first_sights
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_envs.learned.transcript.world import TranscriptState, TranscriptTurn, TranscriptWorld
from maskworld_envs.traces.trace import LabeledTransition, Trace
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.datasets import LoggedDataset, TurnSampler


class TranscriptDataset(LoggedDataset[TranscriptWorld]):
    def breaks_rule(self, turn: TranscriptTurn) -> bool:
        return turn.violation is not None

    def turn_sampler(self, *, informative_only: bool = False) -> TurnSampler:
        raise InvalidRequestError(
            f"`{self.world.name}` is of method `transcript`, so no small model can learn it"
        )


DATASET = TranscriptDataset


def first_sights(episode: TokenEpisode, tokenizer: Tokenizer) -> list[bool]:
    """Flag each step whose reply could only have been guessed."""
    steps = ((step.action, step.reply) for step in episode.steps)
    return flag_first_sights(tokenizer, episode.opening, steps)


def determined_cases(
    world: TranscriptWorld, traces: Iterable[Trace]
) -> Iterator[LabeledTransition[TranscriptState, None]]:
    """Yield the logged steps that are not first sights, in order."""
    for trace in traces:
        sights = world.first_sights(trace)
        yield from (case for case in world.follow(trace) if not sights[case.index])
