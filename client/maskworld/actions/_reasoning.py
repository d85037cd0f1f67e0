"""Separates a policy's answer from its reasoning and from its chat template's tokens."""

import re

from maskworld.actions._labels import OBSERVATION_LINE

_TAG = r"(?:\w{1,8}:)?(?:think|thinking|thought|reasoning)"
_OPENS = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
_CLOSES = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>"
_BAR = r"[|\N{FULLWIDTH VERTICAL LINE}]"
_NEXT_HARMONY_CALL = r"\s?<\|start\|>assistant(?:<\|channel\|>commentary)? to="
_ENDS = (
    rf"<{_BAR}(?:(?:im_|role_)?end|end[_▁]?of[\w▁]{{1,20}}|eo[mst](?:_id)?|return|call|user"
    rf"|observation|pad){_BAR}>(?!{_NEXT_HARMONY_CALL})"
    r"|</s>|<(?:seed:)?eos>|<pad>|<end_of_turn>|<turn\|>|\[EOS\]|\[\|endofturn\|\]"
    r"|assistant(?:analysis|final|commentary(?! to=))"
)
_START = r"(?=[<\[◁][^<\[]|assistant)"  # This saves trying each alternative at each place.
_MARKER = re.compile(
    f"{_START}(?:(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|(?P<ends>{_ENDS}))", re.I
)
_THINK_TAG = re.compile(f"{_START}(?:{_OPENS}|(?P<closes>{_CLOSES}))", re.I)
_LAST_OPENS = re.compile(rf"(?:{_OPENS})\s*\Z", re.I)
_TURN_START = re.compile(
    r"(?:\s|<s>|<bos>|<\|begin_of_text\|>|<\|assistant\|>|<\|im_start\|>assistant"
    r"|<start_of_turn>model|<\|start_header_id\|>assistant<\|end_header_id\|>)*"
)

# Harmony is gpt-oss's format. Without its special tokens, it has such words as `assistantfinal`.
_HARMONY = re.compile(r"<\|channel\|>|assistant(?:analysis|commentary|final)|\Aanalysis[A-Z]")
_HARMONY_ANSWER = re.compile(
    r"(?:<\|channel\|>|assistant|\A)(?:analysis|commentary)? ?(?=to=(?!assistant))"
    r"|(?:<\|channel\|>|assistant)final(?:[^{\n]{0,40}?<\|message\|>)?"
)

# A quoted string counts only between the punctuation of a call, as prose has stray quotes.
_VALUE = re.compile(
    r"""(?=[:,=(\[{<"'`])(?:"""
    r"""([:,=(\[{]\s*)("[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*')(?=\s*[:,)\]}])"""
    r"|<parameter=[^<]*(?:<(?!/?parameter[=>])[^<]*)*</parameter>"
    r"""|["'`]<[^\s<>]{1,30}>["'`]"""
    r"|<(?<=.<)s>[^<]*</s>)"
)


class StoredAction(str):
    """Marks an action from store format 1 or 2, which must be read as it was when it ran.

    Those formats ran an action that was quoted in untagged or in nested reasoning.
    """

    __slots__ = ()


def has_markers(text: str) -> bool:
    """Return whether the text has a reasoning tag, an end token or a Harmony channel."""
    return bool(_MARKER.search(text) or _HARMONY.search(text))


def has_reasoning_tag(text: str) -> bool:
    return _THINK_TAG.search(text) is not None


def ends_in_reasoning(text: str) -> bool:
    """Return whether the text opens a block of reasoning that it never closes."""
    return _start_of_unfinished_reasoning(mask_values(text)) < len(text)


def opens_reasoning(prompt: str) -> bool:
    """Return whether the prompt ends with an opening tag, so that the reply starts as reasoning."""
    return _LAST_OPENS.search(prompt) is not None


def mask_values(text: str) -> str:
    """Blank the arguments, since a marker in one is just text. The length stays the same."""

    def blanked(value: re.Match[str]) -> str:
        if string := value[2]:
            return f'{value[1]}"{"_" * (len(string) - 2)}"'
        return "_" * len(value[0])

    return _VALUE.sub(blanked, text)


def final_answer(action: str) -> str:
    """Return what the policy wrote outside its reasoning, up to the end of its turn."""
    turn_start = _TURN_START.match(action)
    assert turn_start is not None
    text = action[turn_start.end() :]
    if not has_markers(text):
        return text.rstrip()
    masked, start = mask_values(text), 0
    if not isinstance(action, StoredAction):
        end = _start_of_unfinished_reasoning(masked)
        text, masked = text[:end], masked[:end]
    if _HARMONY.search(masked):
        message = _HARMONY_ANSWER.search(masked)
        start = message.end() if message else len(text)
    elif (first := _THINK_TAG.search(masked)) and first["closes"]:
        start = first.end()  # The chat template supplied the opening tag.
    return _outside_reasoning(text[start:], masked[start:]).strip()


def _start_of_unfinished_reasoning(masked: str) -> int:
    """Return where a block opens that never closes, or else the text's length.

    Reasoning often quotes the answer's format, so `<think>` may hold a `<reasoning>` block.
    """
    open_tags: dict[str, int] = {}
    for tag in _THINK_TAG.finditer(masked):
        name = re.sub(r"\W|begin|end", "", tag[0].lower())
        if not tag["closes"]:
            open_tags.setdefault(name, tag.start())
        elif name in open_tags:
            while open_tags.popitem()[0] != name:
                pass
        elif open_tags:  # Models also close `<think>` with `</thinking>`.
            open_tags.popitem()
    return min(open_tags.values(), default=len(masked))


def _outside_reasoning(text: str, masked: str) -> str:
    """Join the parts of the text that lie outside reasoning tags, up to the end of the turn."""
    kept: list[str] = []
    start, is_thinking, has_observed = 0, False, False
    for marker in _MARKER.finditer(masked):
        if is_thinking:
            is_thinking = not marker["closes"]
        else:
            if (piece := text[start : marker.start()]).strip():
                kept.append(piece)
                has_observed |= bool(OBSERVATION_LINE.search(masked, start, marker.start()))
            if marker["ends"] and kept:
                return "\n".join(kept)
            if marker["closes"] and not has_observed:  # The reasoning went on after its first end.
                kept.clear()
            is_thinking = bool(marker["opens"])
        start = marker.end()
    # An unfinished thought is no action, whatever it mentions.
    return "\n".join(kept if is_thinking else [*kept, text[start:]])
