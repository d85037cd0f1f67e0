import subprocess
import sys

DIES = """
import multiprocessing, time, gymnasium as gym, maskworld, pytest
from maskworld import _embedded, errors

def kill():
    _embedded._server.process.kill()
    while not _embedded.loss_of(_embedded._server.address.url):  # Its workers follow it.
        time.sleep(0.01)

def in_worker():
    env.reset(seed=7)
    assert env.step("look")[4]["valid"]

if __name__ == "__main__":
    settings = {"grounding": "rules", "timeout": 5}
    env, other = (gym.make("maskworld/Household-v0", **settings) for _ in range(2))
    envs = gym.make_vec("maskworld/Household-v0", 2, **settings)
    first, _ = env.reset(seed=7)
    other.reset(), envs.reset()
    kill()
    for step in (lambda: env.step("look"), lambda: envs.step(["look"] * 2)):
        with pytest.raises(errors.ServerUnreachableError, match="embedded.*signal 9.*a reset"):
            step()
    assert env.reset(seed=7)[0] == first
    second = _embedded._server
    with pytest.raises(errors.EpisodeNotFoundError, match="embedded.*signal 9"):
        other.step("look")
    assert envs.reset(seed=7)[0][0] == first
    assert _embedded._server is second

    kill()
    worker = multiprocessing.get_context("fork").Process(target=in_worker)
    worker.start(), worker.join()
    assert worker.exitcode == 0
    env.close()
    assert _embedded._server is second
"""


def test_a_dead_embedded_server_is_explained_and_replaced(tmp_path):
    (script := tmp_path / "train.py").write_text(DIES)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Starting a new server") == 2
