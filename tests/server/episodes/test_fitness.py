import asyncio
import json
import shutil

import pytest

from in_process import run, succeed
from maskworld import Task, load_tasks, wire
from maskworld.errors import InvalidRequestError
from maskworld_envs.learned import verdicts
from maskworld_envs.registry import find_world
from maskworld_server.episodes.fitness import admit
from maskworld_server.serving.app import build_app
from maskworld_server.serving.config import ServeConfig
from support import EXAMPLES, STORED, Scripted, service_of
from support import run as forked_run

pytestmark = pytest.mark.usefixtures("strict")

UNFIT = STORED / "2" / "clinic"
REFUSAL = "`clinic` is not fit to train on: only 4 calls were held out"


@pytest.mark.parametrize(
    "command",
    [
        "serve --port 0 --store memory --workers 2",
        "tasks generate --out tasks.jsonl",
        "play",
    ],
)
def test_every_command_refuses_an_unfit_world(command, tmp_path):
    result = forked_run(*command.split(), "--world", UNFIT, cwd=tmp_path)
    assert result.returncode == 1
    assert REFUSAL in result.stderr
    assert "--allow-unfit" in result.stderr


def test_an_application_refuses_an_unfit_world_and_leaves_its_folder_alone():
    before = sorted(UNFIT.iterdir())
    with pytest.raises(InvalidRequestError, match=REFUSAL):
        build_app(ServeConfig(worlds=[str(UNFIT)], store="memory"))
    assert sorted(UNFIT.iterdir()) == before


def test_the_flag_opens_an_unfit_world(tmp_path):
    out = tmp_path / "tasks.jsonl"
    succeed("tasks", "generate", "--world", UNFIT, "--count", 2, "--out", out, "--allow-unfit")
    assert len(out.read_text().splitlines()) == 2


def test_a_stored_audit_holds_until_the_world_is_edited(tmp_path):
    world = shutil.copytree(UNFIT, tmp_path / "clinic")
    assert run("world", "check", world).returncode == 1
    (world / "notes.txt").write_text("The user's own file.")
    assert verdicts.stored_audit(world)
    with (world / "spec.yaml").open("a") as spec:
        spec.write("# An edit.\n")
    assert verdicts.stored_audit(world) is None


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ({"baseline_exact_match": 0.54}, None),
        ({"baseline_exact_match": 0.6}, "50% of the held-out replies, and the baseline `b` 60%"),
        ({"checked_failed_share": 0.7}, "no usable answer to 70%"),
    ],
)
def test_a_model_must_answer_and_must_not_clearly_lose_to_a_baseline(scores, reason, tmp_path):
    report = {"exact_match": 0.5, "exact_match_high": 0.55, "baseline": "b"} | scores
    (tmp_path / "report.json").write_text(json.dumps(report))
    found = verdicts.weak_scores(tmp_path)
    assert [reason in clause for clause in found] == ([True] if reason else [])


ANY_BOOK = {
    "any(loan.book_id == book.id for loan in loans)": "len(loans) > len(before.loans)",
    "where: it.id == book.id, ": "",
}


@pytest.fixture
def loose_library(tmp_path):
    """A spec whose task asks for one book, and pays for any."""
    text = (EXAMPLES / "library.yaml").read_text()
    for strict_part, loose_part in ANY_BOOK.items():
        text = text.replace(strict_part, loose_part)
    (path := tmp_path / "library.yaml").write_text(text)
    return path


def test_a_template_that_pays_for_wrong_play_is_reported_and_not_served(loose_library):
    checked = run("world", "check", loose_library)
    assert checked.returncode == 1
    assert "it fails the audit. A play that calls borrow_book with book_id=" in checked.stderr
    with pytest.raises(InvalidRequestError, match="only 0 of its 3 tasks pass the audit"):
        build_app(ServeConfig(worlds=[str(loose_library)], store="memory"))


def test_a_task_from_a_file_is_audited_too(loose_library):
    loose, world = find_world(str(loose_library)), find_world(str(EXAMPLES / "library.yaml"))
    admit(loose, allow_unfit=True)
    service = service_of(world, Scripted(lambda _: ""))

    async def resets():
        await service.reset(wire.ResetRequest(task=world.generate(0), grounding="rules"))
        with pytest.raises(InvalidRequestError, match=r"`borrow-train-0-d0\.5` fails the audit"):
            await service.reset(wire.ResetRequest(task=loose.generate(0), grounding="rules"))

    asyncio.run(resets())


def test_the_stored_tasks_of_an_earlier_release_are_audited():
    world = find_world(str(STORED / "1" / "library.yaml"))
    [task] = [t for t in load_tasks(STORED / "1" / "tasks.jsonl") if t["world"] == world.name]
    audit = world.audit_task(Task(**task))
    assert audit.is_sound
    assert {"winner", "drop", "value", "stop", "talk"} <= {trial.kind for trial in audit.trials}
