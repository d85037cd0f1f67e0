import json

import pytest

from maskworld import load_tasks
from maskworld.errors import InvalidRequestError
from maskworld_envs.household import Household
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.simulators.alfworld import write_problem
from support import play, run

world = Household()
TASK = world.generate(3)
GAME = {
    "grammar": f'"rhs": "Your task is to: {TASK.instruction}"',
    "pddl_problem": write_problem(TASK),
}


def test_every_real_game_imports_with_a_winning_solution(games):
    assert len(games) == 140
    for task in games.values():
        assert world.success(play(world, world.start(task), task.solution, strict=True)[-1].after)


@pytest.mark.parametrize("seed", range(20))
def test_a_task_survives_a_trip_through_pddl(tmp_path, seed):
    task, path = world.generate(seed), tmp_path / "game.tw-pddl"
    path.write_text(json.dumps(GAME | {"pddl_problem": write_problem(task)}))
    imported = import_game(path, path.name)
    assert imported.goal == task.goal
    assert world.start(imported).contents == world.start(task).contents


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_saves_read_the_same(tmp_path, encoding):
    clean, saved = tmp_path / "clean", tmp_path / "saved"
    clean.write_text(json.dumps(GAME))
    windows = GAME | {"pddl_problem": GAME["pddl_problem"].upper().replace("\n", "\r\n")}
    saved.write_text(f"\n{json.dumps(windows, indent=1)}\n\n", encoding, newline="\r\n")
    assert import_game(saved, "game") == import_game(clean, "game")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[]", "no `pddl_problem`"),
        (GAME | {"grammar": ""}, "no task sentence"),
        (GAME | {"pddl_problem": GAME["pddl_problem"][:900]}, "cut short"),
        (GAME | {"pddl_problem": GAME["pddl_problem"].replace("(atLocation", "(x")}, "the agent"),
        (GAME | {"pddl_problem": GAME["pddl_problem"].replace("(and ", "(or ")}, "six task types"),
    ],
)
def test_a_broken_game_is_named_with_its_cause(tmp_path, content, cause):
    path = tmp_path / "game.tw-pddl"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InvalidRequestError, match=f"game.tw-pddl: .*{cause}"):
        import_game(path, path.name)


def test_the_command_skips_broken_games_and_keeps_the_rest(tmp_path):
    for name, text in {"good": json.dumps(GAME), "bad": "{"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "game.tw-pddl").write_text(text)
    out = tmp_path / "tasks.jsonl"
    result = run("tasks", "import", tmp_path, "--out", out)
    assert result.returncode == 0
    assert "bad/game.tw-pddl: not JSON" in result.stderr
    assert [task["source"] for task in load_tasks(out)] == ["good/game.tw-pddl"]

    assert run("tasks", "import", tmp_path / "bad", "--out", out).returncode == 1
    assert len(load_tasks(out)) == 1


def test_the_games_that_alfworld_skips_are_named_and_left_out(tmp_path):
    usual, solvable = "pick_and_place_simple", {"solvable": True}
    games = {
        f"{usual}-Pen-None-Bed-1": (solvable, usual, None),
        f"{usual}-Pen-None-Bed-2": ({"solvable": False}, usual, "solvable: false"),
        f"{usual}-Pen-None-Bed-3": ({}, usual, "no `solvable` key"),
        f"{usual}-AppleSliced-None-Bed-4": (solvable, usual, "slicing"),
        "pick_and_place_with_movable_recep-Pen-Cup-Bed-5": (solvable, usual, "movable receptacle"),
        "renamed": (solvable, "pick_and_place_with_movable_recep", "six task types"),
    }
    root, out = tmp_path / "removable", tmp_path / "tasks.jsonl"
    for name, (keys, task_type, _) in games.items():
        (trial := root / name / "trial_1").mkdir(parents=True)
        (trial / "game.tw-pddl").write_text(json.dumps(GAME | keys))
        (trial / "traj_data.json").write_text(json.dumps({"task_type": task_type}))

    lines = run("tasks", "import", root, "--out", out).stderr.splitlines()
    kept, *skipped = games
    sources = [f"{kept}/trial_1/game.tw-pddl"]
    assert [task["source"] for task in load_tasks(out)] == sources
    assert [source for _, source in find_games(root)] == sources
    for name in skipped:
        assert any(name in line and games[name][2] in line for line in lines)
        with pytest.raises(InvalidRequestError, match=games[name][2]):
            find_games(root / name / "trial_1")
