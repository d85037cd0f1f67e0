"""Reads stored actions as they were first read. Do not change the parser of format 1.

An episode's state is rebuilt from its actions. The current parser reads some stored actions
differently, so version-1 steps are replayed with the parser that first read them, bugs included.
"""

import json
import re

from maskworld.actions import MalformedCallError, StoredAction, ToolCall, parse_call

_MAX_COMMAND_CHARS = 120
_CALL_KEYS = ("name", "function", "tool_calls")
_PUT = re.compile(
    r"(?:put|move|place) (\S+ [0-9]+) (?:in/on|on/in|in|on|into|onto|to) (\S+ [0-9]+)"
)


def as_stored(action: str, version: int) -> str:
    """Mark the action with its store format, so that `prepare` reads it as that format did."""
    if version == 1:
        return Version1Action(action)
    return StoredAction(action) if version == 2 else action


class Version1Action(StoredAction):
    """Marks an action that was stored in version 1. Pass it to `prepare` like any other."""

    __slots__ = ()

    def command(self) -> str:
        """Return the household command that version 1 parsed from this action."""
        text = self.lower()
        if "</think>" in text:
            before, _, after = text.rpartition("</think>")
            text = after if after.strip() else before.partition("<think>")[0]
        else:
            text = text.partition("<think>")[0]
        if "<action>" in text:
            text = text.rpartition("<action>")[2].partition("</action>")[0]
        if "action:" in text:
            text = text.rpartition("action:")[2].lstrip(" *\r\n").partition("\n")[0]
        text = " ".join(text.split()).strip(" >*`\"'.!").replace(" the ", " ")
        if len(text) <= _MAX_COMMAND_CHARS and (put := _PUT.fullmatch(text)):
            return f"move {put[1]} to {put[2]}"
        return text

    def call(self) -> ToolCall:
        """Return the tool call that version 1 parsed, or raise `MalformedCallError`."""
        text = self.strip()
        if not text.startswith(("{", "[")):
            before, closed, after = text.partition("</think>")
            if closed and ("<think>" in before or '"name"' not in before):
                text = after
            elif text.startswith("<think>"):
                text = ""
        if start := re.search(r"""(\[\s*)?\{\s*["']""", text):
            text = text[start.start() :]
        try:
            found, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            return parse_call(text, strict=True)  # It raises, with the cause.
        if re.search(r'\{\s*"(name|function|type)"', text[end:]):
            raise MalformedCallError("Send one tool call at a time.")
        is_unnamed = isinstance(found, dict) and found.keys().isdisjoint(_CALL_KEYS)
        return parse_call(StoredAction(text[:end]), strict=is_unnamed or isinstance(found, str))
