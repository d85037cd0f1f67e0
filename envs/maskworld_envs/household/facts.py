"""Checks a paraphrase against ALFWorld's text: its entities and its claims must be the same."""

import re
from collections import Counter
from collections.abc import Iterable

from maskworld_envs.core.lexicon import FAULT_CLAIMS, Lexicon
from maskworld_envs.core.text import Name, Text, has_repetition
from maskworld_envs.household.catalog import KINDS
from maskworld_envs.household.commands import Command

# Earlier entries win, so "nothing happens" is a refusal and not an empty place.
LEXICON = Lexicon(
    {
        "": r"next to it, you see nothing|around you, you see nothing",
        "refusal": r"nothing (?:happens|comes of|changes)|no effect|can'?t|cannot|unable|fail\w*"
        r"|do(?:es)?(?:n't| not) work",
        "plain": r"nothing (?:special|unusual|remarkable)|ordinary|normal|unremarkable",
        "empty_handed": r"(?:not|n't) (?:carrying|holding) anything|(?:carrying|holding) nothing"
        r"|hands are empty|empty-handed",
        "carrying": r"carr(?:y|ying)|holding|you hold|in your hands?",
        "empty": r"nothing|empty|bare",
        "negation": r"not|never|no|\w+n't|without",
        "lit": r"(?:turn|switch)\w* on|lights up|is on(?=\.)",
        "unlit": r"(?:turn|switch)\w* off|goes dark|is off",
        "mid_room": r"(?:middle|cent(?:re|er)) of (?:a|the) room",
        "facing": r"facing|in front of you",
        "arrival": r"arrive\w*|(?:walk|head|go|step|come|move)\w* (?:over |up )?to"
        r"|reach(?:ed)?(?! \w+ to)|approach\w*|^at|now at",
        "open": r"open\w*",
        "closed": r"clos(?:e|es|ed|ing)|shuts?",
        "taking": r"pick\w*|takes?|took(?! too)|grab\w*|lift\w*",
        "placing": r"moved?|puts?|placed?|leave|transfer\w*|set|drop\w*",
        "hot": r"heat\w*|hot|warm\w*",
        "cold": r"cool\w*|cold|chill\w*",
        "clean": r"clean\w*|wash\w*|rins\w+",
        "dirty": r"dirty|broken|locked",
        "sliced": r"slic\w+|cuts?|chop\w*",
        **FAULT_CLAIMS,
        "victory": r"w[io]n|congrat\w+|succe\w+|task|goal|reward",
    }
)
_AS_PLACE = r"\b(?:from|to|in|on|into|onto|at|with|using) (?:the |a )?"


def find_mismatch(
    observation: str, canonical: Text, command: Command | None, echoed: Iterable[Name]
) -> str | None:
    """Describe how `observation` misstates `canonical`, or return None if it does not.

    The observation may also mention the names in `echoed`.
    """
    expected = Counter(part for part in canonical if isinstance(part, Name))
    mentionable = {*expected, *echoed}
    rest = observation.lower()
    if command and len(set(command.names)) == 2 and expected:
        # In `take X from Y` and its like, the object X must not be described as the place.
        item = command.names[0]
        if re.search(_AS_PLACE + re.escape(item) + r"(?!\d)", rest):
            return f"{item} is in the wrong role"
    for name in mentionable:
        rest, count = re.subn(rf"(?<!\w){re.escape(name)}(?!\w)", "@", rest)
        if name in expected and count == 0:
            return f"it leaves out {name}"
        is_listed_too_often = 0 < expected[name] < count
        is_in_command = command is not None and name in command.names
        if is_listed_too_often and not is_in_command:
            return f"it lists {name} twice"

    if invented := re.search(r"\w* ?\d+", rest):
        return f"it makes up `{invented[0].strip()}`"
    kinds = {name.partition(" ")[0] for name in mentionable}
    if invented_kinds := (set(re.findall(r"\w+", rest)) & KINDS) - kinds:
        return f"it makes up a {min(invented_kinds)}"
    said = LEXICON.claims(rest)
    true = LEXICON.claims("".join("@" if isinstance(part, Name) else part for part in canonical))
    if said != true:
        missing, extra = true - said, said - true
        return f"it does not say: {min(missing)}" if missing else f"it wrongly says: {min(extra)}"
    if has_repetition(observation) and not has_repetition("".join(canonical)):
        return "it repeats itself"
    return None
