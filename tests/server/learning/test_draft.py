"""`learn` loses nothing: not to a kill, not to a second run, and not to `--force`."""

import itertools
import shutil
import signal

import pytest

from in_process import run, run_until_killed, succeed, tiny_training
from logs import CHECKS, traces_of, write_counter_logs
from maskworld.errors import InvalidRequestError
from maskworld_envs.learned import storage
from maskworld_envs.learned.folder import files_in
from maskworld_server.learning.draft import CHECKPOINT_FILE, drafting
from maskworld_server.learning.small import trainer
from maskworld_server.learning.spec import method as spec_method
from support import STORED

KILLED = -signal.SIGKILL


def write_logs(path, noun):
    def episode(n):
        key = {f"{noun}_id": f"B{n}"}
        return [(f"get_{noun}", key, key | {"label": f"crate {n}"})]

    traces = traces_of(map(episode, range(100, 106)))
    path.write_text("".join(f"{trace.model_dump_json()}\n" for trace in traces))
    return path


def learning(logs, out, *flags):
    return ["learn", str(logs), "--name", "w", "--out", str(out), *map(str, flags)]


def contents(folder):
    visible = (name for name in files_in(folder) if not name.parts[0].startswith("."))
    # The stored audit is only a cache, which is made again if it is out of date.
    return {str(n): (folder / n).read_bytes() for n in visible if n.name != "audit.json"}


@pytest.fixture
def boxes(tmp_path):
    return write_logs(tmp_path / "boxes.jsonl", "box")


@pytest.fixture
def bins(tmp_path):
    return write_logs(tmp_path / "bins.jsonl", "bin")


@pytest.fixture
def world(boxes, tmp_path):
    succeed(*learning(boxes, tmp_path / "world"))
    return tmp_path / "world"


def test_a_kill_at_any_moment_leaves_the_old_world_or_the_new_one(bins, tmp_path):
    old = shutil.copytree(STORED / "2" / "house", tmp_path / "old")  # It is of another method.
    (old / "notes.txt").write_text("mine")
    new = shutil.copytree(old, tmp_path / "new")
    succeed(*learning(bins, new, "--force"))
    assert not any(name.startswith("model") for name in contents(new))

    survivors = []
    for count in itertools.count(1):
        out = shutil.copytree(old, tmp_path / str(count))
        status = run_until_killed(learning(bins, out, "--force"), "(?<!partial)$", count)
        if status != KILLED:
            break
        survivors.append(storage.load_world(out).method)
        assert contents(out) == contents(new if survivors[-1] == "spec" else old)
    assert (status, contents(out)) == (0, contents(new))
    assert survivors[0] == "transcript"
    assert survivors.count("spec") > 10


def test_a_killed_first_run_needs_no_force(boxes, world, tmp_path):
    command = learning(boxes, tmp_path / "first")
    assert run_until_killed(command, "report") == KILLED
    with pytest.raises(InvalidRequestError, match="run it again"):
        storage.load_world(tmp_path / "first")
    succeed(*command)
    assert contents(tmp_path / "first") == contents(world)


def test_killed_training_goes_on_from_where_it_was(tmp_path, monkeypatch):
    logs = write_counter_logs(tmp_path / "logs.jsonl", episodes=5, steps=2)
    names = ("training", "scoring", "earlier release", "whole")
    commands = {name: learning(logs, tmp_path / name, "--steps", 6) for name in names}
    assert run_until_killed(commands["training"], "resume.partial", 3) == KILLED
    assert run_until_killed(commands["scoring"], "report") == KILLED
    # An earlier release left the world's files and the checkpoint in the folder itself.
    earlier = shutil.copytree(tmp_path / "training" / ".unfinished", tmp_path / "earlier release")
    (earlier / "world.json").write_text('{"name": "w"}')

    steps, weights, taken, step = {}, set(), [], trainer.optimizer_step
    monkeypatch.setattr(trainer, "optimizer_step", lambda *given: taken.append(step(*given)))
    with tiny_training():
        other = run(*commands["training"], "--seed", 1)
        assert f"{CHECKPOINT_FILE} is from a run with other data or settings" in other.stderr
        assert "--force to discard it" in run(*commands["scoring"], "--seed", 1).stderr
        for name, command in commands.items():
            taken.clear()
            succeed(*command, "--limit", 1)
            steps[name] = len(taken)
            weights.add(contents(tmp_path / name)["model/model.safetensors"])
    assert steps == {"training": 2, "scoring": 0, "earlier release": 2, "whole": 6}
    assert len(weights) == 1


def test_other_commands_stay_out_while_a_run_holds_the_folder(world, bins):
    before = contents(world)
    with pytest.raises(KeyboardInterrupt), drafting(world, [], "", force=True, makes_world=True):
        assert run_until_killed(learning(bins, world, "--force"), "") == 1  # It changes nothing.
        refused = [
            run(*learning(bins, world, "--force")),
            run("discover", world),
            run("learn", "household", "--stage", "rl", "--out", world / "model", "--force"),
        ]
        assert storage.load_world(world).tool_names() >= {"get_box"}
        raise KeyboardInterrupt
    assert all("another command is writing into" in result.stderr for result in refused)
    assert contents(world) == before
    succeed("discover", world)


def test_a_world_that_is_replaced_while_it_is_read_is_not_mixed(world, bins, monkeypatch):
    def read_and_replace(path):
        monkeypatch.undo()
        episodes = storage._read_episodes(path)
        succeed(*learning(bins, world, "--force"))
        return episodes

    monkeypatch.setattr(storage, "_read_episodes", read_and_replace)
    with pytest.raises(InvalidRequestError, match="while it was being read"):
        storage.load_world(world)


@pytest.mark.parametrize("given", ["data/train.jsonl", "data", "link.jsonl", "world/test.jsonl"])
def test_an_input_is_never_replaced(world, tmp_path, given):
    (tmp_path / "data").mkdir()
    (tmp_path / "link.jsonl").symlink_to(write_logs(tmp_path / "data" / "train.jsonl", "bin"))
    out = world if given.startswith("world") else tmp_path / "data"
    before = contents(out)
    assert "is an input" in run(*learning(given, out, "--force"), cwd=tmp_path).stderr
    assert contents(out) == before


def test_force_keeps_the_users_files(tmp_path):
    (out := tmp_path / "data").mkdir()
    write_logs(out / "logs.jsonl", "box")
    for name in ("test.jsonl", "test.jsonl.1.bak", "spec.yaml", "notes.txt"):
        (out / name).write_text(f"my {name}")
    before = contents(out)
    result = succeed(*learning("logs.jsonl", ".", "--force"), cwd=out)
    assert "kept as test.jsonl.2.bak" in result.stderr
    kept_as = {"test.jsonl": "test.jsonl.2.bak", "spec.yaml": "spec.yaml.1.bak"}
    assert {kept_as.get(n, n): text for n, text in before.items()}.items() <= contents(out).items()
    assert storage.load_world(out).method == "spec"


def test_checks_that_are_edited_during_a_run_stay(world, bins, monkeypatch):
    edited, save_world = "# Mine.\nversion: 2\ngoals: []\n", storage.save_world

    def edit_and_save(*given):
        (world / "checks.yaml").write_text(edited)
        save_world(*given)

    monkeypatch.setattr(spec_method.storage, "save_world", edit_and_save)
    succeed(*learning(bins, world, "--force"))
    assert (world / "checks.yaml").read_text() == edited


def test_a_run_that_fails_leaves_nothing(world, boxes, tmp_path):
    before, checks = contents(world), tmp_path / "checks.yaml"
    checks.write_text(CHECKS)  # A spec has no logged state for these to read.
    for out in (world, tmp_path / "new"):
        assert run(
            *learning(boxes, out, "--force", "--checks", checks, "--method", "spec")
        ).returncode
    assert contents(world) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn household --stage rl --out world --force", "a folder of its own"),
        ("blocks --out world/world.json", "is no profile"),
        ("discover world --out world/train.jsonl --force", "one of the logs"),
    ],
)
def test_other_commands_spare_a_worlds_files(world, command, cause):
    before = contents(world)
    assert cause in run(*command.split(), cwd=world.parent).stderr
    assert contents(world) == before
