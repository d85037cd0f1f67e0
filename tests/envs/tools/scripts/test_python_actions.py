"""Python actions, in the real sandbox."""

import asyncio
import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

from maskworld import errors, wire
from maskworld.actions import code_in
from maskworld_envs.household import Household
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld, sandbox
from maskworld_envs.tools.scripts import python
from maskworld_server.stores.sqlite import SqliteStore
from support import EXAMPLES, STORED, Scripted, service_of

world = find_world("apps-v1")
TASK = world.tasks.make("pay_someone", 0, "train", 0.5)
FAILED = "Execution failed. Traceback:\n"
LOG_IN = """
email = apis.supervisor.show_profile()["email"]
passwords = {a["account_name"]: a["password"] for a in apis.supervisor.show_account_passwords()}
def log_in(app):
    return getattr(apis, app).login(username=email, password=passwords[app])["access_token"]
token = log_in("payments")
"""
PAYMENT = json.loads(TASK.solution[-2])["arguments"]
PAY = (
    f"apis.payments.send(access_token=token, receiver_email={PAYMENT['receiver_email']!r}, "
    f"amount={PAYMENT['amount']})"
)
FINISH = "apis.supervisor.complete_task()"


class Shell:
    def __init__(self, played=world, **settings):
        self.world, self.store = played, SqliteStore()
        self.restart()
        defaults = {"episode_id": "e", "task": TASK, "grounding": "rules", "seed": 0}
        request = wire.ResetRequest(action_format="python", **defaults | settings)
        self.opening = asyncio.run(self.service.reset(request))

    def restart(self):
        self.service = service_of(self.world, Scripted(lambda _: "unasked"), self.store)

    def step(self, code, episode_id="e"):
        return self.service.step(wire.StepRequest(episode_id=episode_id, action=code))

    def __call__(self, code, episode_id="e"):
        return asyncio.run(self.step(code, episode_id))


@pytest.fixture
def little_time(monkeypatch):
    monkeypatch.setattr(python, "LIMITS", sandbox.Limits(fuel=10**9))


@pytest.mark.parametrize(
    "action",
    [
        "x = 1\nif x:\n    y = '```'",
        "<think>```python\nno\n```</think>\nx = 1\nif x:\n    y = '```'<|im_end|>",
        "So:\n```python\nx = 1\nif x:\n    y = '```'\n```\nOutput: 1\n```python\nno\n```",
        "Code: ```py\n  x = 1\n  if x:\n      y = '```'",
        "<code>\nx = 1\nif x:\n    y = '```'\n</code>",
    ],
)
def test_code_is_found_as_policies_write_it(action):
    assert code_in(action) == "x = 1\nif x:\n    y = '```'"


def test_the_observation_is_what_is_printed_or_a_traceback():
    shell = Shell()
    assert "tools" not in shell.opening.info
    assert shell("x = 20").observation == "Execution successful."
    assert shell("print(x + 1)\nprint({'a': None})").observation == '21\n{"a": null}\n'
    failed = shell("y = 5\nprint('lost')\nx / 0")
    assert failed.observation == (
        f'{FAILED}  File "<python-input>", line 3, in <module>\n    x / 0\n'
        "ZeroDivisionError: division by zero"
    )
    assert not failed.info["valid"]
    assert shell("print(y)").observation == "5\n"
    assert shell("y = 6\nif y\n  pass").observation == (
        f"{FAILED}Syntax error in line:\nif y\nMessage: expected ':'"
    )
    assert len(shell("print('a' * 500_000)").observation) < 21_000
    assert len(shell("raise KeyError('b' * 500_000)").observation) < 21_000


@pytest.mark.parametrize("error", ["TimeoutError", "MemoryError", "RecursionError"])
def test_an_error_that_the_code_raises_is_not_a_limit(error):
    shell = Shell()
    reply = shell(f"x = 1\nraise {error}('time limit exceeded')")
    assert reply.info["reason"] == f"execution_failed: {error}: time limit exceeded"
    assert shell("print(x)").observation == "1\n"


def test_ordinary_code_prints_what_cpython_does():
    shell = Shell(max_steps=100)
    for line in (Path(__file__).parent / "python_snippets.jsonl").read_text("utf-8").splitlines():
        snippet = json.loads(line)
        assert shell(snippet["code"]).observation == snippet["prints"], snippet["name"]


def test_the_apis_can_be_listed_and_the_clock_stands_at_noon():
    code = "print('notes' in dir(apis), 'send' in apis['payments'], datetime.datetime.now())"
    today = TASK.state["records"]["profiles"][0]["today"]
    assert Shell()(code).observation == f"True True {today} 12:00:00\n"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("apis.notes.search(access_token=token)", 401),
        ("apis.payments.show_payment(access_token=token, payment_id=999)", 409),
        ("apis.api_docs.show_api_doc(app_name='payments', api_name='sned')", 422),
        ("apis.payments.send(access_token=token)", 422),
        ("apis.payments.top_up(access_token=token, card_id=1, amount=float('nan'))", 422),
        (
            "t = log_in('music')\n for _ in 'ab': apis.music.like_song(access_token=t, song_id=1)",
            409,
        ),
    ],
)
def test_a_refused_call_raises_with_its_status_code(code, status):
    shell = Shell()
    shell(LOG_IN)
    caught = shell(f"try:\n {code}\nexcept Exception as error:\n print(error)")
    assert caught.observation.startswith(f'Response status code is {status}:\n{{"message":"')


def test_an_unknown_app_or_api_raises_with_no_status_code():
    shell = Shell()
    assert shell("apis.garage.login()").observation.endswith(
        "\nException: No app named 'garage' found."
    )
    assert "\nException: No API named 'sned' found" in shell("apis.payments.sned()").observation


@pytest.mark.parametrize(
    "code",
    [
        "apis.supervisor.search_people(query='\\ud800')",
        "raise ValueError('\\ud800\\0')",
        "print('\\0', set('abcdefgh'), object())",
        "getattr(apis, 'a b').c()",
        "import sys; sys.stdout = None; sys.modules.clear()",
    ],
)
def test_odd_code_is_an_observation_and_can_be_replayed(code):
    shell = Shell()
    shell("x = 1")
    shell(code)
    shell.restart()
    assert shell("assert x == 1").info["valid"]


def test_a_key_function_may_call_an_api():
    plays = "lambda n: apis.music.show_song(access_token=token, song_id=n)['plays']"
    code = f"token = log_in('music')\nkey = {plays}\n"
    code += "print(sorted([1, 2, 3], key=key), max(1, 2, 3, key=key))"
    songs = sorted(TASK.state["records"]["songs"][:3], key=lambda song: song["plays"])
    assert Shell()(LOG_IN + code).observation == f"{[s['id'] for s in songs]} {songs[-1]['id']}\n"


def test_variables_survive_a_restart_and_forks_do_not_share_them():
    shell = Shell()
    shell(LOG_IN + "seen = [random.random()]")
    drawn = shell("print(seen)").observation
    [fork] = asyncio.run(shell.service.fork(wire.ForkRequest(episode_id="e"))).episode_ids
    shell("seen.append(1)\n1 / 0")
    shell.restart()
    assert shell("print(seen)", fork).observation == drawn
    assert shell("print(len(seen))").observation == "2\n"
    assert shell(f"{PAY}\n{FINISH}", fork).reward == 1
    assert shell(FINISH).info["failed_checks"] == [
        "This does not hold: The person was paid the right amount."
    ]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "TimeoutError"),
        ("x = []\nwhile True: x.append('a' * 100_000 + str(len(x)))", "MemoryError"),
        ("x = random.randbytes(3_000_000)", "variables take more"),
        ("while True: apis.supervisor.show_profile()", "more than 50 API calls"),
        ("while True: apis.supervisor.search_people(query='a' * 30_000)", "100000 characters"),
    ],
)
def test_a_limit_keeps_the_calls_and_the_earlier_variables(code, error, little_time, monkeypatch):
    monkeypatch.setattr(python, "MAX_CALLS", 50)
    shell = Shell()
    shell(LOG_IN)
    stopped = shell(f"email = None\n{PAY}\n{code}")
    assert stopped.observation.startswith(FAILED)
    assert error in stopped.observation
    shell.restart()
    last = shell(f"print(email is None)\n{FINISH}")
    assert (last.observation, last.reward) == ("False\n", 1)


def test_code_that_looks_before_it_retries_survives_a_lost_reply():
    faults = [{"kind": "lost_reply", "at_step": 2, "tool": "payments__send"}]
    looks = "apis.payments.show_balance(access_token=token)"
    for condition, reward in (("True", 0), (f"{looks} == before", 1)):
        shell = Shell(steering={"faults": faults})
        shell(f"{LOG_IN}before = {looks}")
        shell(f"try:\n  {PAY}\nexcept Exception:\n  if {condition}:\n    {PAY}")
        shell.restart()
        assert shell(FINISH).reward == reward


def test_any_tool_world_takes_python_and_no_other_world_does():
    library = ToolWorld.load(EXAMPLES / "library.yaml")
    for played, prefix in ((library, "library_"), (find_world("apps"), "")):
        task = played.generate(1)
        lines = [
            f"apis.{(prefix + c['name']).replace('_', '.', 1)}(**{c['arguments']})"
            for c in map(json.loads, task.solution)
        ]
        assert Shell(played, task=task)("\n".join(lines)).reward == 1
    with pytest.raises(errors.InvalidRequestError, match="only tool worlds"):
        Shell(Household(), task=None)


def test_a_policy_that_sees_only_observations_wins_a_long_task_with_the_model(url):
    task = world.tasks.make("delete_promotions", 0, "train", 0.5)
    [word] = [word for word in ("voucher", "lottery", "discount") if word in task.instruction]
    code = f"""
def everything(api, **arguments):
    found = []
    while page := api(page_index=len(found) // 5 + (len(found) % 5 > 0), **arguments):
        found += page
    return found
token = log_in("messages")
known = {{person["email"] for person in everything(apis.supervisor.search_people)}}
for message in everything(apis.messages.search, access_token=token, query={word!r}):
    if message["sender"] not in known:
        apis.messages.delete(access_token=token, message_id=message["message_id"])
"""
    with gym.make("maskworld/Apps-v1", url=url, task=task, action_format="python") as env:
        env.reset(seed=0)
        env.step(LOG_IN)
        *_, info = env.step(code)
        assert len(info["calls"]) > 20
        assert info["source"] == "model"
        _, reward, terminated, _, info = env.step(FINISH)
    assert (reward, terminated, info["failed_checks"]) == (1, True, [])


def continued(sample, tmp_path):
    """Return a shell that goes on with the episodes in a copy of a stored file."""
    shell = Shell(episode_id="unused")
    shell.store = SqliteStore(Path(shutil.copy(sample, tmp_path)))
    shell.restart()
    return shell


def test_stored_episodes_go_on_with_their_variables(tmp_path):
    shell = continued(STORED / "2" / "scripts.sqlite", tmp_path)
    assert shell("pay()\napis.supervisor.complete_task()", "python").reward == 1
    assert shell('{"name": "supervisor__complete_task"}', "call-list").reward == 1


def test_code_that_failed_in_an_older_interpreter_does_no_more_in_a_replay(tmp_path, little_time):
    """The stored steps hit `del`, `import heapq` and `key=d.get`, and the first two went on to pay.

    Another step called an API for each item of a set, in the order of insertion. The last one paid.
    """
    shell = continued(Path(__file__).parent / "older_interpreter.sqlite", tmp_path)
    last = shell(f"print(*log)\n{FINISH}")
    assert (last.observation, last.reward) == ("before 1 True True True True late\n", 1)
