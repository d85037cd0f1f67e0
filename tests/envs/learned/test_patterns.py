import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld_envs.learned.patterns import captures, filled, matches
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.state.actions import read_action
from support import call


def goal_for(task, instruction, check, solution=()):
    rewards = Rewards.model_validate({"goals": [{"task": task, "checks": [check]}]})
    return rewards.goal("e", instruction, solution)


@pytest.mark.parametrize(
    ("pattern", "instruction", "expected"),
    [
        *(
            ("Cancel order {id}*", f"Cancel order {value}{rest}", [value])
            for value in ("17", "#W0017", "A-17", "12.50", "1,250", "a.b@c.org", "12:30", "O'Neil")
            for rest in ("", ".", ", please", " now.", "! Thanks", ",please", ".\nIt is late.")
        ),
        ("Like {song}*", 'Like "Amber Dune", please.', ["Amber Dune"]),
        ("*order {id}*", "Please cancel order 17 today", ["17"]),
        ("*{id}", "Cancel order 17", ["17"]),
        ("*{n} apples*", "Buy 120 apples.", ["120"]),
        ("Pay {amount}.*", "Pay 12.50. Then stop.", ["12.50"]),
        ("Pay {amount},*", "Pay 1,250, then stop.", ["1,250"]),
        ("Write to {email}.*", "Write to a.b@c.org. Be brief.", ["a.b@c.org"]),
        ("Open {stem}.*", "Open report.txt", ["report"]),
        ("Pay {amount}.*", "Pay 12.50", None),
        ("Give {who}{what}", "Give Ada two pears", ["Ada", "two pears"]),
        ("From {id} to {id}*", "From 17 to 170", None),
        ("Move it to the {box} in the {room}.", "Move it to the red box in the art studio.",
         ["red box", "art studio"]),
        ("Weigh {n}kg*", "Weigh 17kg of it", ["17"]),
        ("Draw {w}x{h}*", "Draw 30x40 now", ["30", "40"]),
        ("取消订单{id}*", "取消订单17。谢谢", ["17"]),
        ("取消订单{id}*", "取消订单17谢谢", ["17"]),
        ("Cancel order {id}*", "Return order 17", None),
    ],
)  # fmt: skip
def test_a_capture_is_whole(pattern, instruction, expected):
    found = captures(pattern, instruction)
    assert (found and list(found.values())) == expected


def test_the_example_of_the_manual_rewards_the_right_order():
    check = {"accepted": call("cancel_order", order_id="{id}")}
    goal = goal_for("Cancel order {id}*", "Cancel order 17", check)
    assert goal.met_by(read_action(call("cancel_order", order_id="17"))) == {0}
    assert goal.met_by(read_action(call("cancel_order", order_id="1"))) == set()


@pytest.mark.parametrize("text", ['say "hi"', "C:\\new", "3 * 4"])
def test_a_captured_value_stays_text_in_a_call(text):
    goal = goal_for("Send {text}", f"Send {text}", {"accepted": call("send", text="{text}")})
    assert goal.met_by(read_action(call("send", text=text))) == {0}
    assert goal.met_by(read_action(call("send", text="3 + 4"))) == set()


def test_a_star_in_the_logged_solution_is_no_wildcard():
    goal = goal_for("*", "Tidy up", {"solution": "rm *"}, ["rm *.tmp"])
    assert goal.met_by(read_action("rm *.tmp")) == {0}
    assert goal.met_by(read_action("rm one.tmp")) == set()


def test_a_captured_key_may_hold_slashes():
    [check] = goal_for("Lock {f}*", "Lock a/b.txt.", {"state": "files/{f}/mode", "has": 0}).checks
    assert check.holds_in({"files": {"a/b.txt": {"mode": 0}}})
    assert check.holds_in({"files": {"a": {"b.txt": {"mode": 0}}}})
    assert not check.holds_in({"files": {"a/b.txt": {"mode": 1}, "a": {"mode": 0}}})


@given(st.integers(0, 30), st.integers(0, 300), st.sampled_from(["*{n}*", "v2 * {n}*", "*{n} kg"]))
def test_a_captured_number_matches_no_longer_one(wanted, found, pattern):
    text = f"v2 has {found} kg"
    expected = wanted == found or (wanted == 2 and pattern == "*{n}*")
    assert matches(filled(pattern, {"n": str(wanted)}), text) == expected
