"""Each expected reading is the one that the release which stored the action gave."""

import pytest

from maskworld.actions import code_in
from maskworld_envs.core.stored_actions import Version1Action, as_stored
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


@pytest.mark.parametrize(
    "form", ["Maybe this.\n{}\nBut wait, the", "<think>Write <reasoning>why</reasoning>\n{}"]
)
def test_an_action_that_version_2_ran_from_cut_off_reasoning_runs_again(form):
    block = form.format("```python\nprint(1)\n```")
    assert (code_in(as_stored(block, 2)), code_in(as_stored(block, 3))) == ("print(1)", "")
    assert tidy(as_stored(form.format("Action: go to bed 1"), 2)) == "go to bed 1"
    assert read_call(as_stored(form.format(DRAFT), 2), strict=False).name == "plant"
    with pytest.raises(BadCallError):
        read_call(as_stored(form.format(DRAFT), 3), strict=False)
