"""Reduces a text to its terms, by which a goal checks a message that the agent words itself."""

from maskworld_envs.tools.answers.numbers import numbers_in
from maskworld_envs.tools.answers.tokens import tokens_of
from maskworld_envs.tools.naming import singular, word_set

_STEM_LETTERS = 6
_FUNCTION_WORDS = word_set(
    "about all also and any are been but can could for from had has have her here him his how "
    "into its just may more not our out please she should some than that the their them then there "
    "these they this was were what when where which while who will with would you your"
)


def terms_of(text: str) -> set[str]:
    """Return the text's numbers by value, and the stems of its content words."""
    tokens = tokens_of(text.replace("\\n", " "))  # Agents often escape a line break twice.
    numerals = (number for number in numbers_in(tokens) if not tokens[number.at].isalpha())
    terms = {f"{abs(number.value).normalize():f}" for number in numerals}
    for token in tokens:
        is_short = token.isascii() and len(token) < 3
        if token[0].isalpha() and not is_short and token not in _FUNCTION_WORDS:
            terms.add(singular(token)[:_STEM_LETTERS] if token.isalpha() else token)
    return terms


def is_number(term: str) -> bool:
    return term[0].isdigit()
