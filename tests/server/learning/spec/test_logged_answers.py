"""What is inferred from logged chats: an answer, a refusal, or nothing, which is not served."""

import pytest

from logs import traces_of
from maskworld_envs.registry import find_world
from maskworld_envs.traces.trace import Message
from maskworld_server.learning.config import LearnConfig
from maskworld_server.training.learn import learn
from support import call, play

CHATS = {
    "field": ("Wie viele Pakete hat {id}?", "Sie hat 38 Pakete.", {"answer": 38}),
    "comma": ("Was kostet {id}?", "Es kostet -81,50 €.", {"answer": -81.5}),
    "unspaced": ("{id} 有多少包裹？", "有38个。", {"answer": 38}),  # noqa: RUF001
    "date": ("When is {id} due?", "On March 29, 2025.", {"answer": "2025-03-29"}),
    "list": ("Tell me the tags of {id}.", "Red and tall.", {"answer": ["red", "tall"]}),
    "computed": ("How many tags has {id}?", "It has 2.", {"answer": 2}),
    "asked": ("Which carrier has {id}?", "Pigeon has its 38 parcels.", {"answer": "Pigeon"}),
    "two": (
        "What are the carrier and price of {id}?",
        "Pigeon, -81.5",
        {"answer": [-81.5, "Pigeon"]},
    ),
    "labelled": (
        "Which dock has {id}?",
        "Its 38 parcels are at North Gate.",
        {"answer": "North Gate"},
    ),
    "unclear": ("Wer bringt {id}?", "Pigeon bringt 38 Pakete.", None),
    "no-value": ("Is {id} late?", "No, it is not.", None),
    "refused": ("Retag {id}.", "Sorry, I cannot retag what Pigeon has.", {"decline": True}),
    "foreign": ("Lösche {id}.", "Das geht bei Pigeon nicht.", {"decline": True}),
    "polite": ("Kannst du {id} löschen?", "Das geht bei Pigeon nicht.", None),
}
WRITES = {
    "delete": ("Lösche {id}.", "Erledigt.", {}),
    "politely": ("Kannst du {id} löschen?", "Erledigt.", {}),
    "and-tell": ("Delete {id}, and tell me its carrier.", "Pigeon.", {"answer": "Pigeon"}),
    "and-mumble": ("Delete {id}, and tell me what you think.", "It was fine.", None),
}


def chat(name, key, request, reply, *more):
    order = {"order_id": key, "parcels": 38, "price": -81.5, "carrier": "Pigeon"}
    order |= {
        "due": "2025-03-29 14:00",
        "tags": ["red", "tall"],
        "note": "Dock: North Gate\nBy: Jo",
    }
    [trace] = traces_of([[("get_order", {"order_id": key}, order), *more]])
    said = [
        Message(role="user", text=request.format(id=key), step=0),
        Message(role="assistant", text=reply, step=len(trace.steps)),
    ]
    update = {"id": name, "group": name, "instruction": said[0].text, "reward": 1.0}
    return trace.model_copy(update=update | {"dialogue": said})


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    traces = []
    for number, (name, (request, reply, _)) in enumerate((CHATS | WRITES).items()):
        key = f"B{500 + number}"
        deletion = [("delete_order", {"order_id": key}, "Deleted.")] if name in WRITES else []
        traces.append(chat(name, key, request, reply, *deletion))
    ending = ("complete_task", {"answer": "soon"}, {"message": "The task is over."})
    traces.append(chat("our-own", "B600", "Guess about {id}.", "", ending))
    folder = tmp_path_factory.mktemp("orders")
    (folder / "logs.jsonl").write_text("\n".join(trace.model_dump_json() for trace in traces))
    learn(LearnConfig(logs=[folder / "logs.jsonl"], out=folder / "w", name="w"))
    return find_world(str(folder / "w"))


def logged_task(world, name):
    return world.sampler.logged.get(world.sampler.logged.group_of(f"logged-{name}"))


def ending_of(world, name):
    logged = logged_task(world, name)
    return logged and {k: v for k, v in logged.task.goal.items() if k in ("answer", "decline")}


@pytest.mark.parametrize("name", CHATS | WRITES)
def test_a_task_is_served_only_if_its_ending_is_clear(world, name):
    assert ending_of(world, name) == (CHATS | WRITES)[name][2]


def test_the_request_says_which_fields_to_give_if_the_winners_told_more(world):
    assert logged_task(world, "asked").task.instruction.endswith("Reply with just the carrier.")
    assert logged_task(world, "field").task.instruction == "Wie viele Pakete hat B500?"


def test_logged_calls_of_complete_task_give_the_answer(world):
    assert ending_of(world, "our-own") == {"answer": "soon"}


@pytest.mark.parametrize(
    ("task_id", "can_win"), [("logged-field", True), ("logged-no-value", False)]
)
def test_a_stored_question_with_no_answer_check_does_not_pay_for_any_answer(
    world, task_id, can_win
):
    task = logged_task(world, "field").task
    state = {key: value for key, value in task.state.items() if key != "records_digest"}
    goal = {"checks": ["any(call.name == 'get_order' for call in calls)"]}
    start = world.start(task.model_copy(update={"id": task_id, "state": state, "goal": goal}))
    for answer, wins in ((38, can_win), (999, False), (None, False)):
        played = play(world, start, [task.solution[0], call("complete_task", answer=answer)])
        assert world.success(played[-1].after) == wins
