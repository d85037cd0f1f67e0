"""Renders a chat with a checkpoint's own template, and finds the token that ends a reply."""

import re
from collections.abc import Sequence
from typing import Any

import jinja2

from maskworld_server.backends.backend import Message


class ChatTemplate:
    """This renders chats so that a message's text can never become a special token."""

    def __init__(self, tokenizer: Any, *, disables_thinking: bool = True) -> None:
        self.tokenizer = tokenizer
        self._options = {"enable_thinking": False} if disables_thinking else {}
        added = (token.content for token in tokenizer.added_tokens_decoder.values())
        self._added_token = re.compile(
            "|".join(re.escape(t) for t in added if t.strip()[1:]) or "(?!)"
        )

    def render(self, chat: list[Message]) -> str:
        # A zero-width space breaks up any of this tokenizer's added tokens in the messages.
        turns = [
            (m["role"], self._added_token.sub(lambda t: f"{t[0][0]}\u200b{t[0][1:]}", m["content"]))
            for m in chat
        ]
        try:
            return self._apply(turns)
        except jinja2.TemplateError:  # Some templates have no system role.
            return self._apply([("user", "\n\n".join(text for _, text in turns))])

    def end_of_turn(self) -> int | None:
        """Return the special token that the template puts right after a reply, if there is one.

        It often differs from the tokenizer's `eos_token`, which ends a document.
        """
        text = self._apply([("user", "Question"), ("assistant", "Answer")], prompting=False)
        found = self._added_token.match(text.rpartition("Answer")[2].lstrip())
        return int(self.tokenizer.convert_tokens_to_ids(found[0])) if found else None

    def _apply(self, turns: Sequence[tuple[str, str]], *, prompting: bool = True) -> str:
        chat = [{"role": role, "content": content} for role, content in turns]
        options = {"tokenize": False, "add_generation_prompt": prompting, **self._options}
        return str(self.tokenizer.apply_chat_template(chat, **options))
