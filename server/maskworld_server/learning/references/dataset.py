"""Labels the steps of a `references` world. A label is the whole answer, edits included."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs import BLANK, Conditions
from maskworld_envs.learned.references import answers, edits
from maskworld_envs.learned.references.labeling import Label, label_steps
from maskworld_envs.learned.references.turn import ReferencesState, ReferencesTurn
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.traces.trace import LabeledTransition, Trace
from maskworld_server.learning.datasets import LoggedDataset, TextExample, TurnSampler
from maskworld_server.learning.references.augmentation import augmenting_sampler


class ReferencesDataset(LoggedDataset[ReferencesWorld]):
    def answer_reward(self, example: LabeledTransition[Any, Label], outcome: Any) -> float:
        """Give half for the exact text, and a quarter each for the validity and the next state."""
        predicted, target = outcome.prediction, example.label.target
        same_text = predicted.observation.strip() == target.observation.strip()
        same_validity = (predicted.verdict == "refused") == (target.verdict == "refused")
        same_state = predicted.edits == target.edits or (
            edits.apply(example.state, predicted.edits).facts
            == edits.apply(example.state, target.edits).facts
        )
        return float(2 * same_text + same_validity + same_state) / 4

    def training_turns(self, traces: Sequence[Trace], *, large: bool) -> Iterator[ReferencesTurn]:
        """Yield a turn for each logged step, and a second if serving would add a cached reply."""
        for trace in traces:
            served_examples = label_steps(self.world.start(self.world.task_of(trace)), trace)
            for scored, served in zip(self.follow(trace), served_examples, strict=True):
                action, examples = scored.label.action, [scored]
                if scored.state.reply_to(action) != served.state.reply_to(action):
                    examples.append(served)
                yield from (self._labelled(example, large=large) for example in examples)

    def scored_turns(self, trace: Trace, *, large: bool) -> Iterator[ReferencesTurn]:
        """Yield a turn for each logged step, whose state knows none of the log's later replies."""
        return (self._labelled(example, large=large) for example in self.follow(trace))

    def _labelled(self, example: LabeledTransition[Any, Label], *, large: bool) -> ReferencesTurn:
        turn = self.world.turn_for(example.state, example.label.action, Conditions(large=large))
        return replace(turn, wording=(answers.write(example.label.target, turn.references),))

    def text_examples(self, traces: Sequence[Trace]) -> Iterator[TextExample]:
        for turn in self.training_turns(traces, large=True):
            assert turn.context
            yield TextExample(
                self.world.briefing(turn.before), turn.context, BLANK, turn.rules_text
            )

    def turn_sampler(self, *, informative_only: bool = False) -> TurnSampler:
        if not (turns := list(self.training_turns(self.world.episodes["train"], large=False))):
            raise InvalidRequestError(f"`{self.world.name}` has no logged steps to learn from")
        return augmenting_sampler(turns, informative_only=informative_only)

    def breaks_rule(self, turn: ReferencesTurn) -> bool:
        return turn.violation is not None

    def as_logged(self, state: ReferencesState) -> Mapping[str, Any]:
        return state.facts


DATASET = ReferencesDataset
