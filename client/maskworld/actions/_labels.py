"""Recognises ReAct's labels, such as `Action:` and `Observation 2:`, and the equivalent tags."""

import re


def label(words: str) -> str:
    """Return the pattern of a label, which may be numbered or in bold."""
    return rf"\b(?:{words})(?: ?\d{{1,4}})?\*{{0,2}} ?:"


LINE_START = r"^[ \t>#*-]{0,12}(?![ \t>#*-])"
ACTION = label("action|act")
_OBSERVATION = label("observation|obs")
_REPLY_TAGS = r"<(?:tool_response|tool_result|observation)>|\[TOOL_RESULTS\]"
OBSERVATION_LINE = re.compile(f"{LINE_START}{_OBSERVATION}|{_REPLY_TAGS}", re.I | re.M)
OBSERVATION = re.compile(f"{_OBSERVATION}|{_REPLY_TAGS}", re.I)

_ANY_LABEL = label("thought|think|action|act|observation|obs")
_LABELLED_LINE = re.compile(f"{LINE_START}(?:{_ANY_LABEL}|<action>)|{_REPLY_TAGS}", re.I | re.M)
_ACTION_ANYWHERE = re.compile(label("action"), re.I)
_ACTION_LINE = re.compile(LINE_START + ACTION, re.I | re.M)
_ACTION_SENTENCE = re.compile(rf"(?:{LINE_START}|[.!?] ){ACTION}|<action>", re.I | re.M)
_TAGGED = re.compile(r"<action>\s*([^<\s][^<]*)(?:</action>|\Z)", re.I)


def starts_with_label(text: str) -> bool:
    return _LABELLED_LINE.match(text) is not None


def labelled_action(answer: str) -> str | None:
    """Return the first action in `<action>` tags or after `Action:`, up to the next label."""
    # "My last action: look" is prose, unless nothing else is labelled.
    first = _ACTION_SENTENCE.search(answer) or _ACTION_ANYWHERE.search(answer)
    if first is None:
        return None
    if hallucinated := OBSERVATION.search(answer, first.end()):
        answer = answer[: hallucinated.start()]
    if tagged := _TAGGED.search(answer):
        answer = tagged[1]
    if line := _ACTION_LINE.search(answer):
        answer = answer[line.end() :]
    elif _ACTION_ANYWHERE.search(answer):
        answer = _ACTION_ANYWHERE.split(answer)[-1]
    elif not tagged:
        return None
    return _LABELLED_LINE.split(answer.lstrip(" *"), maxsplit=1)[0].strip()
