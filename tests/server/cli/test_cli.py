import json

import pytest

from maskworld import load_tasks
from maskworld_envs.household import Household
from support import EXAMPLES, run


def test_the_demo_wins_and_shows_its_denoising():
    result = run("demo")
    assert result.returncode == 0
    assert "░" in result.stdout
    assert "Won in" in result.stdout


def test_a_person_can_play_a_generated_file(tmp_path, url):
    out = tmp_path / "tasks.jsonl"
    run("tasks", "generate", "--world", "household", "--count", 3, "--seed", 5, "--out", out)
    tasks = load_tasks(out)
    assert tasks[2] == Household().generate(7).model_dump(exclude_none=True)
    typed = "\n".join(["?", "dance", *tasks[2]["solution"]])
    result = run("play", "--url", url, "--tasks", out, "--seed", 2, input=typed)
    assert "that is no command" in result.stdout
    assert result.stdout.endswith("You won!\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--port", "0", "--model", "./nowhere"], "nowhere"),
        (["tasks", "import", "nowhere", "--out", "x"], "no such file"),
        (["tasks", "generate", "--world", "mars", "--out", "x"], "mars"),
        (["tasks", "generate", "--difficulty", "2", "--out", "x"], "from 0 to 1"),
    ],
)
def test_mistakes_get_one_line_and_no_traceback(tmp_path, arguments, cause):
    result = run(*arguments, cwd=tmp_path)
    assert result.returncode != 0
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_serve_reads_variables_and_names_a_taken_port(url, monkeypatch):
    port = url.rpartition(":")[2]
    monkeypatch.setenv("MASKWORLD_PORT", port)
    result = run("serve")
    assert f"cannot listen on 127.0.0.1:{port}" in result.stderr


@pytest.mark.peer
def test_bench_holds_our_answers_against_the_real_engines():
    pytest.importorskip("alfworld")
    report = json.loads(run("bench", "--episodes", 2, "--steps", 4, "--json").stdout)
    assert report["steps"] == 8
    assert report["checked"]["right"] == report["rules"]["right"] == 1
    assert report["checked"]["speedup"] == pytest.approx(
        report["checked"]["steps_per_second"] / report["real_steps_per_second"]
    )


def test_demo_and_play_take_a_specs_path():
    spec = EXAMPLES / "library.yaml"
    assert "Won in" in run("demo", "--world", spec).stdout
    assert '"name": "borrow_book"' in run("play", "--world", spec, input="?").stdout
