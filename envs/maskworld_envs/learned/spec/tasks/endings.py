"""Decides how a logged task must end: with an answer, with a refusal, or with neither."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.tasks import answers, conversations, cues
from maskworld_envs.learned.spec.tasks.solutions import DoubtError
from maskworld_envs.learned.spec.tasks.toolset import Toolset
from maskworld_envs.tools import language
from maskworld_envs.tools.customer.completion import winning_call
from maskworld_envs.tools.naming import label
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import ToolGoal

_MIN_SIMILARITY_OF_REQUESTS = 0.6
_MAX_REQUESTS = 500
_NO_ANSWER = "The logs leave in doubt what answer it needs."


class Ending(NamedTuple):
    """The parts of a goal that judge the call of `complete_task`."""

    answer: Any = None
    decline: bool = False
    hint: str = ""
    """This is added to the request if the winners told more than the answer."""


class Endings:
    """Reads each task's ending from its chats, and from what the other tasks' winners did."""

    def __init__(
        self, winners_by_task: Sequence[Sequence[ToolEpisode]], tools: Toolset, completion: str
    ) -> None:
        """`completion` is the name of the tool `complete_task`."""
        self._winners_by_task, self._tools, self._completion = winners_by_task, tools, completion

    def of(
        self, episodes: Sequence[ToolEpisode], winners: Sequence[ToolEpisode], *, changes: bool
    ) -> Ending:
        """Return the ending of a task that `changes` records or not. Raises `DoubtError`."""
        truth = next(filter(None, (episode.trace.ground_truth for episode in episodes)), None)
        if truth and truth.outputs:
            return Ending(truth.outputs if len(truth.outputs) > 1 else truth.outputs[0])
        if call := answers.last_call_of(winners, self._completion):
            ending = Ending(call.args.get("answer"), call.args.get("status") == "fail")
            if not changes and ending == Ending():
                raise DoubtError(_NO_ANSWER)
            return ending
        instruction = conversations.split_turns((winners or episodes)[0], set())[0]
        asks_to_be_told, closing = cues.asks_to_be_told(instruction), self._tools.closing
        if changes and (truth or not asks_to_be_told):
            return Ending()
        if not changes:
            wants_change = self._asks_for_a_change(episodes)
            if answers.is_refused(episodes, winners, closing, asks_for_a_change=wants_change):
                return Ending(decline=True)
            is_question = asks_to_be_told if wants_change else answers.may_be_a_question(winners)
            if self._tools.writers and not is_question:
                raise DoubtError(
                    "The logs leave in doubt whether it is to be answered or declined."
                )
        if (answer := answers.inferred_answer(instruction, winners, closing)) is None:
            raise DoubtError(_NO_ANSWER)
        names = " and the ".join(map(label, answer.chosen_fields))
        return Ending(answer.value, hint=names and f"Reply with just the {names}.")

    def actions_of(self, episode: ToolEpisode, goal: ToolGoal) -> list[str]:
        """Return the chat's calls, and the best call of `complete_task` that its prose allows.

        The best one is taken, so that a logged loser fails by what it did, and not by this reading.
        """
        if goal.answer is not None and not answers.has_told(episode, goal.answer):
            goal = ToolGoal()
        calls = [ToolCall(call.tool, call.args) for call in episode.calls]
        return [*map(str, calls), str(winning_call(self._completion, goal))]

    def _asks_for_a_change(self, episodes: Sequence[ToolEpisode]) -> bool:
        """Return whether an agent tried a write for this request, or won a similar one with one."""
        if any(map(self._tries_to_write, episodes)):
            return True
        scores = language.similarities(_request_of(episodes[0]), self._requests_for_changes)
        return max(scores, default=0) >= _MIN_SIMILARITY_OF_REQUESTS

    @cached_property
    def _requests_for_changes(self) -> list[str]:
        winners = (winner for winners in self._winners_by_task for winner in winners)
        requests = dict.fromkeys(map(_request_of, filter(self._tries_to_write, winners)))
        return list(requests)[:_MAX_REQUESTS]

    def _tries_to_write(self, episode: ToolEpisode) -> bool:
        writers = self._tools.writers - self._tools.closing
        return any(call.tool in writers for call in episode.calls)


def _request_of(episode: ToolEpisode) -> str:
    """Return the user's first message without its ids, which tell nothing of what they want."""
    words = conversations.user_messages(episode)[0].split()
    return " ".join(word for word in words if not language.identifiers_in(word))
