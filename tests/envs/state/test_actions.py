import pytest

from maskworld_envs.state.actions import read_action
from support import call


@pytest.mark.parametrize(
    "action",
    [
        "open door<|im_end|>",
        f"Maybe {call('leave')}.\n</think>\nopen door",
        "Thought 1: Hm.\nAction 1: open door\nObservation 1: Open.\nAction 2: go out",
        "<think>Hm.</think><action>open door</action>",
    ],
)
def test_a_sentence_is_found_as_in_the_household(action):
    assert read_action(action) == read_action("open door")


@pytest.mark.parametrize("text", ["cat > a.yml <<EOF\naction: build\nEOF", "Echo  The End."])
def test_any_other_text_stays_as_it_is(text):
    assert read_action(text).text == text


def test_the_logs_tools_type_a_calls_bare_values():
    tools = [{"function": {"name": "f", "parameters": {"properties": {"zip": {"type": "string"}}}}}]
    action = "<function=f><parameter=zip>10001</parameter><parameter=n>2</parameter></function>"
    assert read_action(action, tools) == read_action(call("f", n=2, zip="10001"))
