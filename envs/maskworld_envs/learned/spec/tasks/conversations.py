"""Takes from logged chats the part that the simulated user plays."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import Any

from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.tools import language
from maskworld_envs.tools.answers.comparing import mentions
from maskworld_envs.tools.conversation import CONTROL_MARKER, Conversation, UserTurn
from maskworld_envs.traces.trace import Trace

_MIN_CLOSING_USES = 2
_MIN_CLOSING_SHARE = 0.9


def closing_tools(episodes: Sequence[ToolEpisode]) -> set[str]:
    """Return the tools after which chats end without a word."""
    uses = Counter(call.tool for e in episodes for call in e.calls if call.error is None)
    endings = Counter(e.calls[-1].tool for e in episodes if e.calls and _ends_with_a_call(e.trace))
    has_answers = any(
        episode.calls and not _ends_with_a_call(episode.trace) for episode in episodes
    )
    return {
        tool
        for tool, count in endings.items()
        if count >= max(_MIN_CLOSING_USES, _MIN_CLOSING_SHARE * uses[tool])
        and (has_answers or count >= _MIN_CLOSING_SHARE * len(episodes))
    }


def split_turns(episode: ToolEpisode, writers: Set[str]) -> tuple[str, list[UserTurn]]:
    """Return the user's first message, and the later ones."""
    write_steps = [c.step for c in episode.calls if c.tool in writers and c.error is None]
    opening: list[str] = []
    turns: list[UserTurn] = []
    prompt, messages = "", episode.trace.dialogue
    if len(messages) > 1 and messages[-1].role == "user" and not _ends_with_a_call(episode.trace):
        messages = messages[:-1]  # A farewell, or a request that no agent saw.
    for message in messages:
        text = CONTROL_MARKER.sub("", message.text).strip()
        if message.role != "user":
            prompt = text if opening else ""
        elif not opening or not (prompt or turns or message.step):
            opening.append(text)
        elif text:
            writes = sum(step < message.step for step in write_steps)
            turns.append(UserTurn(text=text, prompt=prompt, writes=writes))
    return "\n\n".join(opening) or episode.trace.instruction, turns


def user_messages(episode: ToolEpisode) -> list[str]:
    trace = episode.trace
    return [m.text for m in trace.dialogue if m.role == "user"] or [trace.instruction]


def user_words(episode: ToolEpisode) -> str:
    """Return all that the user said or knows."""
    return "\n".join([episode.trace.instruction, episode.trace.brief, *user_messages(episode)])


def without_answer(conversation: Conversation, answer: Any) -> Conversation:
    """Remove the sentences in which a logged user repeats the answer back."""
    if answer is None:
        return conversation
    values = answer if isinstance(answer, list) else [answer]

    def gives_it_away(text: str) -> bool:
        return any(mentions(text, value) for value in values)

    def censored(text: str) -> str:
        if not gives_it_away(text):
            return text
        return " ".join(part for part in language.sentences(text) if not gives_it_away(part))

    turns = [turn.model_copy(update={"text": censored(turn.text)}) for turn in conversation.turns]
    update = {"turns": [turn for turn in turns if turn.text], "brief": censored(conversation.brief)}
    return conversation.model_copy(update=update)


def _ends_with_a_call(trace: Trace) -> bool:
    return all(message.step < len(trace.steps) for message in trace.dialogue)
