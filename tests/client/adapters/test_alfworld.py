import importlib
import json
import pickle
import re
import shutil
import sys
import warnings

import pytest

from maskworld import _embedded, errors
from maskworld.adapters import alfworld
from maskworld.alfworld_games import TASK_TYPES, goal_type_of
from maskworld_envs.household import Household
from support import live_episodes

OOD = "eval_out_of_distribution"


def config_for(folder, max_steps=50, **env):
    paths = dict.fromkeys(("data_path", "eval_id_data_path", "eval_ood_data_path"), str(folder))
    return {
        "dataset": paths | {"num_train_games": -1, "num_eval_games": -1},
        "env": {
            "type": "AlfredTWEnv",
            "task_types": [1, 2, 3, 4, 5, 6],
            "domain_randomization": False,
            "expert_type": "handcoded",
            "goal_desc_human_anns_prob": 0.0,
        }
        | env,
        "general": {"training_method": "dagger"},
        "dagger": {"training": {"max_nb_steps_per_episode": max_steps}},
    }


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    """The smallest real game of each type, laid out as in ALFWorld's download."""
    root, games = tmp_path_factory.mktemp("valid_seen"), data / "alfworld" / "games"
    for task_type in TASK_TYPES.values():
        game = min(games.glob(f"{task_type}-*/*/game.tw-pddl"), key=lambda p: p.stat().st_size)
        trial = shutil.copytree(game.parent, root / game.parent.relative_to(games))
        (trial / "traj_data.json").write_text(json.dumps({"task_type": task_type}))
    return root


@pytest.fixture(autouse=True)
def _server(url, monkeypatch):
    monkeypatch.setenv("MASKWORLD_URL", url)
    monkeypatch.setattr(sys, "argv", sys.argv)  # The real planner overwrites it.


@pytest.fixture
def real():
    return pytest.importorskip("alfworld.agents.environment").get_environment("AlfredTWEnv")


@pytest.mark.peer
def test_it_lists_and_orders_games_as_the_real_class_does(real, folder):
    for task_types, limit in (([1, 2, 3, 4, 5, 6], -1), ([2, 6], -1), ([1, 3, 4, 5], 3)):
        config = config_for(folder, task_types=task_types)
        config["dataset"]["num_eval_games"] = limit
        ours, theirs = alfworld.AlfredTWEnv(config, OOD), real(config, OOD)
        assert (ours.game_files, ours.num_games) == (theirs.game_files, theirs.num_games)

    ours, theirs = ours.init_env(batch_size=1), theirs.init_env(batch_size=1)
    for _ in range(2):  # In the default order, and then in a seed's.
        expected = [next(theirs._gamefiles_iterator) for _ in range(10)]
        assert [ours.reset()[1]["extra.gamefile"][0] for _ in range(10)] == expected
        for env in (ours, theirs):
            env.seed(3)
            env.skip(2)


@pytest.mark.peer
@pytest.mark.filterwarnings("ignore:This agent writes")
def test_a_batch_plays_side_by_side_with_the_real_class(real, folder):
    config = config_for(folder, max_steps=7, task_types=[1, 2])
    ours, theirs = (kind(config, OOD).init_env(2) for kind in (alfworld.AlfredTWEnv, real))
    opening = ours.reset()
    assert opening == theirs.reset()
    plan = alfworld.AlfredTWEnv(config).init_env(2).reset()[1]["extra.expert_plan"]
    winner = [*plan[0], *["look"] * 8]
    loser = ["think: hm", plan[1][0], "put mug 1 in/on desk 1", "Look", "", *["inventory"] * 3]
    for commands in zip(winner, loser, strict=False):
        result = ours.step(list(commands))
        assert result == theirs.step(list(commands))
        assert ours.render("text") == theirs.render("text")
    assert result[1:3] == ((1, 0), (True, True))
    theirs.close()


@pytest.mark.parametrize("source", ["real", "generated"])
def test_the_evaluation_loop_of_react_and_reflexion(source, folder, url):
    config = config_for(folder if source == "real" else "generated")
    config["dataset"]["num_eval_games"] = 6
    config["maskworld"] = {"expert_plan": True}
    before, trials = live_episodes(url), []
    for _ in range(2):  # Reflexion builds it again for each trial, and counts on the same order.
        env = getattr(alfworld, config["env"]["type"])(config, train_eval=OOD).init_env(
            batch_size=1
        )
        trials.append(names := [])
        for _ in range(6):
            observations, info = env.reset()
            assert "Your task is to: " in observations[0].split("\n\n")[2]
            names.append("/".join(info["extra.gamefile"][0].split("/")[-3:-1]))
            assert names[-1].partition("-")[0] in TASK_TYPES.values()
            assert env.step(["think: where is it?"])[0] == ("Nothing happens.",)
            done = [False]
            while not done[0]:
                _, scores, done, info = env.step([info["extra.expert_plan"][0][0]])
            assert (scores, info["won"]) == ((1,), [True])
        env.close()
    assert trials[0] == trials[1]
    assert len(set(trials[0])) == 6
    assert live_episodes(url) == before


@pytest.fixture
def no_alfworld(monkeypatch):
    """Hides the real package from the test, and undoes `install` after it."""

    def take_modules():
        names = [name for name in sys.modules if name.partition(".")[0] == "alfworld"]
        return {name: sys.modules.pop(name) for name in names}

    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(alfworld, "_installed_settings", {})
    monkeypatch.setenv("ALFWORLD_DATA", "data")
    real_modules = take_modules()
    yield
    take_modules()
    sys.modules.update(real_modules)


@pytest.mark.parametrize("strict", [True, False])
def test_an_agent_that_writes_put_wins_or_is_warned_once(no_alfworld, strict):
    alfworld.install(strict=strict, max_steps=12)
    module = importlib.reload(importlib.import_module("alfworld.agents.environment"))  # Reflexion
    env = module.AlfredTWEnv({}, train_eval="train").init_env(batch_size=1)
    env.seed(3)
    infos, dones = env.reset()[1], [False]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        while not dones[0]:
            command = re.sub("move (.+) to ", r"put \1 in/on ", infos["extra.expert_plan"][0][0])
            *_, dones, infos = env.step([command])
    env.close()
    assert infos["won"] == [not strict]
    assert sum("strict=False" in str(warning.message) for warning in caught) == int(strict)


def test_the_stand_in_has_what_alfworlds_own_example_imports(no_alfworld, tmp_path):
    alfworld.install()
    alfworld.install()
    from alfworld.agents.environment import get_environment
    from alfworld.agents.modules import generic

    (tmp_path / "config.yaml").write_text("env: {type: AlfredTWEnv, task_types: [1]}")
    sys.argv = ["agent.py", str(tmp_path / "config.yaml"), "-p", "env.task_types=[2, 3]"]
    config = generic.load_config()
    assert config["env"]["task_types"] == [2, 3]
    assert get_environment(config["env"]["type"]) is alfworld.AlfredTWEnv
    with pytest.raises(ModuleNotFoundError, match="no stand-in for alfworld"):
        importlib.import_module("alfworld.env")


def test_the_stand_in_refuses_to_come_after_the_real_package(no_alfworld):
    sys.modules["alfworld"] = sys
    with pytest.raises(errors.InvalidRequestError, match="before anything imports"):
        alfworld.install()


def test_the_workers_of_verl_agent(folder, url, monkeypatch):
    base = alfworld.get_environment("AlfredTWEnv")(config_for(folder), train_eval="train")
    sent = pickle.dumps(base)
    monkeypatch.delenv("MASKWORLD_URL")  # A Ray actor has its own environment.
    monkeypatch.setattr(_embedded, "ServerProcess", None)
    workers = [pickle.loads(sent).init_env(batch_size=1) for _ in range(3)]
    played = []
    for worker, seed in zip(workers, (0, 0, 1), strict=True):
        worker.seed(seed)
        played.append([worker.reset()[0] for _ in range(3)])
        *_, info = worker.step(["look"])
        for key in info:  # It unbatches in place.
            info[key] = info[key][0]
        assert (info["won"], "look" in info["admissible_commands"]) == (False, True)
        assert info["extra.expert_plan"][0] in info["admissible_commands"]
    assert played[0] == played[1] != played[2]


def test_a_generated_tasks_name_has_its_type():
    for task in map(Household().generate, range(60)):
        assert goal_type_of(task.instruction) == task.goal["type"]
    assert alfworld.AlfredTWEnv(train_eval=OOD).num_games == 134


def test_mistakes_name_their_cause(tmp_path, monkeypatch):
    monkeypatch.delenv("ALFWORLD_DATA", raising=False)
    with pytest.raises(errors.InvalidRequestError, match="set ALFWORLD_DATA"):
        alfworld.AlfredTWEnv(config_for("$ALFWORLD_DATA/train"))
    with pytest.raises(errors.InvalidRequestError, match="no playable"):
        alfworld.AlfredTWEnv(config_for(tmp_path))
    with pytest.raises(errors.InvalidRequestError, match="`train_eval` must be"):
        alfworld.AlfredTWEnv(train_eval="test")
    with pytest.raises(NotImplementedError):
        alfworld.get_environment("AlfredThorEnv")

    (tmp_path / "game.tw-pddl").write_text('{"solvable": true}')
    with pytest.raises(errors.InvalidRequestError, match=r"game\.tw-pddl: it has no `pddl_prob"):
        alfworld.AlfredTWEnv(config_for(tmp_path)).init_env(1).reset()
    env = alfworld.AlfredTWEnv().init_env(2)
    env.reset()
    with pytest.raises(errors.InvalidRequestError, match="a list of 2 commands"):
        env.step(["look"])
    env.close()
