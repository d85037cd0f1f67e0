"""Each expected reading is the one that the release which stored version 1 gave."""

import pytest

from maskworld_envs.core.stored_actions import Version1Action
from maskworld_envs.household.commands import tidy
from maskworld_envs.state.actions import read_action
from maskworld_envs.tools.runtime.calls import BadCallError, read_call
from support import call

DRAFT = call("plant", name="fennel")


@pytest.mark.parametrize(
    ("action", "command"),
    [
        ("Action: go to bed 1\nObservation: Hm.\nAction: go to desk 1", "go to desk 1"),
        ("go to bed 1</think>", "go to bed 1"),
        ("go to bed 1<|im_end|>", "go to bed 1<|im_end|"),
        ("put pen 1 in / on bed 1", "put pen 1 in / on bed 1"),
        ("<think>Hm.</think>Put the pen 1 in/on bed 1.", "move pen 1 to bed 1"),
    ],
)
def test_a_stored_command_means_what_it_did(action, command):
    assert tidy(Version1Action(action)) == command


@pytest.mark.parametrize("action", [f"Maybe {DRAFT}. No.</think>Nothing.", f"{DRAFT}</think>"])
def test_a_draft_that_ran_runs_again(action):
    assert read_call(Version1Action(action), strict=False) == ("plant", {"name": "fennel"})


@pytest.mark.parametrize(
    "action",
    [
        '[TOOL_CALLS]plant[ARGS]{"rows": 3}',
        '{"action": "plant", "action_input": {}}',
        f"{DRAFT}\nObservation: done.\n{DRAFT}",
        "<think>Hm.</think>water it",
    ],
)
def test_what_was_no_call_is_none_again(action):
    with pytest.raises(BadCallError):
        read_call(Version1Action(action), strict=False)
    assert read_action(Version1Action(action)).text == action
