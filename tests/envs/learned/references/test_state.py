"""A learned world with no model: what it makes of an answer, and what wins in it."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logs import counter_episode
from maskworld import errors, wire
from maskworld_envs.learned.references import answers, edits
from maskworld_envs.learned.references.labeling import initial_state, label_steps
from maskworld_envs.learned.references.log_statistics import LogStatistics
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.state.tracked import InitialState, TrackedState
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace
from support import Scripted, call, service_of

ROOM = "This is the hall.\n\ta box (containing nothing)\n\ta lamp, which is off\n\ta pear"
TRACE = Trace.model_validate(counter_episode(0))
NAME = TRACE.instruction.split()[1]


def replies(script, *goals, actions=None, trace=TRACE, large=False, **settings):
    """Of an episode in which the model gives the scripted answers."""
    rewards = Rewards.model_validate({"goals": goals})
    world = ReferencesWorld("w", LogStatistics.of([trace]), {"train": [trace], "test": []}, rewards)
    remaining = iter(script)
    service = service_of(world, Scripted(lambda _: next(remaining), large))
    opening = asyncio.run(
        service.reset(wire.ResetRequest(world="w", episode_id="e", seed=0, **settings))
    )
    requests = [wire.StepRequest(episode_id="e", action=a) for a in actions or ["read"]]
    return [opening, *(asyncio.run(service.step(request)) for request in requests)]


@given(st.text(), st.lists(st.text(min_size=1), max_size=3))
def test_an_answer_reads_back_as_it_was_written(text, values):
    references = {f"word {n}": value for n, value in enumerate(values)}
    observation = text + " ".join(values)
    prediction = answers.Prediction("changed", observation, [("set", "a/b", text)])
    assert answers.read("".join(answers.write(prediction, references)), references) == prediction


@given(
    st.lists(st.sampled_from([*(f"⟦{name}⟧" for name in edits.OPERATIONS), "⟦,⟧", "a pear", "x"]))
)
def test_any_edits_apply_or_are_refused_by_name(pieces):
    before = TrackedState.initial(InitialState(facts={"look": ROOM, "x": [1]}))
    try:
        after = edits.apply(before, answers.read("".join(pieces), {}).edits)
    except edits.BadEditError as error:
        assert str(error)
    else:
        assert after.start == before.start
    assert before.facts == {"look": ROOM, "x": [1]}


def test_a_thing_moves_into_a_list():
    moves = [("remove", "a pear"), ("put", "a pear", "a box (containing nothing)")]
    after = edits.apply(TrackedState.initial(InitialState(facts={"look": ROOM})), moves)
    assert after.facts["look"] == ROOM.replace("nothing", "a pear").removesuffix("\n\ta pear")


def test_most_edits_that_are_taught_lead_to_the_logged_state(data):
    outcomes = [
        edits.apply(example.state, example.label.target.edits).facts == step.state
        for trace in read_logs([data / "scienceworld.jsonl"]).traces
        for example, step in zip(
            label_steps(TrackedState.initial(initial_state(trace)), trace), trace.steps, strict=True
        )
        if example.label.target.edits
    ]
    # The rest also change what no action names, such as a thermometer's reading.
    assert sum(outcomes) > len(outcomes) / 2 > 100


def test_a_predicted_change_wins_and_is_marked_as_predicted():
    goal = {"checks": [{"state": f"counters/{NAME}", "has": 5}]}
    opening, step = replies([f"⟦changed⟧done⟦set⟧counters/{NAME}⟦,⟧5"], goal)
    assert opening.info["has_reward"]
    assert (step.observation, step.reward, step.info["predicted"]) == ("done", 1, True)


@pytest.mark.parametrize(
    "edit", [f'⟦set⟧counters/{NAME}⟦,⟧"5"', "⟦set⟧no/such⟦,⟧5", "⟦remove⟧a cat"]
)
def test_a_change_that_does_not_fit_is_never_applied(edit):
    goal = {"checks": [{"state": f"counters/{NAME}", "has": 5}]}
    _, repaired = replies([f"⟦changed⟧done{edit}", "as before"], goal)
    assert (repaired.observation, repaired.info["source"]) == ("as before", "repaired")
    _, free = replies([f"⟦changed⟧done{edit}"], goal, grounding="free")
    assert (repaired.reward, free.reward, free.info["consistent"]) == (0, 0, False)


def test_a_check_on_state_that_the_logs_lack_is_refused():
    with pytest.raises(errors.InvalidRequestError, match="`Counters`, but the state has: counters"):
        replies([], {"checks": [{"state": "Counters/a", "has": 5}]})


def test_only_an_accepted_call_meets_a_check():
    goal = {"checks": [{"accepted": call("add", amount=3)}]}
    actions = [call("add", amount=3), call("add", amount=4), call("add", name="x", amount=3)]
    _, *steps = replies(["⟦refused⟧You win!", "⟦unchanged⟧You win!", "ok"], goal, actions=actions)
    assert [(s.info["valid"], s.reward) for s in steps] == [(False, 0), (True, 0), (True, 1)]


def test_a_fault_has_no_effect_whatever_the_model_says():
    steering = {"faults": [{"kind": "slip", "at_step": 1}]}
    _, step = replies(["⟦unchanged⟧ok"], {"checks": [{"accepted": "read"}]}, steering=steering)
    assert (step.reward, step.info["reason"]) == (0, "injected fault: slip")


def test_a_world_with_no_check_says_so_and_gives_no_reward():
    opening, step = replies(["You win!"])
    assert (opening.info["has_reward"], step.reward, step.terminated) == (False, 0, False)


def test_with_no_rules_there_is_no_fallback():
    with pytest.raises(errors.BackendError, match="no usable answer"):
        replies(["⟦thing 9⟧"] * 3, actions=[TRACE.steps[0].action])
    with pytest.raises(errors.InvalidRequestError, match="has no rules"):
        replies([], grounding="rules")


def test_without_logged_state_a_reply_is_remembered():
    trace = Trace(id="t", steps=[{"action": "ls", "observation": "a.txt"}])
    script, actions = ["⟦unchanged⟧secret 7", "⟦unchanged⟧⟦again⟧"], ["cat b"] * 2
    _, first, second = replies(script, actions=actions, trace=trace)
    assert first.observation == second.observation == "secret 7"


def test_a_replay_overrules_the_model():
    pytest.importorskip("bfcl_eval")
    from maskworld_envs.simulators.bfcl import BFCL
    from maskworld_envs.simulators.recording import Recording, record

    [trace] = record(BFCL(), Recording(episodes=1, explore=0))
    actions = [step.action for step in trace.steps]
    for played, reward in ((actions, 1), (actions[-1:], 0)):
        *_, last = replies(["fine"] * 99, {"replay": True}, actions=played, trace=trace)
        assert (last.reward, last.info["predicted"]) == (reward, False)
