"""What logged tasks pay for, and which of them are served. The logs are played on a known spec."""

import copy
import datetime
from collections import Counter

import pytest

from maskworld_envs import Conditions
from maskworld_envs.learned.spec.files import Logged
from maskworld_envs.learned.spec.tasks.joining import joined
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.traces.trace import Message, Trace, Transition
from support import call, play

FINISH = call("complete_task")
NEWS = "Unemployment edged down to 7.2% in the latest job report from the ministry."


def creating(collection, **parameters):
    steps = [{"create": collection, "values": {name: f"args.{name}" for name in parameters}}]
    return {"input": parameters, "steps": steps, "reply": "null"}


GET_BILL = {"get": "bills", "key": "args.id", "as": "bill"}
BILLS = [
    {"id": f"B10{n}", "amount": 40 * n + 5, "status": "locked" if n % 3 == 2 else "open"}
    for n in range(9)
]
SPEC = {
    "version": 2,
    "name": "office",
    "collections": {"bills": {"records": BILLS}, "payments": {}, "notes": {}},
    "tools": {
        "get_news": {"reply": repr(NEWS), "plain": True},
        "get_bill": {"input": {"id": "string"}, "steps": [GET_BILL], "reply": "bill"},
        "list_bills": {"input": {"since": "string"}, "reply": "bills"},
        "find_bills": {"input": {"due": "string"}, "reply": "bills"},
        "delete_bill": {
            "input": {"id": "string"},
            "steps": [GET_BILL, {"delete": "bill"}],
            "reply": "null",
        },
        "lock_bill": {
            "input": {"id": "string"},
            "steps": [GET_BILL, {"update": "bill", "set": {"status": "'locked'"}}],
            "reply": "null",
        },
        "pay": creating("payments", bill="string", amount="number", date="string"),
        "send_note": creating("notes", to={"type": "array"}, text="string"),
    },
}


def world_of(tasks, prompt="", spec=SPEC):
    """Each task is its request, and then its chats, each of which is a reward and some calls."""
    real, traces = SpecWorld(Spec.model_validate(SPEC), Logged(), {}), []
    for request, *chats in tasks:
        for reward, *actions in chats:
            said = [Message(role="user", text=request, step=0)]
            last = "Done." if any("get_" not in a for a in actions) else "I cannot do that."
            said.append(Message(role="assistant", text=last, step=len(actions)))
            trace = Trace(id=str(len(traces)), instruction=request, steps=[], dialogue=said)
            turns = play(real, real.start(real.task_without_goal(trace)), actions)
            steps = [
                Transition(action=action, observation=turn.rules_text)
                for action, turn in zip(actions, turns, strict=True)
            ]
            traces.append(
                trace.model_copy(update={"steps": steps, "reward": reward, "rules": prompt})
            )
    return SpecWorld(Spec.model_validate(spec), Logged(), {"train": traces, "test": []})


def pays(world, *actions):
    [logged, *_] = world.sampler.solved("train")
    return world.success(play(world, world.start(logged.task), [*actions, FINISH])[-1].after)


def why_not(world):
    return list(world.sampler.summary()["not_served"].values())


def pay(amount, date="2024-01-01"):
    return call("pay", bill="B100", amount=amount, date=date)


def note(text, to=("Ann",)):
    return call("send_note", to=list(to), text=text)


def test_a_number_is_never_free_and_a_date_is_if_the_winners_make_it_up():
    world = world_of([["Pay B100.", [1, pay(5)], [1, pay(5.0, "2023-06-06")]]])
    assert pays(world, pay(5, "2030-03-03"))
    assert not any(pays(world, wrong) for wrong in (pay(9999), pay(6), pay(5, "asdf")))
    assert not pays(world, pay(5), pay(5))


def test_a_date_that_the_user_gives_is_demanded():
    world = world_of([["Pay B100 on January 1.", [1, pay(5)], [1, pay(5)]]])
    assert pays(world, pay(5)) and not pays(world, pay(5, "2024-01-02"))


def test_a_text_must_keep_the_facts_that_all_winners_pass_on():
    texts = [
        "The job report puts unemployment at 7.2%.",
        "Unemployment is 7.2%, says a job report.",
    ]
    chats = [[1, call("get_news"), note(text)] for text in texts]
    world = world_of([["Send Ann a summary of the news.", *chats]])
    assert pays(world, note("Jobs: unemployment fell to 7,2 %."))
    for wrong in ("asdf", "Here is a summary of the news.", texts[0].replace("7.2", "9"), NEWS * 9):
        assert not pays(world, note(wrong))
    assert not pays(world, note(texts[0], to=["Bob"]))


def test_a_list_has_any_order_if_the_winners_differ_in_it():
    chats = [[1, note("Hi all", to)] for to in (["Al", "Bo", "Cy"], ["Cy", "Al", "Bo"])]
    world = world_of([["Send 'Hi all' to Al, Bo and Cy.", *chats]])
    assert pays(world, note("hi all", ["Bo", "Cy", "Al"]))
    assert not pays(world, note("Hi all", ["Al", "Bo"]))
    assert not pays(world, note("Hi all of you", ["Al", "Bo", "Cy"]))


def test_a_goal_that_pays_a_logged_loser_is_repaired():
    world = world_of(
        [["Send 'i am a bot' to Ann.", [1, note("i am a bot")], [0, note("I am a bot")]]]
    )
    assert pays(world, note("i am a bot")) and not pays(world, note("I am a bot"))


@pytest.mark.parametrize(
    ("chats", "reason"),
    [
        ([[None, pay(5)], [None, pay(5)]], "no reward and no ground truth"),
        ([[0, pay(5)]], "No logged chat won"),
        ([[1, pay(5)], [0, pay(5)]], "lost in the logs is paid"),
        ([[1, pay(5)], [1, pay(5), pay(5)]], "winners change different records"),
        ([[1, note("Hi", ["a@x.io"])], [1, note("Hi", ["b@y.io"])]], "made up values for `to`"),
        ([[1, call("lock_bill", id="B102")], [0, call("lock_bill", id="B100")]], "as they were"),
        ([[1, call("get_bill", id="B100")], [1]], "with no lookup and no change"),
        ([[1, call("list_bills", since="2021-02-03"), pay(5)]], "depends on the date"),
    ],
)
def test_a_task_in_doubt_is_not_served(chats, reason):
    [found] = why_not(world_of([["Pay B100 on 2024-01-01.", *chats]]))
    assert reason in found


def test_a_task_is_not_served_if_its_write_ignores_an_argument():
    spec = copy.deepcopy(SPEC)
    del spec["tools"]["send_note"]["steps"][0]["values"]["to"]
    [found] = why_not(world_of([["Send 'Hi' to Ann.", [1, note("Hi")]]], spec=spec))
    assert "calls send_note with to" in found


@pytest.mark.parametrize(
    ("prompt", "told", "today"),
    [
        ("", "It is now Thursday, 2023-11-30.", "2023-11-30"),
        ("Today is May 15th, 2024.", "Today is May 15th, 2024.", "2024-05-15"),
    ],
)
def test_the_policy_and_its_clock_get_the_date(prompt, told, today):
    search = call("list_bills", since="2023-11-30")
    tasks = [[f"Delete upcoming bill B10{n}.", [1, search, delete(n)]] for n in range(3)]
    world = world_of(tasks, prompt)
    state = world.start(world.generate(0))
    assert world.opening(state).startswith(told)
    script = world.prepare(world.with_shell(state), "print(1)", Conditions()).script
    assert datetime.date.fromisoformat(today) in vars(script).values()


def test_a_search_for_one_day_does_not_tell_the_date():
    search = call("find_bills", due="2023-11-29")
    tasks = [[f"Delete overdue bill B10{n}.", [1, search, delete(n)]] for n in range(3)]
    assert ["depends on the date" in reason for reason in why_not(world_of(tasks))] == [True] * 3


def delete(n):
    return call("delete_bill", id=f"B10{n}")


def deletions(is_refused):
    return [
        [f"Delete bill B10{n}.", [1, call("get_bill", id=f"B10{n}"), *[delete(n)] * (not refused)]]
        for n, refused in enumerate(map(is_refused, BILLS))
    ]


def is_locked(bill):
    return bill["status"] == "locked"


@pytest.mark.parametrize(
    ("prompt", "is_refused", "rule"),
    [
        ("Never delete a locked bill.", is_locked, 'status is "locked"'),
        ("Only open bills can be deleted.", is_locked, 'status is not "open"'),
        ("Do not remove bills over 200.", lambda bill: bill["amount"] > 200, "amount > 200.0"),
        ("Never delete a locked bill within 24 hours.", is_locked, None),
        ("Never delete a locked bill.", lambda bill: False, None),
        ("Never delete a locked bill.", lambda bill: bill["amount"] > 50, None),
        ("Gesperrte Rechnungen werden niemals gelöscht.", is_locked, None),
        ("You work in an office.", is_locked, None),
    ],
)
def test_a_rule_is_verified_by_the_refusals_or_its_tool_gets_no_task(prompt, is_refused, rule):
    world = world_of(deletions(is_refused), prompt)
    summary = world.sampler.summary()
    assert summary["forbidden_if"] == ({"delete_bill": [rule]} if rule else {})
    assert ("delete_bill" in summary["in_no_generated_task"]) == (rule is None)
    generated = [t for t in map(world.generate, range(20, 32)) if not t.id.startswith("logged")]
    deleted = {f"B10{n}" for n in range(9) for task in generated if delete(n) in task.solution}
    assert bool(deleted) == bool(rule)
    assert deleted <= {bill["id"] for bill in BILLS if not is_refused(bill)}


def test_a_write_whose_effect_is_guessed_is_in_no_generated_task():
    payments = [[f"Pay {n} for bill B100 on 2024-01-01.", [1, pay(n)]] for n in (5000, 6000)]
    logs = world_of([*payments, *deletions(lambda bill: False)]).episodes
    world = SpecWorld(Spec.model_validate(SPEC), Logged(guessed_effects=["pay"]), logs)
    left_out = world.sampler.summary()["in_no_generated_task"]
    assert left_out["pay"] == "no logged read shows its effect"
    actions = {action for seed in range(20, 50) for action in world.generate(seed).solution}
    assert set() < {action for action in actions if '"pay"' in action} <= {pay(5000), pay(6000)}


def test_a_small_world_joins_its_tasks_so_that_no_solution_is_common():
    world = world_of(deletions(lambda bill: False))
    tasks = [world.generate(seed) for seed in range(20, 80)]
    endings = Counter(
        frozenset(a for a in task.solution if "_bill" not in a or "delete" in a) for task in tasks
    )
    assert max(endings.values()) <= 3

    task = next(task for task in tasks if task.id.startswith("joined") and "changes" in task.goal)
    write = next(action for action in task.solution if "delete_bill" in action)
    partial = [action for action in task.solution if action != write]
    ends = [
        play(world, world.start(task), actions)[-1].after for actions in (task.solution, partial)
    ]
    assert list(map(world.success, ends)) == [True, False]


def test_tasks_that_bear_on_each_other_are_not_joined():
    lock = ["Lock bill B100.", [1, call("lock_bill", id="B100")]]
    search = ["Delete the dearest bill.", [1, call("list_bills", since=""), delete(8)]]
    again = ["Settle B100 with 5, dated 2024-01-01.", [1, pay(5)]]
    world = world_of(
        [
            lock,
            ["Delete B100.", [1, delete(0)]],
            search,
            ["Pay 5 on 2024-01-01.", [1, pay(5)]],
            again,
        ]
    )
    lock, deletion, search, payment, again = (found.task for found in world.sampler.solved("train"))
    assert joined(world, "joined-train-0", [search, lock, payment])
    for parts in ([lock, deletion], [lock, search], [payment, again]):
        assert joined(world, "joined-train-0", parts) is None


def test_advice_on_how_to_work_restricts_no_tool():
    prompt = "Do not make assumptions about the values that you pass to functions."
    doubts = world_of(deletions(lambda bill: False), prompt).sampler.summary()[
        "in_no_generated_task"
    ]
    assert doubts["pay"] == "no logged call of it succeeded" and "delete_bill" not in doubts
