"""The labelled steps of a transcript world, and which of them can only be guessed."""

from collections.abc import Iterable, Iterator

from maskworld.errors import InvalidRequestError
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
    """Flag each "first sight": a step that shows a new name, or is of a kind that often does.

    The second test covers a first look that happens to find nothing. A first sight can only be
    guessed, while the episode so far determines the reply to every other step.
    """
    shown, taken, found = set(tokenizer.parse(episode.opening)[1]), [], []
    for action, reply in episode.steps:
        if not reply:
            found.append(False)
            continue
        shown.update(tokenizer.parse(action)[1])
        names, key = tokenizer.parse(reply)[1], (tokenizer.kind_of(action), action not in taken)
        found.append(key in tokenizer.vocabulary.revealing or not shown.issuperset(names))
        shown.update(names)
        taken.append(action)
    return found


def determined_cases(
    world: TranscriptWorld, traces: Iterable[Trace]
) -> Iterator[LabeledTransition[TranscriptState, None]]:
    """Yield the logged steps that are not first sights, in order."""
    for trace in traces:
        sights = first_sights(TokenEpisode.encode(world.tokenizer, trace), world.tokenizer)
        yield from (case for case in world.follow(trace) if not sights[case.index])
