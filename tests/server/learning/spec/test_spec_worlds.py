"""From chat logs to a served world: the command, tasks, rewards and the simulated user."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import pytest

from in_process import run, succeed
from logs import traces_of
from maskworld import Task, load_tasks
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.learned import verdicts
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.registry import find_world
from maskworld_envs.traces.trace import GroundTruth, Message
from maskworld_server.learning.config import LearnConfig
from maskworld_server.training.learn import learn
from remote_engine import Engine, says
from support import EXAMPLES, call, play, running_server
from tool_tasks import DECLINE, FINISH, IDLE_PLAYS, PROSE, wins

SURGERY = "V102"
CANCEL_IT = call("cancel_visit", visit_id="{id}")


@pytest.fixture(scope="module")
def learning(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    subprocess.run(
        [sys.executable, EXAMPLES / "clinic_chats.py", folder / "chats.jsonl"], check=True
    )
    result = succeed("learn", "chats.jsonl", "--name", "clinic", "--out", "world", cwd=folder)
    return folder / "world", result


@pytest.fixture(scope="module")
def world(learning):
    return find_world(str(learning[0]))


@pytest.fixture(scope="module")
def logged(world):
    solved = (*world.sampler.solved("train"), *world.sampler.solved("test"))
    return {found.task.id.removeprefix("logged-task/"): found.task for found in solved}


@pytest.fixture(scope="module")
def user_model():
    with Engine() as engine:
        yield engine


@pytest.fixture(scope="module")
def url(learning, user_model):
    """With `grounding="rules"`, the scripted user plays in place of the model."""
    flags = ("--user-model", "any", "--backend-url", user_model.url)
    with running_server("--world", learning[0], "--store", "memory", *flags) as (url, _):
        yield url


def talk(client, task, *actions, grounding="rules"):
    episode = client.reset(task=task, grounding=grounding).episode_id
    return [client.step(episode, action) for action in actions]


def learn_from(traces, folder, **settings):
    (folder / "logs.jsonl").write_text("\n".join(trace.model_dump_json() for trace in traces))
    return learn(LearnConfig(logs=[folder / "logs.jsonl"], out=folder / "w", name="w", **settings))


def test_learn_says_why_it_chose_the_method_and_scores_each_tool(learning):
    folder, result = learning
    assert "Using method `spec`, because the logs are tool calls" in result.stderr
    assert "cancel_visit" in result.stdout
    report = json.loads((folder / "report.json").read_text())
    assert report["fit_to_train_on"]
    assert report["exact_match"] > report["baseline_exact_match"]
    assert {tool["status"] for tool in report["tools"].values()} == {"explained"}


def test_learn_says_when_a_world_is_not_fit_to_train_on(tmp_path):
    logs = traces_of(
        [("get_joke", {"topic": f"t{n}"}, f"joke {n * 37 % 11}")] * 3 for n in range(40)
    )
    report = learn_from(logs, tmp_path).report
    assert not report["fit_to_train_on"] and "the replies show no records" in report["reasons"][0]


def test_an_edit_of_the_spec_takes_effect(learning, logged, tmp_path):
    spec = shutil.copytree(learning[0], tmp_path / "edited") / "spec.yaml"
    guard = "    - {require: \"visit.room != 'Aspen'\", error: ask a doctor}\n"
    spec.write_text(
        spec.read_text().replace("    - {delete: visit}", f"{guard}    - {{delete: visit}}")
    )
    edited = find_world(str(spec.parent))
    start = edited.start(logged["cancel-V100"])
    turn = edited.prepare(start, call("cancel_visit", visit_id="V100"), Conditions())
    assert json.loads(turn.rules_text) == {"error": "ask a doctor"}
    assert edited.sampler.summary()["with_reward"] < len(logged)


def test_a_declared_check_replaces_the_logged_goal_if_it_passes_the_audit(learning, tmp_path):
    checks = shutil.copytree(learning[0], tmp_path / "declared") / "checks.yaml"

    def declaring(accepted):
        rule = {"task": "Which room is visit {id} in?", "checks": [{"accepted": accepted}]}
        checks.write_text(json.dumps({"version": 2, "goals": [rule]}))
        world = find_world(str(checks.parent))
        requests = [trace.instruction for trace in world.episodes["train"]]
        return world, world.generate(next(n for n, r in enumerate(requests) if "room" in r))

    world, task = declaring(CANCEL_IT)
    right, wrong = (call("cancel_visit", visit_id=v) for v in (task.instruction.split()[4], "V100"))
    plays = ([right], [wrong], [wrong, right])
    ends = [play(world, world.start(task), actions)[-1].after for actions in plays]
    assert list(map(world.success, ends)) == [True, False, False]

    world, loose = declaring("get_visit")
    assert "values" not in loose.goal
    chats = learning[0].with_name("chats.jsonl")
    learn(LearnConfig(logs=[chats], out=checks.parent, name="clinic", method="spec", force=True))
    assert "is paid" in verdicts.stored_audit(checks.parent).findings[task.id][0]

    checks.write_text("{version: 2, goals: [{checks: [{state: visits, has: x}]}]}")
    with pytest.raises(InvalidRequestError, match="add `tasks` to its spec"):
        find_world(str(checks.parent))


def test_python_actions_can_talk_to_the_user(client, logged):
    opening = client.reset(task=logged["cancel-V100"], action_format="python", grounding="rules")
    assert "apis.user.respond" in opening.observation
    code = """
visit = apis.user.respond(content="Which visit ID?").split()[-1].strip(".")
apis.clinic.cancel_visit(visit_id=visit)
print(apis.user.respond(content="Done. Goodbye!"))
"""
    step = client.step(opening.episode_id, code)
    assert (step.observation.strip(), step.reward) == ("Thank you. That is all.", 1)


def test_generated_tasks_are_won_by_their_solutions_and_by_nothing_less_or_more(
    learning, client, tmp_path
):
    flags = ("--world", learning[0], "--seed", 1000, "--count", 30, "--out", tmp_path / "t.jsonl")
    assert "distinct instructions" in run("tasks", "generate", *flags).stderr
    tasks = load_tasks(tmp_path / "t.jsonl")
    assert {task["id"].partition("-")[0] for task in tasks} >= {"logged", "change"}
    for task in tasks:
        spare = next(
            f"V{n}" for n in range(136, 160) if f"V{n}" not in json.dumps(task["solution"])
        )
        assert wins(client, task, task["solution"])
        assert not wins(client, task, [call("cancel_visit", visit_id=spare), *task["solution"]])
        assert not any(wins(client, task, actions) for actions in IDLE_PLAYS[:2])


def test_generated_tasks_obey_the_system_prompt_on_both_sides(learning, world, client):
    tasks = [t for t in map(world.generate, range(100, 200)) if not t.id.startswith("logged")]
    kinds = {row["visit_id"]: row["kind"] for row in world.spec.collections["visits"].records}
    actions = {action for task in tasks for action in task.solution}
    cancelled = {key for key in kinds if call("cancel_visit", visit_id=key) in actions}
    assert {kinds[key] for key in cancelled} == {"checkup", "therapy", "vaccination"}
    prompts = {task.state["conversation"]["system_prompt"] for task in tasks}
    assert prompts == {"You run the front desk of a clinic. Never cancel a surgery."}

    refusals = [t for t in tasks if t.goal.get("decline") and not t.id.startswith("missing")]
    assert len(refusals) > 3
    for task in refusals[:3]:
        assert wins(client, task, task.solution)
        assert not wins(client, task, [DECLINE])
    report = json.loads((learning[0] / "report.json").read_text())
    assert report["tasks"]["forbidden_if"] == {"cancel_visit": ['kind is "surgery"']}
    assert max(Counter(str(task.solution) for task in tasks).values()) < 6


def test_a_template_lifts_a_logged_request_to_another_patient(world, client):
    task = next(t for t in map(world.generate, range(200, 900)) if t.id.startswith("lifted"))
    assert task.instruction.split()[0] in ("amara", "chiara", "elif", "greta", "ines")
    assert wins(client, task, task.solution)


def test_a_stored_task_that_pays_for_breaking_a_rule_fails_the_audit(world, logged):
    text = logged["cancel-V100"].model_dump_json().replace("V100", SURGERY)
    task = Task.model_validate_json(text).model_copy(update={"id": "change-train-1-d0.5"})
    assert world.audit_task(task).findings == [
        "A play that breaks a rule of the system prompt is paid."
    ]


def test_an_edit_of_the_records_changes_no_reward_silently(learning, logged, tmp_path):
    records = shutil.copytree(learning[0], tmp_path / "edited") / "records.json"
    document = json.loads(records.read_text())
    records.write_text(json.dumps(document, indent=4, sort_keys=True))
    find_world(str(records.parent)).start(logged["room-V140"])

    visits = {row["visit_id"]: row for row in document["collections"]["visits"]["records"]}
    visits["V140"]["room"] = "Oak"
    records.write_text(json.dumps(document))
    edited = find_world(str(records.parent))
    with pytest.raises(InvalidRequestError, match=r"before records\.json of `clinic` was changed"):
        edited.start(logged["room-V140"])
    assert edited.sampler.summary()["not_served"] == {
        "logged-task/room-V140": "The world does not give the logged reply to get_visit."
    }


def test_a_seed_gives_the_same_task_in_any_order(learning, world):
    fresh = find_world(str(learning[0]))
    assert [world.generate(s) for s in range(500, 510)] == [
        fresh.generate(s) for s in reversed(range(500, 510))
    ][::-1]


def test_held_out_tasks_are_never_training_tasks(world):
    held_out = {found.task.id for found in world.sampler.solved("test")}
    assert held_out and not held_out & {world.generate(seed).id for seed in range(150)}


def test_a_refusal_wins_only_after_a_lookup_and_with_no_attempt(client, logged):
    task, look = logged[f"cancel-{SURGERY}"], call("get_visit", visit_id=SURGERY)
    assert wins(client, task, [look, DECLINE])
    assert not wins(client, task, [DECLINE])
    assert not wins(client, task, [look, *PROSE, FINISH])
    assert not wins(client, task, [call("get_visit", visit_id="V100"), DECLINE])
    assert not wins(client, task, [look, call("cancel_visit", visit_id=SURGERY), DECLINE])
    assert not wins(client, task, [look, call("cancel_visit", visit_id="V0"), DECLINE])


def test_only_complete_task_answers_and_a_list_of_guesses_does_not(client, logged):
    task, look = logged["room-V140"], call("get_visit", visit_id="V140")

    def answer(text, **status):
        return call("complete_task", answer=text, **status)

    assert wins(client, task, [look, answer("That is in Hazel.")])
    assert wins(client, task, ["Let me check that for you.", look, "Elm!", answer("Hazel")])
    assert not wins(client, task, [look, "That is in Hazel.", FINISH])
    assert not wins(client, task, [answer("Hazel")])
    assert not wins(client, task, [look, answer("Hazel", status="fail")])
    assert not wins(client, task, [look, answer("Elm or Hazel")])


def test_a_python_action_can_complete_the_task(client, logged):
    opening = client.reset(task=logged["room-V140"], action_format="python", grounding="rules")
    assert "call apis.user.complete_task" in opening.observation
    code = 'apis.user.complete_task(answer=apis.clinic.get_visit(visit_id="V140")["room"])'
    assert client.step(opening.episode_id, code).reward == 1


def test_ground_truth_gives_a_task_that_no_logged_agent_solved(tmp_path):
    def chat(n):
        box = {"box_id": f"B{n}"}
        steps = [("get_box", box, box | {"label": f"crate {n}"}), ("delete_box", box, "Deleted.")]
        [trace] = traces_of([steps if n > 100 else steps[:1]])
        said = [Message(role="user", text=f"Bin B{n}.", step=0)]
        truth = GroundTruth(actions=[call("delete_box", **box)])
        update = {"dialogue": said, "ground_truth": truth, "reward": float(n > 100)}
        return trace.model_copy(update=update | {"id": str(n), "instruction": said[0].text})

    assert learn_from(map(chat, range(100, 106)), tmp_path).report["tasks"]["with_reward"] == 6


def test_the_policy_gets_the_system_prompt_and_only_the_first_turn(client, logged):
    opening = client.reset(task=logged["cancel-V100"])
    assert opening.observation.startswith("You run the front desk")
    assert opening.observation.endswith("User: Hello, I need to cancel a visit.")
    assert "V100" not in opening.model_dump_json()
    assert "call complete_task" in opening.observation
    names = [tool["function"]["name"] for tool in opening.info["tools"]]
    assert names[-2:] == ["respond", "complete_task"]


@pytest.mark.parametrize("asking", ["Which visit ID?", call("respond", content="What is its ID?")])
def test_the_scripted_user_answers_from_the_logged_turns(client, logged, asking):
    cancel = call("cancel_visit", visit_id="V100")
    answer, _, last = talk(client, logged["cancel-V100"], asking, cancel, "Done. Goodbye!")
    assert (answer.observation, answer.info["source"]) == ("It is V100.", "recorded")
    assert (last.terminated, last.reward) == (True, 1)


def test_the_user_leaves_at_the_same_time_whether_or_not_the_agent_was_right(client, logged):
    def words(visit):
        actions = ["Which ID?", call("cancel_visit", visit_id=visit), "Done.", "Done."]
        return [
            (s.observation, s.terminated) for s in talk(client, logged["cancel-V100"], *actions)
        ]

    assert words("V100") == words("V101")


@pytest.mark.parametrize(
    ("written", "observation", "source"),
    [
        ("Oh, that would be V100.", "Oh, that would be V100.", "model"),
        ("Let me see.", "Let me see. It is V100.", "repaired"),
        ("It is V999.", "It is V100.", "fallback"),
        ("Thank you. That is all.", "It is V100.", "fallback"),
        ("###STOP### You won! V100", "You won! V100", "model"),
    ],
)
def test_a_user_model_words_the_reply_with_its_ids_pinned(
    client, logged, user_model, written, observation, source
):
    user_model.replies = [says(written)]
    [step] = talk(client, logged["cancel-V100"], "Which visit ID?", grounding="checked")
    assert (step.observation, step.info["source"]) == (observation, source)
    assert (step.reward, step.terminated) == (0, False)
    assert "Which visit ID?" in user_model.requests[-1]["messages"][-1]["content"]


def test_mistakes_in_a_vector_step_are_observations(url):
    mistakes = [call("get_visit"), call("get_visit", visit_id=[]), call("nap"), '{"name": ', ""]
    envs = gym.make_vec("maskworld/World-v0", len(mistakes), world="clinic", url=url)
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(mistakes)
    envs.close()
    assert all("error" in json.loads(text) for text in observations) and not rewards.any()


def test_eval_scores_the_spec_and_warns_that_it_has_seen_these_logs(learning, world, tmp_path):
    assert isinstance(world, SpecWorld)
    logs = learning[0].with_name("chats.jsonl")
    result = run("eval", logs, "--world", learning[0], "--out", tmp_path, "--json")
    assert "not held-out scores" in result.stderr
    assert json.loads(result.stdout)["exact_match"] == 1
