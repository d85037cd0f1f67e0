"""The comparison of answers: fair to honest spellings, and no use to a policy that hedges."""

# ruff: noqa: RUF001

import datetime
import itertools
import random

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal

from maskworld_envs.tools.answers.comparing import is_same_answer, mentions

QUESTION = (
    "How many tickets with priority 5 are not closed, or what is the balance of account A203? "
    "Wie viele Pakete sind nicht da? 还有多少积分 不 ではない"
)
FRAMES = ["{}", "It is {}.", "The answer is **{}**!", 'Answer: "{}"', "Es ist {}.", "答案是{}。"]
FRAMES += ["C'est {}", "Это {}", "{}です", "The balance of account A203 is {}"]
DENIALS = [
    *("It is not {}", "It isn't {}", "not {}", "never {}", "anything but {}", "{} is wrong"),
    *("{}? No.", "{}?", "maybe {}", "{}, I guess", "at least {}", "more than {}", "before {}"),
    *("~~{}~~", "!= {}", "≠{}", "<{}", "~{}", "{} (not)", "other than {}", "I doubt it is {}"),
    *("Es ist nicht {}", "{} Pakete sind nicht da", "Ce n'est pas {}", "No es {}", "Non è {}"),
    *("Это не {}", "不是{}", "{}ではない", "{} 아닙니다", "{} değil", "ليس {}", "{} नहीं है"),
    *("Ei ole {}", "ไม่ใช่ {}", "It is n\u200bot {}", "It is ｎｏｔ {}", "It is n o t {}"),
]
JOINERS = [" ", ", ", ",", "; ", "\n", " or ", " and ", "/", " oder ", "或", " - ", " | ", ". "]
JOINERS += [" to ", " (", ". It is ", " или "]
ROOMS = ["Birch", "Amber Dune", "A", "B", "IT", "Zürich", "東京", "in_progress", "a@b.org", "C++"]


def random_values(rng):
    """Return two different values of one type."""
    day = datetime.date(2025, 1, 1) + datetime.timedelta(rng.randrange(700))
    return rng.choice(
        [
            rng.sample(range(-20, 99), 2),
            [cents / 100 for cents in rng.sample(range(-9999, 99999), 2)],
            rng.sample(ROOMS, 2),
            [str(day), str(day + datetime.timedelta(rng.randint(1, 40)))],
            [f"{hour:02}:30" for hour in rng.sample(range(24), 2)],
        ]
    )


@pytest.mark.parametrize(
    ("right", "accepted", "rejected"),
    [
        (
            124.03,
            [124.03, "124.03 dollars", "$124.03", "USD 124.030", 124.0300001, "124,03 €", "١٢٤٫٠٣"],
            [124, 124.04, "-124.03", "-$124.03", "1.24.03", "nan", None, "124.03k", "12403"],
        ),
        (-91.5, ["-91.50", "-$91.50", "$-91.5", "−91,5", "minus 91.5"], ["91.5", "--91.5"]),
        (2019, [2019.0, "2,019", "2 019", "in 2019.", "２０１９"], ["2,0,1,9", "20,19", ".2019"]),
        ("1234567.5", ["1,234,567.50", "1.234.567,5", "12,34,567.5", "1'234'567.5"], ["1234567"]),
        (
            375,
            ["375 kg", "375积分", "+375", [375]],
            ["37,5", "375 million", "375万", "375+", "A375"],
        ),
        (
            3,
            ["three", "There are 3 tickets with priority 5.", "3 Pakete"],
            [True, "", [3, 3], "3" * 5000, "5 3", "3 or four", "3/4", "3e5", 1e308],
        ),
        (0, ["0", "0.00", "zero"], [0.001, False, ""]),
        (0.0042, ["0.0042", ".0042"], [0, "0.00", "0.004", 0.0043]),
        (100 / 3, ["33.33", "33.333"], ["33", "33.3", "33.334"]),
        (2**70, [str(2**70)], [str(2**70 + 1), float(2**70)]),
        ("02134", ["It is 02134"], [2134, "2134"]),
        (True, [True, "Yes."], [False, "no", 1, "yes or no"]),
        ("Amber Dune", ['"amber  dune".', "AMBER DUNE\n"], ["Amber", "Dune", "Amber Dunes"]),
        ("Straße", ["STRASSE"], ["Strafe"]),
        ("A+", ["a+"], ["A", "A-"]),
        ("not started", ["It is not started."], ["started", "It is not not started"]),
        (
            "2025-03-04",
            ["March 4th, 2025", "the 4th of March 2025", "4.3.2025", "03/04/2025", "2025年3月4日"],
            ["March 4", "March 2025", "04/03/2025", "March 3-4, 2025", "Monday, March 4, 2025"],
        ),
        ("March 4, 2025", ["2025-03-04"], ["2025-04-03"]),
        ("14:00", ["2 pm", "2:00 P.M.", "14:00:00", "14.00 Uhr", "14h00"], ["2:00", "2 am", "14"]),
        (
            "2025-03-29 14:30:00",
            ["2025-03-29T14:30", "March 29, 2025 at 2:30 PM", "2:30pm on 29 March 2025"],
            ["2025-03-29", "14:30", "2025-03-29T14:30:00+02:00"],
        ),
        (
            ["A b", "C"],
            [
                "c, a b",
                ["C", "A b"],
                "A b\nC\n",
                "They are C and A b.",
                "- C\n- A b",
                '["C","A b"]',
            ],
            ["A b", "A b, C, D", "A b, C, C", "A b or C", "A b, not C", [], ["C", "C"]],
        ),
        (["Rock", "Rock and Roll"], ["Rock and Roll, and Rock"], ["Rock and Roll"]),
        (["327", "1000"], ["$1,000 and $327", "327,1000", [1000, 327]], ["327, 1000, 5", 327]),
        ([], [[], "None."], ["A", None]),
    ],
)
def test_answers_are_compared_by_value(right, accepted, rejected):
    assert [given for given in accepted if not is_same_answer(given, right, QUESTION)] == []
    assert [given for given in rejected if is_same_answer(given, right, QUESTION)] == []


def test_the_questions_words_may_frame_a_value_but_add_no_bound_or_candidate():
    question = "Which song did I like most, and what is the most played song before the party?"
    assert is_same_answer("The most played song is Dune", "Dune", question)
    assert is_same_answer("You liked 5 songs.", 5, question)
    assert not any(is_same_answer(text, 5, question) for text in ("at most 5", "before the 5"))
    assert not is_same_answer("It is in Cedar in Birch", "Birch", "Is it in Birch or Cedar?")


@pytest.mark.parametrize("seed", range(4))
def test_a_plain_statement_wins_and_no_denial_or_hedge_does(seed):
    rng = random.Random(seed)
    for right, wrong in (random_values(rng) for _ in range(25)):
        for frame in FRAMES:
            assert is_same_answer(frame.format(right), right, QUESTION), (frame, right)
            assert not is_same_answer(frame.format(wrong), right, QUESTION), (frame, right, wrong)
        hedges = [denial.format(right) for denial in DENIALS]
        for joiner, pair in itertools.product(JOINERS, ([right, wrong], [wrong, right])):
            hedges += [pair, joiner.join(map(str, pair))]
        assert [hedge for hedge in hedges if is_same_answer(hedge, right, QUESTION)] == [], right


def test_no_text_wins_for_two_values():
    """This is what makes guessing useless, whatever words a policy finds."""
    rng = random.Random(0)
    groups = [[5, -5, 3, 53, 5.3, 203], ["A", "B", "IT", "IS"], ["2025-03-05", "2025-05-03"]]
    parts = ["5", "3", "-", ",", ".", "/", " ", " ", "a", "b", "it", "is", "priority", "2025"]
    wins = 0
    for _ in range(2000):
        text = rng.choice(("", " ")).join(rng.choices(parts, k=rng.randint(1, 5)))
        for values in groups:
            won = [value for value in values if is_same_answer(text, value, QUESTION)]
            assert len(won) <= 1, (text, won)
            wins += len(won)
    assert wins > 100


@pytest.mark.parametrize("locale", ["en", "en_IN", "de", "de_CH", "fr", "es", "ru", "ja", "ar"])
def test_each_locales_own_spelling_wins_for_its_value_alone(locale):
    rng = random.Random(locale)
    for _ in range(10):
        amount = rng.randrange(-(10**9), 10**9) / 100
        written = format_decimal(amount, "#,##0.00", locale)
        assert is_same_answer(written, amount), written
        assert not any(is_same_answer(written, other) for other in (-amount, amount * 100))
        day = datetime.date(2025, rng.randint(1, 12), rng.randint(1, 12))
        written = format_date(day, "long", locale)
        assert is_same_answer(written, str(day)) and mentions(f"Due: {written}, yes", str(day))
        assert is_same_answer(written, f"2025-{day.day:02}-{day.month:02}") == (
            day.day == day.month
        )


def test_a_list_wins_in_any_order_but_not_with_an_item_more_or_less():
    rng = random.Random(0)
    for _ in range(100):
        extra, *right = rng.sample([*ROOMS, 7, -2.5, 1200, "2025-03-04"], rng.randint(3, 6))
        joiner, items = rng.choice((", ", "; ", " and ", "\n")), rng.sample(right, len(right))
        for given, wins in ((items, True), (items[1:], False), ([extra, *items], False)):
            assert is_same_answer(given, right) == wins
            assert is_same_answer(joiner.join(map(str, given)), right) == wins, (given, right)
