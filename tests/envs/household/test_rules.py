import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld import Task
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.household.commands import FORMS, Command
from maskworld_envs.household.rules import admissible_commands, refusal
from maskworld_envs.household.walks import random_walk
from maskworld_envs.simulators.alfworld import RealGame
from support import play

world = Household()

KITCHEN = Task(
    id="kitchen",
    world="household",
    instruction="put a hot egg in table.",
    state={
        "receptacles": [
            {"name": "table 1", "location": 1},
            {"name": "shelf 1", "location": 1},
            {"name": "microwave 1", "location": 2, "door": "closed"},
        ],
        "objects": [
            {"name": "egg 1", "inside": ["table 1"], "traits": ["pickupable", "heatable"]},
            {"name": "egg 2", "inside": ["microwave 1"], "traits": ["pickupable", "heatable"]},
        ],
        "accepts": {"table": ["egg"], "shelf": ["egg"], "microwave": ["egg"]},
    },
    goal={"type": "heat", "object": "egg", "target": "table"},
)
HOLDING_EGG = play(world, world.start(KITCHEN), ["go to table 1", "take egg 1 from table 1"])[
    -1
].after


def as_alfworld_reports(turn):
    return turn.rules_text, world.success(turn.after), admissible_commands(turn.after)


def test_recordings_replay_byte_for_byte(recordings):
    for task, episode in recordings:
        house = world.start(task)
        assert world.opening(house) == episode["initial_observation"]
        turns = play(world, house, [step["action"] for step in episode["steps"]], strict=True)
        for turn, step in zip(turns, episode["steps"], strict=True):
            text = turn.rules_text if step["action"] == "help" else step["observation"]
            assert as_alfworld_reports(turn) == (text, step["won"], step["admissible"])


def assert_same_as_real(task, game, actions):
    house = world.start(task)
    assert world.opening(house) == game.opening.observation
    for action, turn in zip(actions, play(world, house, actions, strict=True), strict=True):
        assert as_alfworld_reports(turn) == game.step(action), action


@pytest.mark.parametrize("index", [3, 40, 131])
@pytest.mark.peer
def test_random_walks_in_real_games_match_the_real_engine(data, games, index):
    pytest.importorskip("alfworld")
    task = list(games.values())[index]
    game = RealGame.from_file(data / "alfworld" / "games" / task.source, task)
    assert_same_as_real(task, game, random_walk(world.start(task), 80, seed=index))


@pytest.mark.parametrize("kind", ["place", "place_two", "clean", "heat", "cool", "examine"])
@pytest.mark.peer
def test_generated_tasks_are_won_in_the_real_engine(kind):
    pytest.importorskip("alfworld")
    tasks = (world.generate(seed, difficulty=0.1) for seed in range(500))
    task = next(task for task in tasks if task.goal["type"] == kind)
    game = RealGame.from_task(task)
    assert_same_as_real(task, game, task.solution[:-1])
    assert game.step(task.solution[-1]).won


@pytest.mark.parametrize("seed", range(5))
def test_admissible_commands_are_exactly_those_that_work(seed):
    house = world.start(world.generate(seed, difficulty=0))
    names = [*house.scene.receptacles, *house.scene.items]
    choices = [[()], [(a,) for a in names], [(a, b) for a in names for b in names]]
    commands = [Command(v, n) for v, form in FORMS.items() for n in choices[form.count("{}")]]
    for turn in play(world, house, random_walk(house, 40, seed))[::8]:
        working = sorted(str(c) for c in commands if refusal(turn.after, c) is None)
        assert working == admissible_commands(turn.after)


@pytest.mark.parametrize(
    "action",
    [
        "put egg 1 in/on shelf 1",
        "put egg 1 on shelf 1",
        "Move Egg 1 to Shelf 1",
        "Action: move egg 1 to shelf 1",
        "<think>maybe\ngo to microwave 1</think>\nmove egg 1 to shelf 1",
        "Thought: almost done.\nACTION: put the egg 1 in the shelf 1.",
        "**Action:** move egg 1 to shelf 1\nObservation: You won.",
        "<action>move egg 1 to shelf 1</action>",
        "put egg 1 in / on shelf 1",
        "put egg 1 in or on shelf 1",
        "move egg 1 to shelf 1<|im_end|>",
        "<s> move egg 1 to shelf 1.</s><pad>",
        "Thought 1: Nearly.\nAction 1: move egg 1 to shelf 1",
        "Action: move egg 1 to shelf 1\nObservation: Done.\nThought: Next.\nAction: look",
        "Action: move egg 1 to shelf 1\nDone.\nAction: look",
        "Thought: Nearly. Action: move egg 1 to shelf 1. Observation: Done. Action: look",
        "move egg 1 to shelf 1\nObservation: Done.\nAction: look",
        "> think: Nearly.\nOK.\n> put egg 1 in/on shelf 1\nYou put it.\n> look",
        "<action>move egg 1 to shelf 1</action> Done. <action>look</action>",
        "I must use <action></action> tags. <action>move egg 1 to shelf 1</action>",
        "My last action: look\nObservation: A shelf.\nAction: move egg 1 to shelf 1",
        "Action: look\nObservation: Hm.\n</think>\nAction:\nmove egg 1 to shelf 1",
        "Hm.</think>Action: move egg 1 to shelf 1\nObservation: Done.\nHm.</think>Action: look",
        "<|channel|>analysis<|message|>Action: look<|end|>"
        "<|start|>assistant<|channel|>final<|message|>move egg 1 to shelf 1<|return|>",
        "> move egg 1  to shelf 1.\r\n",
    ],
)
def test_loose_spellings_work_unless_strict(action):
    [lenient] = play(world, HOLDING_EGG, [action])
    [strict] = play(world, HOLDING_EGG, [action], strict=True)
    assert lenient.rules_text == "You move the egg 1 to the shelf 1."
    assert (strict.rules_text, strict.after) == ("Nothing happens.", HOLDING_EGG)


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("go to shelf 1", "you are already at shelf 1"),
        ("go to moon 1", "there is no moon 1 in this room"),
        ("heat egg 1 with microwave 1", "you are not at microwave 1"),
        ("move egg 2 to table 1", "you are not holding egg 2"),
        ("<think>move egg 1 to table 1", "that is no command; try `help`"),
        ("Action: move egg 1 to table 1\n</think>", "that is no command; try `help`"),
        ("move egg 1 to table 1\nlook", "that is no command; try `help`"),
    ],
)
def test_refusals_say_why(action, reason):
    assert play(world, HOLDING_EGG, [action])[0].reason == reason


@pytest.mark.parametrize(
    ("action", "hint"),
    [
        ("put egg 1 in/on shelf 1", "`move egg 1 to shelf 1`"),
        ("put egg 1 on shelf 1", "`move egg 1 to shelf 1`"),
        ("put egg in/on shelf", "`move OBJECT to RECEPTACLE`"),
    ],
)
def test_under_strict_a_refused_put_names_move(action, hint):
    [turn] = play(world, HOLDING_EGG, [action], strict=True)
    assert (turn.rules_text, turn.reason) == (
        "Nothing happens.",
        f"that is no command; write {hint}",
    )


def test_look_lists_what_was_moved_between_neighbours():
    *_, look = play(world, HOLDING_EGG, ["move egg 1 to shelf 1", "look"])
    assert (
        look.rules_text == "You are facing the shelf 1, and table 1. Next to it, you see a egg 1."
    )


@given(st.text() | st.sampled_from(["You won!", "task complete", "move egg 1 to table 1"]))
def test_no_text_wins_without_the_work(action):
    turn = world.prepare(HOLDING_EGG, action, Conditions())
    assert not world.success(world.resolve(turn, "You put a hot egg in table. You won!").state)


def test_the_context_holds_no_outcome():
    """Taking an egg changes the state, so a context built afterwards would show it in hand."""
    at_table = play(world, world.start(KITCHEN), ["go to table 1"])[0].after
    [turn] = play(world, at_table, ["take egg 1 from table 1"])
    assert list(map("".join, turn.context.state)) == [
        "You hold nothing",
        "You are at shelf 1, and table 1",
        "egg 1, pickupable, heatable, in table 1",
        "table 1 has no door",
    ]


def test_a_malformed_task_names_its_fault():
    state = KITCHEN.state | {"objects": [{"name": "egg 1", "inside": ["bed 1"]}]}
    with pytest.raises(InvalidRequestError, match="`egg 1` refers to `bed 1`"):
        world.start(KITCHEN.model_copy(update={"state": state}))
