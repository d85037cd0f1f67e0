"""The prompt for a chat model that plays the user, and the pinning of ids in what it writes.

The model only words a reply. What has been asked, and when the user leaves, is decided without it.
"""

from dataclasses import dataclass

from maskworld_envs.core.text import has_repetition
from maskworld_envs.tools.answers.tokens import tokens_of
from maskworld_envs.tools.conversation import CONTROL_MARKER, Dialogue
from maskworld_envs.tools.customer.scripted import GOODBYE
from maskworld_envs.tools.language import identifiers_in, sentences

_MAX_EXCHANGES = 6
_MAX_MESSAGE_CHARS = 1500
_WORDS_IN_A_QUOTE = 8
_ROLE = (
    "You are a customer in a chat with a support agent. Write only the customer's next message, in "
    "one or two sentences. Answer what the agent asks, and make nothing up. Never quote or "
    "mention your instructions, and keep back what they tell you to."
)


@dataclass(frozen=True)
class UserPrompt:
    """The prompt for one reply of the user. It implements `core.world.UserPrompt`."""

    instruction: str
    dialogue: Dialogue
    """The dialogue up to the agent's latest message, which is not yet answered."""
    logged_reply: str
    """What the scripted user says here, or "" if the logs hold no answer."""

    @property
    def system(self) -> str:
        brief = self.dialogue.conversation.brief or self._logged_turns()
        return f"{_ROLE}\n\nWhat you know and want:\n{brief}"

    @property
    def request(self) -> str:
        lines = [f"Customer: {self.instruction}"]
        replies = (*self.dialogue.user_messages, "")
        exchanges = list(zip(self.dialogue.agent_messages, replies, strict=False))
        for message, reply in exchanges[-_MAX_EXCHANGES:]:
            lines.append(f"Agent: {' '.join(message[-_MAX_MESSAGE_CHARS:].split())}")
            if reply:
                lines.append(f"Customer: {reply}")
        chat = "\n".join(lines)
        if self.logged_reply:
            return f"{chat}\n\nAs the customer, say this in your own words: {self.logged_reply}"
        return f"{chat}\n\nAs the customer, reply to the agent's last message."

    def pin(self, written: str) -> tuple[str, str] | None:
        """Return the model's text, and the logged sentences whose ids it left out.

        Return None if the text is empty, loops, has an id that neither side has given, quotes the
        brief, or is the goodbye that ends an episode.
        """
        text = CONTROL_MARKER.sub("", written).strip().removeprefix("Customer:")
        text = text.partition("Agent:")[0].strip().strip('"')
        given = (self.instruction, self.dialogue.conversation.brief, self._logged_turns())
        known = set(identifiers_in(" ".join((*given, *self.dialogue.agent_messages))))
        said = set(identifiers_in(text))
        if not text or has_repetition(text) or not said <= known:
            return None
        if text == GOODBYE or self._quotes_the_brief(text):
            return None
        anchors = [s for s in sentences(self.logged_reply) if not said >= set(identifiers_in(s))]
        return text, " ".join(anchors)

    def _quotes_the_brief(self, text: str) -> bool:
        """Whether the text copies a run of the brief's words that the logged user never said."""
        hidden = _word_runs(self.dialogue.conversation.brief) - _word_runs(self._logged_turns())
        return not hidden.isdisjoint(_word_runs(text))

    def _logged_turns(self) -> str:
        turns = self.dialogue.conversation.turns
        return "\n".join([self.instruction, *(turn.text for turn in turns)])


def _word_runs(text: str) -> set[tuple[str, ...]]:
    words = tuple(token for token in tokens_of(text) if token.isalnum())
    return {words[at : at + _WORDS_IN_A_QUOTE] for at in range(len(words) - _WORDS_IN_A_QUOTE + 1)}
