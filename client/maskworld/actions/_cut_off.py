"""Recognises an action that is only quoted, in reasoning that a token limit cut off.

Many chat templates write the opening `<think>` themselves, so such reasoning has no tag at all.
Its shape gives it away: prose, then an action, then more prose that stops in mid-sentence.
"""

import re

from maskworld.actions._labels import ACTION, OBSERVATION, starts_with_label
from maskworld.actions._reasoning import StoredAction, has_markers, mask_values

_CALL_START = re.compile(
    rf"""\{{\s*["']|<function=|\[TOOL_CALLS\]|{ACTION}|(?<![\w.])[\w.]++\(""", re.I
)
_CALL_ENDS = ("}", ")", "</function>", "</tool_call>")
_COMMAND = re.compile(rf"<action>[^<]*+(?:</action>)?|{ACTION}[\s*`]*+[^\n]*+", re.I)

_OPENS_AS_PROSE = re.compile(r"\s*+[^`<\[{]")
_STOPS_IN_MID_SENTENCE = re.compile(r"(?:[\w,;:(\-\N{EM DASH}…]|\.\.\.)\Z")
# A prompt may ask for a last line such as `PAUSE` or `Confidence: high`.
_SIGN_OFF = re.compile(r"\n(?:[A-Z_]{2,20}|Observation|[A-Z]\w{1,20}: [^\n]{1,200})\Z")
_ENDING_CHARS = 256


def quotes_call(action: str) -> bool:
    """Return whether the tool call in `action` is quoted in untagged, unfinished reasoning."""
    if not may_be_cut_off(action):
        return False
    masked = mask_values(action)
    if (start := _CALL_START.search(masked)) is None:
        return False
    ends = [at + len(end) for end in _CALL_ENDS if (at := masked.rfind(end, start.end())) >= 0]
    if not ends or _COMMAND.search(masked, max(ends)):  # ReAct's call may have no brackets.
        return False
    return is_amid_prose(masked, start.start(), max(ends))


def quotes_command(action: str) -> bool:
    """Return whether the labelled command in `action` is quoted in unfinished reasoning."""
    commands = list(_COMMAND.finditer(action)) if may_be_cut_off(action) else []
    return bool(commands) and is_amid_prose(action, commands[0].start(), commands[-1].end())


def may_be_cut_off(action: str) -> bool:
    """Return whether the text is prose that stops in mid-sentence, and has no reasoning tags."""
    ending = action.rstrip()[-_ENDING_CHARS:]
    return (
        not isinstance(action, StoredAction)
        and _OPENS_AS_PROSE.match(action) is not None
        and _STOPS_IN_MID_SENTENCE.search(ending) is not None
        and _SIGN_OFF.search(ending) is None
        and not has_markers(action)
    )


def is_amid_prose(text: str, start: int, end: int) -> bool:
    """Return whether prose lies on both sides of the action at `text[start:end]`.

    An imagined next turn does not count as prose, since it shows that the policy meant its action.
    """
    before, after = text[:start].strip(), text[end:].lstrip(" \t\r\n`]")
    imagines_a_turn = starts_with_label(after) or OBSERVATION.search(text, start)
    return bool(before and after) and not imagines_a_turn
