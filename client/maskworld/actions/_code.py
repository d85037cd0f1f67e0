"""Finds the Python code in what a policy wrote."""

import re
import textwrap

from maskworld.actions._cut_off import is_amid_prose, may_be_cut_off
from maskworld.actions._reasoning import final_answer

_FENCE = re.compile(r"(?:^[ \t]{0,16}```|```(?=py))(?:python3?|py)?[ \t]{0,16}\r?\n", re.M | re.I)
_FENCE_END = re.compile(r"^[ \t]{0,16}```|```[ \t]{0,16}\r?$|\Z", re.M)
_TAG = re.compile(r"^[ \t]{0,16}<code>", re.M)
_TAG_END = re.compile(r"</code>|\Z")


def code_in(action: str) -> str:
    """Return the first block in a fence or in `<code>` tags, or else all that is not reasoning.

    Later blocks are ignored, since they depend on output that the policy imagined. The closing
    fence may be missing, because a stop sequence can remove it.
    """
    text = final_answer(type(action)(textwrap.dedent(action)))  # A `StoredAction` stays one.
    for opening, closing in ((_FENCE, _FENCE_END), (_TAG, _TAG_END)):
        if start := opening.search(text):
            end = closing.search(text, start.end())
            assert end is not None
            if may_be_cut_off(action) and is_amid_prose(text, start.start(), end.end()):
                return ""
            return textwrap.dedent(text[start.end() : end.start()]).strip()
    return text.strip()
