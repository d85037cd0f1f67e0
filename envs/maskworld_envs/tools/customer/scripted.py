"""The default simulated user: retrieval over the task's logged turns, with no model.

It sees the dialogue and how many calls have changed records, but never the goal or the solution.
So neither its words nor the moment at which it leaves tell the policy whether it is done. It never
reads the task's brief, which holds stage directions and what the user is to withhold.
"""

from dataclasses import replace
from typing import NamedTuple

from maskworld_envs.tools import language
from maskworld_envs.tools.conversation import Dialogue

_STALLS_BEFORE_MOVING_ON = 2
_MIN_SIMILARITY = 0.12
_MIN_SIMILARITY_TO_REPEAT = 0.3
_OUT_OF_ORDER_WEIGHT = 0.6

GOODBYE = "Thank you. That is all."
"""The user leaves with these words, and never says them otherwise."""
_GO_ON = "Thank you. Please finish what I asked for, if anything is left."
_NOT_DONE = "Please go on, and complete the task when you are done."
_NOTHING_ELSE = "No, I need nothing else."
_CONSENT = "Yes, if that is what I asked for. Please do nothing else."
_NOTHING_TO_ADD = "I have nothing to add to what I said. Please go by that."


class UserReply(NamedTuple):
    text: str
    is_logged: bool
    """Whether the text is from the task's logged turns, and is no stock phrase."""
    after: Dialogue


def reply_to(dialogue: Dialogue, message: str) -> UserReply:
    """Answer the agent's question, or else make the next logged request, or else wait or leave.

    The user leaves only after a write, at a message that asks nothing.
    """
    dialogue = replace(dialogue, agent_messages=(*dialogue.agent_messages, message))
    requests, question = _open_requests(dialogue), language.question_in(message)
    if question and (not requests or dialogue.stalls < _STALLS_BEFORE_MOVING_ON):
        if (index := _best_turn(dialogue, question)) is not None:
            return _say_turn(dialogue, index)
        if language.asks_to_confirm(question):
            return _stall(dialogue, _CONSENT, is_logged=False)
        if not requests:
            return _stall(dialogue, _NOTHING_TO_ADD, is_logged=False)
    if requests:
        return _say_turn(dialogue, requests[0])
    if not dialogue.writes:
        return _stall(dialogue, _NOT_DONE, is_logged=False)
    if language.has_question_mark(message):
        return _stall(dialogue, _NOTHING_ELSE, is_logged=False)
    if dialogue.conversation.turns and not dialogue.stalls and not language.is_farewell(message):
        return _stall(dialogue, _GO_ON, is_logged=False)
    return UserReply(GOODBYE, False, dialogue)


def may_be_the_last(dialogue: Dialogue, message: str) -> bool:
    """Whether the message asks nothing, and the user has no request left to bring up."""
    return not language.question_in(message) and not _open_requests(dialogue)


def _open_requests(dialogue: Dialogue) -> list[int]:
    """Return the turns that the user would still say unasked.

    A turn is out of date once the agent has made more writes than it had at that turn in the log.
    """
    return [
        index
        for index, turn in enumerate(dialogue.conversation.turns)
        if index not in dialogue.used_turns
        and turn.writes >= dialogue.writes
        and not language.is_acknowledgement(turn.text)
    ]


def _best_turn(dialogue: Dialogue, question: str) -> int | None:
    """Return the turn that answered the most similar question. One that is due now is preferred."""
    turns = dialogue.conversation.turns
    asked = [language.question_in(turn.prompt) for turn in turns]
    by_question = language.similarities(question, asked)
    by_answer = language.similarities(question, [turn.text for turn in turns])
    scores = {}
    for index, turn in enumerate(turns):
        score = max(by_question[index], by_answer[index])
        is_used = index in dialogue.used_turns
        if score >= (_MIN_SIMILARITY_TO_REPEAT if is_used else _MIN_SIMILARITY):
            is_due = not is_used and turn.writes == dialogue.writes
            scores[index] = score if is_due else score * _OUT_OF_ORDER_WEIGHT
    return max(scores, key=scores.__getitem__, default=None)


def _say_turn(dialogue: Dialogue, index: int) -> UserReply:
    text = dialogue.conversation.turns[index].text
    text = _NOTHING_ELSE if text == GOODBYE else text
    if index in dialogue.used_turns:
        return _stall(dialogue, text, is_logged=True)
    after = replace(dialogue, used_turns=dialogue.used_turns | {index}, stalls=0)
    return UserReply(text, True, after)


def _stall(dialogue: Dialogue, text: str, *, is_logged: bool) -> UserReply:
    """Return a reply that says nothing new, which uses up some of the user's patience."""
    return UserReply(text, is_logged, replace(dialogue, stalls=dialogue.stalls + 1))
