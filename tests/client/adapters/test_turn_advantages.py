import functools
import runpy

import pytest

from maskworld.wire import INJECTED_FAULT
from support import EXAMPLES

example = runpy.run_path(EXAMPLES / "transfer" / "advantages.py")
turn_advantages = functools.partial(example["turn_advantages"], discount=0.7)


def turn(observation, reward=0.0, reason=None):
    info = {"valid": reason is None, "reason": reason}
    return {"observation": observation, "reward": reward, "info": info}


def test_the_place_that_led_to_a_subgoal_gets_the_credit():
    quick = [turn("desk"), turn("taken", 0.25), turn("won", 0.75)]
    slow = [turn("bed"), turn("shelf"), *quick]
    [desk, taken, won], [bed, shelf, later_desk, *_] = turn_advantages(["a", "a"], [quick, slow])
    assert bed < shelf < desk == later_desk < taken
    assert bed < 0 < taken
    assert won == 0  # Both did the same from there on.


def test_tasks_do_not_share_a_baseline():
    assert turn_advantages(["easy", "hard"], [[turn("won", 1)], [turn("bed")]]) == [[0], [0]]


def test_mistakes_are_penalised_and_faults_are_not():
    turns = [turn("bed"), turn("no", reason="closed"), turn("bed"), turn("no", 0, INJECTED_FAULT)]
    penalty = -example["WASTE_PENALTY"]
    assert turn_advantages(["a"], [turns]) == [pytest.approx([0, penalty, penalty, 0])]


def test_a_batch_that_an_outage_emptied_has_no_advantages():
    assert turn_advantages(["a", "a"], [[], []]) == [[], []]
