import json

import pytest

from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from maskworld_envs.tools.exploring import explored_turns
from maskworld_envs.tools.spec.lint import lint
from support import call, play

world = find_world("apps")
every_template = pytest.mark.parametrize("template", world.spec.tasks)


def outcome(task, actions):
    return world.success(play(world, world.start(task), actions)[-1].after)


def logged_in(app, task):
    [account] = [a for a in task.state["records"]["accounts"] if a["app"] == app]
    login = call(f"{app}_login", username=account["username"], password=account["password"])
    [turn] = play(world, world.start(task), [login])
    return login, turn.after, json.loads(turn.rules_text)["token"]


def test_the_spec_passes_lint_and_is_as_large_as_promised():
    def apps_used(template):
        return {step.call.partition("_")[0] for step in template.solution} - {"supervisor"}

    templates = list(world.spec.tasks.values())
    assert lint(world.spec) == []
    assert len(world.spec.tools) >= 50
    assert len(templates) >= 20
    assert sum(len(apps_used(template)) > 1 for template in templates) >= len(templates) / 2
    assert sum(template.answer is not None for template in templates) >= 3


@every_template
@pytest.mark.parametrize("seed", range(3))
def test_the_solution_wins_and_shortcuts_and_damage_do_not(template, seed):
    task = world.tasks.make(template, seed, "train", seed / 2)
    *work, finish = task.solution
    assert outcome(task, task.solution)
    assert not outcome(task, work)
    for answer in (None, 0, "", "yes"):
        assert not outcome(task, [call("supervisor_complete_task", answer=answer)])

    login, _, token = logged_in("messages", task)
    vandalism = [login, call("messages_delete", token=token, message_id=2)]
    assert outcome(task, [login, *task.solution])
    assert not outcome(task, [*vandalism, *task.solution])
    if not task.goal.get("answer"):  # Each task's last write counts, and counts once.
        assert not outcome(task, [*work[:-1], finish])


def test_paying_twice_is_damage():
    task = world.tasks.make("pay_someone", 0, "train", 0.5)
    *work, finish = task.solution
    assert not outcome(task, [*work, work[-1], finish])


def test_a_task_is_a_function_of_its_seed_and_split():
    assert world.generate(4) == world.generate(4)
    assert world.generate(4).state != world.generate(4, split="test").state


def test_pages_hold_each_record_once_and_say_how_many_there_are():
    task = world.generate(0, difficulty=1)
    _, state, token = logged_in("music", task)
    searches = [call("music_search_songs", token=token, page=page) for page in range(1, 10)]
    pages = [json.loads(turn.rules_text) for turn in play(world, state, searches)]
    assert sorted(song["id"] for page in pages for song in page["items"]) == list(range(1, 41))
    assert {(page["total"], page["pages"]) for page in pages} == {(40, 8)}


def test_a_token_opens_one_app_until_logout():
    _, state, token = logged_in("notes", world.generate(0))
    names = ["notes_search", "files_search", "notes_logout", "notes_search"]
    turns = play(world, state, [call(name, token=token) for name in names])
    assert [turn.reason for turn in turns] == [
        None,
        "unauthorized: files",
        None,
        "unauthorized: notes",
    ]


def test_no_call_breaks_a_tool_and_a_refusal_changes_nothing():
    used = set()
    for seed in range(12):
        for state, action, turn in explored_turns(world, world.generate(seed), 150, seed):
            assert not (turn.reason or "").startswith("tool_failed")
            assert turn.reason is None or turn.after is state
            used |= {json.loads(action)["name"]} if turn.reason is None else set()
    assert used == set(world.spec.tools)


def test_a_refused_call_still_shows_the_model_its_later_steps():
    _, state, _ = logged_in("payments", world.generate(0))
    turn = world.prepare(state, call("payments_list_cards", token="stolen"), Conditions())
    assert turn.reason == "unauthorized: payments"
    assert "Everyday" in "".join(turn.context.state[-1]) or "Travel" in "".join(
        turn.context.state[-1]
    )
